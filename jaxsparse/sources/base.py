"""What every source offers, and the checks that all of them share."""

import abc
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import numpy as np

from .reading import Reading

# A NumPy array, a NumPy masked array, a jax.Array or, with rows=True, a SciPy sparse matrix.
Batch = Any


class Source(abc.ABC):
    """A stream of batches whose axis 0 counts labels (or rows).

    Attributes:
        name: What messages call the source.
        length: The number of rows, or None where only reading tells.
        repeatable: Whether `batches` may be called more than once.
        channel_names: The names along axis 1, where the source has them.
    """

    name: str = "the source"
    length: int | None = None
    repeatable: bool = True
    channel_names: tuple[str, ...] | None = None
    _reached: int = 0

    @property
    def reading(self) -> Reading:
        """What was read. Its counts are complete once the batches have been consumed."""
        names = self.channel_names or ()
        rows = self._reached if self.length is None else self.length
        return Reading(self.name, names, ("",) * len(names), rows)

    def _counted(self, batches: Iterable[Batch], row: int) -> Iterator[Batch]:
        """Yield batches that begin at `row`, and note how far they reach."""
        for batch in batches:
            row += batch.shape[0]
            self._reached = max(self._reached, row)
            yield batch

    @abc.abstractmethod
    def batches(self, start: int = 0) -> Iterator[Batch]:
        """Yield the rows from `start` on. A batch is valid only until the next is asked for."""

    def fingerprint(self) -> str | None:
        """A digest that changes when the input does; None if the input cannot be checked."""
        return None


def is_real(dtype: np.dtype) -> bool:
    """Whether the values are booleans, integers or floats."""
    # bfloat16 and the other ml_dtypes have the kind "V", like records, but do cast to floats.
    return dtype.kind in "biuf" or (dtype.kind == "V" and np.can_cast(dtype, np.float64))


def require_real(dtype: np.dtype, name: str) -> None:
    """Refuse anything but booleans, integers and floats."""
    if not is_real(dtype):
        found = {"c": "complex numbers", "U": "strings", "S": "strings", "O": "Python objects"}
        raise TypeError(
            f"{name} must hold real numbers, got {found.get(dtype.kind, 'values')} "
            f"of type {str(dtype)!r}"
        )


def drop_rows(batches: Iterable[Batch], count: int) -> Iterator[Batch]:
    """Skip the first `count` rows of a stream that cannot seek."""
    for batch in batches:
        rows = batch.shape[0]
        if count == 0:
            yield batch
        elif count < rows:
            yield batch[count:]
        count = max(count - rows, 0)


def same_channels(named_batches: Iterable[tuple[str, Batch]]) -> Generator[Batch, None, None]:
    """Yield the batches, refusing one whose rows differ in shape from the first."""
    expected = None
    for name, batch in named_batches:
        if expected is None and batch.shape[0]:
            expected = batch.shape[1:]
        if batch.shape[1:] == expected:
            yield batch
        elif batch.shape[0]:
            raise ValueError(
                f"{name} has rows of shape {batch.shape[1:]}, but earlier rows have shape "
                f"{expected}: axis 0 counts labels, and the other axes must agree"
            )
