"""The state of a stream of binary rows: exact counts that merge."""

import dataclasses
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from jaxsparse import checks
from jaxsparse.reading import Reading
from jaxsparse.sums.provenance import Ledger, Provenance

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
        provenance: Where the counts came from.
    """

    count: int
    bucket_ones: np.ndarray
    names: tuple[str, ...] | None = None
    provenance: Provenance = dataclasses.field(default_factory=Provenance)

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
        known = dataclasses.replace(self.provenance, names=self.names)
        object.__setattr__(self, "provenance", known)

    @classmethod
    def from_totals(cls, count: int, ones: ArrayLike) -> "BitCounts":
        """Wrap totals that were counted elsewhere. They have no buckets."""
        return cls(count, np.array(ones)[None])

    @property
    def reading(self) -> Reading | None:
        """What was read of the source. It is not saved."""
        return self.provenance.reading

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
        """Return exactly the counts of this stream followed by the other.

        They are refused if they hold the same rows, or if their columns' names differ.
        """
        return merged([("part 1", self), ("part 2", other)])

    def __repr__(self) -> str:
        return f"BitCounts(count={self.count}, width={self.width}, buckets={self.buckets})"


def merged(parts: Iterable[tuple[str, BitCounts]]) -> BitCounts:
    """Merge counts in order, one at a time. Each comes with what messages should call it."""
    count, ones, ledger = 0, None, Ledger("rows")
    for place, part in parts:
        ones = np.zeros_like(part.bucket_ones) if ones is None else ones
        require_same_width(ones.shape[1], part.width)
        if len(ones) != part.buckets:
            raise ValueError(
                f"cannot merge counts in {len(ones)} and in {part.buckets} bucket(s) ({place}): "
                "count both parts with the same setting of independent"
            )
        ledger.add(place, part.provenance)
        # The part's first row goes to the bucket where the dealing stopped.
        ones += np.roll(part.bucket_ones, count % part.buckets, axis=0)
        count += part.count
    assert ones is not None
    known = ledger.total()
    return BitCounts(count, ones, known.names, known)


def dealt(rows: int, buckets: int) -> np.ndarray:
    """The sizes of the buckets once `rows` rows have been dealt in turn."""
    return rows // buckets + (np.arange(buckets) < rows % buckets)


def require_same_width(first: int, second: int) -> None:
    if first != second:
        raise ValueError(
            f"the streams must have the same width, got {first:,} and {second:,} columns"
        )
