"""The step under a trace: inside a caller's jit, or in a program for labels on a device."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsparse.kernels import fusion, power_sums, tilings
from jaxsparse.kernels.power_sums import Array, Runs, Screen, aligned_sums
from jaxsparse.sums import algebra, frames, step, wide
from jaxsparse.sums.frames import Assessment, Frame, Totals
from jaxsparse.sums.replicas import Replicas, made_varying, varying
from jaxsparse.sums.state import GROUPS, PowerSums, Unpacked, blank, lenient, pack, unpack
from jaxsparse.sums.wide import LOWEST, Count

SURVEYED_VALUES = 2**18  # a batch so small is its own sample, and needs no check and no loop
_LONGEST_RUN = 2**30  # its tallies are int32
_LEAN_RUN = 2048  # with one group, a shorter run would only make more output


def added(
    sums: PowerSums,
    labels: jax.Array,
    screen: Screen,
    replicas: Replicas,
    *,
    real: type[np.floating],
    fresh: bool,
) -> PowerSums:
    """Return the sums with the labels of all replicas added, one replica after another.

    `fresh` says that the sums are known to be empty.
    """
    length = len(labels) * replicas.size

    def attempt(
        sums: PowerSums, labels: jax.Array, screen: Screen, last: _Try | None, plain: bool = False
    ) -> _Try:
        """Sum in the frame that the last try found, or else survey all the labels first."""
        labels = within_range(labels)
        state, (fixed, screen) = unpack(sums, real), lax.stop_gradient((labels, screen))
        if last is None:
            found = _guess(state, fixed, screen, len(labels), replicas)
        frame = found.best if last is None else unpack(last.sums, real).frame
        runs, starts = _runs(state, labels, screen, frame, replicas, plain)
        if last is not None:
            found = step.check(state, runs, length, frame, last.tries_left.max())
        batch = step.as_state(state, fixed, screen, runs, starts, frame, found.totals)
        head = _common_head(batch.head, len(state.head), replicas)
        batch = batch._replace(head=head, seen=Count.of(np.int64(length)))
        return _Try(pack(algebra.append(state, batch, starts, found.best)), found.tries_left)

    def quick(sums: PowerSums, labels: jax.Array, screen: Screen) -> PowerSums:
        on_cpu = jax.default_backend() == "cpu"
        if labels.size <= SURVEYED_VALUES:
            return attempt(sums, labels, screen, None).sums
        axes = varying((sums, labels, screen)) - ({*replicas.names} - varying(sums))

        def again(last: _Try) -> _Try:
            return made_varying(attempt(sums, labels, screen, last), axes)

        first = _Try(sums, np.full(sums.shape, step.MOST_TRIES))
        # On an accelerator a sample's kernels cost every step more than a rare second pass does.
        if fresh or on_cpu:
            state = unpack(sums, real)
            guessed = _guess(state, labels, screen, frames.sample_rows(state.order), replicas).best
            first = first._replace(sums=pack(state._replace(**guessed._asdict())))
        # An accelerator waits for the host at each turn of a loop. A CPU is slow to compile twice.
        first = made_varying(first, axes) if on_cpu else again(first)
        return lax.while_loop(lambda last: last.tries_left.any(), again, first).sums

    def plain(sums: PowerSums, labels: jax.Array, screen: Screen) -> PowerSums:
        return attempt(sums, labels, screen, None, plain=True).sums

    # Under vmap the loop would give every lane a length of its own, and `plain` would not.
    ways = (lenient(lambda *given, way=way: way(*given)[:-1]) for way in (plain, quick))
    seen = Count(*sums.stream_length) + Count.of(np.int64(length))
    return PowerSums._make(
        [*fusion.differentiated_as(*ways)(sums, labels, screen), jnp.stack(seen)]
    )


def within_range(labels: jax.Array) -> jax.Array:
    """Make infinite the float64 labels that a state cannot hold."""
    return jnp.where(abs(labels) > -LOWEST, np.inf, labels) if labels.dtype == float else labels


class _Try(NamedTuple):
    sums: PowerSums
    tries_left: Array  # for each channel; 0 once the frame suits it


def _guess(
    state: Unpacked, labels: jax.Array, screen: Screen, rows: int, replicas: Replicas
) -> Assessment:
    """Like `step.guess`, from so many rows of each replica."""
    if not replicas.names:
        return step.guess(state, labels, screen, rows)

    def settled(before: Totals, new: Totals) -> Assessment:
        totals = before.pooled(new)
        return Assessment(totals, totals.frame(), jnp.zeros_like(totals.sd, np.int32))

    real = state.scale.dtype.type
    none = unpack(pack(blank(2, (), 1)), real).totals
    earlier = jax.tree.map(lambda field: jnp.broadcast_to(field, state.shape), none)
    own = step.guess(state._replace(totals=earlier), labels, screen, rows).totals
    each = replicas.gathered(jax.tree.map(lambda field: field[None], own))
    return fusion.elementwise(settled, state.totals, fusion.reduce(each, none, Totals.pooled, (0,)))


def _runs(
    state: Unpacked,
    labels: jax.Array,
    screen: Screen,
    frame: Frame,
    replicas: Replicas,
    plain: bool,
) -> tuple[Runs, Count]:
    """Run the kernel. Return runs of which none lies in two groups, and where they start."""
    length, *channels = labels.shape
    run = 1 << algebra.group_bits(length * replicas.size, GROUPS)
    longest = min(1 << length.bit_length() - 1, _LONGEST_RUN)
    if state.groups == 1:  # as long as leaves little padding
        run = max(run, min(max(length & -length, longest // 8), _LEAN_RUN))
    run = min(run, longest)
    aligned = state.groups > 1 and run > 1  # runs begin at multiples of their length in the stream
    origins = np.arange(replicas.size) * length
    leads = ((state.seen + Count.of(origins)) >> 0) & (run - 1) * aligned
    lead = leads[replicas.place() if length % run else 0] if aligned else 0
    tiling = tilings.choose(jax.default_backend(), length, math.prod(channels), run)
    kernel_frame, tiling = (
        frame.for_kernel(state.scale.dtype),
        tilings.SEPARATE if plain else tiling,
    )
    runs = aligned_sums(labels, lead, kernel_frame, screen, state.order, run, tiling)
    runs = lax.stop_gradient(runs)._replace(sums=runs.sums)
    places = np.arange(len(runs.kept)) * run
    if replicas.names and state.groups == 1 and length <= _LONGEST_RUN:  # less to exchange
        runs, places = _as_one(runs, places), places[:1]
    starts = state.seen + Count.of(origins[:, None] + places) + -leads[:, None]
    return replicas.gathered(runs), wide.each(jnp.ravel, starts)


def _as_one(runs: Runs, places: np.ndarray) -> Runs:
    runs = power_sums.moved(runs, places.astype(np.int32).reshape(-1, *[1] * (runs.kept.ndim - 1)))
    return power_sums.each_total(lambda kind, field: power_sums.reduced(kind, field[None]), runs)


def _common_head(own: jax.Array, room: int, replicas: Replicas) -> jax.Array:
    """Return the first labels of all replicas together, given the first of this one."""
    if not (replicas.names and room):
        return own
    rows = np.arange(room, dtype=np.int32) - replicas.place() * len(own)
    held = ((rows >= 0) & (rows < len(own))).reshape(-1, *[1] * (own.ndim - 1))
    head = jnp.where(held, own[rows.clip(0, len(own) - 1)], np.float32(LOWEST))
    return lax.pmax(head, replicas.names)
