"""Many lean states side by side, so that the algebra runs once for all of them."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsparse.kernels import fusion
from jaxsparse.kernels.power_sums import Array, Runs, Screen, namespace
from jaxsparse.sums import algebra, frames, mirror, pieces, step, wide
from jaxsparse.sums.frames import Frame, Totals
from jaxsparse.sums.pieces import Piece
from jaxsparse.sums.state import (
    INVALID,
    KEPT,
    SAFE_ORDER,
    PowerSums,
    Unpacked,
    mapped_axes,
    pack,
    unpack,
)
from jaxsparse.sums.wide import LOWEST, Count, Wide


class Batches(NamedTuple):
    """What the shapes and dtypes say of the new labels. Axis 0 counts the channels."""

    origins: np.ndarray  # (channels, pieces): where each piece begins in its batch
    lengths: np.ndarray
    precisions: np.ndarray


class Stack(NamedTuple):
    """Any axes from a caller's `vmap` stand in front, as in `PowerSums`."""

    side_by_side: PowerSums
    """With one axis of channels. Its own length means nothing."""
    stream_lengths: Array
    """int32, (2, channels). The length of each channel's stream."""

    @classmethod
    def of(cls, states: Sequence[PowerSums]) -> "Stack":
        lengths = [jnp.tile(sums.stream_length[:, None], math.prod(sums.shape)) for sums in states]
        return cls(side_by_side(states), jnp.concatenate(lengths, axis=1))

    def states(self, shapes: Sequence[tuple[int, ...]]) -> list[PowerSums]:
        """Undo `of`."""
        ends = [*itertools.accumulate(map(math.prod, shapes))]
        fields = (*self.side_by_side[:-1], self.stream_lengths)
        parts = zip(*(namespace(f).split(f, ends[:-1], axis=-1) for f in fields), strict=True)
        return [
            PowerSums._make([*(a.reshape(a.shape[:-1] + shape) for a in leaves), lengths[..., 0]])
            for (*leaves, lengths), shape in zip(parts, shapes, strict=True)
        ]

    def appended(self, found: Piece, batches: Batches, plain: bool) -> "Stack":
        """Append pieces of the shape (channels, pieces). JAX can differentiate this if `plain`."""
        real, seen = found.centre.dtype, Count(*self.stream_lengths)
        state = unpack(self.side_by_side, real.type)
        if plain or found.centre.shape[1] > 1 or jax.default_backend() != "cpu":
            state = _by_the_step(state, found, seen + Count.of(batches.origins.T))
        else:
            state = _by_rows(state, jax.tree.map(jnp.ravel, found), seen)
        rounding = jnp.maximum(state.rounding, np.outer([0, 1], batches.precisions).astype(real))
        sums = pack(state._replace(rounding=rounding))
        return Stack(sums, jnp.stack(seen + Count.of(batches.lengths)))


def side_by_side(states: Sequence[PowerSums]) -> PowerSums:
    """Return one state with all their channels in a row. Its stream has no length."""

    def flat(sums: PowerSums, leaf: Array) -> Array:
        mapped, own = mapped_axes(sums), leaf.ndim - len(sums.shape)
        leaf = namespace(leaf).moveaxis(leaf, range(mapped), range(own, own + mapped))
        return leaf.reshape(*leaf.shape[:own], -1)

    xp = jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(states)) else np
    fields = zip(*([flat(sums, leaf) for leaf in sums[:-1]] for sums in states), strict=True)
    return PowerSums._make([*(xp.concatenate(each, -1) for each in fields), np.zeros(2, np.int32)])


def _by_the_step(state: Unpacked, found: Piece, origins: Count) -> Unpacked:
    """Append the pieces as the runs of the engine's own step."""
    real, runs = found.centre.dtype, jax.tree.map(jnp.transpose, found.runs)
    whole = lax.stop_gradient(found)
    if is_pooled := len(runs.kept) > 1:
        # Only the frame is wanted, and a count that int32 might not hold.
        whole = whole.with_runs(sums=whole.runs.sums[:2], kept=whole.runs.kept.astype(real))
        whole = fusion.reduce(
            whole, whole.nothing.with_runs(kept=real.type(0)), pieces.merged, (1,)
        )
        common = whole.centre[:, None], whole.scale[:, None]
        runs = runs._replace(sums=[each.T for each in found.about(*common)])
    else:
        whole = jax.tree.map(jnp.ravel, whole)
    frame = Frame(wide.as_real(whole.centre, state.centre), whole.scale)
    totals, best, _ = frames.assess(
        state.totals, whole.runs._replace(sums=whole.runs.sums[:2]), frame, state.order, np.int32(1)
    )
    runs = lax.stop_gradient(runs)._replace(sums=runs.sums)
    starts, none = Count.of(np.zeros(len(runs.kept), int)), jnp.zeros((0, *state.shape), real)
    batch = step.as_state(state, none, Screen(), runs, starts, frame, totals)
    if is_pooled and state.order > SAFE_ORDER:
        images = found.with_runs(sums=[*mirror.images(jnp.stack(found.runs.sums)[:, None])])
        moved = jnp.stack(lax.stop_gradient(images.about(*common, counted=False)))
        batch = batch._replace(mirror=moved.sum(axis=-1))
    earlier = wide.as_real(origins, state.centre) * -1.0
    peaks = wide.take(batch.peaks, np.s_[:2]), wide.take(batch.peaks, np.s_[2:]) + earlier
    batch = batch._replace(peaks=wide.concatenate(*peaks), rounding=state.rounding)
    return algebra.append(state, batch, starts, best)


def _by_rows(state: Unpacked, new: Piece, seen: Count) -> Unpacked:
    """Like `_by_the_step` for one float32 piece of a safe order, but quicker to compile for a CPU.

    Row by row it is one kernel, but for the division and the root, at which XLA would cut it.
    """
    fields = state.sums, state.tallies, state.peaks
    rows = [[wide.take(field, (row, 0)) for row in range(len(field.high))] for field in fields]
    share = 1 / jnp.maximum(wide.rough(state.totals.count) + new.runs.kept, 1)  # of each label
    frame, count, *rows = fusion.elementwise(_joined, state.frame, *rows, new, seen, share)
    sd = jnp.sqrt(jnp.maximum(rows[0][1].high, 0) * share) * frame.scale
    totals = Totals(count, frame.centre, sd, *rows[2][:2])
    sums, tallies, peaks = (wide.each(lambda *own: jnp.stack(own)[:, None], *each) for each in rows)
    return state._replace(sums=sums, tallies=tallies, peaks=peaks, totals=totals, **frame._asdict())


def _joined(
    frame: Frame, sums: list, tallies: list, peaks: list, new: Piece, seen: Count, share: Array
) -> tuple:
    runs, before = new.runs, wide.rough(tallies[KEPT])
    first = wide.choose(runs.invalid > 0, Wide.of(seen + runs.first_invalid) * -1.0, LOWEST)
    peaks = [*map(wide.greater, peaks, (*frames.peaks_of(runs, first), first))]
    tallies = [tallies[KEPT] + runs.kept, tallies[INVALID] + runs.invalid, *tallies[2:]]
    new = new._replace(centre=Wide.of(new.centre))
    anchor = wide.choose(before > runs.kept, frame.centre, new.centre)
    scale = frames.scale_for(anchor, *peaks[:2])
    # An empty state has an arbitrary scale, and sums of zero that nothing may overflow.
    own = Runs(sums, None, None, before, None, None, None)
    old = Piece(own, frame.centre, jnp.where(before > 0, frame.scale, scale))
    mean = (old.first_about(anchor, scale) + new.first_about(anchor, scale)) * share
    centre = (anchor * 0.5 + mean * (scale / 2)) * 2.0
    sums = [*map(operator.add, old.about(centre, scale), new.about(centre, scale))]
    return Frame(centre, scale), Wide.of(tallies[KEPT]), sums, tallies, peaks
