"""Results as text, with a row for each channel."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from jaxsparse.kernels.power_sums import Array
from jaxsparse.printing import printable
from jaxsparse.sums.provenance import Provenance

MOST_ROWS = 60
_DIGITS, _MOST_DIGITS = 4, 15
_MOST_IN_FULL = 9  # digits before the point that are written out, and not as 1.234e+04


def channel_names(known: Provenance, shape: tuple[int, ...]) -> tuple[str, ...] | None:
    """Return the names along the last axis. Sums with classes keep them as columns."""
    if len(shape) == 2 and len(known.columns or ()) == shape[1]:
        return known.columns
    return known.names


def number(value: Array, precision: Array = math.nan) -> str:
    """Write four digits, or as many more as show a change by `precision`."""
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not math.isfinite(value) or value == 0:
        return f"{value:g}"
    digits = _MOST_DIGITS - 2 if precision == 0 else _DIGITS
    size = math.floor(math.log10(abs(value)))
    if 0 < precision < math.inf:
        digits = max(size - math.floor(math.log10(precision)) + 1, _DIGITS)
    if size < _MOST_IN_FULL:
        digits = max(digits, size + 1)
    return f"{value:.{min(digits, _MOST_DIGITS)}g}"


def table(
    columns: Mapping[str, np.ndarray],
    names: Sequence[str] | None = None,
    *,
    precision: Mapping[str, np.ndarray] | None = None,
    leading: Sequence[object] | None = None,
    leader: str = "class",
    noun: str = "channel",
    most_rows: int | None = MOST_ROWS,
) -> str:
    """Lay out arrays of one shape. A long table loses its middle.

    Args:
        columns: by their headings.
        names: of the entries along the last axis.
        precision: for some of the columns, the change in each entry that its digits must show.
        leading: what to call the entries along the first axis, if that is not of channels.
        leader: their heading.
        noun: the heading of the other axes.
        most_rows: None keeps them all.
    """
    shape, precision = np.shape(next(iter(columns.values()))), precision or {}
    size, own = math.prod(shape), int(leading is not None)
    rows = [[leader] * own + [noun] * (len(shape) > own) + [*columns]]
    cut = most_rows // 2 if most_rows and size > most_rows else None
    for row in [*range(cut), *range(size - cut, size)] if cut else range(size):
        index = np.unravel_index(row, shape)
        words = [str(leading[index[0]])] if leading is not None else []
        if place := [*map(str, index[own:])]:
            words.append(",".join([*place[:-1], printable(names[index[-1]])] if names else place))
        for heading, values in columns.items():
            step = np.asarray(precision[heading])[index] if heading in precision else math.nan
            words.append(number(np.asarray(values)[index], step))
        rows.append(words)
    widths, labels = [max(map(len, column)) for column in zip(*rows, strict=True)], -len(columns)
    lines = [
        "  ".join(
            [
                *map(str.ljust, words[:labels], widths[:labels]),
                *map(str.rjust, words[labels:], widths[labels:]),
            ]
        )
        for words in rows
    ]
    if cut:
        lines.insert(1 + cut, f"... {size - 2 * cut:,} more rows")
    return "\n".join(lines)
