"""The order in which the power-sum kernel adds labels, which sets its speed and its rounding.

No tiling adds more than about 128 labels one after another in float32.
"""

import functools
import os
from typing import NamedTuple

import numpy as np

_CHAIN = 128
_CACHED_VALUES = 2**19  # for each core
_BLOCK_VALUES = 2**27  # on an accelerator
_WORTH_UNROLLING = 2**17  # values in a traced batch; below this, compile time matters more


class Tiling(NamedTuple):
    """A row of labels, seen as an array of the shape (slices, depth, lanes). All powers of two."""

    slices: int = 1  # added by unrolled code
    depth: int = 1  # added by the reduce's loop
    lanes: int = 1  # kept apart, and added afterwards

    @property
    def row(self) -> int:
        return self.slices * self.depth * self.lanes

    def within(self, length: int) -> "Tiling":
        """Return this tiling cut down to rows of at most `length`."""
        slices = min(self.slices, length)
        depth = min(self.depth, length // slices)
        return Tiling(slices, depth, min(self.lanes, length // (slices * depth)))


SCALAR = Tiling(depth=64)


def alone(platform: str, channels: int, fused: bool = True) -> Tiling:
    """Return the tiling for the programs that hold the kernel alone.

    `fused` says that an accelerator needs no temporary as large as the labels.
    """
    if platform == "cpu":
        # Channels lie side by side in memory, so vectors must run across them.
        return _across(32, channels) if channels > 1 else Tiling(depth=_CHAIN * vector_lanes())
    if platform == "gpu" and channels == 1:
        return Tiling(16 if fused else 4, depth=512)  # the depth is a tree over a warp of threads
    return _shallow(32, channels)


def block(platform: str, channels: int, fused: bool) -> int | None:
    """Return how many rows such a program should sum at a time; None for all."""
    if channels == 1 and (platform == "cpu" or fused):
        return None
    values = _CACHED_VALUES * (os.cpu_count() or 1) if platform == "cpu" else _BLOCK_VALUES
    return 1 << max(values // channels, alone(platform, channels).row).bit_length() - 1


def traced(platform: str, channels: int, length: int) -> Tiling:
    """Return the tiling inside a caller's jit. It is sound wherever that ends up running."""
    if length * channels < _WORTH_UNROLLING:
        return SCALAR
    return _across(16, channels) if platform == "cpu" else _shallow(8, channels)


@functools.cache
def vector_lanes() -> int:
    """Return how many float32 numbers this processor's widest vector holds."""
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    found = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    return 16 if found & {"AVX512_SKX", "X86_V4"} else 8 if found & {"AVX2", "X86_V3"} else 4


def _across(slices: int, channels: int) -> Tiling:
    return Tiling(slices, 1, max(8, 128 >> (channels.bit_length() - 1)))


def _shallow(slices: int, channels: int) -> Tiling:
    # With a deeper loop across lanes, XLA writes every power out to a GPU's memory.
    return Tiling(slices, 16, max(1, 32 >> (channels.bit_length() - 1)))
