"""What every source offers, and the checks that all of them share."""

import abc
import dataclasses
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from jaxsparse.reading import Reading

from .columns import Selection, numbered

# A NumPy array, a NumPy masked array, a jax.Array or, with rows=True, a SciPy sparse matrix.
# Which it is follows from the source, so a union would only make each caller say so again.
Batch: TypeAlias = Any
Channels: TypeAlias = tuple[int, ...]  # the shape of a row


class Source(abc.ABC):
    """A stream of batches whose axis 0 counts labels (or rows)."""

    name: str = "the source"  # in messages
    length: int | None = None  # the number of rows, or None where only reading tells
    repeatable: bool = True  # whether `batches` may be called more than once
    is_piped: bool = False  # whether a batch may be the last for a long time
    selection: Selection | None = None  # the columns that are read, where it has any
    _reached = _skipped = _preamble = 0

    @abc.abstractmethod
    def batches(self, start: int = 0) -> Iterator[Batch]:
        """Yield the rows from `start` on. A batch is valid only until the next is asked for."""

    def fingerprint(self) -> str | None:
        """A digest that changes when the input does; None if the input cannot be checked."""
        return None

    def origins(self) -> list[tuple[str, str]]:
        """Each file's name, with a digest of its values once it has been read and can be told."""
        return []

    @property
    def channel_names(self) -> tuple[str, ...] | None:
        """The names along axis 1, where the source has them."""
        return self.selection.names if self.selection and self.selection.is_matrix else None

    @property
    def reading(self) -> Reading:
        """What was read. Its counts are complete once the batches have been consumed."""
        rows = self._reached if self.length is None else self.length
        bare = Reading(self.name, rows=rows, skipped=self._skipped, preamble=self._preamble)
        if self.selection is None:
            return bare
        columns, indices = self.selection.columns, self.selection.indices
        if len(columns) == 1 and columns[0][:2] == numbered(1)[0][:2]:  # no name, and no unit
            return bare
        left_out = sorted(set(range(len(columns))).difference(indices))
        return dataclasses.replace(
            bare,
            columns=self.selection.names,
            units=tuple(columns[i].unit for i in indices),
            left_out=tuple(columns[i].name for i in left_out),
        )

    def _counted(self, batches: Iterable[Batch], row: int) -> Iterator[Batch]:
        """Yield batches that begin at `row`, and note how far they reach."""
        for batch in batches:
            row += batch.shape[0]
            if row > self._reached:
                self._reached = row
            yield batch


class Pool(Source):
    """Several sources, one after another, whose columns agree."""

    _named: Reading | None = None  # of the first part that names its columns
    _left_out: Sequence[str] = ()

    def _admit(self, part: Source) -> None:
        reading = part.reading
        if self._named:
            self._named.heading().require_same(reading.heading())
        elif reading.columns or part.channel_names:
            self._named, self.selection = reading if reading.columns else None, part.selection
        self._left_out = list(dict.fromkeys([*self._left_out, *reading.left_out]))

    @property
    def reading(self) -> Reading:
        return dataclasses.replace(super().reading, left_out=tuple(self._left_out))

    def _drain(self, part: Source, batches: Iterable[Batch]) -> Iterator[tuple[str, Batch]]:
        yield from ((part.name, batch) for batch in batches)
        self._skipped += part._skipped
        self._preamble += part._preamble


def drop_rows(batches: Iterable[Batch], count: int) -> Iterator[Batch]:
    """Skip the first `count` rows of a stream that cannot seek."""
    batches = iter(batches)
    while count and (batch := next(batches, None)) is not None:
        if count < batch.shape[0]:
            yield batch[count:]
        count = max(count - batch.shape[0], 0)
    yield from batches


def same_channels(named_batches: Iterable[tuple[str, Batch]]) -> Generator[Batch, None, None]:
    """Yield the batches, refusing one whose rows differ in shape from the first."""
    expected = None
    for name, batch in named_batches:
        if batch.shape[1:] == (expected := checked_channels(name, batch, expected)):
            yield batch


def checked_channels(name: str, batch: Batch, expected: Channels | None) -> Channels | None:
    """Return the shape of the rows so far. A batch without rows may have any."""
    if not batch.shape[0]:
        return expected
    if expected not in (None, batch.shape[1:]):
        raise ValueError(
            f"{name} has rows of shape {batch.shape[1:]}, but earlier rows have shape "
            f"{expected}: axis 0 counts labels, and the other axes must agree"
        )
    return batch.shape[1:]
