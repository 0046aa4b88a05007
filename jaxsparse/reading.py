"""The record of what was read, which every result carries."""

import dataclasses

from jaxsparse.names import Heading, listing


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
            f"read {_plural(self.rows, 'row')} of {self.source}",
            self.columns
            and f"column{'s' * (len(self.columns) > 1)} {listing(self.columns)}{units}",
            self.left_out and f"left out {listing(self.left_out)}",
            self.preamble and f"skipped {_plural(self.preamble, 'line')} above the table",
            self.skipped and f"skipped {_plural(self.skipped, 'line')} without data",
        ]
        return "; ".join(str(part) for part in parts if part)

    def heading(self) -> Heading:
        return Heading(self.source, self.columns, self.units)

    def followed_by(self, other: "Reading") -> "Reading":
        """Return the record of both streams."""
        return dataclasses.replace(
            self if self.columns else other,
            source=self.source if self.source == other.source else "several sources",
            rows=self.rows + other.rows,
            skipped=self.skipped + other.skipped,
            preamble=self.preamble + other.preamble,
            left_out=tuple(dict.fromkeys(self.left_out + other.left_out)),
        )


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
