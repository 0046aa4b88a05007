"""What results print of their input: its names, and the record of what was read."""

import re
import textwrap

from jaxsparse.sources.reading import Reading

# Control characters, line separators, overrides of the direction of writing, and non-characters.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    r"""Escape whatever a terminal or an SVG file would not treat as text.

    >>> print(printable("µ\x1b[2J\n"))
    µ\x1b[2J\n
    """
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def reading_lines(*readings: Reading | None) -> list[str]:
    """Say what was read, except of bare arrays, where nothing was chosen or skipped."""
    wrapper = textwrap.TextWrapper(
        100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    told = (each for each in readings if each and (each.columns or each.skipped or each.preamble))
    return [line for each in told for line in wrapper.wrap(str(each))]
