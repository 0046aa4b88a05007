"""Running the power-sum kernel on a stretch of labels, wherever they live."""

import functools
import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding, PartitionSpec

from jaxsparse.kernels.power_sums import (
    NOWHERE,
    VECTOR_ROW,
    VECTORISE,
    Frame,
    Runs,
    Screen,
    run_sums,
)
from jaxsparse.stream import devices, windows


class Launched(NamedTuple):
    """The kernel's output, perhaps still being computed, and where its runs lie."""

    runs: Runs
    starts: np.ndarray  # any runs past these are padding
    stop: int


def launch(
    labels: Any, frame: Frame, screen: Screen | None, order: int, stream_length: int
) -> list[Launched]:
    """Start summing `labels`, which must stay unchanged until `collect` returns."""
    # 64-bit labels would be rounded on their way in. Narrower ones need no float64 anywhere.
    with jax.enable_x64(labels.dtype.itemsize == 8):
        if isinstance(labels, jax.Array):
            return [_launch_resident(labels, frame, screen, order, stream_length)]
        channels, count = math.prod(labels.shape[1:]), devices.local_rows().num_devices
        return [
            _launch_window(labels, frame, screen, order, window)
            for window in windows.cut(len(labels), stream_length, channels, count)
        ]


def collect(launched: list[Launched]) -> tuple[Runs, np.ndarray]:
    """Wait for the kernels. Return all their runs, with tallies, and where each run starts."""
    parts = []
    for runs, starts, stop in launched:
        sums, extremes, tallies = (
            None if field is None else _fetch(field)[..., : len(starts), :] for field in runs
        )
        assert sums is not None
        if tallies is None:
            tallies = np.zeros((*sums.shape[:-1], 4), np.int32)
            tallies[..., 0], tallies[..., 3] = np.diff(starts, append=stop), NOWHERE
        parts.append((sums, extremes, tallies))
    joined = Runs(*(np.concatenate(fields, axis=-2) for fields in zip(*parts, strict=True)))
    return joined, np.concatenate([part.starts for part in launched])


def _fetch(array: Any) -> np.ndarray:
    if isinstance(array, jax.Array) and not array.is_fully_addressable:
        return multihost_utils.process_allgather(array, tiled=True)
    return np.asarray(array)


def _launch_window(
    labels: np.ndarray, frame: Frame, screen: Screen | None, order: int, window: windows.Window
) -> Launched:
    start, stop, run_length, span = window
    starts = np.arange(start, stop, run_length)
    part = _fill(labels[start:stop], span)
    if screen is not None and screen.where is not None:
        screen = screen._replace(where=_fill(screen.where[start:stop], span))
    if span is None:
        with np.errstate(all="ignore"):  # overflow shows in the sums, and is handled there
            runs = run_sums(
                part.astype(np.float64),
                frame,
                screen,
                order=order,
                run_length=run_length,
                row_length=run_length,
            )
    elif devices.local_rows().num_devices == 1 and jax.default_backend() == "cpu":
        cover, offset = devices.aligned_cover(part)
        runs = _covered_kernel(
            cover, np.int32(offset), frame, screen, part.shape, order, run_length
        )
    else:
        sharding = devices.local_rows()
        runs = _kernel(jax.device_put(part, sharding), frame, screen, sharding, order, run_length)
    return Launched(runs, starts, stop)


def _launch_resident(
    labels: jax.Array, frame: Frame, screen: Screen | None, order: int, stream_length: int
) -> Launched:
    """Sum each shard on its own device. Only the sums travel."""
    sharding = labels.sharding if devices.is_sharded(labels) else None
    shard_length = labels.sharding.shard_shape(labels.shape)[0]
    run_length = min(windows.group_length(stream_length), 2**30)
    runs = _kernel(labels, frame, screen, sharding, order, run_length)
    shard_starts = np.arange(0, len(labels), shard_length)[:, None]
    starts = (shard_starts + np.arange(0, shard_length, run_length)).ravel()
    return Launched(runs, starts, len(labels))


def _fill(part: np.ndarray, span: int | None) -> np.ndarray:
    """Return `part` as a C-contiguous native array, padded to the length `span`."""
    ready = part.flags.c_contiguous and part.flags.aligned and part.dtype.isnative
    if span is None or (ready and len(part) == span):
        return part
    filled = devices.aligned_empty((span, *part.shape[1:]), part.dtype.newbyteorder("="))
    filled[: len(part)] = part
    filled[len(part) :] = 0
    return filled


@functools.partial(jax.jit, static_argnums=(3, 4, 5), compiler_options=VECTORISE)
def _kernel(
    labels: jax.Array,
    frame: Frame,
    screen: Screen | None,
    sharding: NamedSharding | None,
    order: int,
    run_length: int,
) -> Runs:
    local = functools.partial(run_sums, order=order, run_length=run_length, row_length=VECTOR_ROW)
    if sharding is None or sharding.num_devices == 1:
        return local(labels, frame, screen)
    rows, *channels = tuple(sharding.spec) + (None,) * (labels.ndim - len(sharding.spec))
    everywhere = PartitionSpec()
    inputs = (
        sharding.spec,
        PartitionSpec(*channels),
        screen and Screen(everywhere, everywhere, None if screen.where is None else sharding.spec),
    )
    outputs = PartitionSpec(*channels, rows)
    if sharding.mesh.explicit_axes:  # then shard_map does not place its inputs by itself
        placed = jax.tree.map(lambda spec: NamedSharding(sharding.mesh, spec), inputs)
        labels, frame, screen = jax.sharding.reshard((labels, frame, screen), placed)
    spread = jax.shard_map(
        local, mesh=sharding.mesh, in_specs=inputs, out_specs=outputs, check_vma=False
    )
    return spread(labels, frame, screen)


@functools.partial(jax.jit, static_argnums=(4, 5, 6), compiler_options=VECTORISE)
def _covered_kernel(
    cover: jax.Array,
    offset: jax.Array,
    frame: Frame,
    screen: Screen | None,
    shape: tuple[int, ...],
    order: int,
    run_length: int,
) -> Runs:
    labels = jax.lax.dynamic_slice(cover, (offset,), (math.prod(shape),)).reshape(shape)
    return run_sums(
        labels, frame, screen, order=order, run_length=run_length, row_length=VECTOR_ROW
    )
