"""Any of SciPy's univariate distributions as a law."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, Protocol, TypeAlias

import numpy as np

from jaxsparse.laws import exact, families, quadrature
from jaxsparse.laws.law import Law, Size, from_standard_moments
from jaxsparse.laws.quadrature import Distribution

_FEW_VALUES = 64  # exact arithmetic on more float probabilities is slow
_SYMMETRIC = 1e-12  # the relative difference within which mirrored masses are made equal
# SciPy exports neither types nor the classes of its distributions.
_Family: TypeAlias = Any  # such as stats.beta
_Frozen: TypeAlias = Any  # such as stats.beta(2, 5)
_Variable: TypeAlias = Any  # such as stats.Normal()


class Univariate(Protocol):
    """A distribution of SciPy's, of its older or its newer kind."""

    def support(self) -> object: ...


def from_scipy(frozen: Univariate) -> Law:
    """Return the law of a SciPy distribution, such as `stats.beta(2, 5)` or `stats.Normal()`.

    Moments are exact for the families that this package names, and otherwise integrated up to
    order 64. With a heavy tail, `max_order` is the last order that converges.
    """
    is_newer = hasattr(frozen, "icdf") and not isinstance(frozen, type)
    return _random_variable(frozen) if is_newer else _frozen_distribution(frozen)


def _frozen_distribution(frozen: _Frozen) -> Law:
    from scipy import stats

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


def _random_variable(variable: _Variable) -> Law:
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


def _as_frozen(variable: _Variable) -> Distribution:
    """The variable with the method names of a frozen distribution."""
    same = ("support", "median", "cdf", "logpdf", "pmf", "logpmf", "components", "weights")
    renamed = {"ppf": variable.icdf, "std": variable.standard_deviation}
    return SimpleNamespace(**renamed, **{key: getattr(variable, key, None) for key in same})


def _density_points(plain: Distribution) -> quadrature.Points:
    """A mixture goes part by part, or a narrow part far from the others would be missed."""
    components, weights = (getattr(plain, key, None) for key in ("components", "weights"))
    if components is None or weights is None:
        return quadrature.density_points(plain)
    parts = [
        (quadrature.density_points(_as_frozen(part)), math.log(weight))
        for part, weight in zip(components, weights, strict=True)
        if weight
    ]
    return quadrature.Points(
        np.concatenate([points.values for points, _ in parts]),
        np.concatenate([points.log_masses + share for points, share in parts]),
        [(value, mass + share) for points, share in parts for value, mass in points.horizon],
    )


def _require_one(distribution: _Frozen | _Variable, name: str) -> None:
    if np.ndim(distribution.support()[0]) or np.isnan(distribution.support()).any():
        raise ValueError(f"{name} needs one valid number for each parameter")


def _integrated(plain: Distribution, continuous: bool, name: str) -> Law:
    try:
        return _from_density(plain, continuous)
    except ValueError as error:
        raise ValueError(f"cannot use {name}: {error}") from None


def _from_density(plain: Distribution, continuous: bool) -> Law:
    low, high = map(float, plain.support())
    if not continuous and high - low < _FEW_VALUES:
        values = np.arange(low, high + 1)
        masses = plain.pmf(values)
        if np.allclose(masses, masses[::-1], rtol=_SYMMETRIC, atol=0):
            masses = (masses + masses[::-1]) / 2
        return families.discrete(values, masses)
    if not 0 < plain.std() < math.inf:
        raise ValueError("it has no finite, positive variance")
    points = _density_points if continuous else quadrature.lattice_points
    mean, sd, moments = quadrature.standard_moments(points(plain))
    if len(moments) <= 4:
        raise ValueError("its fourth moment is infinite, or converges too slowly to compute")
    law = from_standard_moments(moments, mean=mean, sd=sd, continuous=continuous)
    return replace(
        law, support=(low, high), shape=families.zero().shape if law.gaussian else law.shape
    )


def _named(family: _Family, shapes: list[float]) -> Law | None:
    """Return the exact law for a family of SciPy's that has one here."""
    from scipy import stats

    builders: dict[type, Callable[..., Law]] = {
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
    plain: _Frozen, loc: float, scale: float, rng: np.random.Generator, shape: Size
) -> np.ndarray:
    return loc + scale * plain.rvs(size=shape, random_state=rng)


def _sample(variable: _Variable, rng: np.random.Generator, shape: Size) -> np.ndarray:
    return variable.sample(shape, rng=rng)
