"""Any of SciPy's univariate distributions as a law."""

import math
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from jaxsparse.laws import exact, families, quadrature
from jaxsparse.laws.law import Law, Size, from_standard_moments

_FEW_VALUES = 64  # exact arithmetic on more float probabilities is slow


def from_scipy(frozen: Any) -> Law:
    """Return the law of a SciPy distribution, such as `stats.beta(2, 5)` or `stats.Normal()`.

    Moments are exact for the families that this package names, and otherwise integrated up to
    order 64. With a heavy tail, `max_order` is the last order that converges.
    """
    from scipy import stats

    if hasattr(frozen, "icdf") and not isinstance(frozen, type):
        return _random_variable(frozen)
    if isinstance(frozen, stats.rv_continuous | stats.rv_discrete) and not frozen.numargs:
        frozen = frozen.freeze()
    family = getattr(frozen, "dist", None)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise TypeError(
            "from_scipy needs a frozen distribution, such as scipy.stats.beta(2, 5), "
            f"got a {type(frozen).__name__}"
        )
    written = [*map(str, frozen.args), *(f"{key}={value}" for key, value in frozen.kwds.items())]
    name = f"from_scipy({family.name}({', '.join(written)}))"
    _require_one(frozen, name)

    # Work without loc and scale, since a large loc would cost digits.
    names = (family.shapes or "").replace(",", " ").split()
    given = dict(zip([*names, "loc", "scale"], frozen.args, strict=False), **frozen.kwds)
    loc, scale = float(given.get("loc", 0)), float(given.get("scale", 1))
    shapes = [given[key] for key in names]
    if family.name == "vonmises":  # its density repeats, so take one turn of it
        if (loc, scale) != (0, 1):
            raise ValueError(f"{name} wraps around the circle: use vonmises_line for a shifted law")
        family = stats.vonmises_line
    if hasattr(family, "xk"):  # rv_discrete(values=...)
        law = families.discrete(family.xk, family.pk)
    else:
        law = _named(family, shapes) or _integrated(family(*shapes), hasattr(family, "pdf"), name)
    return replace(
        law,
        name=name,
        mean=loc + scale * law.mean,
        sd=scale * law.sd,
        sd_range=(scale * law.sd, scale * law.sd),
        support=(loc + scale * law.support[0], loc + scale * law.support[1]),
        atoms=law.atoms and (tuple(loc + value for value in law.atoms[0]), law.atoms[1]),
        sampler=partial(_draw, family(*shapes), loc, scale),
    )


def _random_variable(variable: Any) -> Law:
    """SciPy's newer kind of distribution: `Normal`, `Mixture`, and their transformations."""
    from scipy import stats

    name = f"from_scipy({' '.join(str(variable).split())})"
    _require_one(variable, name)
    if isinstance(variable, stats.Normal):
        law = from_scipy(stats.norm(variable.mean(), variable.standard_deviation()))
    elif isinstance(variable, stats.Uniform):
        law = families.uniform(*map(float, variable.support()))
    else:
        # SciPy does not export the class.
        discrete = any(kind.__name__ == "DiscreteDistribution" for kind in type(variable).__mro__)
        law = _integrated(_as_frozen(variable), not discrete, name)
    return replace(law, name=name, sampler=partial(_sample, variable))


def _as_frozen(variable: Any) -> SimpleNamespace:
    """The variable with the method names of a frozen distribution."""
    same = ("support", "median", "cdf", "logpdf", "pmf", "logpmf", "components", "weights")
    renamed = {"ppf": variable.icdf, "var": variable.variance, "std": variable.standard_deviation}
    return SimpleNamespace(**renamed, **{key: getattr(variable, key, None) for key in same})


def _density_points(plain: Any) -> quadrature.Points:
    """A mixture goes part by part, or a narrow part far from the others would be missed."""
    if getattr(plain, "components", None) is None:
        return quadrature.density_points(plain)
    parts = [
        (quadrature.density_points(_as_frozen(part)), math.log(weight))
        for part, weight in zip(plain.components, plain.weights, strict=True)
        if weight
    ]
    return quadrature.Points(
        np.concatenate([points.values for points, _ in parts]),
        np.concatenate([points.log_masses + share for points, share in parts]),
        [(value, mass + share) for points, share in parts for value, mass in points.horizon],
    )


def _require_one(distribution: Any, name: str) -> None:
    if np.ndim(distribution.support()[0]) or np.isnan(distribution.support()).any():
        raise ValueError(f"{name} needs one valid number for each parameter")


def _integrated(plain: Any, continuous: bool, name: str) -> Law:
    try:
        return _from_density(plain, continuous)
    except ValueError as error:
        raise ValueError(f"cannot use {name}: {error}") from None


def _from_density(plain: Any, continuous: bool) -> Law:
    low, high = map(float, plain.support())
    if not continuous and high - low < _FEW_VALUES:
        values = np.arange(low, high + 1)
        masses = plain.pmf(values)
        if np.allclose(masses, masses[::-1], rtol=1e-12, atol=0):
            masses = (masses + masses[::-1]) / 2
        return families.discrete(values, masses)
    if not 0 < plain.var() < math.inf:
        raise ValueError("it has no finite, positive variance")
    points = _density_points if continuous else quadrature.lattice_points
    mean, sd, moments = quadrature.standard_moments(points(plain))
    if len(moments) <= 4:
        raise ValueError("its fourth moment is infinite, or converges too slowly to compute")
    law = from_standard_moments(moments, mean=mean, sd=sd, continuous=continuous)
    return replace(
        law, support=(low, high), shape=families.zero().shape if law.gaussian else law.shape
    )


def _named(family: Any, shapes: list[float]) -> Law | None:
    """Return the exact law for a family of SciPy's that has one here."""
    from scipy import stats

    builders: dict[type, Any] = {
        type(stats.norm): families.normal,
        type(stats.uniform): partial(families.uniform, 0, 1),
        type(stats.laplace): families.laplace,
        type(stats.expon): families.exponential,
        type(stats.poisson): families.poisson,
        type(stats.bernoulli): families.bernoulli,
        type(stats.gamma): _gamma,
        type(stats.chi2): lambda df: _gamma(df / 2, scale=2),
    }
    return builders[type(family)](*shapes) if type(family) in builders else None


def _gamma(power: float, scale: float = 1.0) -> Law:
    shape = exact.Shape(families.gamma_moments, (exact.as_written(float(power)),))
    mean, sd = float(power) * scale, math.sqrt(power) * scale
    return replace(families.exponential(), shape=shape, mean=mean, sd=sd)


def _draw(
    plain: Any, loc: float, scale: float, rng: np.random.Generator, shape: Size
) -> np.ndarray:
    return loc + scale * plain.rvs(size=shape, random_state=rng)


def _sample(variable: Any, rng: np.random.Generator, shape: Size) -> np.ndarray:
    return variable.sample(shape, rng=rng)
