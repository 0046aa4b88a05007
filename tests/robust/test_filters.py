"""Both filters. Nearly every case is 10,000 x 16, so that the kernels compile once."""

import jax
import numpy as np
import pytest

from jaxsparse.robust import contaminated_sample, robust_mean
from tests.robust.columns import CLEAN, mixed, shift_in_errors

SHAPE = (10_000, 16)
both = pytest.mark.parametrize("covariance", [None, 1.0], ids=["estimated", "known"])


def normal(seed=0):
    return np.random.default_rng(seed).normal(size=SHAPE)


def error(rows, *arguments, **settings):
    return np.linalg.norm(robust_mean(rows, *arguments, **settings).mean)


@both
@pytest.mark.parametrize(("share", "goal"), [(0, 0.035), (0.1, 0.04)])
def test_acceptance_errors(covariance, share, goal):
    samples = [contaminated_sample(*SHAPE, share, seed=seed).rows for seed in range(3)]
    assert np.mean([error(rows, covariance=covariance) for rows in samples]) <= 1.15 * goal + 0.02


@both
@pytest.mark.parametrize("model", ["adaptive", "total-variation"])
def test_lowest_tenth_moved_to_the_worst_offset(covariance, model):
    for offset in (1.8, 2.1, 2.4, 2.7, 3, 4, 8):
        rows = contaminated_sample(*SHAPE, model=model, distance=offset, spread=0).rows
        assert error(rows, covariance=covariance) <= 1.15 * 0.40 + 0.02


@both
def test_a_cluster_that_leaves_no_valley(covariance):
    rows = contaminated_sample(*SHAPE, distance=3, spread=1).rows
    assert error(rows, covariance=covariance) < 0.1 < 0.25 < error(rows, method="mean")


@both
def test_weights_single_out_the_bad_rows(covariance):
    rows, bad, _ = contaminated_sample(*SHAPE, distance=5)
    result = robust_mean(rows, covariance=covariance)
    assert result.converged
    assert result.weights[bad].mean() < 0.05 < 0.97 < result.weights[~bad].mean()
    assert result.removed == pytest.approx(1 - result.weights.mean())


@both
@pytest.mark.parametrize("share", [0.01, 0.25, 0.45])
def test_other_shares(covariance, share):
    rows = contaminated_sample(*SHAPE, share, distance=20, spread=1).rows
    result = robust_mean(rows, share, covariance=covariance)
    assert result.converged
    assert np.linalg.norm(result.mean) < 0.1


@both
def test_bad_rows_at_many_scales_and_in_many_directions(covariance):
    rows, rng = normal(), np.random.default_rng(1)
    rows[:300] *= np.geomspace(1e2, 1e300, 300)[:, None]
    rows[300:900] += np.repeat(3 * rng.normal(size=(6, 16)), 100, axis=0)
    rows[np.arange(900, 1000), rng.integers(16, size=100)] = -9999
    result = robust_mean(rows, covariance=covariance)
    # Without a covariance, several clusters near a normal table could be real.
    assert result.converged or (covariance is None and "cannot be ruled out" in result.explanation)
    assert np.linalg.norm(result.mean - rows[1000:].mean(axis=0)) < 0.03


@pytest.mark.parametrize("name", CLEAN)
def test_clean_data_gives_its_mean_back(name):
    rows = CLEAN[name](np.random.default_rng(7), SHAPE)
    result = robust_mean(rows)
    assert result.converged
    assert result.removed < 0.002
    assert shift_in_errors(result.mean, rows) < 1


@pytest.mark.parametrize("name", CLEAN)
def test_far_rows_are_removed_from_any_clean_data(name):
    rng = np.random.default_rng(8)
    rows = CLEAN[name](rng, SHAPE).astype(float)
    rows[:1000] += 100 * rows.std(axis=0) * (1 + rng.random((1000, 16)))
    result = robust_mean(rows)
    assert result.weights[:1000].max() < 0.01
    assert shift_in_errors(result.mean, rows[1000:]) < 1


def test_cluster_in_correlated_data_far_from_zero():
    white = contaminated_sample(*SHAPE, spread=1, distance=5).rows
    matrix = mixed(np.random.default_rng(1), np.eye(16), 100) * np.geomspace(0.1, 1e5, 16)
    rows = 1e9 + white @ matrix
    for covariance in (None, matrix.T @ matrix):
        result = robust_mean(rows, covariance=covariance)
        assert np.linalg.norm(np.linalg.solve(matrix.T, result.mean - 1e9)) < 0.07


@pytest.mark.parametrize("scale", [1e-200, 1e-6, 1e200])
def test_units_do_not_matter(scale):
    rows = contaminated_sample(*SHAPE).rows
    scaled = robust_mean(rows * scale).mean / scale
    np.testing.assert_allclose(scaled, robust_mean(rows).mean, atol=1e-3)


def test_constant_and_dependent_columns():
    matrix = np.eye(16)
    matrix[:, 1], matrix[:, 2], matrix[:, 3] = matrix[:, 0], 0, matrix[:, 4] + matrix[:, 5]
    rows = contaminated_sample(*SHAPE, distance=8).rows @ matrix + 1.1
    for covariance in (None, matrix.T @ matrix):
        result = robust_mean(rows, covariance=covariance)
        assert result.converged
        assert result.mean[2] == pytest.approx(1.1, abs=1e-12)
        assert result.mean[0] == pytest.approx(result.mean[1], abs=1e-7)
        assert np.linalg.norm(result.mean - 1.1) < 0.08


def test_all_rows_equal():
    result = robust_mean(np.full(SHAPE, 1.1))
    assert (result.mean == 1.1).all()
    assert (result.converged, result.removed) == (True, 0)


def test_rare_values_in_a_constant_column_are_removed_and_reported():
    rows = normal()
    rows[:, 3] = 5.0
    rows[::20, 3] = 1e6
    result = robust_mean(rows)
    assert result.mean[3] == 5.0
    assert not result.converged
    assert "constant columns [3]" in result.explanation
    # As the explanation advises:
    assert robust_mean(rows, 0.02).mean[3] == pytest.approx(rows[:, 3].mean())


def test_rare_payments_are_kept_and_reported():
    rows = normal()
    rows[:, 3] = 0
    rows[::20, 3] = np.random.default_rng(1).lognormal(8, 0.7, 500)
    result = robust_mean(rows)
    assert (result.removed, result.converged) == (0, False)
    assert result.doubtful == pytest.approx(0.05)


@pytest.mark.parametrize("covariance", [0.5, 1e-6])
def test_a_wrong_covariance_does_not_converge(covariance):
    result = robust_mean(normal(), covariance=covariance)
    assert not result.converged
    assert "leave the covariance out" in result.explanation
    assert "NOT CONVERGED" in str(result)


@both
@pytest.mark.parametrize("bad", [1700, 3500])
def test_more_bad_rows_than_stated_is_never_quietly_wrong(covariance, bad):
    rows = normal()
    rows[:bad] += 50
    result = robust_mean(rows, covariance=covariance)
    assert not result.converged or np.linalg.norm(result.mean) < 0.1


@both
def test_missing_rows_are_counted_apart_from_the_contamination(covariance):
    rows = np.ma.masked_array(contaminated_sample(*SHAPE).rows)
    rows[:3000, 0], rows[3000, 1], rows[3001, 2] = np.nan, -np.inf, np.ma.masked
    result = robust_mean(rows, covariance=covariance)
    assert (result.count, result.non_finite, result.converged) == (10_000, 3002, True)
    assert not result.weights[:3002].any()
    assert np.linalg.norm(result.mean) < 0.08


def test_one_wild_value_among_few():
    values = np.append(np.random.default_rng(0).normal(size=29), 1000)
    assert robust_mean(values).mean == pytest.approx([values[:-1].mean()])


def test_no_recompilation_and_no_side_effects(caplog):
    rows = contaminated_sample(*SHAPE).rows
    before = rows.copy()
    robust_mean(rows)
    with jax.log_compiles():
        robust_mean(rows[:9500] + 1, 0.15)
    assert "Compiling" not in caplog.text
    np.testing.assert_array_equal(rows, before)
