"""The tolerance on rates, and that the parts of a result agree."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import jaxsparse as js
from jaxsparse.closeness import rates


def correlated(rows, seed, drift=0.0):
    rng = np.random.default_rng(seed)
    return rng.random((rows, 30)) < rng.choice([0.1, 0.6], (rows, 1)) + drift


def every_outcome(first, second):
    """Counts with one coordinate for each pair of totals that two streams can have."""
    x, y = np.mgrid[: first + 1, : second + 1].reshape(2, -1)
    return js.BitCounts.from_totals(first, x), js.BitCounts.from_totals(second, y)


def chances(a, b, p, q):
    return stats.binom.pmf(a.ones, a.count, p) * stats.binom.pmf(b.ones, b.count, q)


def test_a_rate_tolerance_silences_small_drift_in_correlated_bits():
    a, b = correlated(100_000, 0), correlated(100_000, 1, drift=0.01)
    assert js.closeness_test(a, b).verdict == "different"
    quiet = js.closeness_test(a, b, rate_tolerance=0.03)
    assert (quiet.verdict, quiet.correlated, quiet.likeliest) == ("same", True, ())
    assert 0.01 < quiet.rate_bound < 0.03
    assert js.closeness_test(a[:500], b[:500], rate_tolerance=0.03).verdict == "undecided"
    b[:8000, 7] = False
    b[:20_000, 9] = True
    alarm = js.closeness_test(a, b, rate_tolerance=0.03)
    assert (alarm.verdict, alarm.coordinates.tolist()) == ("different", [9])
    assert alarm.likeliest[0][:3] == (9, None, pytest.approx(a[:, 9].mean() - b[:, 9].mean()))


def test_a_distance_tolerance_on_correlated_bits_gives_one_statement():
    a, b = correlated(100_000, 0), correlated(100_000, 1, drift=0.01)
    result = js.closeness_test(a, b, tolerance=0.5)
    assert (result.verdict, result.tv_bound < 0.5) == ("different", True)
    assert "within" not in str(result)
    assert "total variation  not bounded" in str(result)
    itself = js.closeness_test(a, a, tolerance=0.5)
    assert itself.verdict == "undecided"
    assert "set a rate tolerance" in itself.explanation
    assert js.closeness_test(a, a, rate_tolerance=0.01).verdict == "same"  # as advised


def test_eight_flags_against_eight_zeros():
    flags = np.array([1, 1, 0, 1, 0, 1, 1, 0])
    result = js.closeness_test(flags, 0 * flags)
    assert result.pvalue == pytest.approx(stats.fisher_exact([[5, 3], [0, 8]]).pvalue)
    assert (result.verdict, result.coordinates.tolist()) == ("different", [0])


def test_an_alarm_without_a_culprit_still_ranks_the_coordinates():
    ones = np.r_[np.full(190, 520), np.arange(521, 531)]
    a, b = js.BitCounts.from_totals(1000, ones), js.BitCounts.from_totals(1000, [490] * 200)
    result = js.closeness_test(a, b, independent=True)
    assert (result.verdict, len(result.coordinates)) == ("different", 0)
    assert [entry.coordinate for entry in result.likeliest] == list(range(199, 189, -1))
    assert "Likeliest coordinates (first - second)\n  199: +0.04" in str(result)


def test_pvalues_that_underflow_are_still_ranked():
    a, b = (js.BitCounts.from_totals(10**8, ones) for ones in ([10**7, 10**7], [3 * 10**7, 10**8]))
    for settings in ({}, {"rate_tolerance": 0.01}):
        assert js.closeness_test(a, b, independent=True, **settings).coordinates.tolist() == [1, 0]


@given(
    st.integers(0, 2**32),
    st.sampled_from([8, 30, 3000]),
    st.sampled_from([1, 2, 30]),
    st.sampled_from([0, 0.05, 0.35]),
    st.sampled_from([{}, {"tolerance": 0.9}, {"rate_tolerance": 0.08}, {"correction": "holm"}]),
)
def test_the_parts_of_a_result_agree(seed, rows, width, drift, settings):
    a, b = correlated(rows, seed)[:, :width], correlated(rows, seed + 1, drift)[:, :width]
    result = js.closeness_test(a, b, **settings)
    alarm, text = result.verdict == "different", str(result)
    assert bool(result.likeliest) == alarm == ("(first - second)" in text)
    assert ("within" in text) == (result.verdict == "same")
    assert alarm or len(result.coordinates) == 0
    assert alarm == (result.pvalue <= 0.05) or "tolerance" in settings
    assert result.rate_bound >= np.abs(a.mean(axis=0) - b.mean(axis=0)).max()
    ranked = [entry.coordinate for entry in result.likeliest]
    assert ranked[: len(result.coordinates)] == result.coordinates[:10].tolist()
    if "rate_tolerance" in settings:
        assert alarm == (len(result.coordinates) > 0)
        assert (np.abs(result.differences) > 0.08).all()


@pytest.mark.parametrize("sizes", [(2, 2), (5, 40), (30, 30), (8, 300), (150, 100)])
@pytest.mark.parametrize("tolerance", [0.001, 0.05, 0.3])
def test_false_alarms_at_the_tolerance_by_exact_enumeration(sizes, tolerance):
    a, b = every_outcome(*sizes)
    pvalues = 2 * special.ndtr(-rates.excess_scores(a, b, tolerance))
    for low in (1 - tolerance) * np.array([0, 0.003, 0.02, 0.1, 0.3, 0.5]):
        for pair in ((low, low + tolerance), (low + tolerance, low)):
            chance = chances(a, b, *pair)
            for level in (0.05, 1e-3, 1e-6):
                assert chance[pvalues <= level].sum() <= level


@pytest.mark.parametrize("sizes", [(2, 2), (4, 40), (25, 20)])
def test_the_rate_bound_covers_by_exact_enumeration(sizes):
    a, b = every_outcome(*sizes)
    one = js.BitCounts.from_totals
    pairs = zip(a.ones, b.ones, strict=True)
    bounds = np.array(
        [rates.rate_bound(one(a.count, [x]), one(b.count, [y]), 0.05) for x, y in pairs]
    )
    for p, q in np.random.default_rng(0).beta(0.5, 0.5, (200, 2)):
        assert chances(a, b, p, q)[bounds < abs(p - q)].sum() <= 0.05


def test_the_score_against_scipy():
    def loss(first, second):
        return -(special.xlogy([299.5, 700.5, 40.5, 359.5], [first, 1 - first, second, 1 - second]))

    best = optimize.minimize_scalar(lambda q: loss(q + 0.1, q).sum(), bounds=(0.01, 0.8))
    expected = np.sqrt(2 * (best.fun - loss(299.5 / 1000, 40.5 / 400).sum()))
    a, b = js.BitCounts.from_totals(1000, [300]), js.BitCounts.from_totals(400, [40])
    for pair in ((a, b), (b, a)):
        assert rates.excess_scores(*pair, 0.1) == pytest.approx([expected], rel=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"rate_tolerance": 1}, "got 1"), ({"rate_tolerance": 0.1, "tolerance": 0.1}, "got both")],
)
def test_bad_tolerances(settings, message):
    with pytest.raises(ValueError, match=message):
        js.closeness_test(np.eye(3), np.eye(3), **settings)
