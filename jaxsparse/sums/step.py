"""The one step that adds a batch to a state, under a trace and on the host alike.

    guess a frame -> sum the batch in it -> check the guess -> append the batch to the state

The guess comes from the state and a sample of the batch, so the labels are read once. If their
totals show that it was poor, as after a glitch, they also show a better one, and the batch is
summed again. `host` repeats by a Python loop, and `device` by a traced one.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxsparse.kernels import power_sums
from jaxsparse.kernels.power_sums import Array, Runs, Screen, namespace
from jaxsparse.sums import frames, wide
from jaxsparse.sums.frames import Assessment, Frame, Totals
from jaxsparse.sums.state import Unpacked
from jaxsparse.sums.wide import Count, Wide

MOST_TRIES = np.int32(5)  # an overflow, an offset and its rounding take one each
_GOLDEN = 0.6180339887  # its multiples meet no period of the labels


def sample(labels: Array, screen: Screen, rows: int) -> tuple[Array, Screen]:
    """Return so many rows from all over the labels, or all of them if there are no more."""
    if rows >= len(labels):
        return labels, screen
    picks = spread_rows(len(labels), rows)
    return labels[picks], screen.of(lambda where: where[picks])


def spread_rows(length: int, rows: int) -> np.ndarray:
    """Return the numbers of so many rows from all over, or of all if there are no more."""
    steps = np.arange(min(rows, length))
    if rows >= length:
        return steps
    return ((steps + np.modf(steps * _GOLDEN)[0]) * (min(length, 2**31) / rows)).astype(np.int32)


def guess(state: Unpacked, labels: Array, screen: Screen, rows: int) -> Assessment:
    """Return the likely totals after the batch, from a sample of so many rows."""
    some, own = sample(labels, screen, rows)
    whole, frame = frames.survey(some, own, state.frame)
    return frames.assess(
        state.totals, whole, frame, state.order, np.int32(1), len(labels) / len(some)
    )


def check(
    state: Unpacked,
    runs: Runs,
    length: int,
    frame: Frame,
    tries: Array,
    weight: Array = 1,
    slack: int = 1,
) -> Assessment:
    """Return the totals after `length` labels that were summed in `frame`, each `weight` times."""
    whole = power_sums.overall(runs, length)
    return frames.assess(state.totals, whole, frame, state.order, tries, weight, slack)


def _head(state: Unpacked, labels: Array, screen: Screen) -> Array:
    room = len(state.head)
    rows = np.s_[: room if isinstance(labels, jax.Array) else max(room - state.seen, 0)]
    own = screen.of(lambda where: where[rows])
    ranked, flags = power_sums.screened(labels[rows], own, state.scale.dtype)
    return wide.stacked_or_lowest(*((flags.kept, word) for word in Wide.of(ranked)), axis=1)


def as_state(
    state: Unpacked,
    labels: Array,
    screen: Screen,
    runs: Runs,
    starts: Array,
    frame: Frame,
    totals: Totals,
) -> Unpacked:
    """Return the kernel's output as a state with a group for each run, ready to be appended.

    `starts` are the runs' positions in the stream. `totals` are pooled.
    """
    xp, like, seen = namespace(runs.kept), frame.centre, np.int64(len(labels))
    none = xp.zeros_like(runs.kept)
    invalid, dropped, places = (none if field is None else field for field in runs[-3:])
    tallies = xp.stack([runs.kept, invalid, dropped, none], dtype=np.int64 if xp is np else None)
    starts = wide.each(lambda word: word.reshape(-1, *[1] * frame.scale.ndim), starts)
    places = starts if runs.invalid is None else starts + xp.where(invalid > 0, places, 0)
    low, first_invalid = (wide.as_real(field, like) * -1.0 for field in (runs.least, places))
    filled, high = runs.kept > 0, wide.as_real(runs.most, like)
    floating = jnp.issubdtype(labels.dtype, jnp.floating)
    rounding = (0.0, float(jnp.finfo(labels.dtype).eps)) if floating else (1.0, 0.0)
    return Unpacked(
        centre=frame.centre,
        scale=frame.scale,
        sums=runs.sums if xp is np else wide.as_real(jnp.stack(runs.sums), like),
        tallies=tallies if xp is np else Count.of(tallies),
        peaks=wide.stacked_or_lowest((filled, low), (filled, high), (invalid > 0, first_invalid)),
        head=_head(state, labels, screen),
        rounding=xp.stack([xp.full_like(frame.scale, value) for value in rounding]),
        mirror=state.mirror[:0],
        totals=totals,
        seen=seen if xp is np else Count.of(seen),
    )
