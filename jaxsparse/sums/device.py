"""The step under a trace: inside a caller's jit, or in a program for labels on a device."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import NamedSharding, PartitionSpec

from jaxsparse.kernels import fusion, tilings
from jaxsparse.kernels.power_sums import Array, Runs, Screen, aligned_sums
from jaxsparse.sums import algebra, frames, step
from jaxsparse.sums.frames import Frame
from jaxsparse.sums.state import GROUPS, PowerSums, Unpacked, lenient, pack, unpack
from jaxsparse.sums.wide import LOWEST, Count

SURVEYED_VALUES = 2**18  # a batch so small is its own sample, and needs no check and no loop
_LONGEST_RUN = 2**30  # its tallies are int32
_LEAN_RUN = 2048  # with one group, a shorter run would only make more output


def added(
    sums: PowerSums,
    labels: jax.Array,
    screen: Screen,
    *,
    real: type[np.floating],
    sharding: NamedSharding | None,
    fresh: bool,
) -> PowerSums:
    """Return the sums with the labels added. `sharding` is theirs, where that is known.

    `fresh` says that the sums are known to be empty.
    """
    own = jax.typeof(labels).sharding
    if own.mesh.explicit_axes:  # leave the sums' placement to the compiler
        split = sharding or own
        automatic = functools.partial(added, real=real, sharding=split, fresh=fresh)
        everywhere = own.update(spec=PartitionSpec())
        return jax.sharding.auto_axes(automatic, out_sharding=everywhere)(sums, labels, screen)
    split = _split(labels, sharding, sums.groups)

    def attempt(
        sums: PowerSums, labels: jax.Array, screen: Screen, last: _Try | None, plain: bool = False
    ) -> _Try:
        """Sum in the frame that the last try found, or else survey all the labels first."""
        if labels.dtype == np.float64:  # the state cannot hold them, so they count as infinite
            labels = jnp.where(abs(labels) > -LOWEST, np.inf, labels)
        state, (fixed, screen) = unpack(sums, real), lax.stop_gradient((labels, screen))
        if last is None:
            found = step.guess(state, fixed, screen, len(labels))
        frame = found.best if last is None else unpack(last.sums, real).frame
        runs, starts = _runs(state, labels, screen, frame, split, plain)
        if last is not None:
            found = step.check(state, runs, len(labels), frame, last.tries_left.max())
        batch = step.as_state(state, fixed, screen, runs, starts, frame, found.totals)
        return _Try(pack(algebra.append(state, batch, starts, found.best)), found.tries_left)

    def quick(sums: PowerSums, labels: jax.Array, screen: Screen) -> PowerSums:
        on_cpu = jax.default_backend() == "cpu"
        if labels.size <= (SURVEYED_VALUES):
            return attempt(sums, labels, screen, None).sums

        def again(last: _Try) -> _Try:
            return _varying(attempt(sums, labels, screen, last), labels, screen, sums)

        first = _Try(sums, np.full(sums.shape, step.MOST_TRIES))
        # On an accelerator a sample's kernels cost every step more than a rare second pass does.
        if fresh or on_cpu:
            state = unpack(sums, real)
            guessed = step.guess(state, labels, screen, frames.sample_rows(state.order)).best
            first = first._replace(sums=pack(state._replace(**guessed._asdict())))
        # An accelerator waits for the host at each turn of a loop. A CPU is slow to compile twice.
        first = _varying(first, labels, screen, sums) if on_cpu else again(first)
        return lax.while_loop(lambda last: last.tries_left.any(), again, first).sums

    def plain(sums: PowerSums, labels: jax.Array, screen: Screen) -> PowerSums:
        return attempt(sums, labels, screen, None, plain=True).sums

    return fusion.differentiated_as(*map(lenient, (plain, quick)))(sums, labels, screen)


class _Try(NamedTuple):
    sums: PowerSums
    tries_left: Array  # for each channel; 0 once the frame suits it


def _varying(carry: _Try, *inputs: object) -> _Try:
    """Under `shard_map`, a loop's carry must vary over the same axes at every turn."""
    axes = frozenset().union(*(jax.typeof(leaf).mat.varying for leaf in jax.tree.leaves(inputs)))
    return jax.tree.map(
        lambda leaf: lax.pcast(leaf, tuple(axes - jax.typeof(leaf).mat.varying), to="varying"),
        carry,
    )


def _split(labels: jax.Array, sharding: NamedSharding | None, groups: int) -> NamedSharding | None:
    """Return how the devices share the work, or None if the compiler may choose."""
    mesh = jax.typeof(labels).sharding.mesh
    if sharding is not None:
        return NamedSharding(mesh, sharding.spec) if any(sharding.spec) else None
    # A caller's jit does not show how the labels lie. Runs that begin at a traced place would make
    # the compiler gather them all, so a large batch is split by rows.
    devices = math.prod(mesh.shape[axis] for axis in mesh.auto_axes)
    if groups > 1 and devices > 1 and labels.size > SURVEYED_VALUES and not len(labels) % devices:
        return NamedSharding(mesh, PartitionSpec(mesh.auto_axes))
    return None


def _runs(
    state: Unpacked,
    labels: jax.Array,
    screen: Screen,
    frame: Frame,
    split: NamedSharding | None,
    plain: bool,
) -> tuple[Runs, Count]:
    """Run the kernel. Return runs of which none lies in two groups, and where they start."""
    order, real = state.order, state.scale.dtype
    length, *channels = labels.shape if split is None else split.shard_shape(labels.shape)
    run = 1 << algebra.group_bits(len(labels), GROUPS)
    longest = min(1 << length.bit_length() - 1, _LONGEST_RUN)
    if state.groups == 1:  # as long as leaves little padding
        run = max(run, min(max(length & -length, longest // 8), _LEAN_RUN))
    run = min(run, longest)
    aligned = state.groups > 1 and run > 1  # runs begin at multiples of their length in the stream
    shards = np.arange(0, len(labels), length) if split else np.zeros((), np.int64)
    leads = ((state.seen + Count.of(shards)) >> 0) & (run - 1) * aligned
    count = -(-(length + (run - 1) * aligned) // run)
    starts = state.seen + Count.of(shards[..., None] + np.arange(count) * run) + -leads[..., None]
    tiling = tilings.choose(jax.default_backend(), length, math.prod(channels), run)
    tiling = tilings.SEPARATE if plain else tiling

    def shard(labels: jax.Array, lead: jax.Array, frame: list, screen: Screen) -> Runs:
        place = lead.reshape(()) if aligned else 0
        return aligned_sums(labels, place, frame, screen, order, run, tiling)

    kernel = shard if split is None else _on_each_shard(shard, split)
    runs = kernel(labels, leads, frame.for_kernel(real), screen)
    runs = lax.stop_gradient(runs)._replace(sums=runs.sums)
    return runs, Count(*(word.ravel() for word in starts))


def _on_each_shard(shard: Callable[..., Runs], split: NamedSharding) -> Callable[..., Runs]:
    """Sum each shard on its own device. Only the runs' totals travel."""
    spec, (rows, *channels) = split.spec, split.spec
    axes = set(jax.tree.leaves(tuple(spec)))

    def spread(labels: jax.Array, leads: jax.Array, frame: list, screen: Screen) -> Runs:
        screen = screen.of(lambda where: jnp.broadcast_to(where, labels.shape))
        inputs = (
            spec,
            PartitionSpec(rows),
            PartitionSpec(*channels),
            Screen._make([PartitionSpec(), spec]),
        )
        outputs = spec
        mapped = jax.shard_map(
            shard,
            mesh=split.mesh,
            in_specs=inputs,
            out_specs=outputs,
            axis_names=axes,
            check_vma=False,
        )
        return mapped(labels, leads, frame, screen)

    return spread
