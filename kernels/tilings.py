"""The order in which the power-sum kernel adds labels, which sets its speed and its rounding.

No tiling adds more than about 128 labels one after another in float32.
"""

import functools
import os
from typing import Literal, NamedTuple

import numpy as np

_CHAIN = 128
_CALLERS_LANES = 8  # XLA's widest vectors in a program that is not ours
_CACHED_VALUES = 2**19  # for each core
_WORTH_VECTORS = 2**12  # values in a batch
_GPU_SLICES = 8  # XLA fuses no array that is read at more than 15 places
_GPU_THREADS = 2**16  # about what it takes to keep a large card's memory busy


class Tiling(NamedTuple):
    """Each partial sum adds slices × depth labels of one run. All sizes are powers of two.

    The styles:
        separate: one reduction for each total, which NumPy can run and JAX can differentiate.
        along: one loop along the labels. A CPU vectorises it only under fast-math.
        strips: the same in a caller's program, which has no fast-math.
        across: no loop, but a CPU's vectors across lanes and channels.
        threads: a GPU thread for each partial sum; neighbouring threads read neighbouring labels.
    """

    style: Literal["separate", "along", "strips", "across", "threads"]
    slices: int = 1  # added by unrolled code
    depth: int = 1  # added by the reduction's loop
    lanes: int = 1  # consecutive labels that go to different partial sums
    block: int = 0  # if not 0, sum so many rows at a time, to keep temporaries in the cache
    unchecked: bool = False  # keep every label, uncounted; a NaN or an infinity shows in the sums


SEPARATE = Tiling("separate")


def choose(platform: str, rows: int, channels: int, run: int, *, fast_math: bool = False) -> Tiling:
    """Return the quickest tiling for runs of this length. It is sound on any other platform too."""
    values = rows * channels
    if platform == "cpu" and fast_math and channels == 1:
        return Tiling("along", depth=min(_CHAIN * vector_lanes(), run))
    if platform == "cpu" and fast_math and values >= _WORTH_VECTORS and run > 1:
        slices, lanes = min(32, run), max(8, 128 >> _log2(channels))
        cached = max(_CACHED_VALUES * (os.cpu_count() or 1) // channels, 256)
        block = 1 << _log2(cached) if rows > 2 * cached else 0
        return Tiling("across", slices, 1, min(lanes, run // slices), block)
    if platform == "cpu" and not fast_math and values >= _WORTH_VECTORS and rows + 2 * run < 2**31:
        # A loop that steps over other channels may stay scalar, and must then be short.
        lanes = min(vector_lanes(), _CALLERS_LANES) if channels == 1 else 1
        return Tiling("strips", depth=min(_CHAIN * lanes, run))
    if platform == "gpu" and run >= 8:
        each = min(1 << _log2(max(values // _GPU_THREADS, 4)), _GPU_SLICES * _CHAIN, run // 2)
        slices = min(each // 4, _GPU_SLICES)
        return Tiling("threads", slices, each // slices, run // (2 * each))
    return Tiling("along", depth=min(64, run))


@functools.cache
def vector_lanes() -> int:
    """Return how many float32 numbers this processor's widest vector holds."""
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    found = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    return 16 if found & {"AVX512_SKX", "X86_V4"} else 8 if found & {"AVX2", "X86_V3"} else 4


def _log2(number: int) -> int:
    return number.bit_length() - 1
