"""The host loop: batches of binary rows in, `BitCounts` out."""

import functools
import itertools
from typing import Any, NoReturn

import jax
import numpy as np

from jaxsparse import alignment, programs
from jaxsparse.kernels.bit_counts import DEPTH, folded_lane_counts, lane_counts
from jaxsparse.stream import devices
from jaxsparse.sums.provenance import Provenance

from .counts import BUCKETS, BitCounts

MAX_WIDTH = {BUCKETS: 2**21, 1: 2**23}  # by the number of buckets, so that a test fits in 4 GB
_COMPILE_VALUES = 2**24  # a shorter stream is not worth compiling for
_WINDOW_VALUES = 2**23
_MAX_WINDOW_VALUES = 2**28
_WINDOWS_IN_FLIGHT = 4
_SPARSE_ENTRIES = 2**20
_NUMPY_VALUES = 2**19  # a chunk that stays in the cache between NumPy's passes


class BitCounter:
    """Adds batches of one width to the counts. `name` is what errors call the stream."""

    def __init__(self, width: int, buckets: int, name: str) -> None:
        if not 0 < width <= MAX_WIDTH[buckets]:
            raise ValueError(
                f"{name} must have 1 to {MAX_WIDTH[BUCKETS]:,} columns "
                f"({MAX_WIDTH[1]:,} if they are independent), got {width:,}"
            )
        self._name, self._rows = name, 0
        self._ones = np.zeros((buckets, width), np.int64)

    def add(self, batch: Any) -> None:
        """Add a matrix, which the caller may then overwrite."""
        if hasattr(batch, "tocsr"):
            self._add_sparse(batch.tocsr())
        elif np.ma.is_masked(batch):
            row, column = np.argwhere(batch.mask)[0]
            self._refuse("a missing value", row, column)
        else:
            # Without x64, 1 + 1e-9 and 2^32 + 1 would both arrive as 1.
            with programs.own_settings(x64=batch.dtype.itemsize == 8):
                if devices.on_host(batch):
                    self._add_host(np.asarray(batch))
                else:
                    self._add_resident(batch)

    def result(self, known: Provenance) -> BitCounts:
        """Hand over the counts. Nothing may be added afterwards."""
        return BitCounts(self._rows, self._ones, known.names, known)

    def _add_host(self, rows: np.ndarray) -> None:
        in_place = rows.flags.c_contiguous and rows.flags.aligned and rows.dtype.isnative
        stream_values = (self._rows + len(rows)) * rows.shape[1]
        if in_place and rows.itemsize <= 8 and stream_values >= _COMPILE_VALUES:
            rows = self._add_windows(rows)
        self._add_with_numpy(rows)

    def _add_windows(self, rows: np.ndarray) -> np.ndarray:
        """Count as many whole windows as there are, and return the other rows."""
        lanes = BUCKETS * max(_WINDOW_VALUES // (DEPTH * BUCKETS * rows.shape[1]), 1)
        span = DEPTH * lanes * devices.local_rows().num_devices
        if span * rows.shape[1] > _MAX_WINDOW_VALUES:
            return rows
        whole = len(rows) - len(rows) % span
        launched: list[tuple[np.ndarray, jax.Array]] = []
        for start in range(0, whole, span):
            window = rows[start : start + span]
            launched.append((window, _launch(window, lanes)))
            if len(launched) == _WINDOWS_IN_FLIGHT:
                self._collect(*launched.pop(0))
        for window, tallies in launched:
            self._collect(window, tallies)
        return rows[whole:]

    def _collect(self, window: np.ndarray, result: jax.Array) -> None:
        tallies = np.asarray(result)
        if tallies.min() < 0:
            return self._add_with_numpy(window)  # which finds the value
        self._deal(tallies, self._rows, self._ones)
        self._rows += len(window)

    def _add_with_numpy(self, rows: np.ndarray) -> None:
        """Count what is too short to compile for, or has strides that the kernel cannot take."""
        width = rows.shape[1]
        depth = min(max(_NUMPY_VALUES // (BUCKETS * width), 8), 255)  # what a byte can count
        lanes = BUCKETS * max(_NUMPY_VALUES // (depth * BUCKETS * width), 1)
        for start in range(0, len(rows), depth * lanes):
            bits = self._as_bits(rows[start : start + depth * lanes])
            used = BUCKETS * -(-len(bits) // (depth * BUCKETS))  # lanes; fewer in the last chunk
            whole = len(bits) - len(bits) % used
            if whole:
                tallies = bits[:whole].reshape(-1, used, width).sum(axis=0, dtype=np.uint8)
                self._deal(tallies, self._rows, self._ones)
            self._deal(bits[whole:], self._rows, self._ones)
            self._rows += len(bits)

    def _as_bits(self, rows: np.ndarray) -> np.ndarray:
        if rows.dtype == bool:  # some libraries store True as 255
            return (rows.view(np.uint8) != 0).view(np.uint8)
        ones = rows == 1
        if np.count_nonzero(ones) + np.count_nonzero(rows == 0) != rows.size:
            row, column = np.argwhere(~ones & (rows != 0))[0]
            self._refuse(rows[row, column], row, column)
        return ones.view(np.uint8)

    def _add_resident(self, rows: jax.Array) -> None:
        """Count each shard on its own device. Only the counts travel."""
        if not rows.is_fully_addressable:
            raise ValueError(
                f"{self._name} spans several processes: count each process's rows, then merge"
            )
        shards = [shard for shard in rows.addressable_shards if shard.replica_id == 0]
        results = [programs.run(lane_counts, shard.data, lanes=BUCKETS) for shard in shards]
        if any(np.asarray(result).min() < 0 for result in results):
            return self._add_with_numpy(np.asarray(rows))
        for shard, result in zip(shards, results, strict=True):
            first_row, columns = shard.index[0].start or 0, shard.index[1]
            self._deal(np.asarray(result), self._rows + first_row, self._ones[:, columns])
        self._rows += len(rows)

    def _add_sparse(self, matrix: Any) -> None:
        buckets, width = self._ones.shape
        # Cut by stored entries, so that the index arrays stay small.
        cuts = np.searchsorted(matrix.indptr, np.arange(0, matrix.nnz, _SPARSE_ENTRIES))
        edges = np.unique([0, *cuts, matrix.shape[0]])
        for start, stop in itertools.pairwise(edges):
            part = matrix[start:stop]  # a copy, so the caller's matrix stays as it is
            part.sum_duplicates()
            part.eliminate_zeros()
            for entry in np.flatnonzero(part.data != 1)[:1]:
                row = int(np.searchsorted(part.indptr, entry, side="right")) - 1
                self._refuse(part.data[entry], row, part.indices[entry])
            offsets = (self._rows + np.arange(stop - start)) % buckets * width
            cells = np.repeat(offsets, np.diff(part.indptr))
            cells += part.indices
            np.add.at(self._ones.reshape(-1), cells, 1)
            self._rows += int(stop - start)

    @staticmethod
    def _deal(tallies: np.ndarray, first_row: int, ones: np.ndarray) -> None:
        """Add row j of `tallies` to the bucket of the stream's row `first_row` + j."""
        buckets, width = ones.shape
        whole = len(tallies) - len(tallies) % buckets
        parts = [tallies[:whole], tallies[whole:]]
        if whole > buckets:
            parts[0] = parts[0].reshape(-1, buckets, width).sum(axis=0, dtype=np.int64)
        at = first_row % buckets
        for part in parts:
            before_end = min(len(part), buckets - at)
            ones[at : at + before_end] += part[:before_end]
            ones[: len(part) - before_end] += part[before_end:]

    def _refuse(self, value: object, row: int, column: int) -> NoReturn:
        raise ValueError(
            f"{self._name} must hold only 0 and 1, got {value} in row {self._rows + row:,}, "
            f"column {column:,} (counted from 0): convert it first, as in x > 0"
        )


def _launch(window: np.ndarray, lanes: int) -> jax.Array:
    if window.dtype == bool:
        window = window.view(np.uint8)
    if devices.local_rows().num_devices == 1 and jax.default_backend() == "cpu":
        cover, offset = alignment.aligned_cover(window)
        shape = lanes, window.shape[1]
        return programs.run(folded_lane_counts, cover, np.int32(offset), shape=shape)
    return programs.run(_spread_counts, jax.device_put(window, devices.local_rows()), lanes=lanes)


def _spread_counts(rows: jax.Array, lanes: int) -> jax.Array:
    return devices.over_local_devices(functools.partial(lane_counts, lanes=lanes))(rows)
