"""The device count is fixed when JAX starts, so this file runs itself in a process with four."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec as P

import jaxsparse as js
from jaxsparse.training.replicas import gather_batch
from tests.processes import started

LABELS = np.arange(16, dtype=np.float32) ** 2
MASK = np.arange(16) % 3 > 0


def test_on_four_devices(tmp_path):
    with started(__file__, cwd=tmp_path, environment={"JAX_NUM_CPU_DEVICES": "4"}) as process:
        _, errors = process.communicate()
    assert process.returncode == 0, errors


def test_vmap_gathers_single_labels_with_their_flags():
    def gather(label, flag):
        return gather_batch(label, flag, (), "batch")

    labels, mask = jax.vmap(gather, out_axes=None, axis_name="batch")(LABELS, MASK)
    np.testing.assert_array_equal(labels, LABELS)
    np.testing.assert_array_equal(mask, MASK)


def check_gathering():
    awkward = jnp.asarray(LABELS, jnp.bfloat16).at[3].set(np.nan).at[9].set(np.inf)
    for spec, checked in [
        (P(("a", "b")), True),
        (P(("a", "b")), False),
        (P("b"), True),
        (P(), True),
    ]:
        gather = jax.shard_map(
            lambda *batch: gather_batch(*batch, (), ("a", "b")),
            in_specs=spec,
            out_specs=P(),
            check_vma=checked,
        )
        labels, mask = jax.jit(gather)(*jax.device_put((awkward, MASK), spec))
        assert labels.dtype == jnp.bfloat16
        np.testing.assert_array_equal(np.float32(labels), np.float32(awkward))
        np.testing.assert_array_equal(mask, MASK)


def check_monitor(manual):
    split = P(("a", "b"))
    monitor = js.monitor(4, axis_name=("a", "b") if manual else None)

    def step(state, labels, mask):
        return monitor.update(None, state, labels=labels, mask=mask)[1]

    if manual:
        step = jax.shard_map(step, in_specs=(P(), split, split), out_specs=P())
    step = jax.jit(step, donate_argnums=0)
    state = monitor.init(None)
    for index in range(5):
        state = js.reset_monitor(state, index == 2)
        state = step(state, *jax.device_put((LABELS, MASK), split))
    assert step._cache_size() == 1
    assert all(leaf.is_fully_replicated for leaf in jax.tree.leaves(state))
    assert state.label_sums.count == 3 * MASK.sum()
    expected = js.moments(js.accumulate(LABELS[MASK], order=4))
    np.testing.assert_allclose(js.moments(state.label_sums), expected, rtol=1e-5)


def check_probes_of_sharded_parameters():
    def probes(weights):
        return js.gradient_probes(lambda w: (w**2).sum() / 2, weights, jax.random.key(0), 4)

    whole, split = (probes(jax.device_put(LABELS, spec)) for spec in (P(), P("a")))
    np.testing.assert_array_equal(whole, split)


if __name__ == "__main__":
    with jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"))):
        check_gathering()
        check_monitor(manual=True)
        check_monitor(manual=False)
        check_probes_of_sharded_parameters()
