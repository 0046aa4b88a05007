import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import attacks
from jaxsparse import robust_aggregate
from tests.processes import ROOT, started


def workers(seed=0, signal=1.0):
    rng = np.random.default_rng(seed)
    return (signal * rng.standard_normal(2410) + rng.standard_normal((32, 2410))).astype("f4")


def dropped(rows, *arguments):
    return np.flatnonzero(robust_aggregate(rows, *arguments, return_weights=True)[1] == 0).tolist()


@functools.cache
def real_gradients():
    return list(attacks.gradients(64, steps=(0, 10, 30), draws=2))


@functools.cache
def late_gradients():
    return list(attacks.gradients(16, steps=(100,), draws=20))


@pytest.mark.parametrize("name", attacks.PUBLISHED)
def test_half_the_error_of_the_best_rival(name):
    for samples in (real_gradients(), [workers()]):
        errors = attacks.mean_errors(samples, attacks.PUBLISHED[name])
        assert errors.pop("ours") <= min(errors.values()) / 2


@pytest.mark.parametrize("name", ["sign flipping, own gradient", "a little (z = 1.5), disguised"])
def test_attacks_that_only_signs_show(name):
    """Late in training, noise outweighs the gradient."""
    errors = attacks.mean_errors(late_gradients(), (attacks.PUBLISHED | attacks.OTHERS)[name])
    assert errors.pop("ours") <= min(errors.values()) / 2


def test_signs_are_sampled_from_every_leaf():
    rng = np.random.default_rng(0)
    tree = [rng.standard_normal((8, 3, 40_000), "f4"), rng.standard_normal((8, 9000), "f4") + 0.5]
    tree[1][5] *= -1
    assert dropped(tree) == [5]


def test_signs_that_turn_together_count_as_one():
    rows = np.outer(np.random.default_rng(0).normal(1.5, 1, 32), workers()[0]).astype("f4")
    assert np.any(rows[:, 0] * np.median(rows[:, 0]) < 0)
    assert dropped(rows) == []


@pytest.mark.parametrize("law", ["normal", "exponential"])
def test_honest_workers_stay_when_gradients_vary_along_one_direction(law):
    rng, direction = np.random.default_rng(0), workers()[0]
    lengths = 1.5 + getattr(rng, law)(size=(30, 32, 1))
    steps = lengths * direction + 0.3 * rng.standard_normal((30, 32, 2410))
    assert np.mean([len(dropped(rows)) for rows in steps.astype("f4")]) < 0.3


def test_clean_workers_give_the_plain_mean():
    for seed, signal in enumerate([0, 1, 100]):
        rows = workers(seed, signal)
        np.testing.assert_allclose(robust_aggregate(rows), rows.mean(axis=0), atol=1e-4)
    assert np.mean([len(dropped(rows)) for rows in real_gradients()]) < 0.5


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-30, 0), (1e30, 0), (1e-3, 1000)])
@pytest.mark.parametrize("poison", [np.nan, np.inf, 3e38, None])
def test_any_scale_offset_and_poison(scale, offset, poison):
    rows = workers()
    rows[5:7] += 3
    rows = scale * rows + np.float32(offset)
    rows[9, 7] = offset + 1000 * scale if poison is None else poison
    assert dropped(rows) == [5, 6, 9]
    expected = np.delete(rows, [5, 6, 9], axis=0).mean(axis=0, dtype=float)
    np.testing.assert_allclose(robust_aggregate(rows), expected, atol=1e-5 * scale, rtol=1e-6)


@given(st.integers(0, 2**32), st.lists(st.floats(-3, 12), min_size=3, max_size=3), st.booleans())
def test_no_three_workers_move_it_far_in_any_order(seed, sizes, together):
    rng, rows = np.random.default_rng(seed), workers(seed)
    good = rows[3:].mean(axis=0)
    steps = rng.standard_normal((1 if together else 3, 2410))
    rows[:3] += 10.0 ** np.c_[sizes] * steps
    result = robust_aggregate(rows)
    assert np.linalg.norm(result - good) < 0.7 * np.sqrt(2410 / 29)
    assert len(dropped(rows)) <= 4
    np.testing.assert_allclose(robust_aggregate(rng.permutation(rows)), result, atol=1e-5)


def test_each_test_catches_what_the_others_miss():
    twins, remote, reverse = workers(), workers(), workers(signal=0.3)
    twins[:3] = twins[3:].mean(axis=0)
    remote[0] += 1.1 * np.random.default_rng(1).standard_normal(2410)
    reverse[0] *= -1
    assert (dropped(twins), dropped(remote), dropped(reverse)) == ([0, 1, 2], [0], [0])


def test_workers_that_are_all_alike_or_all_lost():
    rows = workers()
    rows[:10] = 0  # too many to be bad
    assert dropped(rows) == []
    assert not robust_aggregate(0 * rows).any()
    assert np.isnan(robust_aggregate(np.nan * rows)).all()
    rows[:20] = np.nan
    np.testing.assert_allclose(robust_aggregate(rows), rows[20:].mean(axis=0), atol=1e-5)


def test_a_pytree_keeps_its_shapes_and_dtypes_under_strict_settings():
    rows = workers()
    rows[0, -1] = 1000
    tree = {
        "w": jnp.asarray(rows[:, :2400].reshape(32, 60, 40), jnp.bfloat16),
        "rest": (jnp.asarray(rows[:, -1]), None, jnp.zeros((32, 0), jnp.float16)),
    }
    with (
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
        jax.debug_nans(True),
    ):
        result = jax.jit(robust_aggregate)(tree)
    for found, leaf in zip(jax.tree.leaves(result), jax.tree.leaves(tree), strict=True):
        assert (found.shape, found.dtype) == (leaf.shape[1:], leaf.dtype)
        expected = np.asarray(leaf, float)[1:].mean(axis=0)
        np.testing.assert_allclose(np.asarray(found, float), expected, rtol=2**-8, atol=1e-6)


def test_float64_vmap_and_grad():
    rows = workers()[:8, :50].astype(float)
    rows[2] += 10
    with jax.enable_x64(True):
        found = jax.vmap(robust_aggregate)(np.stack([rows, rows + 1e12]))
        slopes = jax.grad(lambda x: robust_aggregate(x).sum())(rows)
    expected = np.delete(rows, 2, axis=0).mean(axis=0)
    np.testing.assert_allclose(found, [expected, expected + 1e12], rtol=1e-12)
    np.testing.assert_allclose(np.asarray(slopes)[:, 0], (np.arange(8) != 2) / 7)


def test_on_four_devices(tmp_path):
    program = ROOT / "tests" / "robust" / "sharded_program.py"
    with started(program, cwd=tmp_path, environment={"JAX_NUM_CPU_DEVICES": "4"}) as process:
        _, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors


@pytest.mark.parametrize(
    ("tree", "settings", "kind", "message"),
    [
        ({}, {}, ValueError, "must have leaves"),
        ([np.ones((4, 2)), np.ones(5)], {}, ValueError, r"got the numbers \[4, 5\]"),
        ({"step": 1.0}, {}, ValueError, r"\['step'\] must have a leading axis"),
        ({"n": np.ones(4, int)}, {}, TypeError, r"\['n'\] must hold real floating"),
        (np.ones((1, 9)), {}, ValueError, "got 1: inside shard_map, pass axis_name"),
        (np.ones(5000), {}, ValueError, "3 to 4,096 workers"),
        (np.ones(9), {"contamination": 0.5}, ValueError, "got 0.5"),
    ],
)
def test_bad_input(tree, settings, kind, message):
    with pytest.raises(kind, match=message):
        robust_aggregate(tree, **settings)
