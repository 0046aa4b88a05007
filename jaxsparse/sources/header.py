"""Tell apart a text table's titles, its names, its units and its first row of data."""

import dataclasses
import itertools
import re
from typing import NamedTuple

from jaxsparse.names import fold, listing, option

from . import cells
from .options import ReadOptions
from .sample import Row

NEAR_ROWS = 100  # below the header, of which every cell is looked at
_COMPARED_ROWS = 20  # with a row of numbers that may be names
_MOST_CHANNELS = 8  # a greater number is a setting, as in "Rate,1000" above the names "V,A"
_WORDY_NUMBER = re.compile(r"\S+ [+-]?\d+[.,]\d+$")  # "about 1.5": a bad cell, or a name?
_UNIT_SETTING = re.compile(r"(?i)(y.?|vertical )?units?(.label)?:?")
_REMARK = re.compile(r"(?i)(comment|note|remark)s?")


class Header(NamedTuple):
    first: int  # the index of the first row of data
    names: list[str]
    units: list[str]
    lines: range  # those that the names and units take up
    index_width: int = 0  # the leading columns that are known to label the rows
    has_remarks: bool = False  # a last column, which rows may leave off


@dataclasses.dataclass
class HeaderFinder:
    """Looks at `rows`, which are the `sample` without its blank lines and comments."""

    sample: list[Row]
    rows: list[Row]
    delimiter: str
    width: int
    numeric: list[int]
    flags: frozenset[int]
    options: ReadOptions
    name: str

    def find(self) -> Header:
        header, counted = self.options.header, self.options.skip_rows is not None
        if header is False and counted:
            return self._unnamed(0)
        top = 0
        while top + 1 < len(self.rows):
            stops = self._is_data(top) or (counted and not self._is_header(top))
            if stops and not (self.width > 1 and self._is_units(top + 1)):
                break
            top += 1
        found = [i for i in range(top + 1) if self._is_header(i)]
        if not found:
            return self._without_words(next(filter(self._may_be_data, range(top + 1)), 0))
        run = [found.pop()]
        while found and found[-1] + 1 == run[0] and self._follows(run[0]):
            run.insert(0, found.pop())
        if header is False:
            return self._unnamed(run[0])
        if self._is_units(run[0]):
            run.insert(0, run[0] - 1)
        wishes = set(map(fold, self.options.columns))
        asked = {i: len(wishes & set(map(fold, self._cells(i)))) for i in run}
        # Below a title, a lone "volts" may be a name after all.
        named = [i for i in run if len(self.numeric) == 1 and asked[i] > asked[run[0]]]
        units = [i for i in run[1:] if self._is_units(i) and i not in named]
        best = max(
            (i for i in run if i not in units),
            key=lambda i: (
                asked[i],
                not any(map(cells.is_date, self._cells(i))),
                len(set(self._cells(i)[: self.width]) - {""}),
            ),
        )
        # With one column of numbers, any other word than a known unit may be a bad cell.
        sure = len(self.numeric) > 1 or run[-1] in units
        return self._checked(self._named(best, run[-1] if sure else best, len(run) > 1))

    def _checked(self, header: Header) -> Header:
        """Refuse a first row such as "Points,500" or "Mean,2.5" above a column of numbers."""
        label, *rest = self._cells(header.first) or [""]
        is_label = cells.is_word(label) and not (re.search(r"\d", label) or self.numeric[0])
        below = self._cells(header.first + 1)[:1]
        if is_label and any(map(cells.is_number, rest)) and all(map(cells.is_number, below)):
            text, line = self.rows[header.first].text, self.rows[header.first].line
            raise ValueError(
                f"line {line} of {self.name}, {text.strip()[:40]!r}, may be a setting or a "
                f"summary: if so give {option('skip_rows', line)}, "
                "and otherwise correct its first cell"
            )
        return header

    def later_start(self, header: Header) -> int:
        """The line at which the rows become regular, with any names; 0 if they are throughout."""
        near = range(header.first, min(header.first + NEAR_ROWS, len(self.rows) - 1))
        last = max((i for i in near if not self._is_regular(i)), default=None)
        if last is None or self._cells(last) == header.names:  # as where files were joined
            return 0
        row = self._cells(last)
        is_names = len(row) == self.width and not any(map(cells.is_date, row))
        return self.rows[last if is_names and last > header.first else last + 1].line

    def _is_regular(self, at: int) -> bool:
        if len(row := self._cells(at)) == self.width and cells.is_number(row[self.numeric[0]]):
            return True
        values = set(self._values(row)) - cells.MISSING
        return len(row) == self.width and (not values or any(map(cells.is_number, values)))

    def _named(self, at: int, last: int, is_deep: bool = False) -> Header:
        """The header whose names are row `at`, and which ends with row `last`."""
        names, below = self._cells(at), self._cells(last + 1)
        settings = (row for row in map(self._cells, range(at)) if _UNIT_SETTING.fullmatch(row[0]))
        units = self._cells(at + 1) if last > at else ["", *next(settings, [])[1:]]
        # Below several rows of names, pandas puts those of its index in a row of their own.
        index = len(list(itertools.takewhile(cells.is_word, below))) * is_deep
        if any(below[index:]) or index > self.numeric[-1] or (names[0] and self.numeric[0]):
            index = 0
        lines = range(self.rows[at].line, self.rows[min(last, at + 1)].next_line)
        return Header(last + 1 + bool(index), names, units, lines, index, self._has_remarks(names))

    def _has_remarks(self, names: list[str]) -> bool:
        return len(names) == self.width + 1 and bool(_REMARK.fullmatch(names[-1]))

    def _without_words(self, first: int) -> Header:
        """The table has no header, or one of numbers, or one that does not fit its rows."""
        row, above = self._cells(first), self._cells(first - 1) if self._follows(first) else []
        text, line = self.rows[first].text, self.rows[first].line
        short, long = len(above) < self.width, len(above) > self.width and self.options.header
        if above and ((short and self.options.header is None) or long):
            later = self.later_start(self._unnamed(first))
            comma = f"if the comma is a decimal mark, give {option('decimal', ',')} and otherwise "
            unnamed = f" with {option('header', False)}" * bool(long)
            raise ValueError(
                f"line {line - 1} of {self.name} has {len(above)} names ({listing(above)}), but "
                f"rows below have {self.width} cells: {comma * (short and self.delimiter == ',')}"
                f"give {option('skip_rows', max(line, later) - 1)}{unnamed}, "
                f"and choose by position with {option('column')}"
            )
        if self.options.header:
            return self._named(first, first)
        if self.options.header is None and self._may_be_names(first):
            raise ValueError(
                f"line {line} of {self.name}, {text.strip()[:40]!r}, may be column names or data: "
                f"give {option('header', True)} or {option('header', False)}, "
                f"and {option('skip_rows')} for lines above it"
            )
        # np.savetxt puts the names in a comment.
        comment = next((r.text for r in self.sample if r.line == line - 1), "")
        names = cells.split(comment.lstrip("#"), self.delimiter) if comment[:1] == "#" else []
        if len(names) == len(row) and any(map(cells.is_word, self._values(names))):
            return Header(first, names, [], range(line - 1, line))
        return self._unnamed(first)

    def _unnamed(self, first: int) -> Header:
        return Header(first, [], [], range(self.rows[first].line, self.rows[first].line))

    def _may_be_names(self, at: int) -> bool:
        """Names that are numbers, as in "time,2023,2024" or the "0,1,2" that pandas writes."""
        row = self._cells(at)
        below = [self._cells(i) for i in range(at + 1, len(self.rows))[:_COMPARED_ROWS]]
        if len(row) == self.width and any(map(cells.is_word, self._values(row))):
            return True
        indexed = len(list(itertools.takewhile("".__eq__, row)))
        if not (
            below and row[indexed:] and all(re.fullmatch(r"\d{1,9}", c) for c in row[indexed:])
        ):
            return False
        numbers = list(map(int, row[indexed:]))
        steps = {b - a for a, b in itertools.pairwise(numbers)}
        counts = numbers == list(range(len(numbers)))
        even = counts or steps == {1} or (len(numbers) > 2 and len(steps) == 1 and min(steps) > 0)
        whole = [
            cell.lstrip("-").isdecimal() for other in below for cell in other[indexed:] if cell
        ]
        return (even and 4 * sum(whole) <= len(whole)) or (counts and bool(indexed or numbers[3:]))

    def _cells(self, at: int) -> list[str]:
        if not 0 <= at < len(self.rows):
            return []
        text = self.rows[at].text
        if self.delimiter == cells.BLANKS and re.match(r'[^"]* [(\[][^"]*$', text):
            joined = re.findall(r"\S+(?: [(\[][^)\]]*[)\]])?", text)  # "Time (s)" is one name
            if len(joined) == self.width:
                return joined
        row = cells.split(text, self.delimiter)
        # R quotes its names, and has none for the quoted labels of its rows.
        is_from_r = at == 0 and len(row) == self.width - 1
        is_from_r = is_from_r and all(other.text[0] == '"' for other in self.rows[:3])
        return ["", *row] if is_from_r and self.delimiter != "," else row

    def _values(self, row: list[str]) -> list[str]:
        """The cells in the columns of numbers, with flags as numbers."""
        values = ((i, row[i] if i < len(row) else "") for i in self.numeric)
        return ["1" if i in self.flags and cell in cells.FLAGS else cell for i, cell in values]

    def _follows(self, at: int) -> bool:
        return 0 < at < len(self.rows) and self.rows[at - 1].next_line == self.rows[at].line

    def _is_data(self, at: int) -> bool:
        values = self._values(row := self._cells(at))
        if len(row) != self.width:
            has_remark = at > 0 and self._has_remarks(self._cells(at - 1))
            return has_remark or all(map(cells.is_number, row))
        return any(map(cells.is_number, values)) and not any(map(cells.is_word, values))

    def _may_be_data(self, at: int) -> bool:
        values = self._values(row := self._cells(at))
        if not any(map(cells.is_word, row)):
            return True
        # "Ann," may be a padded title, but is one for certain only above a header.
        gaps = all(v in cells.MISSING for v in values) and (any(row[1:]) or not self.options.header)
        numbers = any(cells.is_meant_as_number(v) or _WORDY_NUMBER.match(v) for v in values)
        return len(row) == self.width and (gaps or numbers)

    def _fits(self, at: int) -> bool:
        """Whether it has a cell above each column of numbers, and none that could shift them."""
        row = self._cells(at)
        if len(row) <= self.numeric[-1] or (len(self.numeric) > 1 and not any(row[1:])):
            return False  # a title, perhaps padded with delimiters
        spare = [cell for cell in row[self.width :] if cell]
        if all(map(_REMARK.fullmatch, spare)):
            return True
        # Some instruments put settings beside the names, with their values beside the units.
        at -= cells.is_number(spare[0])
        keys, values = ("".join(self._cells(i)[self.width :][:1]) for i in (at, at + 1))
        return self.delimiter != cells.BLANKS and cells.is_word(keys) and cells.is_number(values)

    def _is_header(self, at: int) -> bool:
        values = self._values(self._cells(at))
        if self.options.header is None and len(values) == 1 and _WORDY_NUMBER.match(values[0]):
            return False
        has_words = any(map(cells.is_word, values))
        return has_words and self._fits(at) and not any(map(cells.is_meant_as_number, values))

    def _is_units(self, at: int) -> bool:
        """Whether it holds units, right below names. Those may be numbers, as channels are."""
        if not (self._follows(at) and self._is_header(at) and self._fits(at - 1)):
            return False
        row, above = self._cells(at), self._cells(at - 1)
        numbers = list(filter(cells.is_meant_as_number, self._values(above)))
        if any(map(cells.is_date, above)) or any(row[len(above) : self.width]):
            return False
        channels = [int(cell) for cell in numbers if cell.isdecimal() and len(cell) < 9]
        if len(channels) < len(numbers) or channels != sorted(set(channels)):
            return False
        is_setting = len(channels) == 1 and channels[0] > _MOST_CHANNELS
        return channels[:2] == [1, 2] or (cells.are_units(self._values(row)) and not is_setting)
