"""Run by test_aggregate.py on four devices: every way to spread the workers gives one answer."""

import functools

import jax
import numpy as np
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

import jaxsparse as js

assert jax.device_count() == 4
rng = np.random.default_rng(0)
tree = {"w": rng.standard_normal((16, 6, 51), "f4"), "b": rng.standard_normal(16, "f4")}
tree["w"][3] += 5
tree["b"][12] = np.nan
expected = jax.tree.map(lambda leaf: np.delete(leaf, [3, 12], axis=0).mean(axis=0), tree)


def check(found, offset=0):
    for name, mean in expected.items():
        np.testing.assert_allclose(np.asarray(found[name]) - offset, mean, atol=1e-3)


@jax.jit
@jax.shard_map(in_specs=P("workers"), out_specs=P())
def by_name(local):
    return js.robust_aggregate(local, axis_name="workers")


@jax.jit
@jax.shard_map(in_specs=P("workers"), out_specs=P())
def gathered(local):
    gather = functools.partial(jax.lax.all_gather, axis_name="workers", tiled=True)
    return jax.lax.pmean(js.robust_aggregate(jax.tree.map(gather, local)), "workers")


with jax.set_mesh(jax.make_mesh((4,), ("workers",), (AxisType.Explicit,))):
    spread = jax.device_put(tree, P("workers"))
    check(by_name(spread))
    check(by_name(jax.tree.map(lambda leaf: leaf + 1000, spread)), offset=1000)
    check(gathered(spread))
    rows = rng.standard_normal((1000, 4), "f4")
    with jax.transfer_guard("disallow"):
        placed = jax.device_put(rows, P("workers"))
        np.testing.assert_allclose(js.robust_mean(placed).mean, rows.mean(axis=0), atol=1e-5)
        bits = js.count_bits(jax.device_put(rows > 0, P("workers")))
        np.testing.assert_array_equal(bits.ones, (rows > 0).sum(axis=0))

for kind in (AxisType.Explicit, AxisType.Auto):
    mesh = jax.make_mesh((2, 2), ("workers", "model"), (kind, kind))
    specs = {"w": P("workers", "model"), "b": P("workers")}
    spread = {
        name: jax.device_put(tree[name], jax.NamedSharding(mesh, specs[name])) for name in tree
    }
    check(js.robust_aggregate(spread))
    with jax.set_mesh(mesh):
        found = jax.jit(js.robust_aggregate)(spread)
    check(found)
    assert found["w"].sharding.spec[0] == "model"
