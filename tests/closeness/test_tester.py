import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

import jaxsparse as js
from jaxsparse.closeness import dependence


def bits(rows, rates, seed):
    return np.random.default_rng(seed).random((rows, len(rates))) < rates


RATES = np.full(60, 0.2)
SHIFTED = RATES + 0.1 * (np.arange(60) == 7) - 0.15 * (np.arange(60) == 40)


@pytest.mark.parametrize("correction", ["bh", "holm"])
def test_it_finds_the_coordinates_that_differ(correction):
    a, b = bits(3000, RATES, 0), bits(1000, SHIFTED, 1)
    result = js.closeness_test(a, b, correction=correction, alpha=0.01)
    assert (result.verdict, result.counts, result.width) == ("different", (3000, 1000), 60)
    assert result.pvalue < 1e-20
    assert result.coordinates.tolist() == [40, 7]
    np.testing.assert_allclose(result.differences, (a.mean(0) - b.mean(0))[[40, 7]])
    assert "40: +0.1" in str(result)


def test_equal_streams_are_undecided_until_there_are_rows_enough():
    a, b = bits(20_000, RATES, 0), bits(30_000, RATES, 1)
    assert js.closeness_test(a[:300], b[:300]).verdict == "undecided"
    result = js.closeness_test(a, b)
    assert (result.verdict, result.correlated, len(result.coordinates)) == ("same", False, 0)


def test_only_a_stated_tolerance_forgives_a_significant_difference():
    a, b = (js.BitCounts.from_totals(10**8, [ones, 10**7]) for ones in (50_000_000, 50_100_000))
    assert js.closeness_test(a, b, independent=True).verdict == "different"
    forgiven = js.closeness_test(a, b, independent=True, tolerance=0.01)
    assert (forgiven.verdict, forgiven.pvalue < 1e-40) == ("same", True)
    assert js.closeness_test(a, b, independent=True, tolerance=0.001).verdict == "different"


def test_equal_rates_with_other_correlations_are_not_called_the_same():
    free, locked = bits(50_000, RATES[:10], 0), np.tile(bits(50_000, RATES[:1], 1), 10)
    result = js.closeness_test(free, locked, tolerance=0.3)
    assert result.tv_bound < 0.3
    assert (result.verdict, result.correlated) == ("undecided", True)


def test_the_estimate_of_correlation():
    doubled = np.tile(bits(2000, RATES, 0), 4)  # each column has three twins
    assert dependence.examine(js.count_bits(doubled)).correlation == pytest.approx(720, rel=0.25)
    rates = 0.5 / np.arange(1, 201)
    found = [dependence.examine(js.count_bits(bits(300, rates, s))) for s in range(100)]
    assert set(found) == {(0, False)}


def test_rows_sorted_by_a_hidden_class_raise_no_false_alarms():
    rng = np.random.default_rng(0)

    def by_class():
        return rng.random((1000, 100)) < np.sort(rng.choice([0.25, 0.75], 1000))[:, None]

    results = [js.closeness_test(by_class(), by_class()) for _ in range(60)]
    assert np.mean([result.verdict == "different" for result in results]) <= 0.05
    assert "shuffle the rows" in results[0].explanation
    assert js.closeness_test(by_class(), by_class() & by_class()).verdict == "different"


def test_a_longer_reference_does_not_loosen_the_bound():
    short = js.count_bits(bits(2000, RATES, 0))
    bounds = [
        js.closeness_test(short, js.BitCounts.from_totals(n, [n // 5] * 60), independent=True)
        for n in (2000, 10**6, 10**12)
    ]
    assert max(result.tv_bound for result in bounds[1:]) < 1.2 * bounds[0].tv_bound < 0.5


def test_constant_columns_change_no_pvalue_of_the_others():
    a, b = bits(400, RATES, 0), bits(500, SHIFTED, 1)
    padded = (np.c_[x, np.zeros((len(x), 500)), np.ones(len(x))] for x in (a, b))
    plain, wide = js.closeness_test(a, b), js.closeness_test(*padded)
    assert plain.coordinates.tolist() == wide.coordinates.tolist() != []
    assert wide.pvalue == pytest.approx(plain.pvalue)
    np.testing.assert_allclose(wide.adjusted_pvalues, plain.adjusted_pvalues)


def test_constant_streams():
    zeros = np.zeros((2000, 3))
    equal, opposite = js.closeness_test(zeros, zeros), js.closeness_test(zeros, 1 - zeros)
    assert (equal.verdict, equal.pvalue) == ("same", 1)
    assert (opposite.verdict, opposite.tv_bound, len(opposite.coordinates)) == ("different", 1, 3)


@given(st.data(), st.integers(1, 4), st.booleans())
def test_any_small_input_gives_numbers_in_range(data, width, independent):
    shapes = st.tuples(st.integers(2, 40), st.just(width))
    a, b = data.draw(arrays(bool, shapes)), data.draw(arrays(bool, shapes))
    with np.errstate(invalid="raise", divide="raise"):
        result = js.closeness_test(a, b, independent=independent)
        assert 0 < js.light_heavy_test(a, b, draws=99).pvalue <= 1
    assert 0 < result.pvalue <= 1
    assert np.abs(a.mean(0) - b.mean(0)).max() / 2 < result.tv_bound <= 1
    for mirrored in ((b, a), (~a, ~b)):
        other = js.closeness_test(*mirrored, independent=independent).component_pvalues
        assert other["max"] == pytest.approx(result.component_pvalues["max"])


def test_a_small_alpha_can_be_reached_by_resampling():
    a, b = bits(4000, np.full(400, 0.5), 0), bits(4000, 0.5 + 0.02 * (-1) ** np.arange(400), 1)
    assert js.closeness_test(a, b, alpha=0.001).component_pvalues["sum"] <= 1e-5


def test_rows_sparse_rows_files_and_saved_counts_agree(tmp_path):
    a, b = bits(700, RATES, 0), bits(450, RATES, 1)
    np.save(tmp_path / "b.npy", b)
    np.save(tmp_path / "rest.npy", a[500:])
    js.save(tmp_path / "a1.counts", js.count_bits(a[:333]))
    js.save(tmp_path / "a2.counts", js.count_bits(a[333:500]))
    expected = js.closeness_test(a, b)
    for first, second in [
        (sparse.csr_array(a), iter(np.array_split(b, 7))),
        ([tmp_path / "a*.counts", tmp_path / "rest.npy"], tmp_path / "b.npy"),
        ([js.load(tmp_path / "a1.counts"), js.count_bits(a[333:])], js.count_bits(b)),
    ]:
        found = js.closeness_test(first, second)
        assert found.component_pvalues == expected.component_pvalues
        assert found.tv_bound == expected.tv_bound
    with pytest.raises(ValueError, match="twice"):
        js.closeness_test([tmp_path / "a1.counts"] * 2, b)
    js.save(tmp_path / "labels.sums", js.init(order=2))
    with pytest.raises(ValueError, match="holds power sums"):
        js.closeness_test(tmp_path / "labels.sums", b)


def test_named_columns_are_reported_and_must_line_up():
    a = pd.DataFrame(bits(500, np.array([0.2, 0.2]), 0), columns=["x", "y"])
    b = pd.DataFrame(bits(500, np.array([0.2, 0.6]), 1), columns=["x", "y"])
    assert js.closeness_test(a, b).names == ("y",)
    with pytest.raises(ValueError, match="'y', 'x', but the first stream has 'x', 'y'"):
        js.closeness_test(a, b[["y", "x"]])


@pytest.mark.parametrize(
    ("second", "settings", "message"),
    [
        (np.zeros((9, 4)), {}, "same width, got 3 and 4"),
        (np.zeros((1, 3)), {}, "second stream must have at least 2 rows, got 1"),
        (np.zeros((0, 3)), {}, "second stream .* rows"),
        (np.full((9, 3), -1), {}, "second stream must hold only 0 and 1, got -1"),
        (js.BitCounts.from_totals(9, [1, 2, 3]), {}, "no buckets"),
        (np.eye(3), {"alpha": 1}, "alpha .* got 1"),
        (np.eye(3), {"alpha": 1e-9}, "alpha must be at least 1e-05, got 1e-09"),
        (np.eye(3), {"tolerance": 0}, "tolerance .* got 0"),
        (np.eye(3), {"correction": "none"}, "got 'none'"),
    ],
)
def test_bad_input(second, settings, message):
    with pytest.raises(ValueError, match=message):
        js.closeness_test(np.eye(3), second, **settings)
