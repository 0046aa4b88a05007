"""The state of a stream of binary rows: exact counts that merge."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from jaxsparse import checks
from jaxsparse.sources.reading import Reading, fold

BUCKETS = 32
MAX_ROWS = 2**52  # two streams together stay exact in float64


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class BitCounts:
    """How many rows a stream had, and how many of them had a one in each coordinate.

    Row r is dealt into bucket r mod 32. The spread between buckets is what keeps the closeness
    test calibrated when coordinates are correlated.

    Attributes:
        count: The number of rows.
        bucket_ones: int64, of shape (buckets, width). There are 32 buckets, or one.
        names: The coordinates' names, where the source had them.
        reading: What was read of the source. It is not saved.
    """

    count: int
    bucket_ones: np.ndarray
    names: tuple[str, ...] | None = None
    reading: Reading | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", checks.whole_number("count", self.count, 0, MAX_ROWS))
        ones = np.asarray(self.bucket_ones)
        if ones.dtype.kind not in "iu":
            raise TypeError(f"counts of ones must be integers, got {str(ones.dtype)!r}")
        if ones.ndim != 2 or len(ones) not in (1, BUCKETS) or ones.shape[1] == 0:
            raise ValueError(
                f"counts of ones must have the shape (1, width) or ({BUCKETS}, width), "
                f"got {ones.shape}"
            )
        object.__setattr__(self, "bucket_ones", ones.astype(np.int64, copy=False))
        if ones.min() < 0 or np.any(ones.max(axis=1) > self.bucket_rows):
            raise ValueError(
                f"counts of ones must lie between 0 and the number of rows ({self.count:,}), "
                f"got {ones.min():,} to {ones.max():,} in {len(ones)} bucket(s)"
            )
        if self.names is not None:
            object.__setattr__(self, "names", tuple(map(str, self.names)))
            if len(self.names) != self.width:
                raise ValueError(f"got {len(self.names)} names for {self.width} coordinates")

    @classmethod
    def from_totals(cls, count: int, ones: Any) -> "BitCounts":
        """Wrap totals that were counted elsewhere. They have no buckets."""
        return cls(count, np.array(ones)[None])

    @property
    def width(self) -> int:
        """The number of coordinates."""
        return self.bucket_ones.shape[1]

    @property
    def buckets(self) -> int:
        return len(self.bucket_ones)

    @property
    def bucket_rows(self) -> np.ndarray:
        """The number of rows in each bucket."""
        return dealt(self.count, self.buckets)

    @property
    def ones(self) -> np.ndarray:
        """The number of ones in each coordinate."""
        return self.bucket_ones.sum(axis=0)

    @property
    def rates(self) -> np.ndarray:
        """The fraction of ones in each coordinate."""
        return self.ones / self.count

    def merge(self, other: "BitCounts") -> "BitCounts":
        """Return exactly the counts of this stream followed by the other."""
        names = shared_names(self, other)
        if self.buckets != other.buckets:
            raise ValueError(
                f"cannot merge counts in {self.buckets} and in {other.buckets} bucket(s): "
                "count both parts with the same setting of independent"
            )
        # The other's first row goes to the bucket where this stream's dealing stopped.
        following = np.roll(other.bucket_ones, self.count % self.buckets, axis=0)
        reading = _both(self.reading, other.reading)
        return BitCounts(self.count + other.count, self.bucket_ones + following, names, reading)

    def __repr__(self) -> str:
        return f"BitCounts(count={self.count}, width={self.width}, buckets={self.buckets})"


def _both(first: Reading | None, second: Reading | None) -> Reading | None:
    if not (first and second):
        return first or second
    return dataclasses.replace(
        first if first.columns else second,
        source=first.source if first.source == second.source else "several sources",
        rows=first.rows + second.rows,
        skipped=first.skipped + second.skipped,
        preamble=first.preamble + second.preamble,
        left_out=tuple(dict.fromkeys(first.left_out + second.left_out)),
    )


def dealt(rows: int, buckets: int) -> np.ndarray:
    """The sizes of the buckets once `rows` rows have been dealt in turn."""
    return rows // buckets + (np.arange(buckets) < rows % buckets)


def require_same_width(first: int, second: int) -> None:
    if first != second:
        raise ValueError(
            f"the streams must have the same width, got {first:,} and {second:,} columns"
        )


def shared_names(a: BitCounts, b: BitCounts) -> tuple[str, ...] | None:
    """Check that two streams have the same coordinates, and return their names if any."""
    require_same_width(a.width, b.width)
    for position, first, second in zip(itertools.count(), a.names or (), b.names or ()):
        if fold(first) != fold(second):
            raise ValueError(
                f"coordinate {position} is named {first!r} in one stream and {second!r} in the "
                "other: select the same columns in the same order"
            )
    if a.reading and b.reading:
        a.reading.require_same_columns(b.reading)
    return a.names or b.names
