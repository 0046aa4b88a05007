"""Compiling dominates, so these tests share a few trees, and feed them many kinds of labels."""

import contextlib
import pickle
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxsparse as js
from jaxsparse.sums import leaves, packing
from tests.reference import assert_moments_match
from tests.training.layers import assert_describes, assert_tracks

rng = np.random.default_rng(0)
SHAPES = {"bias": (7,), "empty": (0, 3), "gate": (), "half": (33, 40), "kernel": (3, 70, 131)}


def spiked(values, share, spike):
    return np.where(rng.random(np.shape(values)) < share, spike, values)


KINDS = {
    "heavy tails": lambda shape: rng.standard_t(3, shape),
    "zeros": np.zeros,
    "tiny": lambda shape: 1e-25 * rng.exponential(size=shape),
    "offset": lambda shape: 1e6 + rng.normal(size=shape),
    "one rounding apart": lambda shape: spiked(np.ones(shape), 1e-3, 1 + 2.0**-23),
    "sparse": lambda shape: spiked(np.zeros(shape), 1e-4, 1e12),
    "some NaN": lambda shape: spiked(spiked(rng.normal(50, 1, shape), 0.1, np.nan), 0.1, -np.inf),
    "all NaN": lambda shape: np.full(shape, np.nan),
    "vast": lambda shape: rng.uniform(-3e38, 3e38, shape),
}


def drawn(kind="heavy tails"):
    dtypes = dict.fromkeys(SHAPES, np.float32) | {"half": jnp.bfloat16}
    return {name: np.asarray(KINDS[kind](SHAPES[name])).astype(dtypes[name]) for name in SHAPES}


@contextlib.contextmanager
def compiling_as(platform, longest=leaves.LONGEST_PIECE):
    """Small limits stand in for large models."""
    leaves.added.clear_cache()
    with (
        mock.patch("jax.default_backend", return_value=platform),
        mock.patch.object(leaves, "LONGEST_PIECE", longest),
        mock.patch.multiple(packing, MOST_COPIED=2000, _LONGEST_CHAIN=4),
    ):
        yield
    leaves.added.clear_cache()


@pytest.mark.parametrize(("platform", "longest"), [("cpu", 2**30), ("gpu", 200), ("tpu", 2**30)])
def test_any_kind_of_labels_may_follow_any_other(platform, longest, request):
    if platform != "cpu":
        request.getfixturevalue("unoptimised")
    tracker = js.track_moments()
    empty = tracker.init(drawn())
    with compiling_as(platform, longest):
        step = jax.jit(lambda state, grads: tracker.update(grads, state)[1])
        step = step.lower(empty, drawn()).compile()
    trees = [*map(drawn, KINDS)]
    for first, second, third in zip(trees, trees[1:] + trees[:1], trees[::-1], strict=True):
        assert_tracks(state := step(empty, first), first)
        assert_tracks(step(step(state, second), third), first, second, third)
    grads = drawn()
    grads["kernel"][2, 3, 4] = grads["kernel"][2, 60, 0] = np.nan
    state = step(step(empty, drawn()), grads)
    with pytest.raises(ValueError, match=f"kernel.*position {(5 * 70 + 3) * 131 + 4:,} "):
        js.describe(js.tracked_sums(state))


TREE = {"w": np.zeros((5, 4), np.float32), "b": np.zeros(4, jnp.bfloat16)}


def test_a_nan_in_the_first_place_costs_an_offset_no_digits():
    labels = rng.normal(1e9, 100, 5000).astype("f4")
    labels[0] = np.nan
    tracker = js.track_moments(8)
    sums = js.tracked_sums(jax.jit(tracker.update)(labels, tracker.init(labels))[1])
    assert_moments_match(js.moments(sums, nan_policy="omit"), labels[1:])


def steps(count):
    """Gradients that shrink, so that earlier ones must leave a window without a trace."""
    return [
        jax.tree.map(lambda a, n=n: (rng.normal(1, 1, a.shape) * 1e-3**n).astype(a.dtype), TREE)
        for n in range(count)
    ]


def test_window_and_reset(unoptimised):
    tracker, grads = js.track_moments(window=4), steps(7)
    update, state = jax.jit(tracker.update, donate_argnums=1), tracker.init(TREE)
    for done, held in enumerate([1, 2, 3, 4, 3, 4, 3], 1):
        _, state = update(grads[done - 1], state)
        assert_tracks(state, *grads[done - held : done])
    assert_tracks(jax.jit(js.reset_monitor)(state, False), *grads[-3:])
    assert_tracks(update(grads[0], js.reset_monitor(state))[1], grads[0])
    assert update._cache_size() == 1


def test_scan_with_accumulated_gradients_and_weights(unoptimised):
    inner = optax.chain(js.track_moments(window=1), optax.sgd(0.0))
    optimizer = optax.chain(js.track_moments(of="params"), optax.MultiSteps(inner, 2))
    weights, *grads = (  # whole numbers, whose means are exact
        jax.tree.map(lambda a: rng.integers(-9, 9, a.shape).astype(a.dtype), TREE) for _ in range(6)
    )

    def step(state, grads):
        return optimizer.update(grads, state, weights)[1], None

    with jax.numpy_rank_promotion("raise"):
        state, _ = jax.lax.scan(
            step, optimizer.init(weights), jax.tree.map(lambda *a: np.stack(a), *grads)
        )
    assert_tracks(state, *[weights] * 5, of="params")
    assert_tracks(state, jax.tree.map(lambda a, b: (a + b) / 2, *grads[2:4]), of="updates")
    with pytest.raises(ValueError, match="with 2; pass of='updates' or of='params'"):
        js.tracked_sums(state)


def test_linen_train_state_across_checkpoints(tmp_path, unoptimised):
    nn = pytest.importorskip("flax.linen", exc_type=ImportError)
    ocp = pytest.importorskip("orbax.checkpoint")
    from flax import serialization
    from flax.training.train_state import TrainState

    model, x = nn.Dense(4, param_dtype=jnp.bfloat16), rng.normal(size=(8, 5)).astype(np.float32)
    optimizer = optax.chain(js.track_moments(), optax.adam(0.1))
    params = {"params": {"kernel": steps(1)[0]["w"].astype(jnp.bfloat16), "bias": TREE["b"]}}
    first = TrainState.create(apply_fn=model.apply, params=params, tx=optimizer)
    first = jax.tree.map(jnp.asarray, first.replace(step=np.int32(0)))

    @jax.jit
    def step(state):
        grads = jax.grad(lambda p: jnp.mean(state.apply_fn(p, x) ** 4))(state.params)
        state = state.apply_gradients(grads=grads)
        return state, grads, js.describe(js.tracked_sums(state.opt_state))

    state, before, _ = step(first)
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "run", state)
        checkpointer.wait_until_finished()
        restored = checkpointer.restore(tmp_path / "run", first)
    for again in (
        restored,
        serialization.from_bytes(first, serialization.to_bytes(state)),
        state.replace(opt_state=pickle.loads(pickle.dumps(state.opt_state))),
    ):
        after, grads, logged = step(again)
        assert_tracks(after.opt_state, before, grads)
        on_host = js.describe(js.tracked_sums(after.opt_state))
        np.testing.assert_allclose(*map(jax.tree.leaves, (logged, on_host)), rtol=1e-4, atol=1e-5)


def test_nnx_optimizer_and_its_reset(unoptimised):
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    model, x = nnx.Linear(5, 4, rngs=nnx.Rngs(0)), rng.normal(size=(8, 5)).astype(np.float32)
    chain = optax.chain(js.monitor(2), js.track_moments(), optax.adam(0.1))
    optimizer = nnx.Optimizer(model, chain, wrt=nnx.Param)

    @nnx.jit
    def step(model, optimizer):
        grads = nnx.grad(lambda model: jnp.mean(model(x) ** 4))(model)
        optimizer.update(model, grads, labels=x[:, 0])
        return grads

    grads = [step(model, optimizer) for _ in range(2)]
    assert_tracks(optimizer.opt_state, *grads)
    optimizer.opt_state = js.reset_monitor(optimizer.opt_state)
    grads = step(model, optimizer)
    assert_describes(js.tracked_sums(optimizer.opt_state)["kernel"], grads["kernel"][...])
    assert js.moments(js.label_sums(optimizer.opt_state))[2] == pytest.approx(x[:, 0].var(), 1e-5)


def test_an_ensemble_of_float64_weights_at_a_high_order(unoptimised):
    tracker, weights = js.track_moments(12, of="params"), 1e9 + rng.normal(size=(2, 50))
    with jax.enable_x64(), jax.numpy_dtype_promotion("strict"):
        state = jax.vmap(lambda w: tracker.update(None, tracker.init(w), w)[1])(weights)
    centred = weights - 1e9 - (weights - 1e9).mean(axis=1, keepdims=True)
    found = js.moments(js.tracked_sums(state))[:, 12]
    np.testing.assert_allclose(found, np.mean(centred**12, axis=1), rtol=1e-9)
    assert js.tracked_sums(js.reset_monitor(state)).count.tolist() == [0, 0]


def test_other_leaves_and_optax_tools():
    params = {"w": jnp.ones(3), "step": jnp.int32(0), "key": jax.random.key(0), "none": None}
    sums = js.tracked_sums(js.track_moments().init(params))
    assert {name for name in params if sums[name] is None} == {"step", "key", "none"}
    masked = optax.masked(js.track_moments(), {"w": True, "b": False})
    assert js.tracked_sums(masked.init(TREE))["b"] == optax.MaskedNode()
    optimizer = optax.chain(js.track_moments(), optax.adam(0.1))
    state = optimizer.init(TREE)
    mapped = optax.tree_map_params(optimizer, lambda leaf, _: leaf, state, TREE)
    assert jax.tree.structure(mapped) == jax.tree.structure(state)
    assert js.track_moments().update({}, js.track_moments().init({}))[0] == {}


def test_bad_arguments_are_named():
    tracker = js.track_moments(of="params")
    for call, message in [
        (lambda: js.track_moments(of="weights"), "'updates'.*'params', got 'weights'"),
        (lambda: js.track_moments(1), "order must be"),
        (lambda: js.track_moments(window=0), "window must be"),
        (lambda: tracker.update(TREE, tracker.init(TREE)), "needs them"),
        (
            lambda: tracker.update(TREE, tracker.init(TREE), TREE["w"]),
            "2 leaves in init, and now 1",
        ),
        (lambda: js.track_moments(window=2).update(TREE, tracker.init(TREE)), "has no window"),
        (lambda: js.tracked_sums(tracker.init(TREE), "updates"), r"\(of='updates'\).* with 0"),
        (lambda: tracker.init({"z": 1j}), r"\['z'\] is complex"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
