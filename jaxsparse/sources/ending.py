"""Recognising a file's values in any format, and among other files, by how they end.

Files may share a preamble, and a resumed pass does not see their beginnings.
"""

import hashlib
import math
import zlib

import numpy as np

ROWS = 1024
_CHANNELS = 64
_TELLING_BYTES = 64  # of one channel's ups and downs, compressed; a ramp or a cycle takes far fewer


class Ending:
    """The last rows that have gone by, in some of their channels."""

    def __init__(self) -> None:
        self._rows: np.ndarray | None = None

    def add(self, batch: object) -> None:
        if not (isinstance(batch, np.ndarray) and batch.size):  # a sparse matrix has none
            return
        last, channels = batch[-ROWS:], math.prod(batch.shape[1:])
        last = last.reshape(-1, channels)[:, :: -(-channels // _CHANNELS)]
        last = np.ma.filled(last.astype(np.float64), np.nan) if np.ma.is_masked(last) else last
        parts = [last] if self._rows is None else [self._rows, last]
        with np.errstate(all="ignore"):
            self._rows = np.concatenate([*map(np.asarray, parts)], dtype=np.float64)[-ROWS:]

    def digest(self, length: int) -> str:
        """Return the origin of `length` rows that end so; "" if other rows might too."""
        rows = self._rows
        if rows is None or len(rows) < min(length, ROWS):
            return ""
        moves = (rows[1:] > rows[:-1]).astype(np.int8) - (rows[1:] < rows[:-1])
        if all(len(zlib.compress(channel.tobytes())) < _TELLING_BYTES for channel in moves.T):
            return ""
        return hashlib.sha256(f"{length}:".encode() + rows.tobytes()).hexdigest()[:16]
