"""Which labels are left out: masks, bounds, and the policy for NaN and infinity."""

from typing import Any, Literal

import jax
import numpy as np

from jaxsparse.kernels.power_sums import Screen
from jaxsparse.stream.state import INVALID, OMITTED, PowerSums

Bounds = tuple[float, float]
NanPolicy = Literal["raise", "omit"]


def screen_of(bounds: Bounds | None, dtype: Any = np.float64, where: Any = None) -> Screen:
    """Check `bounds`, and return them and the mask as the kernel takes them for such labels."""
    if bounds is None:
        return Screen(None, where)
    try:
        low, high = (end if isinstance(end, jax.core.Tracer) else float(end) for end in bounds)
        traced = not (isinstance(low, float) and isinstance(high, float))
        valid = traced or low < high
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise ValueError(f"bounds must be two numbers (low, high) with low < high, got {bounds!r}")
    if traced:
        return Screen((low, high), where)
    return Screen(tuple(_as_labels(np.array([low, high]), np.dtype(dtype))), where)


def _as_labels(ends: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Round bounds once, so that every path draws the line at the same label."""
    if dtype.kind in "iu" and dtype.itemsize == 4:  # which float32 cannot tell apart
        limits = np.iinfo(dtype)
        low, high = max(np.ceil(ends[0]), limits.min), min(np.floor(ends[1]), limits.max)
        return np.array([low, high] if low <= high else [1, 0], dtype.type)
    with np.errstate(over="ignore"):
        return ends if dtype.itemsize >= 8 else ends.astype(np.float32)


def check_mask(where: Any, shape: tuple[int, ...]) -> Any:
    """Return a mask of the labels' shape, from one per label, one per row, or a single flag."""
    if where.dtype != bool:
        raise TypeError(f"where must hold booleans, got the dtype {where.dtype}")
    padded = where.shape + (1,) * (len(shape) - where.ndim)
    if len(padded) != len(shape) or any(
        a not in (1, b) for a, b in zip(padded, shape, strict=True)
    ):
        raise ValueError(f"where must have the shape {shape} or {shape[:1]}, got {where.shape}")
    xp = jax.numpy if isinstance(where, jax.Array) else np
    return xp.broadcast_to(where.reshape(padded), shape)


def check_nan_policy(nan_policy: str) -> None:
    if nan_policy not in ("raise", "omit"):
        raise ValueError(f"nan_policy must be 'raise' or 'omit', got {nan_policy!r}")


def apply_nan_policy(state: PowerSums, nan_policy: NanPolicy) -> PowerSums:
    """Raise if an unpacked state met non-finite labels, or record that they are omitted."""
    check_nan_policy(nan_policy)
    invalid = state.tallies[..., INVALID].sum(axis=-1)
    if not invalid.any():
        return state
    if nan_policy == "raise":
        firsts = np.where(invalid > 0, state.first_invalid, np.iinfo(np.int64).max)
        channel = np.unravel_index(firsts.argmin(), firsts.shape)
        place = f" of channel {', '.join(map(str, channel))}" if channel else ""
        count = int(invalid.sum())
        raise ValueError(
            f"{count:,} {'label is' if count == 1 else 'labels are'} NaN or infinite, the first at "
            f"position {firsts.min():,}{place} (counting from 0); "
            "nan_policy='omit' (--nan-policy omit) leaves them out"
        )
    tallies = state.tallies.copy(order="K")
    tallies[..., OMITTED] += tallies[..., INVALID]
    tallies[..., INVALID] = 0
    return state._replace(tallies=tallies, first_invalid=np.zeros_like(state.first_invalid))
