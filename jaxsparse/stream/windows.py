"""Cutting host labels into windows of a few fixed shapes, so that little is compiled.

A window is a whole number of runs, and a run is a power of two that divides the state's groups.
The groups are therefore the same however the labels were batched.
"""

from collections.abc import Iterator
from typing import NamedTuple

from jaxsparse.stream.state import GROUPS

WINDOW_VALUES = 2**22  # about a millisecond of work
NUMPY_VALUES = 2**15  # a stream this short is not worth compiling for
_TAIL_VALUES = 2**12
_PADDED_VALUES = 2**18  # a window this small is cheap to copy and pad
_RUN_LENGTHS = (2**16, 2**12, 2**8, 2**4, 1)


class Window(NamedTuple):
    """The labels from `start` to `stop`, and how to sum them."""

    start: int
    stop: int
    run_length: int
    span: int | None  # the length that the kernel is compiled for; None for NumPy


def group_length(labels: int) -> int:
    """Return the length of the groups in a stream of this many labels."""
    return 1 << (max(labels - 1, 0) // GROUPS).bit_length()


def full_span(channels: int, devices: int) -> int:
    """Return the length of the largest window."""
    return _span(_run_lengths(channels, _RUN_LENGTHS[0])[0], channels, devices)


def cut(length: int, stream_length: int, channels: int, devices: int) -> Iterator[Window]:
    """Cover `length` labels, of a stream that will hold at least `stream_length`.

    A `stream_length` of 0 asks for a single run.
    """
    longest = group_length(stream_length or GROUPS * length)
    short_stream = stream_length * channels <= NUMPY_VALUES
    run_lengths = [] if short_stream else _run_lengths(channels, longest)
    start = 0
    for run_length, shorter in zip(run_lengths, [*run_lengths[1:], 1], strict=False):
        if (length - start) * channels <= _TAIL_VALUES:
            break
        span = _span(run_length, channels, devices)
        while length - start >= span:
            yield Window(start, start + span, run_length, span)
            start += span
        runs = (length - start) // run_length
        if runs and (
            span * channels <= _PADDED_VALUES or _span(shorter, channels, devices) == span
        ):
            yield Window(start, start + runs * run_length, run_length, span)
            start += runs * run_length
    if start < length:
        yield Window(start, length, longest, None)


def _run_lengths(channels: int, longest: int) -> list[int]:
    return [n for n in _RUN_LENGTHS if n <= longest and n * channels <= 4 * WINDOW_VALUES]


def _span(run_length: int, channels: int, devices: int) -> int:
    runs = min(max(WINDOW_VALUES // (run_length * channels), 1), GROUPS)
    return run_length * (1 << runs.bit_length() - 1) * devices
