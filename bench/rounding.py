"""The kernel's worst rounding bias on each path: `python -m bench.rounding [PATH ...]`.

Labels with two values are the worst case, because their rounding errors do not cancel. Each figure
is the largest relative error of an even central moment up to order 16, over many such pairs. On
x86, `--lanes 8` and `--lanes 4` stand in for processors with narrower vectors.
"""

import argparse
import os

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


def masked(labels: np.ndarray) -> js.PowerSums:
    return js.update(js.init(), labels, np.ones(len(labels), bool))


PATHS = {  # the labels' dtype, their channels, and how they are summed
    "float32": (np.float32, (), js.accumulate),
    "int16": (np.int16, (), js.accumulate),
    "int32": (np.int32, (), js.accumulate),
    "float16": (np.float16, (), js.accumulate),
    "bfloat16": (jnp.bfloat16, (), js.accumulate),
    "masked": (np.float32, (), masked),
    "channels": (np.float32, (8,), js.accumulate),
    "columns": (np.float32, (8,), lambda y: js.accumulate(np.asfortranarray(y))),
    "device": (np.float32, (), lambda y: js.accumulate(jnp.asarray(y))),
    "jit": (np.float32, (), lambda y: jit_update(js.init(), y)),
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
        print(f"  {path:14}{worst_bias(path, arguments.trials):.1e}", flush=True)


if __name__ == "__main__":
    main()
