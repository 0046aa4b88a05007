"""The power-sum kernel as whole programs, for the host loop to launch.

Each is a top-level jit that holds the kernel alone. Only there may it have fast-math, without which
XLA's CPU loop is scalar, and which would undo the compensated arithmetic of its callers.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec

from .power_sums import Runs, Screen, concatenate, fold, frame_of, run_sums
from .tilings import Tiling


class Plan(NamedTuple):
    """All that a program is compiled for, besides the labels' shape and dtype."""

    order: int
    run_length: int
    tiling: Tiling
    block: int | None = None  # sum so many rows at a time, to keep temporaries in the cache
    by_column: bool = False  # the labels come transposed, with each channel's together
    stride: int = 1  # of a single channel, in the memory of a window


def window_sums(
    memory: jax.Array,
    offset: jax.Array,
    frame: jax.Array,
    screen: Screen | None,
    plan: Plan,
    shape: tuple[int, ...],
) -> Runs:
    """Sum the labels of this shape that begin at `offset` in the flat array `memory`."""

    def rows(start: Any, count: int) -> jax.Array:
        width = math.prod(shape[1:])
        at = start * width + offset
        size = (count * width - 1) * plan.stride + 1
        part = lax.dynamic_slice(memory, (at,), (size,), allow_negative_indices=False)
        return lax.slice(part, (0,), (size,), (plan.stride,)).reshape(count, *shape[1:])

    return _in_blocks(rows, shape[0], frame, screen, plan)


def shard_sums(
    labels: jax.Array,
    frame: jax.Array,
    screen: Screen | None,
    plan: Plan,
    sharding: NamedSharding | None,
) -> Runs:
    """Sum each shard on its own device. The runs come back sharded like the labels."""

    def local(shard: jax.Array, frame: jax.Array, screen: Screen | None) -> Runs:
        rows = functools.partial(lax.dynamic_slice_in_dim, shard)
        return _in_blocks(rows, len(shard), frame, screen, plan)

    if sharding is None:
        return local(labels, frame, screen)
    everywhere: Any = PartitionSpec()
    screens = screen and screen._replace(bounds=everywhere).of(lambda _: sharding.spec)
    inputs = sharding.spec, PartitionSpec(None, *sharding.spec[1:]), screens
    outputs = PartitionSpec(None, *sharding.spec)
    return _on_each_shard(local, sharding, inputs, outputs, labels, frame, screen)


@functools.cache
def compiled(program: Callable[..., Runs], screened: bool) -> Callable[..., Runs]:
    """Return `window_sums` or `shard_sums` under jit, for use with or without a screen."""
    options = {
        "xla_cpu_enable_fast_math": True,
        "xla_cpu_fast_math_honor_infs": True,
        "xla_cpu_prefer_vector_width": 512,
        # Unscreened, nothing tests for NaN: it passes through the sums, and the host looks there.
        # The extremes need not keep it, which saves a fifth of the time at order 8.
        "xla_cpu_fast_math_honor_nans": screened,
        "xla_cpu_enable_fast_min_max": not screened,
    }
    static = ("plan", "shape" if program is window_sums else "sharding")
    return jax.jit(program, static_argnames=static, compiler_options=options)


@functools.partial(jax.jit, static_argnums=(1, 2))
def every(labels: jax.Array, step: int, sharding: NamedSharding | None) -> jax.Array:
    """Return one row in `step` of each shard."""
    local = functools.partial(lax.slice_in_dim, start_index=0, limit_index=None, stride=step)
    if sharding is None:
        return local(labels)
    return _on_each_shard(local, sharding, (sharding.spec,), sharding.spec, labels)


@functools.partial(jax.jit, static_argnums=1)
def guess_frame(labels: jax.Array, step: int) -> tuple[jax.Array, jax.Array]:
    """Return a frame from one row in `step`, without waiting for the host, and those rows."""
    rows = every(labels, step, None)
    values = rows.astype(jnp.float32)
    centre = values[0] + (values - values[:1]).mean(axis=0)
    reach = abs(values - centre[None]).max(axis=0)
    usable = (reach > 2.0**-100) & (reach < 2.0**100)
    scale = (2 * reach).view(jnp.int32) >> 23 << 23  # the next power of two
    frame = frame_of(jnp.where(usable, centre, 0), None, jnp.where(usable, scale.view("f4"), 1))
    return frame, rows


def _in_blocks(
    rows: Callable[[Any, int], jax.Array],
    length: int,
    frame: jax.Array,
    screen: Screen | None,
    plan: Plan,
) -> Runs:
    """Sum `length` rows, of which `rows(start, count)` returns any stretch."""
    order, run_length, tiling, block, by_column, _ = plan
    kernel = functools.partial(run_sums, order=order, tiling=tiling)
    if by_column:
        each = functools.partial(kernel, run_length=run_length)
        return jax.vmap(each, in_axes=(0, 1, None), out_axes=2)(rows(0, length), frame, screen)
    if block is None or length <= block:
        return kernel(rows(0, length), frame, screen, run_length=run_length)
    short = min(run_length, block)

    def summed(start: Any, count: int) -> Runs:
        own = screen and screen.of(lambda where: lax.dynamic_slice_in_dim(where, start, count))
        return kernel(rows(start, count), frame, own, run_length=short)

    def in_line(field: jax.Array) -> jax.Array:
        return field.swapaxes(0, 1).reshape(field.shape[1], -1, *field.shape[3:])

    whole = length - length % block
    starts = jnp.arange(0, whole, block)
    if whole > jnp.iinfo(starts.dtype).max:
        raise ValueError(f"{length:,} rows need 64-bit indices: call this under jax.enable_x64")
    blocks = lax.map(lambda start: summed(start, block), starts)
    parts = [jax.tree.map(in_line, blocks)]
    if whole < length:
        parts.append(summed(whole, length - whole))
    return fold(concatenate(parts), short, run_length)


def _on_each_shard(
    local: Callable[..., Any], sharding: NamedSharding, inputs: Any, outputs: Any, *arguments: Any
) -> Any:
    mesh = sharding.mesh
    if mesh.explicit_axes:  # then shard_map does not place its inputs by itself
        placed = jax.tree.map(lambda spec: NamedSharding(mesh, spec), inputs)
        arguments = jax.sharding.reshard(arguments, placed)
    spread = jax.shard_map(local, mesh=mesh, in_specs=inputs, out_specs=outputs, check_vma=False)
    return spread(*arguments)
