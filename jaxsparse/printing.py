"""How results print their numbers, the names in their input, and the record of what was read."""

import math
import re
import textwrap
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

from jaxsparse.reading import Reading

# Control characters, line separators, overrides of the direction of writing, and non-characters.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_DIGITS, _MOST_DIGITS = 3, 12  # significant
_PARAGRAPH_WIDTH = 90


def printable(text: str) -> str:
    r"""Escape whatever a terminal or an SVG file would not treat as text.

    >>> print(printable("µ\x1b[2J\n"))
    µ\x1b[2J\n
    """
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def paragraph(text: str) -> str:
    """Wrap a result's explanation."""
    return textwrap.fill(text, _PARAGRAPH_WIDTH)


def reading_lines(*readings: Reading | None) -> list[str]:
    """Say what was read, except of bare arrays, where nothing was chosen or skipped."""
    wrapper = textwrap.TextWrapper(
        100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    told = (each for each in readings if each and (each.columns or each.skipped or each.preamble))
    return [line for each in told for line in wrapper.wrap(str(each))]


def figures_of(value: float, ends: Sequence[float], decimals: int | None = None) -> list[str]:
    """Write an estimate and the ends of its interval to one precision, with the ends rounded out.

    There are enough digits to show the interval's width, and at least `decimals` after the point,
    by default those of three significant digits. An estimate that is NaN is written as "-".

    >>> figures_of(1.0153, (1.0141, 1.0159))
    ['1.0153', '1.0141', '1.0159']
    """
    size = max((abs(each) for each in (value, *ends) if math.isfinite(each)), default=0) or 1
    leading = math.floor(math.log10(size))
    decimals = _DIGITS - 1 - leading if decimals is None else decimals
    if 0 < (width := ends[1] - ends[0]) < math.inf:
        wanted = 1 - math.floor(math.log10(width))
        decimals = max(decimals, min(wanted, _MOST_DIGITS - leading))
    roundings = ROUND_HALF_EVEN, ROUND_FLOOR, ROUND_CEILING
    return [_rounded(*each, decimals) for each in zip((value, *ends), roundings, strict=True)]


def with_interval(value: float, ends: Sequence[float]) -> str:
    return "{}  ({} to {})".format(*figures_of(value, ends))


def span(ends: Sequence[float], joint: str = "to") -> str:
    return f" {joint} ".join(figures_of(math.nan, ends)[1:])


def outward(bound: float, *, up: bool) -> str:
    """Write a bound, rounded so that what it states stays true."""
    return figures_of(bound, (bound, bound))[1 + up]


def _rounded(value: float, rounding: str, decimals: int) -> str:
    if math.isnan(value):
        return "-"
    if math.isinf(value) or value == 0:
        return f"{value:g}"
    return f"{Decimal(repr(float(value))).quantize(Decimal(1).scaleb(-decimals), rounding):g}"
