import numpy as np
import pytest
from scipy.special import ndtri

from jaxsparse.robust import contaminated_sample


def test_additive_leaves_the_good_law_alone():
    rows, bad, direction = contaminated_sample(50_000, 16, 0.2)
    assert bad.mean() == pytest.approx(0.2, abs=0.01)
    np.testing.assert_allclose(rows[bad].mean(axis=0), 4 * direction, atol=0.02)
    np.testing.assert_allclose(rows[bad].std(axis=0), 0.3, atol=0.02)
    np.testing.assert_allclose(rows[~bad].mean(axis=0), 0, atol=0.02)
    np.testing.assert_allclose(np.cov(rows[~bad].T), np.eye(16), atol=0.03)


@pytest.mark.parametrize("model", ["total-variation", "adaptive"])
def test_the_lowest_rows_are_moved_along_the_direction_only(model):
    clean = contaminated_sample(1005, 3, 0, model=model).rows
    rows, bad, direction = contaminated_sample(1005, 3, model=model, distance=2, spread=0)
    along = clean @ direction
    lowest = along < ndtri(0.1) if model == "total-variation" else along.argsort().argsort() < 100
    np.testing.assert_array_equal(bad, lowest)
    np.testing.assert_allclose(rows, clean + np.outer(bad * (2 - along), direction), atol=1e-12)


@pytest.mark.parametrize("bad", [{"model": "huber"}, {"contamination": 0.5}, {"spread": -1}])
def test_bad_settings(bad):
    with pytest.raises(ValueError, match=str(*bad.values())):
        contaminated_sample(10, 2, **bad)
