"""The record of what was read, which every result carries."""

import dataclasses
from collections.abc import Sequence


def listing(names: Sequence[str]) -> str:
    """Quote the first few names. Control characters come out escaped."""
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return ", ".join(repr(name[:40]) for name in names[:8]) + more


@dataclasses.dataclass(frozen=True)
class Reading:
    """What was taken from a source, and what was not.

    Attributes:
        source: The file or object, as messages name it.
        columns: The names of the columns or arrays that were read; empty for a bare array.
        units: One for each column, as the file states it; "" where it states none.
        rows: The rows read, with those that hold missing values.
        skipped: Lines of text that are neither data nor names: titles, comments and blank lines.
        left_out: The names of the columns or arrays that were not read.
    """

    source: str
    columns: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    rows: int = 0
    skipped: int = 0
    left_out: tuple[str, ...] = ()

    def __str__(self) -> str:
        parts = [f"read {self.rows:,} row{'s' * (self.rows != 1)} of {self.source}"]
        if self.columns:
            units = f" in {listing(self.units)}" * any(self.units)
            parts.append(f"column{'s' * (len(self.columns) > 1)} {listing(self.columns)}{units}")
        if self.skipped:
            parts.append(f"skipped {self.skipped:,} line{'s' * (self.skipped > 1)}")
        if self.left_out:
            parts.append(f"left out {listing(self.left_out)}")
        return "; ".join(parts)
