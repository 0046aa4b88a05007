"""An optax transformation that keeps the power sums of the labels that pass through training."""

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from jaxsparse.kernels import fusion
from jaxsparse.sums.state import PowerSums, init, is_traced
from jaxsparse.sums.traced import SURVEYED_VALUES
from jaxsparse.sums.update import update
from jaxsparse.training import windows
from jaxsparse.training.tracking import TrackingState

State = TypeVar("State")  # of any optimizer


class MonitorState(NamedTuple):
    """The state of `monitor`. The last two fields are None unless it has a window."""

    label_sums: PowerSums
    """The sums of the labels so far, or of those in the window. `sparsity_test` takes them."""
    newer_sums: PowerSums | None = None
    """The newer part of the window, which replaces `label_sums` when the older part expires."""
    window_step: jax.Array | None = None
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
    means the same.) Under jit it makes no host call.

    Put it outside any wrapper that holds back its inner state:
    `optax.chain(monitor(), optax.MultiSteps(...))`, and likewise for `optax.apply_if_finite`.

    Args:
        order: the highest power, from 2 to 32.
        shape: the shape of the channels, such as the number of a model's outputs.
        window: keep no label older than this many steps. The sums then hold more than half of the
            window at any time, and all of it after every multiple of `window` steps.
        axis_name: the axis, or tuple of axes, over which `shard_map`, `pmap` or `vmap` splits the
            batch. The replicas exchange sums, and the state stays replicated.

    >>> optimizer = optax.chain(monitor(order=4), optax.sgd(0.1))
    >>> state = optimizer.init(jnp.zeros(2))
    >>> _, state = optimizer.update(jnp.ones(2), state, labels=jnp.arange(5.0))
    >>> label_sums(state).count
    5
    """
    empty, window = init(order, shape), windows.checked(window)

    def init_fn(params: optax.Params) -> MonitorState:
        return MonitorState(*windows.opened(empty, window))

    def update_fn(
        updates: optax.Updates,
        state: MonitorState,
        params: optax.Params | None = None,
        *,
        labels: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        where: ArrayLike | None = None,  # dropped as an extra, it would let padding into the sums
        **other_extras: object,
    ) -> tuple[optax.Updates, MonitorState]:
        if labels is None:
            raise TypeError(
                "the monitor needs labels=, which TrainState.apply_gradients and some wrappers do "
                "not pass on: keep its state beside the optimizer's, and call "
                "monitor.update(None, state, labels=labels)"
            )
        if mask is not None and where is not None:
            raise TypeError("mask and where mean the same: pass only one of them")
        mask = where if mask is None else mask

        def add(states: list[PowerSums]) -> list[PowerSums]:
            step = functools.partial(update, batch=labels, where=mask, axis_name=axis_name)
            small = isinstance(labels, jax.core.Tracer) and labels.size <= SURVEYED_VALUES
            if len(states) > 1 and small and jax.default_backend() == "gpu":
                return _as_pair(step, *states)
            return [*map(step, states)]

        return updates, MonitorState(*windows.advanced(state, window, add))

    return optax.GradientTransformationExtraArgs(init_fn, update_fn)  # type: ignore[arg-type]


def label_sums(opt_state: optax.OptState) -> PowerSums:
    """Return the sums of the one monitor in an optimizer's state, wherever it is in a chain.

    This raises if the monitor lies inside `optax.MultiSteps`. Outside jit it also raises if an
    enclosing `optax.apply_if_finite` has skipped any labels.
    """
    found = windows.nodes(opt_state, MonitorState)
    if len(found) != 1:
        raise ValueError(
            f"expected the state of an optimizer with one monitor, got {type(opt_state).__name__} "
            f"with {len(found)}; pass the part of the state that holds the monitor you want"
        )
    _check_placement(windows.unboxed(opt_state))
    return windows.unboxed(found[0].label_sums)


def reset_monitor(opt_state: State, when: ArrayLike = True) -> State:
    """Return an optimizer's state with its monitors and trackers emptied, and all else as it was.

    `when` may be a traced boolean, so that a jitted step can reset on a schedule of its own.
    """
    kinds = MonitorState, TrackingState
    if not windows.nodes(opt_state, kinds):
        raise ValueError(
            f"expected a state with a monitor or a tracker in it, got {type(opt_state).__name__}"
        )
    if np.ndim(when) != 0:
        raise ValueError(f"when must be one boolean, got the shape {np.shape(when)}")

    def emptied(node: object) -> object:
        if not isinstance(node, kinds):
            return node
        fresh = windows.reset(windows.unboxed(node[:3]), when), node[3:]
        return jax.tree.unflatten(jax.tree.structure(node), jax.tree.leaves(fresh))  # boxed again

    return jax.tree.map(emptied, opt_state, is_leaf=lambda node: isinstance(node, kinds))


def _as_pair(step: Callable[[PowerSums], PowerSums], a: PowerSums, b: PowerSums) -> list[PowerSums]:
    """Take the step on both states with the kernels of one: on a GPU their number is the cost."""
    pair = jax.vmap(step)(jax.tree.map(lambda *both: jnp.stack(both), a, b))
    a, b = (jax.tree.map(operator.itemgetter(at), pair) for at in range(2))
    # Each slice of a large leaf would be a kernel.
    together = fusion.differentiated_as(tuple, functools.partial(fusion.elementwise, tuple))
    words = together((*a[:2], *b[:2]))
    return [PowerSums(*words[:2], *a[2:]), PowerSums(*words[2:], *b[2:])]


def _check_placement(opt_state: optax.OptState) -> None:
    """Refuse sums from inside a wrapper that has thrown away steps of its inner state."""
    outside = "put the monitor outside, as in optax.chain(monitor(), optax.{}(...))"
    for wrapper in windows.nodes(opt_state, (optax.MultiStepsState, optax.ApplyIfFiniteState)):
        if not windows.nodes(wrapper, MonitorState):
            continue
        if isinstance(wrapper, optax.MultiStepsState):
            raise ValueError(
                "inside optax.MultiSteps a monitor loses the labels of all but the last "
                f"mini-step; {outside.format('MultiSteps')}"
            )
        _check_placement(wrapper.inner_state)
        if not is_traced(skipped := wrapper.total_notfinite) and np.any(skipped):
            raise ValueError(
                f"optax.apply_if_finite met non-finite gradients in {np.max(skipped)} step(s), "
                "and the monitor inside it misses the labels of a skipped step; "
                + outside.format("apply_if_finite")
            )
