"""The record of what was read, which every result carries."""

import dataclasses
import unicodedata
from collections.abc import Sequence


def fold(name: object) -> str:
    """A name without its letter case, padding or choice of Unicode form."""
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()


def listing(names: Sequence[str]) -> str:
    """Quote the first few names. Control characters come out escaped."""
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return ", ".join(repr(name[:40]) for name in names[:8]) + more


@dataclasses.dataclass(frozen=True)
class Reading:
    """What was taken from a source, and what was not."""

    source: str
    columns: tuple[str, ...] = ()  # or arrays; none for a bare array or one unnamed column
    units: tuple[str, ...] = ()  # one for each column; "" where the file states none
    rows: int = 0  # with those that hold missing values
    skipped: int = 0  # blank lines, comments and rows of bare delimiters, in or below a table
    left_out: tuple[str, ...] = ()  # the columns or arrays that were not read
    preamble: int = 0  # lines above a table, such as titles and settings

    def __str__(self) -> str:
        units = f" in {listing(self.units)}" * any(self.units)
        parts = [
            f"read {_counted(self.rows, 'row')} of {self.source}",
            self.columns
            and f"column{'s' * (len(self.columns) > 1)} {listing(self.columns)}{units}",
            self.left_out and f"left out {listing(self.left_out)}",
            self.preamble and f"skipped {_counted(self.preamble, 'line')} above the table",
            self.skipped and f"skipped {_counted(self.skipped, 'line')} without data",
        ]
        return "; ".join(str(part) for part in parts if part)

    def require_same_columns(self, other: "Reading") -> None:
        """Refuse to pool or compare columns that differ in name or unit. A bare array fits any."""
        if not (self.columns and other.columns):
            return
        if list(map(fold, self.columns)) != list(map(fold, other.columns)):
            raise ValueError(
                f"{other.source} has the columns {listing(other.columns)}, but {self.source} has "
                f"{listing(self.columns)}: name the ones to read with --column NAME, "
                "or give them the same names if they mean the same"
            )
        self.require_same_units(other)

    def require_same_units(self, other: "Reading") -> None:
        """Refuse numbers on different scales. Letter case counts, as in mV and MV."""
        for name, *units in zip(other.columns, other.units, self.units, strict=False):
            if len({unicodedata.normalize("NFKC", unit) for unit in units}) > 1:
                theirs, ours = (repr(unit) if unit else "no stated unit" for unit in units)
                raise ValueError(
                    f"column {name!r} of {other.source} is in {theirs}, but {self.source} is in "
                    f"{ours}: convert the files to one unit, and state it alike in each"
                )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
