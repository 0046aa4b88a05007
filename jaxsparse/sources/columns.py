"""Choose the columns of a table. One is picked unasked only when no other could be meant."""

import collections
import fnmatch
import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jaxsparse import alignment
from jaxsparse.names import fold, listing, option

from .options import ReadOptions

_EXACT = 2**53  # float64 holds every integer up to this
_LEAST_SPREAD = 2**-30  # of larger ones, as a share of their size, at which rounding does no harm


class Column(NamedTuple):
    """A column of a table, or an array of a file that holds several."""

    name: str
    unit: str = ""
    is_candidate: bool = True  # it could be meant as numbers; else only its name chooses it
    wrong_type: str = ""  # what it holds, if it has a type and that is not real numbers
    examples: frozenset[str] = frozenset()  # some of its cells, if they are text

    @classmethod
    def of_dtype(cls, name: str, dtype: np.dtype, unit: str = "") -> "Column":
        """Strings and times are not meant as numbers. Complex numbers and objects may be."""
        return cls(name, unit, dtype.kind not in "SUTMm", "" if is_real(dtype) else _held(dtype))


class Selection(NamedTuple):
    """The positions, from 0, of the chosen columns among them all."""

    columns: Sequence[Column]
    indices: tuple[int, ...]
    is_matrix: bool
    passed_over: tuple[int, ...]  # those left out only because they did not look like numbers

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns[i].name for i in self.indices)

    def assemble(self, vectors: Sequence[np.ndarray]) -> np.ndarray:
        """Make one batch of the chosen columns' values."""
        if not self.is_matrix:
            return vectors[0]
        if any(map(np.ma.isMaskedArray, vectors)):
            return np.ma.array(vectors).T
        # Aligned, as the kernel is compiled for each offset from a cache line.
        dtype = np.result_type(*{vector.dtype for vector in vectors})
        matrix = alignment.aligned_empty((len(vectors), len(vectors[0])), dtype)
        np.concatenate(vectors, out=matrix.reshape(-1))
        return matrix.T  # left in Fortran order: transposing costs more than summing


def is_real(dtype: np.dtype) -> bool:
    """Whether the values are booleans, integers or floats."""
    # bfloat16 and the other ml_dtypes have the kind "V", like records, but do cast to floats.
    return dtype.kind in "biuf" or (dtype.kind == "V" and np.can_cast(dtype, np.float64))


def require_real(dtype: np.dtype, name: str) -> None:
    if not is_real(dtype):
        raise TypeError(f"{name} must hold real numbers, got {_held(dtype)}")


def _held(dtype: np.dtype) -> str:
    found = {"c": "complex numbers", "U": "strings", "S": "strings", "O": "Python objects"}
    return f"{found.get(dtype.kind, 'values')} of type {str(dtype)!r}"


def require_resolved(integers: np.ndarray, name: str) -> None:
    """Refuse integers, now in float64, that differ mostly in the digits that were rounded off."""
    low, high = (float(end.reduce(integers, None, initial=np.nan)) for end in (np.fmin, np.fmax))
    if (size := max(-low, high)) > _EXACT and high - low < size * _LEAST_SPREAD:
        raise ValueError(
            f"{name} has integers near {size:.3g} that differ by too little for float64 to tell "
            "them apart: subtract their common offset first"
        )


def numbered(count: int, unit: str = "") -> list[Column]:
    """Columns without names go by their positions."""
    return [Column(str(i + 1), unit) for i in range(count)]


def select(
    columns: Sequence[Column], options: ReadOptions, rows: bool, where: str, noun: str = "column"
) -> Selection:
    """Resolve `options.column`. Without it, take the candidates, and only one unless `rows`."""
    names = [column.name for column in columns]
    wishes = [str(wish) for wish in options.columns]
    finder = Finder(names, where, noun)
    unwanted = dict.fromkeys(w for w in wishes if w.startswith("!") and w not in finder.exact)
    wanted = [wish for wish in wishes if wish not in unwanted]
    dropped = {i for wish in unwanted for i in finder.find(wish[1:])[0]}
    indices: list[int] = []
    passed_over: list[int] = []
    is_matrix = rows or len(wanted) > 1
    everything = [(list(range(len(names))), True)]
    matches = list(map(finder.find, wanted))
    named = {found[0] for found, is_pattern in matches if not is_pattern}
    for found, is_pattern in matches or everything:
        is_matrix |= is_pattern and bool(wanted)
        for i in found:
            if i not in dropped and not (is_pattern and i in named):
                # Of a lone column, the contents are the cause to name.
                takes = columns[i].is_candidate or not is_pattern or len(columns) == 1
                (indices if takes else passed_over).append(i)
    if not indices:
        raise ValueError(f"{where} has no {noun} of real numbers to read among [{listing(names)}]")
    is_matrix |= len(indices) > 1 and options.all_columns and noun == "column"
    if len(indices) > 1 and not is_matrix:
        raise choice_needed([names[i] for i in indices], where, noun)
    for i, times in collections.Counter(indices).items():
        if times > 1:
            raise ValueError(f"{noun} {names[i]!r} of {where} is chosen {times} times")
        if columns[i].wrong_type:
            raise TypeError(
                f"{noun} {names[i]!r} of {where} must hold real numbers, got "
                f"{columns[i].wrong_type}: convert it{leaving_out(names[i], len(indices))}"
            )
    return Selection(columns, tuple(indices), is_matrix, tuple(passed_over))


def choice_needed(names: Sequence[str], where: str, noun: str = "column") -> ValueError:
    return ValueError(
        f"{where} has {len(names):,} {noun}s of numbers ({listing(names)}): choose with "
        f"{option('column')}, or take them all as channels with {option('column', '*')}"
    )


def is_by_name(options: ReadOptions, names: Sequence[str]) -> bool:
    """Whether the choice needs no look at the other columns."""
    return bool(options.columns) and set(options.columns) <= set(names)


def leaving_out(name: str, chosen: int) -> str:
    """The advice for a column that cannot be read, where others can."""
    return f", or leave it out with {option('column', '!' + name)}" * (chosen > 1)


class Finder:
    """Looks up columns, each in constant time, as thousands may be asked for."""

    def __init__(self, names: Sequence[str], where: str, noun: str = "column") -> None:
        self._names, self._where, self._noun = names, where, noun

    @functools.cached_property
    def exact(self) -> dict[str, list[int]]:
        return _places(self._names)

    @functools.cached_property
    def _folded(self) -> dict[str, list[int]]:
        return _places(map(fold, self._names))

    def find(self, wish: str) -> tuple[list[int], bool]:
        """The column of this name, else at this position, else (with True) those that match it."""
        names, where, noun = self._names, self._where, self._noun
        if wish == "*" and names and wish not in names:
            return list(range(len(names))), True
        found = self.exact.get(wish) or self._folded.get(fold(wish), [])
        if len(found) > 1:
            raise ValueError(
                f"{where} has {len(found)} {noun}s named {wish!r}: choose one by its position, "
                f"such as {found[0] + 1} or {found[1] + 1}"
            )
        if found or (wish.isdecimal() and 1 <= int(wish) <= len(names)):
            return found or [int(wish) - 1], False
        pattern = fold(wish)
        if matching := [name for name in self._folded if fnmatch.fnmatchcase(name, pattern)]:
            return sorted(i for name in matching for i in self._folded[name]), True
        raise ValueError(
            f"{where} has no {noun} {wish!r}: choose from {listing(names)}, "
            f"or give a position from 1 to {len(names)}"
        )


def _places(names: Iterable[str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(name, []).append(place)
    return places
