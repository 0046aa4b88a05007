"""Which labels are left out or refused: masks, bounds, limits, and the policy for NaN."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from jaxsparse.kernels.power_sums import Runs, Screen
from jaxsparse.sums.provenance import UNBOUNDED, Bounds
from jaxsparse.sums.state import INVALID, OMITTED, PowerSums, Unpacked, check_state, pack, unpack
from jaxsparse.sums.wide import LOWEST

NanPolicy = Literal["raise", "omit"]
SMALLEST_SPREAD = 1e-30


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
        return Screen((jnp.asarray(low), jnp.asarray(high)), where)
    return Screen(tuple(_as_labels(np.array([low, high]), np.dtype(dtype))), where)


def known_bounds(bounds: Bounds | None) -> Bounds:
    return UNBOUNDED if bounds is None else (float(bounds[0]), float(bounds[1]))


def _as_labels(ends: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Round bounds once, so that every path draws the line at the same label."""
    if dtype.kind in "iu" and dtype.itemsize == 4:  # which float32 cannot tell apart
        limits = np.iinfo(dtype)
        low, high = max(np.ceil(ends[0]), limits.min), min(np.floor(ends[1]), limits.max)
        return np.array([low, high] if low <= high else [1, 0], dtype.type)
    with np.errstate(over="ignore"):
        return ends if dtype.itemsize >= 8 else ends.astype(np.float32)


def check_mask(where: Any, shape: tuple[int, ...]) -> Any:
    """Return a mask of the labels' rank and rows, from one per label or row, or a single flag."""
    if where.dtype != bool:
        raise TypeError(f"where must hold booleans, got the dtype {where.dtype}")
    padded = where.shape + (1,) * (len(shape) - where.ndim)
    if len(padded) != len(shape) or any(
        a not in (1, b) for a, b in zip(padded, shape, strict=True)
    ):
        raise ValueError(f"where must have the shape {shape} or {shape[:1]}, got {where.shape}")
    xp = jnp if isinstance(where, jax.Array) else np
    return xp.broadcast_to(where.reshape(padded), shape[:1] + padded[1:])


def check_real(dtype: np.dtype) -> None:
    if not any(jnp.issubdtype(dtype, kind) for kind in (jnp.floating, jnp.integer, bool)):
        raise TypeError(f"labels must be real numbers, got the dtype {dtype}")


def check_size(runs: Runs, dtype: np.dtype) -> None:
    """Refuse 64-bit labels that a state cannot hold."""
    if dtype.itemsize < 8:
        return
    size = np.maximum(-runs.least, runs.most).max(where=runs.kept > 0, initial=0)
    if size > -LOWEST:
        raise ValueError(
            f"a label has the size {size:.3g}, and the limit is {-LOWEST:.3g}: "
            "express the labels in a larger unit, or drop such glitches with bounds"
        )


def check_spread(state: Unpacked) -> None:
    """Refuse labels that differ by less than a state can hold."""
    peaks = state.peaks[:2].max(axis=1)
    size, spread = peaks.max(axis=0), peaks.sum(axis=0)
    if np.any((state.rounding[0] == 1) & (size > 2**53) & (spread < size / 2**30)):
        raise ValueError(
            f"integer labels near {size.max():.3g} differ by too little for float64 to tell them "
            "apart: subtract their common offset first"
        )
    if np.any(narrow := (spread > 0) & (spread < SMALLEST_SPREAD)):
        raise ValueError(
            f"the labels span only {np.min(spread, where=narrow, initial=1):.3g}, and the limit is "
            f"{SMALLEST_SPREAD:g}: express them in a smaller unit"
        )


def check_nan_policy(nan_policy: str) -> None:
    if nan_policy not in ("raise", "omit"):
        raise ValueError(f"nan_policy must be 'raise' or 'omit', got {nan_policy!r}")


def apply_nan_policy(sums: PowerSums, nan_policy: NanPolicy) -> PowerSums:
    """Raise if the sums met non-finite labels, or record that they are omitted."""
    check_nan_policy(nan_policy)
    check_state(sums)
    if not (count := int(np.sum(sums.tally(INVALID)))):
        return sums
    state = unpack(sums)
    if nan_policy == "raise":
        firsts = -state.peaks[2].max(axis=0)
        channel = np.unravel_index(firsts.argmin(), state.shape)
        place = f" of channel {', '.join(map(str, channel))}" if channel else ""
        raise ValueError(
            f"{count:,} {'label is' if count == 1 else 'labels are'} NaN or infinite, the first at "
            f"position {int(firsts.min()):,}{place} (counting from 0); "
            "nan_policy='omit' (--nan-policy omit) leaves them out"
        )
    state.tallies[OMITTED] += state.tallies[INVALID]
    state.tallies[INVALID], state.peaks[2] = 0, LOWEST
    return pack(state, sums.provenance)
