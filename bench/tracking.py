"""What `track_moments` adds to a training step: python -m bench.tracking [--dtype T] [--window N]

Each model has a hundred leaves and about a million parameters. The time has a target in the
optimizer's update, and the compile time, with tracing, in the whole step with its gradients.
The command fails if a model misses a target.
"""

import argparse
import functools
import gc
import statistics
import sys
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxsparse as js
from bench.monitor import loss, new_network, stepper
from bench.timing import hardware, race, seconds

MOST_TIME, MOST_COMPILING = 0.5, 1.0  # added, as shares of Adam's update and of the step's
BATCH = 64
MODELS = {  # the widths of 50 dense layers
    "equal layers": [141] * 51,
    "all shapes differ": [*range(116, 167)],
    "one large leaf": [8000, *[80] * 50],
}


def batch_for(layers: list) -> tuple[jax.Array, jax.Array]:
    rng, matrix = np.random.default_rng(1), layers[0][0]
    return tuple(
        jnp.asarray(rng.normal(size=n), matrix.dtype) for n in ((BATCH, len(matrix)), BATCH)
    )


def updating(optimizer: optax.GradientTransformation, layers: list, donated: bool) -> Callable:
    def step(state: optax.OptState, grads: list) -> tuple:
        return optimizer.update(grads, state)[::-1]

    arguments = optimizer.init(layers), jax.tree.map(lambda leaf: leaf + 0.01, layers)
    return stepper(step, *arguments) if donated else functools.partial(jax.jit(step), *arguments)


def training(optimizer: optax.GradientTransformation, layers: list) -> Callable:
    def step(carry: tuple, x: jax.Array, y: jax.Array) -> tuple:
        layers, state = carry
        grads, _ = jax.grad(loss, has_aux=True)(layers, x, y)
        updates, state = optimizer.update(grads, state, layers)
        return (optax.apply_updates(layers, updates), state), None

    carry = jax.tree.map(jnp.copy, layers), optimizer.init(layers)
    return stepper(step, carry, *batch_for(layers))


def first_step(step: Callable) -> float:
    jax.clear_caches()
    gc.collect()  # or one of the two would pay for the other's garbage
    return seconds(step)


def added(steps: list[Callable], rounds: int = 40) -> tuple[float, float]:
    """Return the first step's time, and what the second adds in the same round: both medians."""
    times = [[*race(dict(enumerate(steps)), 1).values()] for _ in range(rounds)]
    return statistics.median(a for a, _ in times), statistics.median(b - a for a, b in times)


def report(title: str, plain: float, extra: float, most: float = np.inf) -> bool:
    missed = (share := extra / plain) > most
    print(f"  {title:24}{share:+6.0%} of {plain * 1e3:7.2f} ms{' MISSED' * missed}", flush=True)
    return missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"first words of any of {[*MODELS]}")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--window", type=int, help="the tracker's window")
    parser.add_argument("--compilations", type=int, default=3, help="of which the median counts")
    options = parser.parse_args()
    adam = optax.adam(1e-3)
    both = adam, optax.chain(js.track_moments(window=options.window), adam)
    print(hardware())
    missed = False
    for name, widths in MODELS.items():
        if options.models and name.split()[0] not in options.models:
            continue
        layers = jax.tree.map(lambda leaf: leaf.astype(options.dtype), new_network(widths))
        print(f"{name}:", flush=True)
        for donated in False, True:
            update, extra = added([updating(optimizer, layers, donated) for optimizer in both])
            missed |= report("update" + ", state donated" * donated, update, extra, MOST_TIME)
        steps = [training(optimizer, layers) for optimizer in both]
        times = [[*map(first_step, steps)] for _ in range(options.compilations)]
        report("the whole step", *added(steps))
        plain, tracked = np.median(times, axis=0).tolist()
        missed |= report("compiling the step", plain, tracked - plain, MOST_COMPILING)
    sys.exit(missed)


if __name__ == "__main__":
    main()
