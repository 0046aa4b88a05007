import numpy as np
import pytest

from jaxsparse.robust import contaminated_sample, robust_mean

ROWS = contaminated_sample(10_000, 3).rows


def test_acceptance_error():
    result = robust_mean(ROWS, method="cover", covariance=1)
    assert result.converged
    assert np.linalg.norm(result.mean) <= 0.4


def test_clean_rows_are_learnt_to_the_grid_step_in_any_units():
    matrix = np.array([[100, 1, 0], [50, -1, 0], [0, 0.5, 1e-2]])
    rows = contaminated_sample(10_000, 3, 0).rows @ matrix + 1e9
    mean = robust_mean(rows, method="cover").mean
    assert np.linalg.norm(np.linalg.solve(matrix.T, mean - 1e9)) < 0.07


def test_a_law_that_no_gaussian_fits_is_reported():
    assert not robust_mean(ROWS, method="cover", covariance=25).converged


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.ones((20, 5)), "at most 4 columns, got 5"),
        (ROWS[:, [0, 0, 1]], "duplicated"),
        (ROWS * [1, 1, 0], "constant"),
        (ROWS * 0, "constant"),
    ],
)
def test_refusals(rows, message):
    with pytest.raises(ValueError, match=message):
        robust_mean(rows, method="cover")
