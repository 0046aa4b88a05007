"""The kernel's worst rounding bias on each path: `python -m bench.rounding [PATH ...]`.

Labels with two values are the worst case, because their rounding errors do not cancel. Each figure
is the largest relative error of an even central moment up to order 16, over many such pairs. On
x86, `--lanes 8` and `--lanes 4` stand in for processors with narrower vectors.
"""

import argparse
import os
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

import jaxsparse as js
from bench.timing import hardware
from jaxsparse.kernels import tilings
from jaxsparse.kernels.power_sums import ROUNDING_BIAS

LABELS = 2**20
INSTRUCTION_SETS = {8: "AVX2", 4: "SSE4_2"}
jit_update = jax.jit(js.update)
fresh_update = jax.jit(lambda labels: js.update(js.init(), labels))  # traced apart from that


def masked(labels: np.ndarray) -> js.PowerSums:
    return js.update(js.init(), labels, np.ones(len(labels), bool), bounds=(-1e4, 1e4))


@jax.jit
def in_small_batches(labels: jax.Array) -> js.PowerSums:
    batches = labels.reshape(-1, 2**14)
    return jax.lax.scan(lambda sums, y: (js.update(sums, y), None), js.init(), batches)[0]


def as_on_a_gpu(labels: np.ndarray) -> js.PowerSums:
    """A GPU's order of additions, in runs as long as a billion labels get."""
    threads = tilings.choose("gpu", 10**9, 1, 2**14)
    with mock.patch.object(tilings, "choose", return_value=threads):
        return fresh_update(labels)


def off_centre(labels: np.ndarray) -> js.PowerSums:
    """Start with a lopsided batch, so that the centre is as poor as the step tolerates."""
    upper, lower = labels[labels > 0], labels[labels < 0]
    rest = np.concatenate([upper[2168:], lower[1928:]])
    first = js.accumulate(np.concatenate([upper[:2168], lower[:1928]]))
    return js.update(first, np.random.default_rng(0).permutation(rest))


def bounded_columns(labels: np.ndarray) -> js.PowerSums:
    glitch = np.full_like(labels[:1], 1e9)
    return js.accumulate(np.asfortranarray(np.concatenate([glitch, labels])), bounds=(-1e4, 1e4))


DTYPES = [np.dtype(t) for t in (np.float32, np.int16, np.int32, np.float16, jnp.bfloat16)]
PATHS = {  # the labels' dtype, their channels, and how they are summed
    **{dtype.name: (dtype, (), js.accumulate) for dtype in DTYPES},
    **{f"masked-{dtype.name}": (dtype, (), masked) for dtype in DTYPES},
    "channels": (np.float32, (8,), js.accumulate),
    "columns": (np.float32, (8,), lambda y: js.accumulate(np.asfortranarray(y))),
    "columns-bounded": (np.float32, (8,), bounded_columns),
    "off-centre": (np.float32, (), off_centre),
    "off-centre-bf16": (jnp.bfloat16, (), off_centre),
    "device": (np.float32, (), lambda y: js.accumulate(jnp.asarray(y))),
    "jit": (np.float32, (), lambda y: jit_update(js.init(), y)),
    "gpu-order": (np.float32, (), as_on_a_gpu),
    "jit-small": (np.float32, (), in_small_batches),
    "jit-channels": (np.float32, (16,), lambda y: jit_update(js.init(shape=16), y)),
}


def worst_bias(path: str, trials: int) -> float:
    dtype, channels, summed = PATHS[path]
    rng, orders, worst = np.random.default_rng(0), np.arange(2, 17, 2), 0.0
    upper = rng.random(LABELS, np.float32).reshape(-1, *channels) < 0.5
    share = upper.mean(axis=0)[..., None]
    for _ in range(trials):
        pair = (rng.uniform(1000, 2000) * np.array([-1, 1]) + rng.uniform(0, 100)).astype(dtype)
        gap = float(pair[1]) - float(pair[0])
        exact = gap**orders * (share * (1 - share) ** orders + (1 - share) * share**orders)
        found = js.moments(summed(np.where(upper, pair[1], pair[0])))[..., orders]
        worst = max(worst, abs(found / exact - 1).max())
    return worst


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", metavar="PATH", help=", ".join(PATHS))
    parser.add_argument("--lanes", type=int, choices=INSTRUCTION_SETS)
    parser.add_argument("--trials", type=int, default=100)
    arguments = parser.parse_args()
    if arguments.lanes:
        os.environ["XLA_FLAGS"] = f"--xla_cpu_max_isa={INSTRUCTION_SETS[arguments.lanes]}"
        tilings.vector_lanes = lambda: arguments.lanes
    print(f"{hardware()}; the stated bound is {ROUNDING_BIAS:.0e}")
    for path in arguments.paths or PATHS:
        if arguments.lanes == 4 and PATHS[path][0] == np.float16:
            continue  # XLA cannot compile float16 for SSE
        print(f"  {path:18}{worst_bias(path, arguments.trials):.1e}", flush=True)


if __name__ == "__main__":
    main()
