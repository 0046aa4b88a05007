"""Names of columns and options: how messages write them, and when two sets of columns agree."""

import contextlib
import itertools
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

_LISTED, _QUOTED_CHARACTERS = 8, 40
Spelling = Callable[[str, object], str]
# The last is in force. Not a context variable, as the readers raise on threads of their own.
_spellings: list[Spelling] = [lambda name, value: f"{name}={'' if value is None else repr(value)}"]


def option(name: str, value: object = None) -> str:
    """Write an option as the user would give it, for a message that advises it.

    >>> option("skip_rows", 3), option("column")
    ('skip_rows=3', 'column=')
    """
    return _spellings[-1](name, value)


@contextlib.contextmanager
def spelling_options(spelling: Spelling) -> Iterator[None]:
    """Have `option` write them another way inside this block, as the command line does."""
    _spellings.append(spelling)
    try:
        yield
    finally:
        _spellings.pop()


def fold(name: object) -> str:
    """A name without its letter case, padding or choice of Unicode form."""
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()


def listing(names: Sequence[str]) -> str:
    """Quote the first few names. Control characters come out escaped."""
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(repr(name[:_QUOTED_CHARACTERS]) for name in names[:_LISTED]) + more


class Heading(NamedTuple):
    """What the columns of a file, a table or a saved state are called, as far as that is known."""

    source: str
    names: Sequence[str]
    units: Sequence[str]  # "" where none is stated

    def require_same(self, other: "Heading") -> None:
        """Refuse to pool or compare columns that differ in name or unit. A bare array fits any."""
        if self.names and other.names and self.names != other.names:
            pairs = itertools.zip_longest(map(fold, self.names), map(fold, other.names))
            for place in (i for i, (ours, theirs) in enumerate(pairs) if ours != theirs):
                start = place if place >= _LISTED else 0
                raise ValueError(
                    f"from position {start + 1:,} on, "
                    * (start > 0)
                    + f"{other.source} has the columns {listing(other.names[start:])}, but "
                    f"{self.source} has {listing(self.names[start:]) or 'no more'}: "
                    f"read the same columns in the same order with {option('column')}, "
                    "or give them the same names if they mean the same"
                )
        self.require_same_units(other)

    def require_same_units(self, other: "Heading") -> None:
        """Refuse numbers on different scales. Letter case counts, as in mV and MV."""
        for name, *units in zip(other.names, other.units, self.units, strict=False):
            if len({unicodedata.normalize("NFKC", unit) for unit in units}) > 1:
                theirs, ours = (repr(unit) if unit else "no stated unit" for unit in units)
                raise ValueError(
                    f"column {name!r} of {other.source} is in {theirs}, but {self.source} is in "
                    f"{ours}: convert the files to one unit, and state it alike in each"
                )
