"""SciPy's newer kind of distribution, and its circular one."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from jaxsparse import laws


def normal_moment(mean, sd, order):
    terms = range(0, order + 1, 2)
    return sum(
        special.comb(order, j) * mean ** (order - j) * sd**j * np.prod(np.arange(1.0, j, 2))
        for j in terms
    )


@pytest.mark.parametrize(
    ("variable", "same"),
    [
        (stats.Normal(), laws.normal(1)),
        (3 * stats.Normal(mu=0, sigma=2), laws.normal(6)),
        (stats.Uniform(a=1, b=3), laws.uniform(1, 3)),
        (stats.make_distribution(stats.gamma)(a=2), laws.from_scipy(stats.gamma(2))),
    ],
)
def test_a_random_variable_is_its_law(variable, same):
    law = laws.from_scipy(variable)
    assert (law.gaussian, law.symmetric) == (same.gaussian, same.symmetric)
    assert [law.mean, *law.moments(12)] == pytest.approx([same.mean, *same.moments(12)], rel=1e-9)
    assert law.sample(0, 5000).std() == pytest.approx(same.sd, rel=0.05)


@pytest.mark.parametrize(
    "parts", [[(0.5, -1, 0.3), (0.5, 1, 0.3)], [(0.99, 0, 1), (0.01, 50, 0.01)]]
)
def test_a_mixture(parts):
    components = [stats.Normal(mu=mean, sigma=sd) for _, mean, sd in parts]
    law = laws.from_scipy(stats.Mixture(components, weights=[part[0] for part in parts]))
    centre = sum(weight * mean for weight, mean, _ in parts)
    expected = [sum(w * normal_moment(m - centre, sd, n) for w, m, sd in parts) for n in range(17)]
    assert law.moments(16) == pytest.approx(expected, rel=1e-9, abs=1e-9)
    assert "\n" not in repr(law)


def test_von_mises_is_one_turn():
    law = laws.from_scipy(stats.vonmises(4))
    expected, _ = integrate.quad(lambda y: y**4 * stats.vonmises.pdf(y, 4), -np.pi, np.pi)
    assert law.moments(4)[4] == pytest.approx(expected, rel=1e-9)
    with pytest.raises(ValueError, match="use vonmises_line"):
        laws.from_scipy(stats.vonmises(4, loc=3))
    shifted = laws.from_scipy(stats.vonmises_line(4, loc=3))
    assert shifted.sample(0, 5000).mean() == pytest.approx(3, abs=0.05)
