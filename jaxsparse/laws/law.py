"""The law of one coordinate of x, or of the noise."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from jaxsparse import checks
from jaxsparse.laws import exact
from jaxsparse.laws.exact import Series, Shape

MAX_ORDER = 128  # for laws that have moments of every order
_TYPED_ERROR = 1e-6  # allowed in a table of moments
_GAUSSIAN_ERROR = 1e-11  # relative; within it a table is the Gaussian's

Size = int | tuple[int, ...]
Sampler = Callable[[np.random.Generator, Size], np.ndarray]
Atoms = tuple[tuple[float, ...], tuple[float, ...]]


@dataclass(frozen=True, repr=False, kw_only=True)
class Law:
    """A law on the real line. Build one with a function of `jaxsparse.laws`.

    Moments and cumulants are float64 arrays indexed by order, from 0 to the order asked for.
    """

    name: str
    """The law as it is written."""
    mean: float
    sd: float
    """The standard deviation; the lowest one, if it is known only to lie in a range."""
    sd_range: tuple[float, float]
    shape: Shape
    """The exact moments, up to shift and scale."""
    symmetric: bool
    """Whether the law is symmetric about its mean."""
    gaussian: bool = False
    continuous: bool = True
    support: tuple[float, float] = (-math.inf, math.inf)
    """The smallest interval that holds every value."""
    atoms: Atoms | None = None
    """The sorted values and their probabilities, if there are finitely many."""
    max_order: int = MAX_ORDER
    """The highest order whose moment is finite and known."""
    sampler: Sampler | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return self.name

    @property
    def variance(self) -> float:
        return self.sd**2

    @property
    def exact(self) -> bool:
        """Whether the moments are exact fractions, and not a table of floats."""
        return self.shape.formula is not _tabulated

    def moments(self, order: int) -> np.ndarray:
        """Return the central moments."""
        return self._table(exact.moments, order, self.sd)

    def cumulants(self, order: int) -> np.ndarray:
        """Return the cumulants: 0, the mean, the variance, and so on."""
        cumulants = self._table(exact.cumulants, order, self.sd)
        cumulants[1:2] = self.mean
        return cumulants

    def standard_moments(self, order: int, dtype: type[np.floating] = np.float64) -> np.ndarray:
        """Return the moments of (X − mean) / sd. They can be had as `np.longdouble` too."""
        return self._table(exact.moments, order, 1.0, dtype)

    def standard_cumulants(self, order: int) -> np.ndarray:
        """Return the cumulants of (X − mean) / sd."""
        return self._table(exact.cumulants, order, 1.0)

    def sample(self, rng: np.random.Generator | int | None, shape: Size) -> np.ndarray:
        """Draw float64 values, from a NumPy generator or a seed."""
        if self.sampler is None:
            raise ValueError(f"{self} is known only by its moments, so it cannot be sampled")
        return np.asarray(self.sampler(np.random.default_rng(rng), shape), np.float64)

    def _table(
        self,
        series: Callable[..., Series],
        order: int,
        sd: float,
        dtype: type[np.floating] = np.float64,
    ) -> np.ndarray:
        order = checks.whole_number("order", order, 0)
        if order > self.max_order:
            raise ValueError(
                f"{self} has finite, known moments up to order {self.max_order} only, "
                f"but order {order} is needed"
            )
        return exact.rounded(series, self.shape, order, sd, np.dtype(dtype)).copy()


def require(name: str, value: object) -> Law:
    """Return `value` if it is a law."""
    if not isinstance(value, Law):
        raise TypeError(f"{name} must be a law, such as laws.uniform(-1, 1), got {value!r}")
    return value


def _tabulated(order: int, *moments: float) -> Sequence[float]:
    return moments


def from_standard_moments(
    moments: Sequence[float] | np.ndarray,
    *,
    name: str = "from_standard_moments(...)",
    mean: float = 0.0,
    sd: float = 1.0,
    sd_range: tuple[float, float] | None = None,
    continuous: bool = True,
    support: tuple[float, float] = (-math.inf, math.inf),
    sampler: Sampler | None = None,
) -> Law:
    """Return the law whose moments of (X − mean) / sd are `moments`, indexed by order.

    The table starts 1, 0, 1, and its last order is the law's `max_order`. The law counts as
    symmetric if every odd entry is exactly zero.
    """
    table = np.array(moments, np.float64)
    has_start = table.ndim == 1 and len(table) >= 3
    if not (has_start and np.allclose(table[:3], [1, 0, 1], atol=_TYPED_ERROR)):
        raise ValueError(f"standard moments must start 1, 0, 1, got {table.ravel()[:3].tolist()}")
    if not np.isfinite(table).all() or (table[::2] < 1 - _TYPED_ERROR).any():
        raise ValueError(
            f"standard moments must be finite, and at least 1 at even orders, got {table.tolist()}"
        )
    if not (math.isfinite(mean) and 0 < sd < math.inf):
        raise ValueError(f"mean must be finite and sd positive, got mean={mean!r} and sd={sd!r}")
    table[:3] = 1, 0, 1
    normal = [0 if n % 2 else float(math.prod(range(1, n, 2))) for n in range(len(table))]
    return Law(
        name=name,
        mean=float(mean),
        sd=float(sd),
        sd_range=sd_range or (float(sd), float(sd)),
        shape=Shape(_tabulated, tuple(table.tolist())),
        symmetric=not table[1::2].any(),
        gaussian=len(table) > 4 and np.allclose(table, normal, rtol=_GAUSSIAN_ERROR, atol=0),
        continuous=continuous,
        support=support,
        max_order=len(table) - 1,
        sampler=sampler,
    )
