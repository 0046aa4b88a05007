"""Labels with a class for each row: from a second source, a column or array, or the same items."""

import collections
import contextlib
import dataclasses
import hashlib
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from jaxsparse.names import fold, option
from jaxsparse.reading import Reading

from .base import Batch, Source
from .columns import Finder, choice_needed, numbered
from .formats import Concatenation, holds_arrays
from .objects import open_source
from .options import ReadOptions
from .paths import expand_paths
from .protocols import By, SourceLike

_PIECE = 2**22  # classes that are copied at a time
_RULE = "by must give a whole number for each row"
_INSTEAD = {  # of an option that the reader of the classes advises, but which is for the labels
    "column": "; name the column of classes as FILE:NAME",
    "dtype": "; no option applies to that file, so save it as .npy",
}


class Classed(Source):
    """A source of labels. `classes(n)` gives those of the next n rows that it has yielded."""

    def __init__(self, labels: Source) -> None:
        self._labels, self.name, self.length = labels, labels.name, labels.length
        self.repeatable, self.is_piped = labels.repeatable, labels.is_piped
        self._waiting: collections.deque[np.ndarray] = collections.deque()

    def classes(self, count: int) -> np.ndarray:
        parts = []
        while count:
            part = self._waiting.popleft()
            if len(part) > count:
                self._waiting.appendleft(part[count:])
            parts.append(part[:count])
            count -= len(parts[-1])
        join = np.ma.concatenate if any(map(np.ma.isMaskedArray, parts)) else np.concatenate
        return parts[0] if len(parts) == 1 else join(parts)

    def origins(self) -> list[tuple[str, str]]:
        return self._labels.origins()

    def fingerprint(self) -> str | None:
        return self._labels.fingerprint()

    @property
    def channel_names(self) -> tuple[str, ...] | None:
        return None  # the first axis counts classes

    @property
    def reading(self) -> Reading:
        return self._labels.reading

    def _keep(self, ids: Batch) -> int:
        """Copy the classes, as their source may use its buffer again. Return their number."""
        ids = np.array(ids, subok=True)
        self._waiting.append(ids[:, 0] if ids.shape[1:] == (1,) else ids)
        return len(ids)


def open_classed(source: SourceLike, options: ReadOptions, by: By) -> Classed:
    """Open labels with their classes.

    Args:
        by: any source of one number for each row; "FILE:NAME" for a column or an array of another
            file; the name or position of one in `source`; or True if the items of `source` are
            pairs (labels, classes).
    """
    if by is True:
        if not isinstance(source, Iterable):
            raise TypeError("with by=True, the source must yield pairs (labels, classes)")
        return _Pairs(source, options)
    own = ReadOptions()
    if isinstance(by, str) and not _names_files(by) and _names_files(by.rpartition(":")[0]):
        by, own = by.rpartition(":")[0], ReadOptions(column=by.rpartition(":")[2])
    elif isinstance(by, int | np.integer) or (isinstance(by, str) and not _names_files(by)):
        by = str(by)
        with _blaming(by):
            if not (isinstance(source, Mapping) or holds_arrays(source, options)):
                return _Column(source, options, by)
            classes = open_source(source, dataclasses.replace(options, column=by))
        options = dataclasses.replace(options, column=(*options.columns, f"!{by}"))
        return _Beside(open_source(source, options), classes)
    try:
        classes = open_source(by, own)
    except (TypeError, ValueError, FileNotFoundError) as error:
        advice = "".join(text for name, text in _INSTEAD.items() if option(name) in str(error))
        raise type(error)(f"{_RULE}: {error}{advice}") from None
    return _Beside(open_source(source, options), classes)


@contextlib.contextmanager
def _blaming(by: str) -> Iterator[None]:
    """Say what the column of classes is for, in an error that names it."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if fold(repr(by)) not in fold(error):
            raise
        cause = str(error).partition(", or leave it out")[0]
        raise type(error)(f"{_RULE}, from a column or a file: {cause}") from None


def _names_files(text: str) -> bool:
    try:
        return bool(text and expand_paths([text]))
    except OSError:
        return False


class _Beside(Classed):
    """Two sources, read in step."""

    def __init__(self, labels: Source, classes: Source) -> None:
        super().__init__(labels)
        self._classes, self._pairs = classes, [(labels, classes)]
        files = [each.parts for each in (labels, classes) if isinstance(each, Concatenation)]
        if len(files) == 2 and len(files[0]) == len(files[1]):
            self._pairs += zip(*files, strict=True)
        for own, other in self._pairs:
            if own.length is not None and other.length not in (None, own.length):
                raise _mismatch(own.name, f"{own.length:,}", f"{other.length:,}")

    def batches(self, start: int = 0) -> Iterator[Batch]:
        others, rows, known = self._classes.batches(start), start, start
        pieces = (ids[at : at + _PIECE] for ids in others for at in range(0, len(ids), _PIECE))
        for batch in self._labels.batches(start):
            rows += len(batch)
            while known < rows:
                if (ids := next(pieces, None)) is None:
                    raise _mismatch(self.name, f"at least {rows:,}", f"{known:,}")
                known += self._keep(ids)
            yield batch
        if known > rows or next(pieces, None) is not None:
            raise _mismatch(self.name, f"{rows:,}", "more")
        for own, other in self._pairs[1:]:  # only reading tells the length of a text file
            if (count := own.reading.rows) != other.reading.rows:
                raise _mismatch(own.name, f"{count:,}", f"{other.reading.rows:,}")

    def fingerprint(self) -> str | None:
        prints = self._labels.fingerprint(), self._classes.fingerprint()
        return None if None in prints else hashlib.sha256(repr(prints).encode()).hexdigest()


class _Column(Classed):
    """One table, read once, with the classes as its last column."""

    def __init__(self, source: SourceLike, options: ReadOptions, by: str) -> None:
        self._by, self._takes_all = by, options.all_columns
        self._wishes = [str(w) for w in options.columns if fold(w) != fold(f"!{by}")]
        self._wanted = [wish for wish in self._wishes if not wish.startswith("!")]
        columns = (*["*"] * (not self._wanted), *self._wishes, self._by)
        super().__init__(open_source(source, dataclasses.replace(options, column=columns)))

    def batches(self, start: int = 0) -> Iterator[Batch]:
        is_lone = None
        with _blaming(self._by):
            for batch in self._labels.batches(start):
                is_lone = self._is_lone() if is_lone is None else is_lone
                self._keep(batch[:, -1])
                yield batch[:, 0] if is_lone else batch[:, :-1]

    @property
    def reading(self) -> Reading:
        whole = self._labels.reading
        return dataclasses.replace(whole, columns=whole.columns[:-1], units=whole.units[:-1])

    def _is_lone(self) -> bool:
        """Say whether the labels are one column, and not a table of channels."""
        selection = self._labels.selection
        assert selection is not None
        names = [column.name for column in selection.columns]
        finder = Finder(names, self.name)
        if finder.find(self._by) != ([selection.indices[-1]], False):
            raise ValueError(f"by must name one column that is not left out, got {self._by!r}")
        if len(selection.indices) == 1:
            raise ValueError(f"{self.name} has no column of labels besides {self._by!r}")
        if self._wanted:
            return len(self._wanted) == 1 and not finder.find(self._wanted[0])[1]
        is_array = names == [column.name for column in numbered(len(names))]
        if len(selection.indices) > 2 and not (is_array or self._takes_all):
            raise choice_needed(selection.names[:-1], self.name)
        return len(selection.indices) == 2


class _Pairs(Classed):
    """Items that are each (labels, classes), as a capture loop yields them."""

    def __init__(self, items: Iterable[object], options: ReadOptions) -> None:
        super().__init__(open_source(self._split(items), options))
        self._given = 0

    def batches(self, start: int = 0) -> Iterator[Batch]:
        rows = 0
        for batch in self._labels.batches():
            rows += len(batch)
            if rows != self._given:
                advice = "; if each item is one row, give stack=True"
                raise _mismatch(self.name, f"{rows:,}", f"{self._given:,}{advice}")
            yield batch

    def _split(self, items: Iterable[object]) -> Iterator[object]:
        for number, item in enumerate(items, 1):
            if not isinstance(item, tuple | list) or len(item) != 2:
                raise TypeError(f"with by=True, item {number} must be a pair (labels, classes)")
            self._given += self._keep(np.atleast_1d(item[1]))
            yield item[0] if np.ndim(item[0]) else np.atleast_1d(item[0])


def _mismatch(name: str, rows: str, classes: str) -> ValueError:
    return ValueError(
        f"by must hold one class for each row: {name} has {rows} rows, and by has {classes}"
    )
