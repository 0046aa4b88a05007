"""Which labels are left out or refused: masks, bounds, limits, and the policy for NaN."""

from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from jaxsparse.kernels.power_sums import Array, Runs, Screen, namespace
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
    ends = (np.float64(end) if isinstance(end, float) else end for end in (low, high))
    return Screen(_as_labels(*ends, dtype=np.dtype(dtype)), where)


def known_bounds(bounds: Bounds | None) -> Bounds:
    return UNBOUNDED if bounds is None else (float(bounds[0]), float(bounds[1]))


def _as_labels(*ends: Array, dtype: np.dtype) -> tuple[Array, Array]:
    """Round bounds once, so that every path draws the line at the same label."""
    if dtype.kind not in "iu" or dtype.itemsize != 4:
        with np.errstate(over="ignore"):
            low, high = (end.astype(float if dtype.itemsize >= 8 else np.float32) for end in ends)
        return low, high
    # These labels are compared as integers, as float32 cannot tell them apart.
    low, _, too_high = _nearest(namespace(ends[0]).ceil(ends[0]), dtype)
    high, too_low, _ = _nearest(namespace(ends[1]).floor(ends[1]), dtype)
    xp, none = namespace(too_high | too_low), too_high | too_low
    return xp.where(none, dtype.type(1), low)[()], xp.where(none, dtype.type(0), high)[()]


def _nearest(whole: Array, dtype: np.dtype) -> tuple[Array, Array, Array]:
    """Return the nearest integer of this dtype, and whether `whole` is under or over its range."""
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    if jnp.issubdtype(whole.dtype, jnp.integer):
        least, most = max(least, np.iinfo(whole.dtype).min), min(most, np.iinfo(whole.dtype).max)
        least, most = np.array([least, most], whole.dtype)
        over = whole > most
    else:
        whole = whole if whole.dtype.itemsize >= 8 else whole.astype(np.float32)
        least, most, over = *np.array([least, most], whole.dtype), ~(whole < most + 1.0)
    return whole.clip(least, most).astype(dtype), ~(whole >= least), over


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
        in_all = firsts.size > 1 and bool(np.all(firsts == firsts.min()))
        raise ValueError(
            f"{count:,} {'label is' if count == 1 else 'labels are'} NaN or infinite, the first at "
            f"position {int(firsts.min()):,}{place} (counting from 0); "
            "nan_policy='omit' (--nan-policy omit) leaves them out"
            + ". Under jit, a row that had no proper class counts as NaN in every channel"
            * in_all
        )
    state.tallies[OMITTED] += state.tallies[INVALID]
    state.tallies[INVALID], state.peaks[2] = 0, LOWEST
    return pack(state, sums.provenance)
