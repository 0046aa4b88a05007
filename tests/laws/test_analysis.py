import math

import numpy as np
import pytest
from scipy import special, stats

from jaxsparse import laws


def test_gaps_between_nonzero_cumulants():
    three_point = laws.analyse(laws.parse("discrete:-1,0,1:1/6,2/3,1/6"), 8)
    assert three_point.nonzero_orders == (2, 6, 8)
    assert three_point.gaps == ((2, 6), (6, 8)) and three_point.largest_gap == 3
    assert laws.analyse(laws.poisson(3)).gaps == ()


@pytest.mark.parametrize(
    ("law", "zero"),
    [
        (laws.rademacher(), 1j * np.pi / 2),
        (laws.uniform(3, 4), 1j * np.pi / 3**0.5),
        (laws.bernoulli(0.3), (math.log(7 / 3) + 1j * np.pi) * 0.21**0.5),
        (laws.from_scipy(stats.binom(20, 0.5)), 1j * np.pi * 5**0.5),  # of multiplicity 20
        (laws.from_scipy(stats.arcsine()), 1j * special.jn_zeros(0, 1)[0] / 2**0.5),
    ],
)
def test_the_nearest_zero_matches_its_closed_form(law, zero):
    assert laws.analyse(law).mgf_zero == pytest.approx(zero, rel=1e-6)


@pytest.mark.parametrize("gamma", [0.1, 1e-3, 1e-6])
def test_the_mixtures_zero_is_a_zero_and_none_is_nearer(gamma):
    def mgf(z):
        return (1 - gamma) * np.exp(z * z / 2) + gamma * np.cosh(z)

    zero = laws.analyse(laws.nearly_gaussian(gamma)).mgf_zero
    assert abs(mgf(zero)) < 1e-4 * gamma
    circle = 0.99 * abs(zero) * np.exp(2j * np.pi * np.linspace(0, 1, 20_000))
    assert abs(np.unwrap(np.angle(mgf(circle)))[-1]) < 1  # it winds around no zero


@pytest.mark.parametrize("text", ["poisson:1", "poisson:100", "laplace", "exponential", "normal:1"])
def test_no_zero_is_invented(text):
    assert laws.analyse(laws.parse(text)).mgf_zero is None


def test_a_nearly_gaussian_law_is_called_costly():
    near, nearer = (laws.analyse(laws.nearly_gaussian(gamma)) for gamma in (1e-2, 1e-3))
    assert nearer.labels_to_detect == pytest.approx(100 * near.labels_to_detect)
    assert near.nearly_gaussian and "nearly Gaussian" in near.explanation
    assert "κ4 = -0.02" in str(near)
    assert not laws.analyse(laws.rademacher()).nearly_gaussian
    assert laws.analyse(laws.normal(1)).labels_to_detect == math.inf


def test_the_order_drops_to_what_the_law_has():
    assert laws.analyse(laws.from_scipy(stats.t(9))).order == 8
    assert 8 < laws.analyse(laws.bernoulli(1e-12)).order < 64  # then float64 overflows
