"""The named laws. Samplers are module-level functions, so that a law can go to another process."""

import math
import numbers
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import SupportsFloat

import numpy as np

from jaxsparse import checks
from jaxsparse.laws import exact
from jaxsparse.laws.exact import Shape
from jaxsparse.laws.law import Law, Sampler, Size

MAX_ATOMS = 65_536
_MOST_BLUR = 1e-13  # of the range, by which a value may move to become a simple fraction
_SUM_ERROR = 1e-6  # of probabilities as they are typed
_LISTED = 16  # values in a law's name


def rademacher() -> Law:
    """−1 or +1, equally likely."""
    return replace(discrete([-1, 1]), name="rademacher()")


def bernoulli(p: float = 0.5) -> Law:
    """1 with probability `p`, else 0."""
    chance = exact.as_written(checks.fraction("p", p))
    return replace(discrete([0, 1], [1 - chance, chance]), name=_written("bernoulli", p))


def uniform(low: float = -1.0, high: float = 1.0) -> Law:
    """Uniform on [low, high]."""
    low, high = _finite("low", low), _finite("high", high)
    if low >= high:
        raise ValueError(f"low must be below high, got low={low!r} and high={high!r}")
    mean, sd = (low + high) / 2, (high - low) / math.sqrt(12)
    draw = partial(_draw, "uniform", (low, high))
    name = _written("uniform", low, high)
    return replace(_law(name, mean, sd, Shape(_uniform), draw), support=(low, high))


def laplace(scale: float = 1.0) -> Law:
    """Density proportional to exp(−|x| / scale)."""
    scale = _positive("scale", scale)
    draw = partial(_draw, "laplace", (0, scale))
    return _law(_written("laplace", scale), 0, scale * math.sqrt(2), Shape(_laplace), draw)


def exponential(scale: float = 1.0) -> Law:
    """Density proportional to exp(−x / scale), for x ≥ 0."""
    scale = _positive("scale", scale)
    draw = partial(_draw, "exponential", (scale,))
    name, shape = _written("exponential", scale), Shape(gamma_moments, (Fraction(1),))
    return replace(_law(name, scale, scale, shape, draw), support=(0.0, math.inf))


def poisson(rate: float = 1.0) -> Law:
    """Poisson counts with mean `rate`."""
    rate = _positive("rate", rate)
    draw = partial(_draw, "poisson", (rate,))
    shape = Shape(poisson_moments, (exact.as_written(rate),))
    law = _law(_written("poisson", rate), rate, math.sqrt(rate), shape, draw)
    return replace(law, support=(0.0, math.inf), continuous=False)


def normal(sd: float | tuple[float, float] = 1.0) -> Law:
    """Gaussian with mean 0. For noise, `sd` may be a range (low, high) that holds the true sd."""
    ends = list(sd) if isinstance(sd, tuple | list) else [sd, sd]
    ends = [_finite("sd", end) for end in ends]
    if len(ends) != 2 or not 0 <= ends[0] <= ends[1]:
        raise ValueError(f"sd must be at least 0, or a range with 0 <= low <= high, got {sd!r}")
    low, high = ends
    return Law(
        name=_written("normal", low) if low == high else f"normal({_written('', low, high)})",
        mean=0.0,
        sd=low,
        sd_range=(low, high),
        shape=Shape(normal_moments),
        symmetric=True,
        gaussian=True,
        continuous=low > 0,
        support=(-math.inf, math.inf) if high else (0.0, 0.0),
        sampler=partial(_draw, "normal", (0, low)),
    )


def zero() -> Law:
    """No noise: a Gaussian with sd 0."""
    return replace(normal(0), name="zero()")


def nearly_gaussian(gamma: float) -> Law:
    """±1 with probability `gamma`, else standard Gaussian. Its fourth cumulant is −2·gamma."""
    gamma = checks.fraction("gamma", gamma)
    shape, draw = Shape(_mixture, (exact.as_written(gamma),)), partial(_draw_mixture, gamma)
    return replace(_law(_written("nearly_gaussian", gamma), 0, 1.0, shape, draw), continuous=False)


def discrete(
    values: Iterable[SupportsFloat], probabilities: Iterable[SupportsFloat] | None = None
) -> Law:
    """Finitely many `values`, equally likely unless `probabilities` are given."""
    points = [_finite("each value", value) for value in values]
    if len(points) > MAX_ATOMS:
        raise ValueError(f"a discrete law has at most {MAX_ATOMS:,} values, got {len(points):,}")
    masses: dict[float, Fraction] = {}
    given = None if probabilities is None else list(probabilities)
    for point, mass in zip(points, _masses(given, len(points)), strict=True):
        if mass:
            masses[point] = masses.get(point, Fraction(0)) + mass
    if len(masses) < 2:
        raise ValueError(f"a discrete law needs two or more possible values, got {list(masses)}")
    atoms, total = sorted(masses), sum(masses.values())
    chances = tuple(masses[atom] / total for atom in atoms)

    # On [−1, 1], values such as (−√3, 0, √3) or (0.1, 0.2, 0.3) become simple fractions.
    low, high = Fraction(atoms[0]), Fraction(atoms[-1])
    middle, radius = (low + high) / 2, (high - low) / 2
    blur = min(4 * sys.float_info.epsilon * float(max(-low, high) / radius), _MOST_BLUR)
    units = [(Fraction(atom) - middle) / radius for atom in atoms]
    units = [(exact.as_written(1 + abs(u), blur) - 1) * (1 if u > 0 else -1) for u in units]
    centre = sum(unit * chance for unit, chance in zip(units, chances, strict=True))
    offsets = tuple(unit - centre for unit in units)
    shape = Shape(_discrete, (offsets, chances))

    table = tuple(atoms), tuple(map(float, chances))
    listed = [_listed(points)] + ([] if given is None else [_listed(given)])
    mean, sd = middle + radius * centre, float(radius) * math.sqrt(exact.moments(shape, 2)[2])
    draw = partial(draw_atoms, np.array(table[0]), np.array(table[1]))
    return replace(
        _law(f"discrete({', '.join(listed)})", float(mean), sd, shape, draw),
        symmetric=chances == chances[::-1] and offsets == tuple(-o for o in offsets[::-1]),
        continuous=False,
        support=(atoms[0], atoms[-1]),
        atoms=table,
    )


def _masses(probabilities: Sequence[SupportsFloat] | None, count: int) -> list[Fraction]:
    if probabilities is None:
        return [Fraction(1)] * count
    floats = [_finite("each probability", p) for p in probabilities]
    if len(floats) != count or min(floats, default=0) < 0 or abs(sum(floats) - 1) > _SUM_ERROR:
        raise ValueError(
            f"probabilities must be {count} non-negative numbers that add up to 1, "
            f"got {_listed(floats)}"
        )
    pairs = zip(probabilities, floats, strict=True)
    return [p if isinstance(p, Fraction) else exact.as_written(rough) for p, rough in pairs]


def _law(name: str, mean: float, sd: float, shape: Shape, sampler: Sampler) -> Law:
    return Law(
        name=name,
        mean=float(mean),
        sd=sd,
        sd_range=(sd, sd),
        shape=shape,
        symmetric=not exact.moments(shape, 3)[3],  # enough for the named families
        sampler=sampler,
    )


# Central moments of orders 0 to `order`, each in whatever scale is simplest.


def normal_moments(order: int) -> list[int]:
    return [0 if n % 2 else math.prod(range(1, n, 2)) for n in range(order + 1)]


def poisson_moments(order: int, rate: Fraction) -> exact.Series:
    return exact.from_cumulants([rate * (n > 1) for n in range(order + 1)])


def gamma_moments(order: int, power: Fraction) -> exact.Series:
    cumulants = [power * (math.factorial(n - 1) if n > 1 else 0) for n in range(order + 1)]
    return exact.from_cumulants(cumulants)


def _mixture(order: int, gamma: Fraction) -> list[Fraction]:
    return [(1 - gamma) * m + gamma * (1 - n % 2) for n, m in enumerate(normal_moments(order))]


def _uniform(order: int) -> list[Fraction]:
    return [Fraction(1 - n % 2, n + 1) for n in range(order + 1)]


def _laplace(order: int) -> list[int]:
    return [0 if n % 2 else math.factorial(n) for n in range(order + 1)]


def _discrete(order: int, offsets: exact.Series, chances: exact.Series) -> list[Fraction]:
    unit = math.lcm(*(offset.denominator for offset in offsets))
    total = math.lcm(*(chance.denominator for chance in chances))
    steps = [int(offset * unit) for offset in offsets]
    terms = [int(chance * total) for chance in chances]
    moments = []
    for n in range(order + 1):
        moments.append(Fraction(sum(terms), total * unit**n))
        terms = [term * step for term, step in zip(terms, steps, strict=True)]
    return moments


def _draw(
    method: str, parameters: tuple[float, ...], rng: np.random.Generator, shape: Size
) -> np.ndarray:
    return getattr(rng, method)(*parameters, size=shape)


def draw_atoms(
    values: np.ndarray, chances: np.ndarray, rng: np.random.Generator, shape: Size
) -> np.ndarray:
    """Draw from a table of values and their probabilities."""
    if np.ptp(chances):
        return rng.choice(values, shape, p=chances)
    return values.take(rng.integers(len(values), size=shape, dtype=np.uint16))


def _draw_mixture(gamma: float, rng: np.random.Generator, shape: Size) -> np.ndarray:
    gaussian = rng.standard_normal(shape)
    return np.where(rng.random(shape) < gamma, np.sign(gaussian), gaussian)


def _finite(name: str, value: object) -> float:
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return float(value)
    raise ValueError(f"{name} must be a finite number, got {value!r}")


def _positive(name: str, value: object) -> float:
    if (number := _finite(name, value)) > 0:
        return number
    raise ValueError(f"{name} must be above 0, got {value!r}")


def _number(value: SupportsFloat) -> str:
    return repr(float(value)).removesuffix(".0")


def _written(family: str, *parameters: float) -> str:
    return f"{family}({', '.join(map(_number, parameters))})"


def _listed(values: Sequence[SupportsFloat]) -> str:
    return f"[{', '.join(map(_number, values[:_LISTED]))}{', ...' * (len(values) > _LISTED)}]"
