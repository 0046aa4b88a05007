"""`update` and `merge`: pure functions that work alike eagerly and under jit, vmap and scan."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxsparse.kernels import tilings
from jaxsparse.kernels.power_sums import Runs, Screen, frame_of, run_sums
from jaxsparse.stream import algebra
from jaxsparse.stream.accumulator import Accumulator
from jaxsparse.stream.devices import is_sharded, on_accelerator
from jaxsparse.stream.screening import Bounds, check_mask, screen_of
from jaxsparse.stream.state import PowerSums, check_labels, pack, unpack
from jaxsparse.stream.wide import LOWEST, Wide
from jaxsparse.stream.windows import group_length

_SURVEY_SCALE = 2.0**16  # first-order sums of float32's largest labels must not overflow


def update(
    sums: PowerSums, batch: Any, where: Any = None, *, bounds: Bounds | None = None
) -> PowerSums:
    """Return `sums` with a batch of labels added at the end of the stream.

    Under a trace this makes no host call. NaN and infinity are counted and left out; whatever reads
    the state later applies its `nan_policy`.

    Args:
        sums: from `init`, or from an earlier call.
        batch: shape (n, *sums.shape), of any real dtype. A single label may drop the first axis.
        where: booleans of the batch's shape, or of shape (n,); False leaves a label out.
        bounds: (low, high). Labels outside them are dropped and counted.

    >>> update(init(order=4), [1, 2, 3, 4, 10]).count
    5
    """
    _check_state(sums)
    if isinstance(batch, list | tuple) and _is_traced(batch):
        batch = jnp.asarray(batch)
    if not isinstance(batch, jax.Array):
        batch = np.asanyarray(batch)
    if batch.shape == sums.shape:
        batch, where = batch[None], None if where is None else _as_array(where)[None]
    check_labels(batch, sums.shape)
    if where is not None:
        where = check_mask(_as_array(where), batch.shape)
    if len(batch) == 0:
        return sums
    if _is_traced((batch, where, bounds)) or (on_accelerator(batch) and not is_sharded(batch)):
        if isinstance(batch, np.ma.MaskedArray):
            batch, where = (
                batch.data,
                ~np.ma.getmaskarray(batch) & (True if where is None else where),
            )
        return _traced_update(sums, batch, screen_of(bounds, batch.dtype, where))
    # Host labels keep their own dtype, which JAX might round, and their length compiles nothing.
    traced_state = _is_traced(sums)
    with jax.ensure_compile_time_eval():
        accumulator = Accumulator(sums.order, None if traced_state else sums, bounds=bounds)
        accumulator.add(batch, where, last=True)
        added = accumulator.result()
    return merge(sums, added) if traced_state else added


def merge(a: PowerSums, b: PowerSums, *more: PowerSums) -> PowerSums:
    """Return the sums of a's labels followed by b's (and then by those of any further states).

    Each side moves to the pooled mean by Σ (z + s)^l = Σ_j C(l, j) s^(l−j) Σ z^j, and then the
    sums add. Either side may be empty.
    """
    states = (a, b, *more)
    for state in states:
        _check_state(state)
        if (state.order, state.shape) != (a.order, a.shape):
            raise ValueError(
                f"cannot merge sums of order {a.order} and channel shape {a.shape} "
                f"with sums of order {state.order} and channel shape {state.shape}"
            )
    if _is_traced(states) or any(np.ndim(state.level) for state in states):
        for state in states[1:]:
            a = _traced_join(a, state)
        return a
    total = unpack(a)
    for state in states[1:]:
        total = algebra.join(total, unpack(state))
    return pack(total)


@jax.jit
def _traced_update(sums: PowerSums, labels: jax.Array, screen: Screen) -> PowerSums:
    if sums.level.ndim:
        raise ValueError(f"these sums of shape {sums.shape} came out of vmap: update them in vmap")
    sharding = jax.typeof(labels).sharding
    if any(sharding.spec):  # explicit axes: leave the runs to the compiler, and replicate the sums
        everywhere = sharding.update(spec=jax.sharding.PartitionSpec())
        return jax.sharding.auto_axes(_traced_update, out_sharding=everywhere)(sums, labels, screen)
    labels = jax.lax.stop_gradient(labels)
    if labels.dtype == np.float64:  # the state cannot hold them, so they count as infinite
        labels = jnp.where(abs(labels) > -LOWEST, np.inf, labels)
    run_length = group_length(len(labels))
    starts = np.arange(0, len(labels), run_length)

    tiling = tilings.traced(jax.default_backend(), math.prod(sums.shape), len(labels))

    def summed(centre: Wide, scale: jax.Array, **what: Any) -> Runs:
        frame = frame_of(*centre, scale)
        return run_sums(labels, frame, screen, run_length=run_length, tiling=tiling, **what)

    # A first, cheap pass finds the frame: sums about a poor centre lose their high orders.
    scale = jnp.full_like(sums.scale, _SURVEY_SCALE)
    runs = summed(sums.centre, scale, order=1)
    survey = algebra.from_runs(runs, sums.centre, scale, starts, len(labels), labels.dtype)
    centre, scale = algebra.pooled_frame(sums, survey)
    powers = summed(centre, scale, order=sums.order, sums_only=True).sums
    powers = Wide.of(jnp.moveaxis(powers, (0, 1), (-1, -2)))
    added = survey._replace(centre=centre, scale=scale, sums=powers)
    return algebra.append(algebra.reframe(sums, centre, scale), added, starts.astype(np.float32))


@jax.jit
def _traced_join(a: PowerSums, b: PowerSums) -> PowerSums:
    if a.level.ndim or b.level.ndim:  # from vmap: each channel has a length of its own
        own = [PowerSums(*[0] * 8, *[0 if s.level.ndim else None] * 2) for s in (a, b)]
        return jax.vmap(_traced_join, in_axes=own)(a, b)
    return algebra.join(a, b)


def _is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def _as_array(values: Any) -> Any:
    return values if isinstance(values, jax.Array) else np.asarray(values)


def _check_state(sums: object) -> None:
    if not isinstance(sums, PowerSums):
        raise TypeError(f"expected PowerSums, as from init, got {type(sums).__name__}")
