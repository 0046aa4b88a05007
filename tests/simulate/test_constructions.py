import numpy as np
import pytest
from scipy import stats

from jaxsparse import simulate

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
