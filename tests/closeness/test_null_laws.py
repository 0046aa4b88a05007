"""The formulas, against exact fractions, SciPy and enumeration."""

import itertools
from fractions import Fraction
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from jaxsparse.closeness import fisher, hypergeometric, monte_carlo, spread
from jaxsparse.closeness.hypergeometric import Hypergeometric
from jaxsparse.closeness.outcomes import OutcomeTables


def laws(first, second, totals):
    return Hypergeometric(first, second, np.array(totals, float))


def exact_law(m1, m2, t):
    """Map X to its probability and to g, from the definition of U."""
    n, law = m1 + m2, {}
    for x in range(max(0, t - m2), min(t, m1) + 1):
        a, b = Fraction(x, m1), Fraction(t - x, m2)
        u = (a - b) ** 2 - a * (1 - a) / (m1 - 1) - b * (1 - b) / (m2 - 1)
        chance = Fraction(comb(m1, x) * comb(m2, t - x), comb(n, t))
        law[x] = chance, m1 * m2 * n * u / (t * (n - t))
    return law


def check_terms(m1, m2, t):
    law, null = exact_law(m1, m2, t), laws(m1, m2, [t])
    mean, variance, third = (sum(p * g**k for p, g in law.values()) for k in (1, 2, 3))
    assert mean == 0
    found = spread.terms(null, np.array(list(law), float))
    np.testing.assert_allclose(found, [float(g) for _, g in law.values()], rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(spread.term_variances(null), float(variance), rtol=1e-9)
    np.testing.assert_allclose(spread.term_third_moments(null), float(third), rtol=1e-6, atol=1e-9)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.integers(2, 60), st.integers(6, 300), st.booleans(), st.data())
def test_terms_and_their_moments_are_exact(m1, m2, swap, data):
    total = data.draw(st.integers(2, m1 + m2 - 2))
    check_terms(*((m2, m1) if swap else (m1, m2)), total)


@pytest.mark.parametrize(("m1", "m2"), [(10**12, 10**12), (10**6, 10**11), (10**11, 10**6)])
def test_terms_keep_their_accuracy_in_long_streams(m1, m2):
    check_terms(m1, m2, 5)
    rare, common = laws(m1, m2, [5]), laws(m1, m2, [m1 + m2 - 5])
    np.testing.assert_allclose(
        spread.term_third_moments(common), spread.term_third_moments(rare), rtol=1e-6
    )
    ones = np.arange(6.0)
    np.testing.assert_allclose(spread.terms(common, m1 - ones), spread.terms(rare, ones), atol=1e-6)
    np.testing.assert_allclose(
        fisher.fisher_pvalues(common[np.zeros(6, int)], m1 - ones),
        fisher.fisher_pvalues(rare[np.zeros(6, int)], ones),
        rtol=1e-6,
    )


def doubled_tail(m1, m2, t, x):
    law = stats.hypergeom(m1 + m2, t, m1)
    return np.minimum(2 * np.minimum(law.cdf(x), law.sf(x - 1)), 1)


@pytest.mark.parametrize(
    ("m1", "m2", "totals", "rtol"),
    [
        (7, 9, [0, 1, 8, 15, 16], 1e-9),
        (40, 40, [40], 0.3),  # below 1e-20 at the ends
        (2000, 200_000, [2, 300, 30_000, 201_990], 1e-3),
        (200_000, 200_000, [1700, 200_000], 1e-4),
        (3000, 300_000, [60_000], 1e-3),
    ],
)
def test_fisher_pvalues_match_scipy(m1, m2, totals, rtol, monkeypatch):
    monkeypatch.setattr(hypergeometric, "_TABLE_CELLS", 500)
    null = laws(m1, m2, np.repeat(totals, 25))
    steps = np.tile(np.linspace(-9, 9, 25), len(totals)) * np.sqrt(null.variance + 0.5)
    ones = np.clip(np.rint(null.mean + steps), null.low, null.high)
    expected = doubled_tail(m1, m2, null.totals.astype(int), ones)
    np.testing.assert_allclose(fisher.fisher_pvalues(null, ones), expected, rtol=rtol)


def test_the_extreme_pvalue_adds_each_coordinates_chance():
    totals, expected = [1, 4, 4, 12, 20], 0
    smallest = doubled_tail(10, 30, 12, 7)
    for t in totals:
        for x, (chance, _) in exact_law(10, 30, t).items():
            expected += chance * bool(doubled_tail(10, 30, t, x) <= smallest * (1 + 1e-9))
    assert fisher.extreme_pvalue(laws(10, 30, totals), smallest) == pytest.approx(float(expected))
    assert expected < smallest * len(totals) / 2


def test_corrections():
    pvalues = np.sort(np.random.default_rng(0).random(30) ** 4)
    np.testing.assert_allclose(fisher.adjust(pvalues, "bh"), stats.false_discovery_control(pvalues))
    holm = fisher.adjust(np.array([0.01, 0.011, 0.2, 0.7]), "holm")
    np.testing.assert_allclose(holm, [0.04, 0.04, 0.4, 0.7])


def test_the_total_pvalue_is_a_doubled_binomial_tail_of_the_rarer_symbol():
    expected = 2 * stats.binom.sf(11, 20, 0.25)
    ones = np.array([5.0, 7.0])
    assert spread.total_pvalue(laws(50, 150, [9, 11]), ones) == pytest.approx(expected)
    assert spread.total_pvalue(laws(50, 150, [191, 189]), 50 - ones) == pytest.approx(expected)


def test_resampling_matches_enumeration_with_ties():
    totals, chances = [3] * 20 + [5, 9], {Fraction(0): Fraction(1)}
    for t in totals:
        step = {}
        for (s, p), (q, g) in itertools.product(chances.items(), exact_law(8, 8, t).values()):
            step[s + g] = step.get(s + g, 0) + p * q
        chances = step
    observed = min(s for s in chances if s > 3 and chances[s] > 0.005)
    expected = float(sum(p for s, p in chances.items() if s >= observed))
    rng = np.random.default_rng(0)
    null = laws(8, 8, totals)
    found = [spread.sum_pvalue(null, float(observed), rng, 9999) for _ in range(200)]
    assert np.mean(found) == pytest.approx(expected, rel=0.04)


def test_tabulated_draws_have_the_exact_moments_of_the_sum():
    totals, copies = laws(20, 5000, [2, 3, 40, 41, 900, 5018]), np.array([50, 3, 1, 15, 2, 1])
    tables = OutcomeTables(spread._outcomes(totals), copies)
    draws = tables.sums(np.random.default_rng(0), 200_000)
    exact = [np.zeros(6), spread.term_variances(totals), spread.term_third_moments(totals)]
    for power, moments in enumerate(exact, 1):
        assert abs(np.mean(draws**power) - copies @ moments) < 4 * stats.sem(draws**power)


def test_the_gamma_tail_matches_simulation():
    rng = np.random.default_rng(0)
    null = laws(100, 400, rng.integers(2, 60, 150))
    simulated = spread.terms(null, null.sample(rng, 20_000)).sum(axis=1)
    for level in (0.2, 0.01):
        pvalue = spread.sum_pvalue(null, np.quantile(simulated, 1 - level), None, 0)
        assert pvalue == pytest.approx(level, rel=0.15)


def test_sampling_beyond_numpys_limit():
    null = laws(2 * 10**9, 6 * 10**9, [3, 4 * 10**9, 8 * 10**9 - 3])
    draws = null.sample(np.random.default_rng(0), 20_000)
    assert np.all((draws >= null.low) & (draws <= null.high))
    assert np.all(np.abs(draws.mean(axis=0) - null.mean) < 4 * np.sqrt(null.variance / 20_000))
    np.testing.assert_allclose(draws.var(axis=0), null.variance, rtol=0.04)


def test_sequential_pvalues_are_uniform_and_never_zero():
    rng = np.random.default_rng(0)
    pvalues = [monte_carlo.upper_tail(u, rng.random, 999, 1) for u in rng.random(3000)]
    for level in (0.01, 0.1, 0.5):
        rate = np.mean(np.less_equal(pvalues, level))
        assert abs(rate - level) < 3.5 * np.sqrt(level / 3000)
    assert monte_carlo.upper_tail(2.0, rng.random, 999, 1) == 1 / 1000
