"""The step on labels in host memory: its few sums in NumPy, and only the kernel compiled.

Alone in its program the kernel may have fast-math, which would undo the step's compensated
additions. `windows` runs it on narrow labels, and `picking` on wide rows and on classes.
"""

import functools
import math
import operator
from collections.abc import Callable

import jax
import numpy as np

from jaxsparse.kernels.power_sums import (
    Runs,
    Screen,
    power_of_two,
)
from jaxsparse.sums import algebra, classes, frames, mirror, screening, step
from jaxsparse.sums.frames import Frame, Totals
from jaxsparse.sums.picking import Picking
from jaxsparse.sums.state import Unpacked, unfilled
from jaxsparse.sums.windows import NUMPY_VALUES, Windows, lies_by_column

_WIDE_ROW = 80  # channels
_MOST_PICKED = 2**23  # rows, each of which takes a few bytes to sort
_SMALL_SHARE = 1 / 16  # of the stream; such a batch seldom needs another frame
_SETTLED_ROWS = 128  # before these, high orders are summed in float64 to survive that move
_PICKED_SLACK = 2  # that kernel's float32 chains are a third as long
_CHEAP_CLASS_ROWS = 1024  # a sample of each class would cost as much as a second pass over so few
_FEW_CLASSES = 8  # of one channel, for which a mask each is quicker than sorting


def added(
    state: Unpacked,
    labels: np.ndarray,
    screen: Screen,
    real: type[np.floating],
    ids: np.ndarray | None = None,
) -> Unpacked:
    """Return the state with the labels added, perhaps written over the one given.

    With `ids`, the state's first axis counts classes, and each row goes to its own.
    """
    if ids is not None and labels.size * state.shape[0] <= NUMPY_VALUES:
        return added(state, *classes.as_channels(labels, screen, ids, state.shape[0]), real)
    if len(labels) > _MOST_PICKED and (ids is not None or _is_picked(labels)):
        for start in range(0, len(labels), _MOST_PICKED):
            cut = operator.itemgetter(np.s_[start : start + _MOST_PICKED])
            state = added(
                state, cut(labels), screen.of(cut), real, ids if ids is None else cut(ids)
            )
        return state
    return started(state, labels, screen, real, ids)()


def started(
    state: Unpacked,
    labels: np.ndarray,
    screen: Screen,
    real: type[np.floating],
    ids: np.ndarray | None = None,
    aside: bool = False,
) -> Callable[[], Unpacked]:
    """Begin `added`, and return a call that ends it. `aside`, another core sums in between."""
    if len(state.mirror) and _is_unsettled(state, len(labels), ids):
        real = np.float64
    precise = real is np.float64 or (labels.size <= NUMPY_VALUES and ids is None)
    group = 1 << algebra.group_bits(state.seen + len(labels), state.groups)
    kernel = _kernel(labels, screen, real, int(state.seen), group, ids, state)
    slack = _PICKED_SLACK if isinstance(kernel, Picking) else 1
    wanted = frames.sample_rows(state.order, slack)
    with np.errstate(all="ignore"):  # an overflow shows in the totals
        if ids is None:
            frame, totals = _guess(state, labels, screen, wanted)
        else:
            frame, totals = _guess_by_class(state, labels, screen, wanted, ids), None
            labels, screen = classes.as_channels(
                labels, screen, ids, state.shape[0], len(state.head)
            )
        first: Callable[[], Runs] = functools.partial(kernel.runs, frame, state.order)
        if aside and isinstance(kernel, Windows):
            first = kernel.started(frame, state.order, aside)

    @np.errstate(all="ignore")
    def ended(frame: Frame, totals: Totals | None) -> Unpacked:
        runs, tries = first(), step.MOST_TRIES
        screening.check_size(runs, labels.dtype)
        while totals is None:
            found = step.check(state, runs, len(labels), frame, tries, 1, slack)
            if tries := found.tries_left.max():
                frame, runs = found.best, kernel.runs(found.best, state.order)
            else:
                totals = found.totals
        batch = step.as_state(state, labels, screen, runs, kernel.starts, frame, totals)
        batch = batch._replace(mirror=mirror.images(runs.sums[: len(state.mirror)], precise))
        return algebra.append(state, batch, kernel.starts, frame)

    return functools.partial(ended, frame, totals)


def finished(state: Unpacked) -> Unpacked:
    """Return the state about its mean, as a traced step leaves it. The one given is spent."""
    screening.check_spread(state)
    with np.errstate(all="ignore"):
        return algebra.reframe(state, state.totals.frame())


def _is_unsettled(state: Unpacked, length: int, ids: np.ndarray | None) -> bool:
    """Say whether a class would still have so few rows that its mean has far to move."""
    if ids is None:
        return state.seen + length < _SETTLED_ROWS
    earlier = state.totals.count.reshape(state.shape[0], -1).max(axis=1)
    sizes = np.bincount(ids, minlength=len(earlier))
    return bool(np.any((sizes > 0) & (sizes + earlier < _SETTLED_ROWS)))


def _guess(
    state: Unpacked, labels: np.ndarray, screen: Screen, wanted: int
) -> tuple[Frame, Totals | None]:
    """Return a frame from a sample, and the new totals if the sample was the whole batch.

    A move of the state can cost more than the batch, so its frame is kept while it may be.
    """
    # The longer the stream, the less a batch can move its mean.
    share = len(labels) / (len(labels) + state.totals.count.min())
    rows = math.ceil(wanted * share**2) if labels.size > NUMPY_VALUES else len(labels)
    if share < _SMALL_SHARE:
        return state.frame, None
    if min(rows, len(labels)) <= 4 * max(NUMPY_VALUES // labels[0].size, 2):
        totals, best, _ = step.guess(state, labels, screen, rows)
        return _kept_if_near(state, totals, best), totals if rows >= len(labels) else None
    # A wide sample is too much for NumPy, so the kernel sums it. In float64 any frame will do.
    some, own = step.sample(labels, screen, power_of_two(rows))
    kernel = _kernel(np.ascontiguousarray(some), own, np.float64, 0, len(some))
    runs, weight = kernel.runs(state.frame, 2), len(labels) / len(some)
    totals, best, _ = step.check(state, runs, len(some), state.frame, np.int32(1), weight)
    return _kept_if_near(state, totals, best), None


def _guess_by_class(
    state: Unpacked,
    labels: np.ndarray,
    screen: Screen,
    wanted: int,
    ids: np.ndarray,
) -> Frame:
    """Like `_guess`, with a sample of each class."""
    count = state.shape[0]
    if wanted <= len(ids) / count < _CHEAP_CLASS_ROWS:
        alike, _ = _guess(unfilled(state.order, labels.shape[1:], 1), labels, screen, wanted)
        return Frame(*map(np.where, [state.totals.count > 0] * 2, state.frame, alike))
    # A rare class is searched for only as long as that costs little beside the pass.
    rows = step.spread_rows(len(ids), max(4 * wanted * count, labels.size // 4096))
    sizes = np.bincount(ids[rows], minlength=count) * (len(ids) / len(rows))
    shares = sizes / (sizes + state.totals.count.reshape(count, -1).min(axis=1))
    chances = np.where(shares >= _SMALL_SHARE, wanted * shares**2 / sizes * len(ids) / len(rows), 0)
    if not chances.any():
        return state.frame
    picks = rows[np.random.default_rng(0).random(len(rows)) < chances[ids[rows]]]
    weights = sizes / np.maximum(np.bincount(ids[picks], minlength=count), 1)
    if 0 < len(picks) < _SMALL_SHARE * len(ids):  # quicker to copy than to pick again
        labels, screen, ids = labels[picks], screen.of(lambda where: where[picks]), ids[picks]
    else:
        ids, own = np.full_like(ids, count), ids[picks]
        ids[picks] = own
    runs = Picking(labels, screen, np.float64, 0, 2 * _MOST_PICKED, ids, count).runs(state.frame, 2)
    weights = weights.reshape(-1, *[1] * (labels.ndim - 1))
    totals, best, _ = step.check(state, runs, len(labels), state.frame, np.int32(1), weights)
    return _kept_if_near(state, totals, best)


def _kept_if_near(state: Unpacked, totals: Totals, best: Frame) -> Frame:
    kept = state.seen and totals.suit(state.frame, best, 2 * state.order).all()
    return state.frame if kept else best


def _is_picked(labels: np.ndarray) -> bool:
    """Say whether these labels are summed quickest a row at a time."""
    is_wide = labels[0].size >= _WIDE_ROW and labels.size > NUMPY_VALUES
    return is_wide and not lies_by_column(labels) and jax.default_backend() == "cpu"


def _kernel(
    labels: np.ndarray,
    screen: Screen,
    real: type[np.floating],
    position: int,
    group: int,
    ids: np.ndarray | None = None,
    state: Unpacked | None = None,
) -> "Picking | Windows | _Masked":
    count = 1 if ids is None or state is None else state.shape[0]
    if _is_picked(labels) if ids is None else labels.ndim > 1 or count > _FEW_CLASSES:
        # A first batch's totals become the state as they are, if they have all its groups.
        groups = state.groups if state and not position else 0
        return Picking(labels, screen, real, position, group, ids, count, groups)
    if ids is None:
        return Windows(labels, screen, real, position, group)
    masks = (ids == number for number in range(count))
    screens = (
        Screen(screen.bounds, m if screen.where is None else m & screen.where) for m in masks
    )
    return _Masked([Windows(labels, own, real, position, group) for own in screens])


class _Masked:
    """A kernel for each class, which leaves out the rows of the others."""

    def __init__(self, kernels: list[Windows]) -> None:
        self._kernels, self.starts = kernels, kernels[0].starts

    def runs(self, frame: Frame, order: int) -> Runs:
        parts = [
            kernel.runs(Frame(*own), order)
            for kernel, *own in zip(self._kernels, *frame, strict=True)
        ]
        return jax.tree.map(lambda *fields: np.stack(fields, axis=-1), *parts)
