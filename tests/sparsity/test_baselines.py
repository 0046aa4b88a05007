import itertools
import math

import numpy as np
import pytest

import jaxsparse as js
from jaxsparse import laws, simulate

SIGNS, ZERO = laws.rademacher(), laws.zero()


def every_label(weights):
    """One label for each x, so that the sample's cumulants are the law's."""
    return np.array(list(itertools.product([-1, 1], repeat=len(weights)))) @ weights


def test_newtons_statistic_is_the_symmetric_polynomial():
    weights = np.array([0.7, 0.5, 0.4, 0.3])
    shares = weights**2 / np.sum(weights**2)
    for k in 1, 2, 3, 4:
        result = js.newton_test(every_label(weights), k, x=SIGNS, noise=ZERO)
        exact = sum(map(math.prod, itertools.combinations(shares, k + 1)))
        assert result.statistic == pytest.approx(exact, abs=1e-10)
        assert result.verdict == ("sparse" if k == 4 else "far")


def test_the_greedy_peel_reads_well_separated_weights():
    labels = every_label([3.0, 1.5, 0.1])
    result = js.greedy_test(labels, 2, x=SIGNS, noise=ZERO, orders=(16, 4))
    np.testing.assert_allclose(result.magnitudes, [3, 1.5], rtol=1e-3)
    assert result.verdict == "sparse"
    assert js.greedy_test(labels, 1, x=SIGNS, noise=ZERO).verdict == "far"


def test_vanishing_cumulants_are_skipped_or_refused():
    x = laws.discrete([-1, 0, 1], [1 / 6, 2 / 3, 1 / 6])  # its fourth cumulant is zero
    labels = simulate.labels([1], 5000, x=x)
    assert js.greedy_test(labels, 1, x=x, noise=ZERO).orders == (6,)
    with pytest.raises(ValueError, match="order 4 fails"):
        js.newton_test(labels, 1, x=x, noise=ZERO)


def test_symmetrising_pairs_labels_across_batches():
    labels = np.random.default_rng(0).integers(-128, 128, (101, 2)).astype(np.int8)
    found = np.concatenate(list(js.symmetrise(np.split(labels, [3, 4, 4, 50]))))
    expected = (labels[:100:2].astype(float) - labels[1::2]) / np.sqrt(2)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_symmetrised_labels_follow_the_symmetrised_laws():
    x, noise = laws.bernoulli(0.2), laws.exponential(0.1)
    even = laws.symmetrised(x)
    assert even.cumulants(4)[2:] == pytest.approx([0.16, 0, x.cumulants(4)[4] / 2])
    labels = js.symmetrise(simulate.labels([1, 0.6], 60_000, x=x, noise=noise))
    result = js.sparsity_test(labels, 1, x=even, noise=laws.symmetrised(noise))
    assert result.count == 30_000
    assert result.interval[0] <= simulate.distance([1, 0.6], 1) <= result.interval[1] < 0.7
