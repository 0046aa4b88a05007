"""What a state's head and peaks show about its labels: their grid, their ties, and their identity.

All of it rests on fields that every way of summing the same labels gives alike.
"""

import hashlib
import math

import numpy as np

from jaxsparse.sums import algebra
from jaxsparse.sums.state import GROUPS, HEAD, KEPT, PowerSums, Unpacked, mapped_axes, unpack
from jaxsparse.sums.wide import LOWEST

_REPEATED_VALUES = 4  # make a grid; clipping repeats only one or two, however often
_DISTINCT_LENGTH = 256  # two shorter streams could be equal by chance
_VARIED_GROUPS = 16  # and so could two that are constant but for a few labels
_TELLING_CHANNELS = 64
_DISTINCT_EXTREMES = 48
_MARKS = 6


def grid_step(state: Unpacked) -> float:
    """Return the step to which one channel's labels were rounded, or 0 if they show none."""
    late = (algebra.group_starts(state) >= HEAD) & (state.tallies[KEPT] > 1)
    head = state.head[state.head[:, 0] > LOWEST].sum(axis=1, dtype=np.float64)
    known = [head, -state.peaks[0, late], state.peaks[1, late]]
    values, repeats = np.unique(np.concatenate(known), return_counts=True)
    step = np.diff(values).min() if np.sum(repeats > 1) >= _REPEATED_VALUES else 0.0
    return float(max(step, state.rounding[0]))


def ties(state: Unpacked) -> np.ndarray:
    """Return how many of one channel's groups reach its minimum, and its maximum."""
    peaks = state.peaks[:2, state.tallies[KEPT] > 0]
    return np.sum(peaks == peaks.max(axis=1, keepdims=True, initial=LOWEST), axis=1)


def known_origins(sums: PowerSums) -> tuple[str, ...]:
    """Return the origins of sums that were read from a source or a file; others have none."""
    return origins(sums) if sums.reading else sums.provenance.origins


def origins(sums: PowerSums) -> tuple[str, ...]:
    """Return the parts that the sums hold, or else the one that they are, if it can be told."""
    if sums.provenance.origins or sums.groups < GROUPS or mapped_axes(sums):
        return sums.provenance.origins
    state = _telling_channels(sums)
    counts, (low, high, _) = state.tallies[KEPT], state.peaks
    if state.seen < _DISTINCT_LENGTH or np.any(low + high > 0, axis=1).sum() < _VARIED_GROUPS:
        return ()
    # Discrete streams with one preamble agree so far, but the means of their groups differ.
    means = state.sums[0] / np.maximum(counts, 1)
    means -= state.sums[0].sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    errors = means * np.sqrt(counts) * state.scale / np.where(state.totals.sd, state.totals.sd, 1)
    waves = np.cos(np.arange(1, _MARKS + 1)[:, None] * np.arange(errors.size) ** 2)
    marks = waves @ errors.ravel() * np.sqrt(2 / errors.size)
    return (_origin([state.seen, counts, state.head, low, high], marks),)


def outline(sums: PowerSums) -> tuple[str, ...]:
    """Return an origin of the sums as a whole, which does not depend on where their groups end.

    It matches a merged total, or a file of format version 1, with one pass over the same labels.
    It rests on the extremes, so only labels whose groups never share an extreme have one.
    """
    if mapped_axes(sums):
        return ()
    state = _telling_channels(sums)
    peaks = state.peaks[:2].astype(np.float32)
    extremes = peaks[:, state.tallies[KEPT] > 1]
    if not _DISTINCT_EXTREMES <= extremes.size == np.unique(extremes).size:
        return ()
    totals, ends = state.totals, state.peaks[:2].max(axis=1)
    varied = totals.sd > 0
    mean = state.centre + state.scale * state.sums[0].sum(axis=0) / np.maximum(totals.count, 1)
    heights = (mean + ends[0])[varied] / totals.sd[varied] * np.sqrt(totals.count[varied])
    return (_origin([state.seen, peaks.max(axis=1)], heights[:1]),)


def _telling_channels(sums: PowerSums) -> Unpacked:
    step = -(-math.prod(sums.shape) // _TELLING_CHANNELS)
    axes = -len(sums.shape) or None
    return unpack(
        sums.with_channels(lambda leaf: leaf.reshape(*leaf.shape[:axes], -1)[..., ::step])
    )


def _origin(exact: list[np.ndarray], marks: np.ndarray) -> str:
    digest = hashlib.sha256(b"".join((field + 0).tobytes() for field in exact))  # never −0
    return ":".join([digest.hexdigest()[:16], *(f"{mark:.3f}" for mark in marks)])
