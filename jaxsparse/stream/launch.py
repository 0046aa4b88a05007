"""Running the power-sum kernel on a stretch of labels, wherever they live."""

import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.lib.stride_tricks import as_strided

from jaxsparse import alignment
from jaxsparse.kernels import programs, tilings
from jaxsparse.kernels.power_sums import NOWHERE, Runs, Screen, concatenate, fold, run_sums
from jaxsparse.kernels.programs import Plan
from jaxsparse.stream import devices, windows

_LONGEST_RUN = 2**30  # its tallies are int32
_WIDEST_STRIDE = 4  # past this the loop may stay scalar, and would then round worse


class Launched(NamedTuple):
    """The kernel's output, perhaps still being computed, and where its runs lie."""

    runs: Runs
    wanted: slice  # the other runs only filled the window
    run_length: int
    folded_length: int  # the host combines runs up to this length
    starts: np.ndarray  # of the combined runs
    stop: int


def launch(
    labels: Any, frame: Any, screen: Screen | None, order: int, stream_length: int
) -> list[Launched]:
    """Start summing `labels`, which must stay unchanged until `collect` returns.

    They belong to a stream that will hold at least `stream_length`.
    """
    group = windows.group_length(stream_length)
    with _own_settings(labels):
        if isinstance(labels, jax.Array):
            return [_launch_resident(labels, frame, screen, order, group)]
        return _launch_host(labels, frame, screen, order, group)


def collect(launched: list[Launched]) -> tuple[Runs, np.ndarray]:
    """Wait for the kernels. Return all their runs, with tallies, and where each run starts."""
    parts = []
    for part in launched:
        runs = Runs(*(f if f is None else _fetch(f)[:, part.wanted] for f in part.runs))
        with np.errstate(all="ignore"):  # overflow shows in the sums, and is handled there
            parts.append(fold(runs, part.run_length, part.folded_length))
    runs, starts = concatenate(parts), np.concatenate([part.starts for part in launched])
    if runs.tallies is None:
        tallies = np.zeros((3, *runs.least.shape[1:]), np.int32)
        tallies[0].T[:] = np.append(starts[1:], launched[-1].stop) - starts
        runs = runs._replace(tallies=tallies, first_invalid=np.full_like(tallies[:1], NOWHERE))
    return runs, starts


def sample(labels: Any, where: Any, rows: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return about so many rows from all over `labels`, and their mask, on the host."""
    step = _step(len(labels), rows)
    if isinstance(labels, np.ndarray):
        return labels[::step], None if where is None else where[::step]

    def taken(values: jax.Array) -> np.ndarray:
        return _fetch(programs.every(values, step, _sharding(labels)))

    with _own_settings(labels):
        mask = None if where is None else taken(jax.device_put(where, labels.sharding))
        return taken(labels), mask


def guess_frame(labels: Any, rows: int) -> tuple[jax.Array, jax.Array] | None:
    """Start finding a first frame and a sample on the labels' accelerator, where that can be."""
    if isinstance(labels, np.ndarray) or devices.is_sharded(labels):
        return None
    if not fits_float32(labels.dtype):
        return None
    with _own_settings(labels):
        return programs.guess_frame(labels, _step(len(labels), rows))


def fits_float32(dtype: np.dtype) -> bool:
    return dtype.itemsize < 4 or dtype.type is np.float32


def lies_by_column(labels: np.ndarray) -> bool:
    """Say whether to keep each channel's labels together, as in Fortran order."""
    if labels.ndim != 2 or labels.shape[1] == 1 or jax.local_device_count() > 1:
        return False
    return abs(labels.strides[0]) < abs(labels.strides[1])


def is_one_window(labels: np.ndarray) -> bool:
    """Say whether to compile for a whole Fortran-order array, whose windows would be copies."""
    large = labels.size > windows.MOST_VALUES and jax.default_backend() == "cpu"
    return large and lies_by_column(labels) and is_ready(labels.T)


def is_ready(labels: np.ndarray) -> bool:
    """Say whether JAX can take this memory as it is."""
    laid_out = labels.flags.c_contiguous or _stride(labels) > 1
    return laid_out and labels.flags.aligned and labels.dtype.isnative


def empty_window(like: np.ndarray, span: int, by_column: bool) -> np.ndarray:
    """Return room for `span` such rows, that the kernel can read without a copy."""
    shape, dtype = (span, *like.shape[1:]), like.dtype.newbyteorder("=")
    if by_column:
        return alignment.aligned_empty(shape[::-1], dtype).T
    return alignment.aligned_empty(shape, dtype)


@contextmanager
def _own_settings(labels: Any) -> Iterator[None]:
    """Allow 64 bits only for labels or indices that need them, and set the caller's mesh aside."""
    wide = labels.dtype.itemsize == 8 or len(labels) >= 2**31
    in_mesh = not jax.sharding.get_abstract_mesh().empty
    with jax.enable_x64(wide), jax.set_mesh(None) if in_mesh else nullcontext():
        yield


def _plan(
    platform: str, order: int, run_length: int, channels: int, fused: bool, by_column: bool = False
) -> Plan:
    case = platform, channels, fused
    return Plan(order, run_length, tilings.alone(*case), tilings.block(*case), by_column)


def _stride(labels: np.ndarray) -> int:
    """Return the step, in items, of a column that the CPU kernel can read in place; else 1."""
    if labels.ndim != 1 or jax.default_backend() != "cpu" or jax.local_device_count() > 1:
        return 1
    stride, rest = divmod(labels.strides[0], labels.itemsize)
    return stride if not rest and 1 < stride <= _WIDEST_STRIDE else 1


def _step(length: int, rows: int) -> int:
    return max(length // rows - 1, 1) | 1  # odd, so that it seldom meets a period of the labels


def _fetch(array: Any) -> np.ndarray:
    if isinstance(array, jax.Array) and not array.is_fully_addressable:
        from jax.experimental import multihost_utils

        return multihost_utils.process_allgather(array, tiled=True)
    return np.asarray(array)


def _launch_host(
    labels: np.ndarray, frame: Any, screen: Screen | None, order: int, group: int
) -> list[Launched]:
    channels = math.prod(labels.shape[1:])
    by_column = lies_by_column(labels) and (screen is None or screen.where is None)
    across = 1 if by_column else channels
    plan = _plan(jax.default_backend(), order, group, across, fused=True, by_column=by_column)
    if by_column and is_one_window(labels):
        cuts = [windows.Window(0, len(labels), len(labels), min(group, _LONGEST_RUN))]
    else:
        count = jax.local_device_count()
        cuts = list(windows.cut(len(labels), group, channels, plan.tiling.row, count))
    # Transfers overlap only if they all start before the first kernel does.
    parts = [_placed(labels, window, by_column) for window in cuts]
    launched = []
    for window, part in zip(cuts, parts, strict=True):
        start, stop, span, run_length = window
        own_plan = plan._replace(run_length=run_length)
        own_screen = screen and screen.of(functools.partial(_placed, window=window))
        if span is None:
            runs, folded = _numpy_kernel(part, frame, own_screen, own_plan), run_length
        else:
            runs = _window_kernel(part, frame, own_screen, own_plan)
            folded = max(run_length, min(group, span & -span, windows.device_span(channels)))
        wanted = slice((start - window.first) // run_length, -((window.first - stop) // run_length))
        starts = np.arange(start, stop, folded)
        launched.append(Launched(runs, wanted, run_length, folded, starts, stop))
    return launched


def _placed(values: np.ndarray, window: windows.Window, by_column: bool = False) -> Any:
    """Return a window's values where its kernel wants them, in their own dtype."""
    part = values[window.first : window.stop]
    if window.span is None:
        return part
    if len(part) < window.span or not is_ready(part.T if by_column else part):
        filled = empty_window(part, window.span, by_column)
        filled[: len(part)], filled[len(part) :] = part, 0
        part = filled
    part = part.T if by_column else part
    if jax.local_device_count() > 1:
        return jax.device_put(part, devices.local_rows())
    return part if jax.default_backend() == "cpu" else jax.device_put(part)


def _numpy_kernel(part: np.ndarray, frame: Any, screen: Screen | None, plan: Plan) -> Runs:
    # NumPy is quick only along a long, contiguous axis.
    few_channels = part[0].size < min(plan.run_length, len(part))
    part = part.astype(np.float64, order="F" if few_channels else "C")
    tiling = tilings.Tiling(depth=plan.run_length)
    with np.errstate(all="ignore"):
        return run_sums(part, frame, screen, order=plan.order, run_length=tiling.row, tiling=tiling)


def _window_kernel(part: Any, frame: Any, screen: Screen | None, plan: Plan) -> Runs:
    if isinstance(part, jax.Array):
        return _shard_kernel(part, frame, screen, plan)
    kernel = programs.compiled(programs.window_sums, screen is not None)
    memory, stride = part, _stride(part)
    if stride > 1:  # the column with what lies between its labels
        memory = as_strided(part, ((len(part) - 1) * stride + 1,), (part.itemsize,))
    cover, offset = alignment.aligned_cover(memory)
    return kernel(cover, np.int32(offset), frame, screen, plan._replace(stride=stride), part.shape)


def _shard_kernel(labels: jax.Array, frame: Any, screen: Screen | None, plan: Plan) -> Runs:
    kernel = programs.compiled(programs.shard_sums, screen is not None)
    runs = kernel(labels, frame, screen, plan, _sharding(labels))
    for field in runs:
        if field is not None and field.is_fully_addressable:
            field.copy_to_host_async()
    return runs


def _launch_resident(
    labels: jax.Array, frame: Any, screen: Screen | None, order: int, group: int
) -> Launched:
    """Sum each shard on its own device. Only the sums travel."""
    length, *channels = labels.sharding.shard_shape(labels.shape)
    run_length = min(group, 1 << (length - 1).bit_length(), _LONGEST_RUN)
    platform = next(iter(labels.devices())).platform
    fused = screen is None and len(frame) == 2 and order <= 16 and fits_float32(labels.dtype)
    plan = _plan(platform, order, run_length, math.prod(channels), fused)
    screen = screen and screen.of(lambda where: jax.device_put(where, labels.sharding))
    runs = _shard_kernel(labels, frame, screen, plan)
    starts = np.arange(0, len(labels), length)[:, None] + np.arange(0, length, run_length)
    return Launched(runs, slice(None), run_length, run_length, starts.ravel(), len(labels))


def _sharding(labels: jax.Array) -> Any:
    return labels.sharding if devices.is_sharded(labels) else None
