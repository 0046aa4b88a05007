"""`describe`: the first four moments and the extremes, as `scipy.stats.describe` defines them."""

import dataclasses
import numbers
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar, Unpack, cast, overload

import jax
import numpy as np

from jaxsparse import checks, sources
from jaxsparse.kernels.power_sums import Array, namespace
from jaxsparse.printing import reading_lines
from jaxsparse.sources import SourceLike
from jaxsparse.statistics import direct, inputs, tables, trees
from jaxsparse.stream.keywords import PassKeywords
from jaxsparse.sums import summary, wide
from jaxsparse.sums.provenance import Provenance
from jaxsparse.sums.screening import NanPolicy, apply_nan_policy, check_nan_policy
from jaxsparse.sums.state import KEPT, PowerSums, Tree, Unpacked, is_traced
from jaxsparse.sums.trees import at_path, flattened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jaxsparse.reading import Reading

ORDER = 4
_SHOWN_SD = 0.01  # the digits of a mean or an extreme show a change by this share of the sd
Axes = int | Sequence[int] | None
Values = np.ndarray | jax.Array
_Key = TypeVar("_Key")


class _Fields(NamedTuple):
    count: int | Values  # type: ignore[assignment]
    mean: Values
    sd: Values
    skewness: Values
    kurtosis: Values
    minimum: Values
    maximum: Values


class Description(_Fields):
    """A pytree of statistics, each with the shape of the channels. Any that is undefined is NaN.

    Attributes:
        count: the number of labels, without those that were left out.
        mean: their mean.
        sd: the standard deviation, which divides by count − ddof.
        skewness: m₃ / m₂^1.5, of the central moments m. A constant channel has none.
        kurtosis: m₄ / m₂² − 3, which is 0 for a normal law.
        minimum: the least label.
        maximum: the greatest label.
    """

    provenance = Provenance()
    """That of the sums. Flattening the pytree, as jit does, drops it and `by_class`."""
    by_class = False
    """Whether the first axis is known to be of classes."""

    @property
    def variance(self) -> Values:
        return self.sd**2

    @property
    def names(self) -> tuple[str, ...] | None:
        """The names of the channels, where the labels had any."""
        return tables.channel_names(self.provenance, np.shape(self.mean))

    @property
    def reading(self) -> "Reading | None":
        """What was read: the columns, units and rows, and what was left out."""
        return self.provenance.reading

    def table(self, most_rows: int | None = None) -> str:
        """Return a line for each channel. Past `most_rows`, the middle ones are left out."""
        columns = jax.device_get(self)._asdict()
        columns["count"] = np.asarray(columns["count"]).astype(np.int64)
        precision = dict.fromkeys(("mean", "minimum", "maximum"), _SHOWN_SD * columns["sd"])
        classes = range(len(self.mean)) if self.by_class else None
        return tables.table(
            columns, self.names, precision=precision, leading=classes, most_rows=most_rows
        )

    def plot(self) -> "Figure":
        """Draw the statistics across the channels. Needs the `plot` extra."""
        from jaxsparse.statistics import pictures

        return pictures.of_description(jax.device_get(self)._asdict(), self.names, self.by_class)

    def __str__(self) -> str:
        if is_traced(self) or len({getattr(field, "shape", ()) for field in self}) > 1:
            return repr(self)
        if not all(isinstance(field, numbers.Real | np.ndarray | jax.Array) for field in self):
            return repr(self)  # as after a map over the pytree
        return "\n".join([self.table(tables.MOST_ROWS), *reading_lines(self.reading)])


class _Keywords(PassKeywords, total=False):
    ddof: int
    bias: bool
    nan_policy: NanPolicy


@overload
def describe(  # type: ignore[overload-overlap]
    source: Mapping[_Key, PowerSums], axis: Axes = ..., **options: Unpack[_Keywords]
) -> dict[_Key, Description]: ...
@overload
def describe(  # type: ignore[overload-overlap]
    source: list[PowerSums], axis: Axes = ..., **options: Unpack[_Keywords]
) -> list[Description]: ...
@overload
def describe(source: SourceLike, axis: Axes = ..., **options: Unpack[_Keywords]) -> Description: ...
@overload
def describe(source: object, axis: Axes = ..., **options: Unpack[_Keywords]) -> Tree: ...
def describe(
    source: object,
    axis: Axes = 0,
    *,
    ddof: int = 1,
    bias: bool = True,
    nan_policy: NanPolicy = "raise",
    **options: Unpack[PassKeywords],
) -> object:
    """Return the `Description` of each channel, in one pass and bounded memory.

    Args:
        source: anything that `accumulate` takes. A pytree of `PowerSums`, even a list, gives a like
            pytree of descriptions. Sums and arrays may be traced, as under jit, vmap and grad.
            Sums of an order under 4 give NaN for what they lack.
        axis: of an array, the axis or axes that count labels, or None for all.
        ddof: the variance divides by count − ddof.
        bias: False corrects the skewness and the kurtosis for the size of the sample.
        nan_policy: "raise" refuses NaN and infinity; "omit" leaves them out. Nothing can be raised
            under a trace, so there "raise" gives NaN for a channel that met one.
        **options: those of `accumulate`, such as `by` and `column`. A traced array takes `where`,
            `bounds`, `by` and `classes`.

    >>> print(describe([1, 2, 3, 4, 10]))
    count  mean     sd  skewness  kurtosis  minimum  maximum
        5     4  3.536     1.138    -0.212        1       10
    """
    settings = checks.whole_number("ddof", ddof, 0), bool(bias)
    check_nan_policy(nan_policy)
    if axis != 0:
        source, options = inputs.along(axis, source, options)
    if not options and isinstance(source, np.ndarray) and (moments := direct.moments_of(source)):
        count = np.full(source.shape[1:], len(source), np.int64)
        reading = dataclasses.replace(sources.open_source(source).reading, rows=len(source))
        return _described([count, *_fields(moments, *settings)], Provenance(reading=reading))
    if trees.holds_sums(source):
        inputs.refuse_options(options)
        return _of_sums(source, nan_policy, settings)
    if inputs.is_under_trace(source, *options.values()):
        sums = inputs.traced_sums(source, ORDER, options)
    else:
        sums = inputs.lean_sums(cast(SourceLike, source), ORDER, nan_policy, options)
    result = _of_sums(sums, nan_policy, settings)
    result.by_class |= options.get("by") is not None
    return result


def _of_sums(tree: Tree, nan_policy: NanPolicy, settings: tuple[int, bool]) -> Tree:
    def columns(sums: PowerSums) -> list[Array]:
        values = summary.read(_of_state, sums, nan_policy, *settings)
        return [sums.count, *namespace(values).moveaxis(values, -1, 0)]

    paths, states, structure = flattened(tree)
    try:
        results = trees.read_together(columns, states)
    except ValueError:
        if nan_policy == "raise" and any(paths) and not is_traced(states):  # name the state
            for path, sums in zip(paths, states, strict=True):
                at_path(path, apply_nan_policy, sums, nan_policy)
        raise
    return jax.tree.unflatten(structure, map(_described, results, [s.provenance for s in states]))


def _described(columns: trees.Columns, known: Provenance) -> Description:
    if known.extremes is not None and not is_traced(columns):  # a state holds 48 bits of each
        columns = [*columns[:-2], *np.where(np.isnan(columns[-2:]), np.nan, known.extremes)]
    count, *rest = (each[()] if isinstance(each, np.ndarray) else each for each in columns)
    result = Description(int(count) if isinstance(count, np.integer) else count, *rest)
    result.provenance, result.by_class = known, np.ndim(count) == 2 and len(known.columns or ()) > 1
    return result


def _of_state(state: Unpacked, omit: bool, ddof: int, bias: bool) -> Array:
    xp = namespace(state.scale)
    mean, central = summary.scaled_moments(summary.up_to(state, ORDER), omit)
    low, high = (wide.rough(state.peaks)[row].max(axis=0) for row in range(2))
    central = xp.moveaxis(central, -1, 0)[2:]
    moments = direct.Moments(state.tally(KEPT), mean, central, state.scale, 0 - low, high)
    return xp.stack(_fields(moments, ddof, bias), axis=-1)


def _fields(moments: direct.Moments, ddof: int, bias: bool) -> list[Array]:
    """Return the fields after the count. No step makes a NaN that could reach a gradient."""
    n, mean, central, scale, minimum, maximum = moments
    xp = namespace(mean)
    known, varies = ~xp.isnan(mean), central[0] > 0
    second, third, fourth = (
        xp.where(varies, central[min(i, len(central) - 1)], 1) for i in range(3)
    )
    sd = xp.where(varies, xp.sqrt(second * n / xp.maximum(n - ddof, 1)) * scale, 0)
    skewness, kurtosis = third / second / xp.sqrt(second), fourth / second / second - 3
    if not bias:  # as in SciPy, a sample too small for the correction goes without
        less = [xp.maximum(n - taken, 1) for taken in range(4)]
        correction = xp.sqrt(less[0] / less[2] * less[1] / less[2])
        skewness = xp.where(n > 2, skewness * correction, skewness)
        kurtosis = xp.where(n > 3, less[1] / less[2] * ((n + 1) * kurtosis + 6) / less[3], kurtosis)
    fields = [
        (mean, known),
        (sd, known & (n > ddof)),
        (skewness, varies & (len(central) > 1)),
        (kurtosis, varies & (len(central) > 2)),
        (minimum, known),
        (maximum, known),
    ]
    return [xp.where(defined, value, np.nan) for value, defined in fields]
