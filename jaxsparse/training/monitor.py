"""An optax transformation that keeps the power sums of the labels that pass through training."""

import inspect
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxsparse import checks
from jaxsparse.sums.state import PowerSums, init, mapped_axes
from jaxsparse.sums.update import update
from jaxsparse.training.replicas import gather_batch


class MonitorState(NamedTuple):
    """The state of `monitor`. The last two fields are None unless it has a window."""

    label_sums: PowerSums
    """The sums of the labels so far, or of those in the window. `sparsity_test` takes them."""
    newer_sums: PowerSums | None = None
    """The newer part of the window, which replaces `label_sums` when the older part expires."""
    window_step: Any = None
    """int32, (). The number of steps taken, modulo the window."""


def monitor(
    order: int = 16,
    shape: int | Sequence[int] = (),
    *,
    window: int | None = None,
    axis_name: Hashable | None = None,
) -> optax.GradientTransformationExtraArgs:
    """Return a transformation that sums the powers of `labels=` and leaves the updates untouched.

    Its `update` takes `labels` of the shape (n, *shape), and optionally `mask`: booleans of that
    shape or of the shape (n,), where False leaves a label out. (`where`, as in `jaxsparse.update`,
    means the same.) Under jit it makes no host call and has no branch or loop.

    Put it outside any wrapper that holds back its inner state:
    `optax.chain(monitor(), optax.MultiSteps(...))`, and likewise for `optax.apply_if_finite`.

    Args:
        order: the highest power, from 2 to 32.
        shape: the shape of the channels, such as the number of a model's outputs.
        window: keep no label older than this many steps. The sums then hold more than half of the
            window at any time, and all of it after every multiple of `window` steps.
        axis_name: the axis, or tuple of axes, over which `shard_map`, `pmap` or `vmap` splits the
            batch. Every replica then sums the whole batch, so the state stays replicated.

    >>> optimizer = optax.chain(monitor(order=4), optax.sgd(0.1))
    >>> state = optimizer.init(jnp.zeros(2))
    >>> _, state = optimizer.update(jnp.ones(2), state, labels=jnp.arange(5.0))
    >>> label_sums(state).count
    5
    """
    empty = init(order, shape)
    if window is not None:
        window = checks.whole_number("window", window, 1, np.iinfo(np.int32).max)

    def init_fn(params: optax.Params) -> MonitorState:
        _check_placement()
        state = MonitorState(empty) if window is None else MonitorState(empty, empty, np.int32(0))
        return jax.tree.map(jnp.array, state)  # a buffer for each leaf, so that each can be donated

    def update_fn(
        updates: optax.Updates,
        state: Any,
        params: optax.Params | None = None,
        *,
        labels: Any,
        mask: Any = None,
        where: Any = None,  # dropped as an unknown extra, it would let padding into the sums
        **other_extras: Any,
    ) -> tuple[optax.Updates, MonitorState]:
        if mask is not None and where is not None:
            raise TypeError("mask and where mean the same: pass only one of them")
        labels, mask = gather_batch(labels, where if mask is None else mask, empty.shape, axis_name)
        if window is None:
            return updates, MonitorState(update(state.label_sums, labels, mask))
        # Power sums cannot be subtracted safely, so the window moves on by halves.
        expired = (state.window_step == 0) | (state.window_step == window // 2)
        kept = _select(expired, state.newer_sums if window > 1 else empty, state.label_sums)
        newer = _select(expired, empty, state.newer_sums)
        step = (state.window_step + 1) % window
        return updates, MonitorState(update(kept, labels, mask), update(newer, labels, mask), step)

    return optax.GradientTransformationExtraArgs(init_fn, update_fn)  # type: ignore[arg-type]


def label_sums(opt_state: optax.OptState) -> PowerSums:
    """Return the sums of the one monitor in an optimizer's state, wherever it is in a chain.

    Outside jit this raises if an enclosing `optax.apply_if_finite` has skipped any labels.
    """
    found = _nodes(opt_state, MonitorState)
    if len(found) != 1:
        raise ValueError(
            f"expected the state of an optimizer with one monitor, got {type(opt_state).__name__} "
            f"with {len(found)}; pass the part of the state that holds the monitor you want"
        )
    for wrapper in _nodes(opt_state, optax.ApplyIfFiniteState):
        skipped = wrapper.total_notfinite
        readable = not isinstance(skipped, jax.core.Tracer)
        if readable and _nodes(wrapper, MonitorState) and np.any(skipped):
            raise ValueError(
                f"optax.apply_if_finite met non-finite gradients in {np.max(skipped)} step(s), "
                f"and the monitor inside it misses the labels of a skipped step; {_OUTSIDE}"
                "optax.apply_if_finite(...))"
            )
    return found[0].label_sums


def reset_monitor(opt_state: optax.OptState, when: Any = True) -> optax.OptState:
    """Return an optimizer's state with its monitors emptied, and all else as it was.

    `when` may be a traced boolean, so that a jitted step can reset on a schedule of its own.
    """
    if not _nodes(opt_state, MonitorState):
        raise ValueError(f"expected a state with a monitor in it, got {type(opt_state).__name__}")
    if np.ndim(when) != 0:
        raise ValueError(f"when must be one boolean, got the shape {np.shape(when)}")
    is_monitor = _is(MonitorState)
    return jax.tree.map(
        lambda node: _reset(node, when) if is_monitor(node) else node, opt_state, is_leaf=is_monitor
    )


_OUTSIDE = "put the monitor outside, as in optax.chain(monitor(), "


def _check_placement() -> None:
    """Object to wrappers that throw away steps of their inner state.

    Nothing that they pass to the monitor gives them away, but they call its `init` from their own.
    """
    callers, frame = set(), inspect.currentframe()
    while frame is not None:
        callers.add(frame.f_code)
        frame = frame.f_back
    if optax.MultiSteps.init.__code__ in callers:
        raise ValueError(
            "inside optax.MultiSteps a monitor would lose the labels of all but the last "
            f"mini-step; {_OUTSIDE}optax.MultiSteps(...))"
        )
    if inspect.unwrap(optax.apply_if_finite(optax.identity(), 1).init).__code__ in callers:
        warnings.warn(
            "inside optax.apply_if_finite a monitor misses the labels of every skipped step; "
            f"{_OUTSIDE}optax.apply_if_finite(...))",
            stacklevel=2,
        )


@jax.jit
def _reset(state: MonitorState, when: Any) -> MonitorState:
    sums = state.label_sums
    empty = init(sums.order, sums.shape[mapped_axes(sums) :])  # without the axes from vmap
    fresh = MonitorState(empty) if state.newer_sums is None else MonitorState(empty, empty, 0)
    return _select(when, fresh, state)


def _select(condition: Any, fresh: Any, old: Any) -> Any:
    def leaf(new: Any, kept: jax.Array) -> jax.Array:
        return jnp.where(condition, jnp.broadcast_to(new, kept.shape), kept)

    return jax.tree.map(leaf, fresh, old)


def _is(kind: type) -> Callable[[object], bool]:
    return lambda node: isinstance(node, kind)


def _nodes(tree: Any, kind: type) -> list[Any]:
    return list(filter(_is(kind), jax.tree.leaves(tree, is_leaf=_is(kind))))
