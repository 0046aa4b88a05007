"""Run by test_sharding.py with 8 CPU devices. Prints what each case found, as JSON."""

import json

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxsparse as js
from jaxsparse.stream import launch
from jaxsparse.stream.state import unpack

ORDER = 4
STREAM = np.random.default_rng(0).gamma(4, 5, 200_024).astype(np.float32)
TABLE = STREAM[:40_000].reshape(-1, 8) * np.arange(1, 9, dtype=np.float32)
SPOILT = np.where(np.arange(len(STREAM)) == 170_001, np.nan, STREAM)
MASK = STREAM < 30

CASES = {  # the labels, how they are sharded, and the mask
    "host, ragged": (STREAM[:-5], None, None),
    "host, masked": (STREAM, None, MASK),
    "host, fewer labels than devices": (STREAM[:3], None, None),
    "auto rows": (STREAM, (AxisType.Auto, P(("a", "b"))), None),
    "auto channels": (TABLE, (AxisType.Auto, P(None, ("a", "b"))), None),
    "explicit rows, masked": (STREAM, (AxisType.Explicit, P(("a", "b"))), MASK),
    "explicit rows, half replicated, NaN": (SPOILT, (AxisType.Explicit, P("a")), None),
    "explicit rows and channels": (TABLE, (AxisType.Explicit, P("a", "b")), None),
}


def summary(sums):
    state = unpack(sums)
    return {
        "count": np.asarray(sums.count).tolist(),
        "moments": js.moments(sums, nan_policy="omit").tolist(),
        "most": state.peaks[..., 1].max(axis=-1).tolist(),
        "first_invalid": state.first_invalid.tolist(),
    }


def main():
    fetch, fetched = launch._fetch, []

    def spy(array):
        if isinstance(array, jax.Array):
            fetched.append(array)
        return fetch(array)

    launch._fetch, found, sharded = spy, {}, {}
    for name, (labels, placement, where) in CASES.items():
        if placement:
            kind, spec = placement
            mesh = jax.make_mesh((4, 2), ("a", "b"), axis_types=(kind, kind))
            labels = jax.device_put(labels, NamedSharding(mesh, spec))
        fetched.clear()
        sums = js.update(js.init(ORDER, labels.shape[1:]), labels, where)
        found[name] = {"eager": summary(sums)}
        # Had the labels been gathered, the sums would not come back in shards.
        sharded[name] = [len(a.devices()) == 8 and not a.is_fully_replicated for a in fetched]
        if name == "explicit rows and channels":
            with jax.set_mesh(mesh):
                found[name]["jit"] = summary(jax.jit(js.update)(js.init(ORDER, 8), labels))
    with jax.set_mesh(mesh):
        found["host, ragged"]["in a mesh"] = summary(js.accumulate(STREAM[:-5], ORDER))
    print(json.dumps([found, sharded]))


if __name__ == "__main__":
    main()
