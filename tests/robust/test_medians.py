import numpy as np
import pytest
from scipy.optimize import minimize

from jaxsparse.robust import robust_mean

ROWS = np.random.default_rng(0).exponential(size=(200, 3))


@pytest.mark.parametrize(("method", "reference"), [("mean", np.mean), ("median", np.median)])
def test_against_numpy_without_the_missing_rows(method, reference):
    result = robust_mean(np.vstack([ROWS, [1e9, np.nan, 0]]), method=method)
    np.testing.assert_allclose(result.mean, reference(ROWS, axis=0), rtol=1e-13)
    assert (result.non_finite, result.weights) == (1, None)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-200, 0), (1, 1e9)])
def test_geometric_median_against_scipy(scale, offset):
    best = minimize(lambda z: np.linalg.norm(ROWS - z, axis=1).sum(), np.ones(3), tol=1e-9).x
    result = robust_mean(ROWS * scale + offset, method="geometric-median")
    assert result.converged
    np.testing.assert_allclose((result.mean - offset) / scale, best, atol=1e-5)


def test_geometric_median_on_a_row():
    rows = [[0, 0], [0, 0], [0, 0], [1, 0], [0, 1e300]]
    assert robust_mean(rows, method="geometric-median").mean.tolist() == [0, 0]
    obtuse = robust_mean([[0, 0], [5, 1], [-5, 1]], method="geometric-median")
    np.testing.assert_allclose(obtuse.mean, [0, 0], atol=1e-6)
