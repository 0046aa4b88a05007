"""Random numbers that are the same on every call, and that follow a row wherever it stands."""

import functools

import numpy as np

_POOL_BITS = 16


def own_rng(purpose: str) -> np.random.Generator:
    """A fixed stream. A plain seed would repeat the very numbers of a user's simulated data."""
    return np.random.default_rng([0, *purpose.encode()])


def random_directions(width: int, count: int) -> np.ndarray:
    """Unit columns, the same on every call."""
    directions = own_rng("directions").standard_normal((width, count))
    return directions / np.linalg.norm(directions, axis=0)


def normal_noise(ranks: np.ndarray, width: int) -> np.ndarray:
    """A row of standard normal numbers for each rank, whatever the other ranks are."""
    cells = ranks.astype(np.uint64)[:, None] * np.uint64(width) + np.arange(width, dtype=np.uint64)
    return _normal_pool()[(_scramble(cells) >> 64 - _POOL_BITS).view(np.int64)]


def row_hashes(rows: np.ndarray) -> np.ndarray:
    """A uint64 for each row, equal for equal rows."""
    columns = _scramble(np.arange(1, rows.shape[1] + 1, dtype=np.uint64))
    return _scramble(rows.astype(np.float64, order="C").view(np.uint64) ^ columns).sum(axis=1)


@functools.cache
def _normal_pool() -> np.ndarray:
    return own_rng("dither").standard_normal(2**_POOL_BITS)


def _scramble(words: np.ndarray) -> np.ndarray:
    """SplitMix64's mixing function. NumPy's generators cannot be indexed by an array."""
    words = (words ^ words >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> 27) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> 31
