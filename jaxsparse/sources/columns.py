"""Choose the columns of a table. Several candidates are never guessed between."""

import collections
import dataclasses
import fnmatch
import unicodedata
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from .options import ReadOptions
from .reading import listing


@dataclasses.dataclass(frozen=True)
class Selection:
    """Chosen columns: their positions from 0, and their names if they form a matrix."""

    indices: tuple[int, ...]
    channel_names: tuple[str, ...] | None

    def assemble(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Make one batch of the chosen columns' values."""
        if self.channel_names is None:
            return columns[0]
        return np.array(columns).T  # left in Fortran order: transposing costs more than summing


def fold(name: object) -> str:
    """A name without its letter case, padding or choice of Unicode form."""
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()


def select(
    names: Sequence[str],
    candidates: Sequence[int],
    options: ReadOptions,
    rows: bool,
    where: str,
    noun: str = "column",
) -> Selection:
    """Resolve `options.column`. Without it, take the `candidates`: the columns of numbers."""
    matrix = rows or len(options.columns) > 1
    indices: list[int] = []
    for wish in options.columns:
        found = _named(names, str(wish), where, noun)
        if not found:
            found = [i for i in candidates if fnmatch.fnmatchcase(fold(names[i]), fold(wish))]
            matrix = True
        if not found:
            raise ValueError(
                f"{where} has no {noun} {wish!r}: choose from {listing(names)}, "
                f"or give a position from 1 to {len(names)}"
            )
        indices += found
    if not options.columns:
        indices = list(candidates)
        if not indices:
            raise ValueError(f"{where} has no {noun} of real numbers; found [{listing(names)}]")
        if len(indices) > 1 and not rows:
            raise ValueError(
                f"{where} has {len(indices):,} {noun}s of numbers "
                f"({listing([names[i] for i in indices])}): choose with --column NAME "
                "(column= in Python), or take them all as channels with --column '*'"
            )
    for index, times in collections.Counter(indices).items():
        if times > 1:
            raise ValueError(f"{noun} {names[index]!r} of {where} is chosen {times} times")
    return Selection(tuple(indices), tuple(names[i] for i in indices) if matrix else None)


def _named(names: Sequence[str], wish: str, where: str, noun: str) -> list[int]:
    """The one column with this exact name, else this name in any case, else this position."""
    found = [i for i, name in enumerate(names) if name == wish]
    found = found or [i for i, name in enumerate(names) if fold(name) == fold(wish)]
    if len(found) > 1:
        raise ValueError(
            f"{where} has {len(found)} {noun}s named {wish!r}: choose one by its position, "
            f"such as {found[0] + 1} or {found[1] + 1}"
        )
    if not found and wish.isdecimal() and 1 <= int(wish) <= len(names):
        return [int(wish) - 1]
    return found


def positions(count: int) -> list[str]:
    """The names of columns that have none."""
    return [str(i + 1) for i in range(count)]


def select_typed(
    names: Sequence[str],
    kinds: Sequence[Any],
    is_numeric: Callable[[Any], bool],
    options: ReadOptions,
    rows: bool,
    where: str,
    index: Container[str] = (),
) -> Selection:
    """`select` among columns that have types. Those of the `index` are taken only by name."""
    numeric = [i for i, kind in enumerate(kinds) if is_numeric(kind)]
    candidates = [i for i in numeric if names[i] not in index]
    lone = len(names) == 1 and not numeric  # then its type is the cause to name
    selection = select(names, [0] if lone else candidates, options, rows, where)
    for i in sorted(set(selection.indices).difference(numeric)):
        raise TypeError(
            f"column {names[i]!r} of {where} must hold real numbers, got type {kinds[i]!s}"
        )
    return selection
