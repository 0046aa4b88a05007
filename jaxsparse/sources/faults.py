"""Name the line and the cell at which a text table goes wrong, and say what to do."""

import csv
import io
import re
from typing import NamedTuple

import numpy as np

from jaxsparse.names import option

from . import cells
from .columns import Selection, leaving_out, require_resolved
from .layout import Layout, later_start_advice

NUMBER_AMONG_WORDS = r"^ *[-+]?[.,]?[0-9]+[.,]?[0-9]*([eE][-+]?[0-9]+)? *$"


class Inspector(NamedTuple):
    """Goes through rows one by one, which is too slow for any but suspect ones."""

    name: str
    layout: Layout
    chosen: Selection
    watched: list[int]  # left out for their words, so they must not turn to numbers further down
    decimal: str

    def raise_first_fault(self, text: str, first_line: int) -> None:
        columns, delimiter, line = self.layout.columns, self.layout.delimiter, first_line
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True)
        try:
            for row in reader:
                if row and len(row) != len(columns):
                    raise ValueError(
                        f"line {line:,} of {self.name} has {len(row)} cells, not {len(columns)}: "
                        f"{delimiter.join(row)[:60]!r}; {self._width_advice(row, line)}"
                    )
                for i in (*self.chosen.indices, *self.watched) if row else ():
                    if fault := self._fault(cell := row[i].strip(" \t"), i, line):
                        raise ValueError(
                            f"line {line:,} of {self.name} has {cell[:40]!r} in column "
                            f"{columns[i].name!r}, which is {fault}"
                        )
                line = first_line + reader.line_num
        except csv.Error as error:
            raise ValueError(
                f"line {line:,} of {self.name} has a quote that is not closed properly: {error}"
            ) from error

    def refuse_summary(self, ending: bytes) -> None:
        """A last row with a label such as "Mean", or with a word below a column of numbers."""
        *_, before, last = ["", *ending.decode(errors="replace").rstrip().rsplit("\n", 2)]
        row, above = (cells.split(text, self.layout.delimiter) or [""] for text in (last, before))
        is_whole = len(row) == len(self.layout.columns) and last.count('"') % 2 == 0
        for i in (i for i, cell in enumerate(row) if is_whole and cell[:1].isalpha()):
            others = self.layout.columns[i].examples - {row[i]}
            is_odd = not i and cells.is_word(row[0]) and row[0] not in cells.FLAGS
            is_odd = is_odd and all(map(cells.is_number, [above[0], *others]))
            if is_odd or (cells.SUMMARY.fullmatch(row[i]) and (others or not i)):
                raise self._summary(f"the last row of {self.name}, {last[:40]!r},")

    def check_first_rows(self) -> None:
        """Refuse cells that would parse, but not to what they mean."""
        examples = self.layout.columns[0].examples
        labels = sorted(filter(cells.SUMMARY.fullmatch, examples))
        if 0 < len(labels) < sum(map(cells.is_number, examples)):
            raise self._summary(f"the row {labels[0]!r} of {self.name}")
        for column in (self.layout.columns[i] for i in self.chosen.indices):
            name = f"column {column.name!r} of {self.name}"
            if all(re.fullmatch(r"[-+]?[0-9]{16,}", cell) for cell in column.examples):
                require_resolved(np.array(list(column.examples), float), name)
            elif self._has_thousands(column.examples):
                raise ValueError(
                    f"{name} may have {self.decimal!r} between thousands, as in "
                    f"{max(column.examples, key=len)!r}: save it without separators"
                )

    def _has_thousands(self, examples: frozenset[str]) -> bool:
        """Such as "1.234" beside "987", or beside a column with decimal commas."""
        grouped = re.compile(rf"-?[1-9]\d{{0,2}}[{self.decimal}]\d{{3}}|-?\d{{1,3}}")
        if not all(map(grouped.fullmatch, examples)):
            return False
        marked = sum(self.decimal in cell for cell in examples)
        others = (cell for column in self.layout.columns for cell in column.examples)
        other_mark = re.compile(rf"-?\d+[{'.,'.replace(self.decimal, '')}](?!\d{{3}}$)\d+")
        if marked and any(map(other_mark.fullmatch, others)):
            return True
        return marked > 2 and any(len(cell.lstrip("-")) == 3 for cell in examples)

    def _summary(self, row: str) -> ValueError:
        return ValueError(
            f"{row} looks like a summary, which would count as a label: "
            "remove it, or change its first cell if it is data"
        )

    def _width_advice(self, row: list[str], line: int) -> str:
        if line < self.layout.restart:
            return later_start_advice(self.layout.restart)
        if len(row) < len(self.layout.columns):
            return "the file is cut short there, or the line is not part of the table: remove it"
        comma = f"; for decimal commas give {option('decimal', ',')}"
        advice = "quote cells that hold the delimiter, or remove the spare ones"
        return advice + comma * (self.layout.delimiter == ",")

    def _fault(self, cell: str, column: int, line: int) -> str:
        """What is wrong with a cell, and what to do; nothing for a good one."""
        name = self.layout.columns[column].name
        if column in self.watched:
            advice = f"a number among words: choose with {option('column')}{leaving_out(name, 2)}"
            return advice if re.match(NUMBER_AMONG_WORDS, cell) else ""
        if cell in cells.MISSING:
            return ""
        if column in self.layout.flags:
            return "" if cell in cells.FLAGS or cell in ("0", "1") else "neither True nor False"
        if cells.is_number(cell, self.decimal):
            return ""
        if cells.is_number(cell):
            other = "," if self.decimal == "." else "."
            return (
                f"not a number; if {other!r} is the decimal mark, give {option('decimal', other)}"
            )
        later = f"{later_start_advice(self.layout.restart)}; else " * (line <= self.layout.restart)
        other = leaving_out(name, len(self.chosen.indices))
        return f"not a number; {later}write it like -1234{self.decimal}5 or leave it empty{other}"
