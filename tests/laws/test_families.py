import math
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from jaxsparse import laws

WRITTEN = [
    "rademacher()",
    "uniform(-1, 2.5)",
    "bernoulli(0.3)",
    "poisson(2.5)",
    "laplace(0.5)",
    "exponential(2)",
    "normal(0.5)",
    "nearly_gaussian(0.25)",
    "discrete([-3, -1, 1, 3])",
    "discrete([0, 1, 5], [0.5, 0.25, 0.25])",
]


def build(text):
    return eval(text, vars(laws))


@pytest.mark.parametrize("text", [*WRITTEN, "zero()", "normal((0.4, 0.6))"])
def test_a_law_prints_as_written_and_is_a_value(text):
    law = build(text)
    assert repr(law) == str(law) == text
    assert len({law, build(text), pickle.loads(pickle.dumps(law))}) == 1
    assert law != laws.uniform(0, 7)


@pytest.mark.parametrize("text", WRITTEN)
def test_samples_have_the_stated_moments_and_support(text):
    law = build(text)
    sample = law.sample(1, (1000, 100))
    assert sample.shape == (1000, 100) and sample.dtype == np.float64
    assert law.support[0] <= sample.min() and sample.max() <= law.support[1]
    moments = law.moments(8)
    for n in range(1, 5):
        error = math.sqrt(max(moments[2 * n] - moments[n] ** 2, 0) / sample.size)
        assert abs(np.mean((sample - law.mean) ** n) - moments[n]) <= 4 * error + 1e-12
    assert law.symmetric == (not moments[1::2].any())


def test_cumulants_match_closed_forms_up_to_order_64():
    n = np.arange(2, 65)
    even = n % 2 == 0
    bernoulli_over_n = even * 2 * (-1.0) ** (n // 2 + 1) * special.zeta(n) * special.gamma(n)
    bernoulli_over_n /= (2 * np.pi) ** n
    for law, expected in [
        (laws.uniform(0, 1), bernoulli_over_n),
        (laws.rademacher(), bernoulli_over_n * 2.0**n * (2.0**n - 1)),
        (laws.poisson(0.7), 0.7 + 0 * n),
        (laws.exponential(0.5), special.gamma(n) * 0.5**n),
        (laws.laplace(3), even * 2 * special.gamma(n) * 3.0**n),
        (laws.normal(2), 4.0 * (n == 2)),
    ]:
        np.testing.assert_allclose(law.cumulants(64)[2:], expected, rtol=1e-12, atol=0)


@pytest.mark.parametrize("middle", [2 / 3, 1 - 1 / 3])
@pytest.mark.parametrize("values", [(-(3**0.5), 0, 3**0.5), (0.1, 0.2, 0.3), (0, 1e-30, 2e-30)])
def test_a_vanishing_cumulant_is_exactly_zero(values, middle):
    law = laws.discrete(values, [1 / 6, middle, 1 / 6])
    assert law.symmetric
    assert law.standard_cumulants(6).tolist() == [0, 0, 1, 0, 0, 0, -6]


def test_a_small_cumulant_is_not_rounded_to_zero():
    assert laws.nearly_gaussian(1e-20).cumulants(4)[4] == pytest.approx(-2e-20, rel=1e-12, abs=0)
    assert laws.bernoulli(0.5 + 1e-12).cumulants(3)[3] == pytest.approx(-5e-13, rel=1e-3, abs=0)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.dictionaries(st.integers(-50, 50), st.integers(1, 9), min_size=2, max_size=5))
def test_discrete_cumulants_match_the_series_of_the_logarithm(counts):
    total, order = sum(counts.values()), 10
    series = [
        sum(
            Fraction(count * value**n, total * math.factorial(n)) for value, count in counts.items()
        )
        for n in range(order + 1)
    ]
    excess = np.array([0, *series[1:]], object)
    power, log = excess, 0
    for j in range(1, order + 1):
        log = log + power * Fraction((-1) ** (j + 1), j)
        power = np.convolve(power, excess)[: order + 1]
    expected = [float(term * math.factorial(n)) for n, term in enumerate(log)]
    law = laws.discrete(counts, [count / total for count in counts.values()])
    np.testing.assert_allclose(law.cumulants(order), expected, rtol=1e-13, atol=0)


def test_noise_ranges_and_no_noise():
    ranged = laws.normal((0.4, 0.6))
    assert ranged.sd_range == (0.4, 0.6) and ranged.variance == pytest.approx(0.16)
    assert laws.zero().sd_range == (0, 0) and not laws.zero().continuous
    assert laws.zero().moments(4).tolist() == [1, 0, 0, 0, 0]
    assert laws.zero().standard_moments(4).tolist() == [1, 0, 1, 0, 3]


def test_a_caller_cannot_spoil_the_cache():
    laws.rademacher().standard_moments(4)[:] = 9
    assert laws.rademacher().standard_moments(4).tolist() == [1, 0, 1, 0, 1]


def test_a_table_of_moments_is_a_law_with_a_highest_order():
    model = laws.exponential(2)
    law = laws.from_standard_moments(model.standard_moments(12), mean=2, sd=2)
    np.testing.assert_allclose(law.cumulants(12), model.cumulants(12), rtol=1e-12)
    assert not law.exact and not law.symmetric and not law.gaussian
    with pytest.raises(ValueError, match="up to order 12 only"):
        law.moments(13)
    with pytest.raises(ValueError, match="cannot be sampled"):
        law.sample(0, 3)


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("Rademacher ", "rademacher()"),
        ("uniform:-1,2.5", "uniform(-1, 2.5)"),
        ("normal:0.5", "normal(0.5)"),
        ("normal:0.4,0.6", "normal((0.4, 0.6))"),
        ("bernoulli:3/10", "bernoulli(0.3)"),
        ("discrete:-3,-1,1,3", "discrete([-3, -1, 1, 3])"),
        ("discrete:0,1,5:1/2,1/4,1/4", "discrete([0, 1, 5], [0.5, 0.25, 0.25])"),
        ("zero", "zero()"),
    ],
)
def test_parse(text, written):
    assert laws.parse(text) == build(written)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cauchy", "unknown law 'cauchy'"),
        ("normal", "normal:SD"),  # a guessed noise sd would give a wrong verdict
        ("uniform:1", "uniform:LOW,HIGH"),
        ("normal:abc", "normal:SD"),
        ("normal:1/0", "normal:SD"),
        ("normal:nan", "finite"),
        ("normal:-1", "at least 0"),
        ("normal:0.6,0.4", "low <= high"),
        ("uniform:1,1", "below high"),
        ("poisson:0", "above 0"),
        ("bernoulli:1", "between 0 and 1"),
        ("discrete", "discrete:V1"),
        ("discrete:1,1", "two or more"),
        ("discrete:0,1:0.5,0.6", "add up to 1"),
        ("discrete:0,1:1", "must be 2"),
    ],
)
def test_bad_spellings_and_parameters_are_explained(text, message):
    with pytest.raises(ValueError, match=message):
        laws.parse(text)


def test_importing_laws_loads_neither_jax_nor_scipy():
    code = "import sys, jaxsparse.laws; sys.exit('jax' in sys.modules or 'scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def central(raw):
    """Exact central moments from exact raw ones."""
    return [
        float(sum(math.comb(n, j) * raw[j] * (-raw[1]) ** (n - j) for j in range(n + 1)))
        for n in range(len(raw))
    ]


def beta_raw(a, b):
    return lambda n: math.prod(Fraction(a + i) / (a + b + i) for i in range(n))


@pytest.mark.parametrize(
    ("frozen", "raw", "rtol"),
    [
        (stats.beta(2, 5), beta_raw(2, 5), 1e-11),
        (stats.arcsine(), beta_raw(Fraction(1, 2), Fraction(1, 2)), 1e-8),
        (stats.weibull_min(0.5), lambda n: math.factorial(2 * n), 1e-11),
        (stats.gamma(3, scale=2), lambda n: math.factorial(n + 2) * 2**n // 2, 1e-13),
        (stats.lognorm(math.log(4) ** 0.5 / 2), lambda n: Fraction(2 ** (n * n / 4)), 1e-10),
        (
            stats.triang(0.25),
            lambda n: (1 - Fraction(1, 4) ** (n + 1)) * 8 / (3 * (n + 1) * (n + 2)),
            1e-10,
        ),
        (
            stats.geom(0.5),
            lambda n: sum(Fraction(j**n, 2**j) for j in range(1, 500)),
            1e-11,
        ),
        (
            stats.binom(30, 0.5),
            lambda n: sum(Fraction(math.comb(30, j) * j**n, 2**30) for j in range(31)),
            1e-12,
        ),
    ],
)
def test_from_scipy_is_accurate_at_order_32(frozen, raw, rtol):
    law, expected = laws.from_scipy(frozen), central([raw(n) for n in range(33)])
    if frozen.dist.name == "geom":
        expected[1] = 0  # the reference's series is cut short
    np.testing.assert_allclose(law.moments(32), expected, rtol=rtol, atol=0)
    assert law.mean == pytest.approx(float(raw(1)))
    assert law.symmetric == (not any(expected[1::2]))


def test_from_scipy_keeps_its_digits_under_a_large_shift():
    law = laws.from_scipy(stats.logistic(1e12, scale=2))
    assert law.symmetric and law.mean == 1e12 and law.sd == pytest.approx(2 * np.pi / 3**0.5)
    assert law.standard_cumulants(4)[4] == pytest.approx(1.2, rel=1e-12)
    assert abs(law.sample(0, 100).mean() - 1e12) < 2


@pytest.mark.parametrize("frozen", [stats.norm(3, 2), stats.gennorm(2), stats.skewnorm(0)])
def test_from_scipy_sees_a_gaussian(frozen):
    law = laws.from_scipy(frozen)
    assert law.gaussian and not law.cumulants(64)[3:].any()


@pytest.mark.parametrize(("df", "highest"), [(5, 4), (8, 7), (8.5, 8), (30, 29)])
def test_student_t_stops_at_its_last_finite_moment(df, highest):
    law = laws.from_scipy(stats.t(df))
    assert law.max_order == highest and not law.gaussian
    half = highest // 2
    expected = math.prod(df * (2 * i - 1) / (df - 2 * i) for i in range(1, half + 1))
    assert law.moments(2 * half)[-1] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("frozen", "error", "message"),
    [
        (stats.cauchy(), ValueError, "variance"),
        (stats.t(3), ValueError, "fourth moment"),
        (stats.beta(-1, 1), ValueError, "valid number"),
        (stats.norm([0, 1]), ValueError, "valid number"),
        (stats.beta, TypeError, "frozen"),
    ],
)
def test_from_scipy_refuses(frozen, error, message):
    with pytest.raises(error, match=message):
        laws.from_scipy(frozen)
