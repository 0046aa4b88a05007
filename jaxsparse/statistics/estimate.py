"""`estimate`: any function of the cumulants, with its standard error."""

import dataclasses
import functools
import warnings
from collections.abc import Callable

import jax
import numpy as np
from jax.typing import ArrayLike
from scipy import special

from jaxsparse import checks
from jaxsparse.statistics import jackknife, tables
from jaxsparse.sums import summary
from jaxsparse.sums.screening import NanPolicy
from jaxsparse.sums.state import PowerSums, check_state, is_traced

Function = Callable[[np.ndarray], ArrayLike]
_SHOWN_ERROR = 0.1  # the digits of a value show a change by this share of its error


@dataclasses.dataclass(frozen=True, eq=False)
class Estimate:
    """A function of the cumulants. Each field has the shape that the function returns.

    Attributes:
        value: the function of the whole stream's cumulants.
        standard_error: from the spread between groups of consecutive labels.
        degrees_of_freedom: of the standard error: one less than the number of groups that hold
            labels, in the poorest channel that the value uses. Fewer if the groups are unequal
            or their neighbours are alike.
        error_skewness: of the value's own distribution, as far as the groups show it.
    """

    value: np.ndarray
    standard_error: np.ndarray
    degrees_of_freedom: np.ndarray
    error_skewness: np.ndarray

    def interval(self, confidence: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of Student's interval, lengthened on the side of the error's long tail.

        A sample that missed the tail has both a low value and a low error. That side goes as far
        as by Peter Hall's cubic transformation of t, which removes the error's skewness.
        """
        level = (1 + checks.fraction("confidence", confidence)) / 2
        t = special.stdtrit(self.degrees_of_freedom, level)

        def reach(skewness: np.ndarray) -> np.ndarray:
            shifted = t + skewness / 6
            root = np.cbrt(1 - skewness * shifted)
            return np.maximum(t, 3 * shifted / (root**2 + root + 1)) * self.standard_error

        return self.value - reach(-self.error_skewness), self.value + reach(self.error_skewness)

    def __str__(self) -> str:
        shown = _SHOWN_ERROR * self.standard_error
        if np.ndim(self.value) == 0:
            value = tables.number(self.value, shown)
            return f"{value} ± {self.standard_error:.2g} ({self.degrees_of_freedom} d.f.)"
        columns = {
            "value": self.value,
            "standard error": self.standard_error,
            "d.f.": self.degrees_of_freedom,
        }
        return tables.table(columns, precision={"value": shown}, noun="entry")


def estimate(
    function: Function, sums: PowerSums, *, unbiased: bool = True, nan_policy: NanPolicy = "raise"
) -> Estimate:
    """Return a smooth function of the cumulants, and its standard error.

    The error comes from leaving out each group of consecutive labels in turn. So it allows for
    dependence between channels, and between labels that lie closer than a group is long. It is
    widened where neighbouring groups are alike, as under a longer memory or a drift.

    Args:
        function: takes cumulants of the shape (*channels, order + 1), with [..., 1] the mean, and
            returns a number or an array. It may combine channels and classes, in NumPy or JAX.
        sums: with more than one group.
        unbiased: whether the function is given the k-statistics, or the sample's own cumulants,
            whose bias does not shrink in an average over many small samples.
        nan_policy: "raise" refuses sums that met NaN or infinity; "omit" accepts them.

    >>> print(estimate(lambda k: k[..., 1], js.accumulate([1, 2, 3, 4, 10])))
    4 ± 1.6 (4 d.f.)
    """
    if not callable(function):
        raise TypeError(
            f"estimate takes a function and then the sums, got {type(function).__name__} first"
        )
    check_state(sums)
    if is_traced(sums):
        raise TypeError("estimate works in float64 on the host: call it outside jit, vmap and grad")
    if sums.groups == 1:
        raise ValueError(
            "a standard error comes from the spread between groups of labels, and these sums have "
            "only one (groups=1): accumulate the labels with the default groups"
        )
    cumulants = np.asarray(summary.cumulants(sums, unbiased=unbiased, nan_policy=nan_policy))
    replicates = np.moveaxis(summary.read(jackknife.replicates, sums, "omit", unbiased), -2, 0)
    evaluate = functools.partial(_evaluated, function)
    value = evaluate(cumulants)
    freedom = summary.read(jackknife.degrees_of_freedom, sums, "omit")
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):  # said once is enough
        steps = np.stack([evaluate(each, value.shape) for each in replicates]) - value
        freedom = _least_freedom(evaluate, value, cumulants, replicates, freedom)
        error, freedom = jackknife.standard_error(steps, freedom)
        skewness = jackknife.skewness(steps)
    if lacking := np.count_nonzero(np.isfinite(value) & ~np.isfinite(error)):
        warnings.warn(
            f"no standard error for {lacking:,} of {value.size:,} values, as the function is "
            "undefined without one of the groups: a channel or class has too few labels outside "
            "that group. If the labels are sorted by class, lay the classes side by side as "
            "channels, or shuffle the rows",
            stacklevel=2,
        )
    return Estimate(value[()], error[()], freedom[()], skewness[()])


def _evaluated(
    function: Function, cumulants: np.ndarray, shape: tuple[int, ...] | None = None
) -> np.ndarray:
    with jax.enable_x64(True):  # the steps may be far below float32's rounding
        try:
            result = function(cumulants.copy())
        except IndexError as error:
            raise IndexError(
                f"{error}: the cumulants have the shape {cumulants.shape}, and their last axis "
                f"goes up to order {cumulants.shape[-1] - 1}, as the sums do"
            ) from error
        values = np.asarray(result)
    if values.dtype != np.float64:
        kind = values.dtype if values.dtype != object else type(result).__name__
        raise TypeError(f"the function must return float64 numbers, as it is given, got {kind}")
    if shape not in (None, values.shape):
        raise ValueError(f"the function must return one shape, got {shape} and {values.shape}")
    return values


def _least_freedom(
    evaluate: Callable[..., np.ndarray],
    value: np.ndarray,
    cumulants: np.ndarray,
    replicates: np.ndarray,
    freedom: np.ndarray,
) -> np.ndarray:
    """Return the least freedom of the channels that each value uses, which nudging them shows."""
    most, *lower = np.unique(freedom)[::-1]
    least = np.full(value.shape, most)
    if lower:
        # Of no pattern, so that no contrast between channels cancels them.
        factors = np.random.default_rng(0).uniform(0.5, 1, cumulants.shape)
        nudged = cumulants + factors * np.ptp(replicates, axis=0)
        for level in lower:
            moved = evaluate(
                np.where((freedom == level)[..., None], nudged, cumulants), value.shape
            )
            least[moved != value] = level
    return least
