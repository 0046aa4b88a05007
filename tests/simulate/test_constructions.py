import numpy as np
import pytest
from scipy import stats

import jaxsparse as js
from jaxsparse import laws, simulate

CONSTRUCTIONS = [
    simulate.two_poisson_rates,
    simulate.unknown_poisson_noise,
    simulate.gaussian_x,
    simulate.nearly_gaussian_x,
]


@pytest.mark.parametrize("build", CONSTRUCTIONS)
def test_the_sides_are_far_apart_and_their_labels_alike(build):
    pair = build()
    assert pair.sparse.distance == 0 and pair.far.distance > 0.99
    sparse, far = pair.sparse.labels(50_000, seed=1), pair.far.labels(50_000, seed=2)
    assert stats.ks_2samp(sparse, far).pvalue > 0.01


def test_that_comparison_does_see_a_mixture_far_from_gaussian():
    pair = simulate.nearly_gaussian_x(0.5, spread=10)
    assert stats.ks_2samp(pair.sparse.labels(50_000, 1), pair.far.labels(50_000, 2)).pvalue < 1e-6


@pytest.mark.parametrize("build", CONSTRUCTIONS)
def test_rows_have_the_same_labels(build):
    pair = build(spread=10, dimension=40)
    for side in (pair.sparse, pair.far):
        x, y = side.rows(3000, seed=1)
        assert x.shape == (3000, 40)
        assert stats.ks_2samp(y, side.labels(3000, seed=2)).pvalue > 0.001
        assert np.var(y - x @ side.weights) == pytest.approx(side.noise.variance, rel=0.15)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (simulate.two_poisson_rates, "x must be a law"),
        (simulate.unknown_poisson_noise, "noise"),
        (simulate.gaussian_x, "must not be Gaussian"),
    ],
)
def test_told_the_truth_the_test_refuses(build, message):
    pair = build()
    for side in (pair.sparse, pair.far):
        with pytest.raises((TypeError, ValueError), match=message):
            js.sparsity_test(side.labels(1000), 1, x=pair.x, noise=pair.noise)


def test_on_the_nearly_gaussian_pair_the_test_stays_undecided():
    pair = simulate.nearly_gaussian_x()
    for side in (pair.sparse, pair.far):
        result = js.sparsity_test(side.labels(50_000), 1, x=pair.x, noise=pair.noise)
        assert result.verdict == "undecided"
        assert result.interval[0] <= side.distance <= result.interval[1]


def test_told_one_noise_of_the_two_the_test_believes_it():
    pair = simulate.unknown_poisson_noise(spread=3)
    labels = pair.far.labels(1_000_000)
    verdicts = [
        js.sparsity_test(labels, 1, x=pair.x, noise=laws.poisson(rate)).verdict for rate in (1, 3)
    ]
    assert verdicts[0] == "far" and verdicts[1] in ("sparse", "undecided")
