"""What jaxsparse 0.1 saved opens whole. The files in tests/data were written by that version."""

import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import serialization

import jaxsparse as js
from jaxsparse.sums.state import unpack
from tests.reference import assert_moments_match

DATA = Path(__file__).parent / "data"
LABELS = (np.arange(600.0, dtype=np.float32) ** 2 % 41).reshape(3, 100, 2)
LABELS[1, 7, 1] = np.nan
OPTIMIZER = optax.chain(js.monitor(4, 2, window=8), optax.adam(0.1))
WEIGHTS = jnp.ones(3)


def old_checkpoint():
    """The optimizer's state after a step on each of `LABELS`."""
    return serialization.msgpack_restore((DATA / "version1_monitor.msgpack").read_bytes())


def assert_trains_on(state):
    fresh = OPTIMIZER.init(WEIGHTS)
    for batch in LABELS:
        _, fresh = OPTIMIZER.update(WEIGHTS, fresh, labels=batch)
    step = jax.jit(OPTIMIZER.update)
    state, fresh = (step(WEIGHTS, each, labels=LABELS[0] * 3)[1] for each in (state, fresh))
    assert (optax.tree.get(state, "count"), state[0].window_step) == (4, 4)
    for found, expected in zip(state[0][:2], fresh[0][:2], strict=True):
        assert found.count.tolist() == expected.count.tolist() == [400, 399]
        moments = (js.moments(sums, nan_policy="omit") for sums in (found, expected))
        np.testing.assert_allclose(*moments, rtol=1e-5)
        with pytest.raises(ValueError, match="position 107 of channel 1"):
            js.moments(found)


def test_a_flax_checkpoint_of_a_monitor():
    template = OPTIMIZER.init(WEIGHTS)
    assert_trains_on(serialization.from_state_dict(template, js.upgrade(old_checkpoint())))
    assert_trains_on(js.upgrade(old_checkpoint(), template))


def test_an_orbax_checkpoint_of_a_monitor_and_of_a_current_one(tmp_path):
    ocp = pytest.importorskip("orbax.checkpoint")
    state = old_checkpoint()
    with ocp.StandardCheckpointer() as checkpointer:
        for name in "old", "current":
            checkpointer.save(tmp_path / name, state)
            checkpointer.wait_until_finished()
            state = js.upgrade(checkpointer.restore(tmp_path / name), OPTIMIZER.init(WEIGHTS))
            assert_trains_on(state)


def test_a_checkpoint_of_another_optimizer_is_named():
    with pytest.raises(ValueError, match=r"shape \(11, 64, 2\) at .*expected \(13, 64, 2\)"):
        js.upgrade(old_checkpoint(), optax.chain(js.monitor(6, 2)).init(WEIGHTS))
    with pytest.raises(ValueError, match=r"nothing at .*trace"):
        js.upgrade(old_checkpoint(), optax.chain(optax.trace(0.9)).init(WEIGHTS))


def test_sums_that_came_out_of_vmap():
    sums = js.load(DATA / "version1_mapped.sums")
    assert_moments_match(js.moments(sums), LABELS[0])
    assert jax.vmap(js.update)(sums, LABELS[2].T).count.tolist() == [200, 200]


def test_groups_that_were_stored_twice_as_long_keep_their_places():
    sums = js.load(DATA / "version1_long.sums")
    assert_moments_match(js.moments(sums), LABELS[0, :64, 0])
    assert unpack(sums).tallies[0].tolist() == [2**21, 0] * 32
    assert unpack(js.update(sums, [1.0])).tallies[0, :33].tolist() == [2**21] * 32 + [1]


def test_a_finished_checkpoint_resumes(tmp_path):
    path, reports = shutil.copy(DATA / "version1.checkpoint", tmp_path), []
    labels, options = LABELS[0, :, 0], {"bounds": (1, 50), "checkpoint": path}
    sums = js.accumulate(labels, 2, progress=lambda *pair: reports.append(pair), **options)
    assert (reports, sums.dropped) == ([(100, 100)], 3)
    assert_moments_match(js.moments(sums), labels[labels > 0])
