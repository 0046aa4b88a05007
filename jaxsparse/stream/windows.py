"""Cutting host labels into windows of a few fixed shapes, so that little is compiled.

A window is a whole number of runs, and a run is a power of two that divides the state's groups.
The groups are therefore the same however the labels were batched.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax

from jaxsparse.stream.state import GROUPS

NUMPY_VALUES = 2**15  # so few labels are not worth compiling for
_LAUNCH_VALUES = 2**18  # a launch costs about as much as summing so many
_CPU_VALUES = 2**22  # a window that stays in the cache
MOST_VALUES = 2**24
_FEWEST_ROWS = 2**10  # or a window's sums are nearly as large as its labels


class Window(NamedTuple):
    """The labels from `start` to `stop`, and how to sum them.

    Where they are fewer than `span`, earlier labels or padding fill the window, and the runs of
    those are thrown away.
    """

    start: int
    stop: int
    span: int | None  # the length that the kernel is compiled for; None for NumPy
    run_length: int

    @property
    def first(self) -> int:
        """Where the labels that the kernel reads begin."""
        return self.stop - self.span if self.span and self.stop >= self.span else self.start


def group_length(labels: int) -> int:
    """Return the length of the groups in a stream of this many labels."""
    return 1 << (max(labels - 1, 0) // GROUPS).bit_length()


def device_span(channels: int) -> int:
    """Return how many rows make a full window on one device: a power of two."""
    usual = _CPU_VALUES if jax.default_backend() == "cpu" else MOST_VALUES
    rows = max(usual // channels, min(_FEWEST_ROWS, MOST_VALUES // channels))
    return 1 << rows.bit_length() - 1


def cut(length: int, group: int, channels: int, row: int, devices: int) -> Iterator[Window]:
    """Cover `length` labels with runs no longer than a `group` or than the kernel's `row`."""
    start, run_length, left_to_numpy = 0, row, NUMPY_VALUES
    while run_length > min(group, device_span(channels)):
        run_length = max(run_length // 4, 1)
    while (length - start) * channels > left_to_numpy:
        if stop := (length - start) // run_length * run_length:
            span = _quickest_span(stop, run_length, channels, devices)
            stop += start
            for at in range(start, stop, span):
                yield Window(at, min(at + span, stop), span, run_length)
            start = stop
        run_length, left_to_numpy = max(run_length // 16, 1), _LAUNCH_VALUES
    piece = max(1 << (NUMPY_VALUES // channels).bit_length(), 16)  # its powers fit the cache
    for at in range(start, length, piece):
        yield Window(at, min(at + piece, length), None, min(group, piece))


def _quickest_span(length: int, run_length: int, channels: int, devices: int) -> int:
    spans = [1 << (MOST_VALUES // channels).bit_length() - 1]
    while spans[-1] * channels > _LAUNCH_VALUES and spans[-1] >= 4 * run_length:
        spans.append(spans[-1] // 4)

    def cost(span: int) -> int:
        padding = span if span > length else 0
        return -(-length // span) * (span * channels + _LAUNCH_VALUES) + padding * channels

    return min((span * devices for span in spans), key=cost)
