"""Host memory that JAX's CPU backend can read without a copy."""

import ctypes
import math

import numpy as np
from numpy.lib.stride_tricks import as_strided

ALIGNMENT = 64  # bytes; JAX's CPU backend copies any buffer that is not aligned to it


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Return an uninitialised array that the CPU backend takes without a copy."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def readable_dtype(dtype: np.dtype) -> np.dtype:
    """Return the nearest type that JAX has: in the machine's byte order, of at most 64 bits."""
    return dtype.newbyteorder("=") if dtype.itemsize <= 8 else np.dtype(np.float64)


def has_readable_items(array: np.ndarray) -> bool:
    """Say whether JAX can read the items where they lie, if their strides allow."""
    return array.dtype.isnative and array.itemsize <= 8 and array.flags.aligned


def underlying(array: np.ndarray, extent: int) -> np.ndarray:
    """Return a flat view of so many items, from the array's first on."""
    items = array.view(f"u{array.itemsize}")  # NumPy cannot restride some of JAX's floats
    return as_strided(items, (extent,), (array.itemsize,)).view(array.dtype)


def aligned_cover(array: np.ndarray) -> tuple[np.ndarray, int]:
    """Return a flat, aligned view of the cache lines under an array, and the array's offset in it.

    The CPU backend takes the view without a copy, and the kernel slices the array back out. The
    view's few extra bytes share cache lines with the array, so they are mapped. The array must be
    C-contiguous and aligned to its own items, and must outlive the view.
    """
    address = array.ctypes.data
    before = address % ALIGNMENT
    if before == array.nbytes % ALIGNMENT == 0:
        return array.reshape(-1), 0
    size = before + array.nbytes + -(before + array.nbytes) % ALIGNMENT
    lines = (ctypes.c_char * size).from_address(address - before)
    lines._owner = array  # type: ignore[attr-defined]
    return np.frombuffer(memoryview(lines), array.dtype), before // array.itemsize
