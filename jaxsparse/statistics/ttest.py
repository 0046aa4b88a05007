"""`ttest`: Welch's test on a moment of any order, as side-channel analysts use it."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

import numpy as np
from scipy import special

from jaxsparse import checks
from jaxsparse.sources import SourceLike
from jaxsparse.statistics import inputs, tables
from jaxsparse.stream.keywords import PassKeywords
from jaxsparse.stream.labels import Labels
from jaxsparse.sums import summary
from jaxsparse.sums.screening import NanPolicy
from jaxsparse.sums.state import KEPT, MAX_ORDER, PowerSums, Unpacked

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROUNDING = {None: 4e-6, "float64": 1e-11}  # of a moment, by the precision of the sums
THRESHOLD = 4.5  # the customary line in a leakage assessment


@dataclasses.dataclass(frozen=True, eq=False)
class TTest:
    """Arrays with the shape of the channels, behind an axis of orders if several were asked for.

    They are NaN where either side has under two labels, or both have one and the same value.

    Attributes:
        statistic: t as SCALib defines it, with variances that divide by the count. It is positive
            where the first side's moment is the greater.
        pvalue: two-sided, for one channel and independent labels. At order 1 it is that of SciPy's
            `ttest_ind(equal_var=False)`. From order 3 on, it also allows for the error of the mean
            and the sd that standardise the moment, wherever that widens its spread.
        degrees_of_freedom: Welch's.
        order: as it was asked for.
        names: of the channels, where the labels had any.
    """

    statistic: np.ndarray
    pvalue: np.ndarray
    degrees_of_freedom: np.ndarray
    order: int | tuple[int, ...]
    names: tuple[str, ...] | None

    def plot(self, threshold: float = THRESHOLD) -> "Figure":
        """Draw t across the channels, with lines at ±threshold. Needs the `plot` extra."""
        from jaxsparse.statistics import pictures

        return pictures.of_ttest(self.statistic, self.order, self.names, threshold)

    def __str__(self) -> str:
        orders = self.order if isinstance(self.order, tuple) else None
        columns = {"t": self.statistic, "p": self.pvalue, "d.f.": self.degrees_of_freedom}
        return tables.table(columns, self.names, leading=orders, leader="order")


def ttest(
    a: SourceLike,
    b: SourceLike | None = None,
    order: int | Sequence[int] = 1,
    *,
    nan_policy: NanPolicy = "raise",
    **options: Unpack[PassKeywords],
) -> TTest:
    """Test whether two streams of independent labels differ in a moment, channel by channel.

    Order 1 compares the means, order 2 the variances, and order d the moments m_d / m₂^(d/2).

    Args:
        a: anything that `accumulate` takes, or sums up to twice the order.
        b: likewise. Leave it out to compare classes 0 and 1 of `a`, given by `by=`.
        order: from 1 to 16, or several such, which share the one pass.
        nan_policy: "raise" refuses NaN and infinity; "omit" leaves them out.
        **options: those of `accumulate`, for each side that is not sums.

    >>> round(float(ttest([1, 2, 3, 4, 10], [0, 1, 1, 2]).statistic), 3)
    2.058
    """
    several = np.ndim(order) > 0
    given = np.ravel(np.array(order, object))
    orders = tuple(checks.whole_number("order", each, 1, MAX_ORDER // 2) for each in given)
    if not orders:
        raise ValueError("order must hold at least one order")
    if (b is None) != (options.get("by") is not None):
        raise TypeError(
            "ttest compares two sources or sums, or else the two classes of one source, given by "
            "by=. Of sums that hold classes, pass sums.channel(0) and sums.channel(1)"
        )
    sides = _summed([a] if b is None else [a, b], max(orders), nan_policy, options)
    read = [
        summary.read(_moments, sums, nan_policy, orders, _ROUNDING[sums.provenance.precision])
        for sums in sides
    ]
    if b is None and len(read[0]) != 2:
        raise ValueError(f"ttest compares two classes, 0 and 1, but by gives {len(read[0]):,}")
    if b is not None:
        _check_alike(*sides)
    # Each is (side, order, *channels).
    fields = np.moveaxis(read[0] if b is None else np.stack(read), (-1, -2), (0, 2))
    statistic, pvalue, freedom = (each if several else each[0] for each in _welch(*fields))
    names = next(filter(None, (tables.channel_names(s.provenance, s.shape) for s in sides)), None)
    return TTest(statistic, pvalue, freedom, orders if several else orders[0], names)


def _summed(
    sources: list[SourceLike], order: int, nan_policy: NanPolicy, options: PassKeywords
) -> list[PowerSums]:
    """Return the sums of each. Those that exist are checked before any long pass."""
    if inputs.is_under_trace(*sources):
        raise TypeError("ttest works in float64 on the host: call it outside jit, vmap and grad")
    ready = {
        place: inputs.lean_sums(source, 2 * order, nan_policy, {})
        for place, source in enumerate(sources)
        if Labels(source).is_summed
    }
    if len(ready) == len(sources):
        inputs.refuse_options(options)
    for place, sums in ready.items():
        if sums.order < 2 * order:
            raise ValueError(
                f"a test of order {order} needs sums up to order {2 * order}, and those of "
                f"{'ab'[place]} go up to {sums.order}: accumulate with order={2 * order}"
            )
    return [
        ready.get(place) or inputs.lean_sums(source, 2 * order, nan_policy, options)
        for place, source in enumerate(sources)
    ]


def _check_alike(a: PowerSums, b: PowerSums) -> None:
    if a.shape != b.shape:
        raise ValueError(f"a has channels of the shape {a.shape}, but b of the shape {b.shape}")
    first, second = a.provenance.heading("a"), b.provenance.heading("b")
    if a.shape:
        first.require_same(second)
    else:  # two columns of one table may well be compared
        first.require_same_units(second)


def _moments(state: Unpacked, omit: bool, orders: tuple[int, ...], rounding: float) -> np.ndarray:
    """Return for each order the count, the moment, and one label's sd in it: SCALib's, and safe."""
    mean, central = summary.scaled_moments(summary.up_to(state, 2 * max(orders)), omit)
    count, sd = state.tally(KEPT), np.sqrt(central[..., 2]) * state.scale
    with np.errstate(invalid="ignore", divide="ignore"):
        powers = np.arange(central.shape[-1]) / 2
        m = np.moveaxis(central / central[..., 2:3] ** powers, -1, 0)

    def of_order(d: int) -> list[np.ndarray]:
        if d == 1:
            return [count, mean, sd, sd]
        # Labels of two values may leave an even moment no spread, and its rounding must not count.
        spread = np.sqrt(np.maximum(m[2 * d] - m[d] ** 2, rounding**2 * count * m[2 * d]))
        if d == 2:
            return [count, sd**2, *[np.where(sd == 0, 0, spread * sd**2)] * 2]
        # A label z moves the moment by z^d − shift z − stretch z², up to a constant.
        shift, stretch = d * m[d - 1], d / 2 * m[d]
        own = shift**2 + 2 * shift * stretch * m[3] + stretch**2 * (m[4] - 1)
        shared = shift * m[d + 1] + stretch * (m[d + 2] - m[d])
        return [count, m[d], spread, np.sqrt(spread**2 + np.maximum(own - 2 * shared, 0))]

    return np.stack([np.stack(of_order(order), axis=-1) for order in orders], axis=-2)


def _welch(
    count: np.ndarray, moment: np.ndarray, sd: np.ndarray, safe_sd: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the statistic, the p-value and the degrees of freedom. Axis 0 holds the two sides."""
    difference = np.where((count > 1).all(axis=0), moment[0] - moment[1], np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        statistic = difference / np.hypot(*sd / np.sqrt(count))
        errors = safe_sd / np.sqrt(count - 1)
        error = np.hypot(*errors)
        freedom = 1 / ((errors / error) ** 4 / (count - 1)).sum(axis=0)
        pvalue = 2 * special.stdtr(freedom, -abs(difference) / error)
    return statistic, np.where(np.isinf(statistic) & (error == 0), 0, pvalue), freedom
