import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from jaxsparse.robust import contaminated_sample, robust_mean, tukey_depth
from tests.robust.oracles import deepest, exact_depth

lattice = st.tuples(st.integers(-3, 3), st.integers(-3, 3))


@given(st.lists(lattice, min_size=1, max_size=25), st.lists(lattice, min_size=1, max_size=5))
def test_planar_depth_with_duplicates_and_collinear_rows(rows, points):
    points = [*(np.array(points) / 2).tolist(), rows[0]]
    assert tukey_depth(points, rows).tolist() == [exact_depth(p, rows) for p in points]


def test_planar_depth_in_general_position_and_far_from_zero():
    rng = np.random.default_rng(0)
    for offset in (0, 1e9):
        rows = rng.normal(size=(40, 2)) + offset
        for point in (rows[0], rows.mean(axis=0), rows.max(axis=0)):
            assert tukey_depth(point, rows) == exact_depth(point.tolist(), rows.tolist())


def test_depth_on_a_line():
    assert tukey_depth([[0], [2], [2.5]], [1, 2, 2, 3]).tolist() == [0, 3, 1]


@given(st.lists(lattice, min_size=1, max_size=7))
@example([(0, 0), (0, 1), (1, 0), (1, 1)])  # deepest at one point that is no row
@example([(4, 2), (4, 3), (3, 0), (4, 0)])  # at one row on the hull
@example([(0, 0), (1, 3), (2, 6), (3, 9)])  # on a segment
def test_planar_median_is_a_deepest_point(rows):
    most, corners = deepest(rows)
    result = robust_mean(rows, method="tukey")
    assert result.depth == exact_depth(result.mean.tolist(), rows)
    if result.depth != most:
        assert not any(all(float(c) == c for c in corner) for corner in corners)


def test_planar_median_beats_its_neighbours():
    rows = contaminated_sample(2000, 2).rows
    result = robust_mean(rows, method="tukey")
    near = result.mean + np.random.default_rng(1).normal(size=(200, 2)) * 0.01
    assert tukey_depth(near, rows).max() <= result.depth


def test_the_search_bounds_depth_closely_from_above():
    rows = np.random.default_rng(0).normal(size=(2000, 2))
    points = np.array([[0, 0], [0.5, -1], [2, 0], [9, 9]])
    exact = tukey_depth(points, rows)
    embed = np.array([[1e3, 1, 0, 1e3], [990, -1, 0, 990]])  # with a constant and a duplicate
    found = tukey_depth(points @ embed, rows @ embed)
    assert (exact <= found).all()
    assert (found <= exact + 10).all()
    assert tukey_depth([0, 0, 1e-9, 0], rows @ embed) == 0
    assert tukey_depth([0, 0, 0, 100], rows @ embed) == 0
    median = robust_mean(rows @ embed, method="tukey")
    assert median.mean[2] == 0
    assert median.mean[0] == pytest.approx(median.mean[3], abs=1e-6)
    assert median.depth >= robust_mean(rows, method="tukey").depth - 20


@pytest.mark.parametrize(("width", "goal"), [(2, 0.21), (16, 0.25)])
def test_acceptance_error_in_any_units(width, goal):
    scale = np.geomspace(1e-2, 1e4, width)
    samples = [contaminated_sample(10_000, width, seed=s).rows * scale + 1e9 for s in range(2)]
    errors = [(robust_mean(rows, method="tukey").mean - 1e9) / scale for rows in samples]
    assert np.linalg.norm(errors, axis=1).mean() <= 1.15 * goal + 0.02


@pytest.mark.filterwarnings("error")
def test_the_largest_floats_are_just_far_rows():
    rows = contaminated_sample(10_000, 16, 0).rows
    rows[:50], rows[50:90] = 1.7e308, -1.7e308
    assert np.linalg.norm(robust_mean(rows, method="tukey").mean) < 0.1


def test_equal_rows():
    result = robust_mean(np.full((5, 3), 1.1), method="tukey")
    assert (result.mean.tolist(), result.depth) == ([1.1] * 3, 5)


@pytest.mark.parametrize(("point", "message"), [([0, 0, 0], r"got \(3,\)"), ([0, np.nan], "nan")])
def test_bad_points(point, message):
    with pytest.raises(ValueError, match=message):
        tukey_depth(point, np.eye(2))
