"""Any of SciPy's univariate distributions as a law."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jaxsparse.laws import exact, families, quadrature
from jaxsparse.laws.law import Law, Size, from_standard_moments

_FEW_VALUES = 64  # exact arithmetic on more float probabilities is slow


def from_scipy(frozen: Any) -> Law:
    """Return the law of a frozen SciPy distribution, such as `scipy.stats.beta(2, 5)`.

    Moments are exact for the families that this package names, and otherwise integrated up to
    order 64. With a heavy tail, `max_order` is the last order that converges.
    """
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
    if np.ndim(frozen.support()[0]) or np.isnan(frozen.support()).any():
        raise ValueError(f"{name} needs one valid number for each parameter")

    # Work without loc and scale, since a large loc would cost digits.
    names = (family.shapes or "").replace(",", " ").split()
    given = dict(zip([*names, "loc", "scale"], frozen.args, strict=False), **frozen.kwds)
    loc, scale = float(given.get("loc", 0)), float(given.get("scale", 1))
    try:
        law = _standard(family, [given[key] for key in names], hasattr(family, "pdf"))
    except ValueError as error:
        raise ValueError(f"cannot use {name}: {error}") from None
    return replace(
        law,
        name=name,
        mean=loc + scale * law.mean,
        sd=scale * law.sd,
        sd_range=(scale * law.sd, scale * law.sd),
        support=(loc + scale * law.support[0], loc + scale * law.support[1]),
        atoms=law.atoms and (tuple(loc + value for value in law.atoms[0]), law.atoms[1]),
        sampler=partial(_draw, frozen),
    )


def _standard(family: Any, shapes: list[float], continuous: bool) -> Law:
    if named := _named(family, shapes):
        return named
    plain = family(*shapes)
    low, high = map(float, plain.support())
    if hasattr(family, "xk"):  # rv_discrete(values=...)
        return families.discrete(family.xk, family.pk)
    if not continuous and high - low < _FEW_VALUES:
        values = np.arange(low, high + 1)
        masses = plain.pmf(values)
        if np.allclose(masses, masses[::-1], rtol=1e-12, atol=0):
            masses = (masses + masses[::-1]) / 2
        return families.discrete(values, masses)
    if not 0 < plain.var() < math.inf:
        raise ValueError("it has no finite, positive variance")
    points = quadrature.density_points if continuous else quadrature.lattice_points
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


def _draw(frozen: Any, rng: np.random.Generator, shape: Size) -> np.ndarray:
    return frozen.rvs(size=shape, random_state=rng)
