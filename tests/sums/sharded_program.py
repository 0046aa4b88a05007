"""Run by test_routes.py with 8 CPU devices, whose sums must be those of NumPy on the host."""

import functools
import math
import re

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxsparse as js
from jaxsparse.sums.host import NUMPY_VALUES
from tests.sums.streams import KINDS, LONG, assert_same_state, assert_same_verdict, stream

LENGTH = LONG - 3  # which 8 divides, but not into whole groups
ROWS = P(("a", "b"))


def mesh_of(kind):
    return jax.make_mesh((4, 2), ("a", "b"), axis_types=(kind, kind))


def by_numpy(labels, where, order=16):
    step, sums = NUMPY_VALUES // labels[0].size, js.init(order, labels.shape[1:])
    for at in range(0, len(labels), step):
        sums = js.update(sums, labels[at : at + step], where[at : at + step])
    return sums


def check_kinds():
    rows = NamedSharding(mesh_of(AxisType.Auto), ROWS)
    for kind in KINDS:
        for seed in range(2):
            labels, where, question = stream(kind, LENGTH, seed)
            expected = by_numpy(labels, where)
            on_host = js.update(js.init(), labels, where)
            sharded = js.update(js.init(), *jax.device_put((labels, where), rows))
            for sums in on_host, sharded:
                assert_same_state(sums, expected)
                assert_same_verdict(sums, expected, question)


def check_placements():
    labels, where, _ = stream("continuous", LENGTH + 40, 3)
    first = js.update(js.init(4), labels[:77])  # so that no shard begins where a group does
    for kind, spec, shape, jitted in [
        (AxisType.Auto, ROWS, (-1,), True),
        (AxisType.Auto, P(None, ("a", "b")), (-1, 8), False),
        (AxisType.Explicit, P("a"), (-1,), False),
        (AxisType.Explicit, P("a", "b"), (-1, 2), True),
    ]:
        own, mask, mesh = labels.reshape(shape), where.reshape(shape), mesh_of(kind)
        start = first if own.ndim == 1 else js.init(4, own.shape[1:])
        placed = jax.device_put((own, mask), NamedSharding(mesh, spec))
        with jax.set_mesh(mesh):
            update = jax.jit(js.update).lower(start, *placed).compile() if jitted else js.update
            assert_same_state(update(start, *placed), js.update(start, own, mask))
        if jitted:
            assert max(exchanges(update.as_text())) < own.size / 16
    sharded = jax.device_put(labels, NamedSharding(mesh_of(AxisType.Auto), ROWS))
    assert_same_state(*(js.accumulate(y, 4, nan_policy="omit") for y in (sharded, labels)))
    few, ids = labels[:400], np.arange(400) % 2
    sharded = jax.device_put(few, NamedSharding(mesh_of(AxisType.Explicit), P("a")))
    assert_same_state(*(js.update(js.init(2, 2, 1), y, by=ids) for y in (sharded, few)))


def check_shard_map():
    """Each device keeps sums of its own, by the loop that a large batch has."""
    labels = np.resize(stream("integer", LENGTH, 4)[0], (8, LENGTH))

    @functools.partial(jax.shard_map, mesh=mesh_of(AxisType.Auto), in_specs=ROWS, out_specs=ROWS)
    def count(own):
        return js.update(js.init(4), own[0]).count[None]

    assert jax.jit(count)(labels).tolist() == [LENGTH] * 8


def exchanges(hlo):
    """Return the number of entries in each array that passes between devices."""
    kinds = "all-gather|all-reduce|all-to-all|reduce-scatter|collective-[a-z]+"
    results = re.findall(rf"= (.*?) (?:{kinds})(?:-start)?\(", hlo)
    shapes = re.findall(r"\[([\d,]*)\]", " ".join(results))
    return sorted(math.prod(map(int, re.findall(r"\d+", shape))) for shape in shapes)


if __name__ == "__main__":
    assert jax.device_count() == 8
    check_kinds()
    check_placements()
    check_shard_map()
    print("agreed")
