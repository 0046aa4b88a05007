"""Tables with more columns than rows."""

import tracemalloc

import numpy as np
import pytest

from jaxsparse import robust_mean
from jaxsparse.robust.frame import Frame


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize(("method", "reference"), [("mean", np.mean), ("median", np.median)])
def test_the_mean_and_the_median_have_no_limit_on_columns(method, reference):
    rows = normal(7, 16_385)
    found = robust_mean(rows, method=method).mean
    np.testing.assert_allclose(found, reference(rows, axis=0), atol=1e-12)


def test_the_geometric_median_has_none_either():
    offsets = (rows := normal(7, 16_385)) - robust_mean(rows, method="geometric-median").mean
    pull = (offsets / np.linalg.norm(offsets, axis=1, keepdims=True)).sum(axis=0)
    assert np.linalg.norm(pull) < 1e-5


@pytest.mark.parametrize("covariance", [None, 1.0])
@pytest.mark.parametrize("width", [2410, 20_000])
def test_the_filter_on_32_rows(width, covariance):
    rows = 1e9 + normal(32, width)
    clean = robust_mean(rows, covariance=covariance)
    assert (clean.removed, clean.converged) == (0, True)
    np.testing.assert_allclose(clean.mean, rows.mean(axis=0), rtol=1e-14)
    rows[0, 0], rows[1, 1] = 1e300, np.nan
    rows[2:4] += 2
    result = robust_mean(rows, covariance=covariance)
    assert np.flatnonzero(result.weights < 0.5).tolist() == [0, 1, 2, 3]
    np.testing.assert_allclose(result.mean, rows[4:].mean(axis=0), rtol=1e-14)


def test_repeated_rows_are_kept_and_reported():
    rows = normal(32, 2410)
    rows[:3] = 0.5 * rows[0]
    result = robust_mean(rows)
    assert (result.removed, result.doubtful) == (0, 3 / 32)
    np.testing.assert_allclose(result.mean + result.shift, rows[3:].mean(axis=0), atol=1e-12)


def test_the_span_gives_the_answer_of_all_columns(monkeypatch):
    rows = normal(100, 200)
    rows[:10] = 0.3 * rows[:10] + 1
    spanned = robust_mean(rows, covariance=1)
    monkeypatch.setattr(Frame, "spanning", lambda frame, rows: frame)
    assert spanned.removed > 0.05
    np.testing.assert_allclose(spanned.mean, robust_mean(rows, covariance=1).mean, atol=1e-3)


def test_a_known_covariance_needs_no_matrix_of_columns_by_columns():
    rows = normal(20, 8192)
    tracemalloc.start()
    try:
        assert robust_mean(rows, covariance=1).converged
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8192**2  # an eighth of one in float64


def test_more_bad_rows_than_stated_are_reported():
    rows = normal(32, 2410)
    rows[:12] += 5
    result = robust_mean(rows)
    assert (result.converged, result.removed + result.doubtful) == (False, 12 / 32)
    np.testing.assert_allclose(result.mean + result.shift, rows[12:].mean(axis=0), atol=1e-12)
