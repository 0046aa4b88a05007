"""`robust_aggregate` under the published attacks, against the usual robust aggregators.

python -m bench.attacks [errors] [honest] [speed]

The gradients are those of a 64-32-10 network on scikit-learn's digits, for 32 workers of which 3
are bad. An error is the distance from the good workers' mean, in units of that mean's own sampling
error. The status is 1 if a gate is missed.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import jaxsparse as js
from bench.robust import misses, run
from bench.timing import race

WORKERS, BAD = 32, 3
STEPS = (0, 10, 30, 100)
# Baruch, Baruch and Goldberg's largest shift that keeps a majority on the attackers' side.
Z_MAX = stats.norm.ppf((WORKERS - (WORKERS // 2 + 1)) / (WORKERS - BAD))


def little(z):
    return lambda good, own: good.mean(axis=0) - z * good.std(axis=0)


def inner_product(size):
    return lambda good, own: -size * good.mean(axis=0)


def disguised(attack):
    """Each bad worker adds its own noise, so that no two of them are alike."""
    return lambda good, own: attack(good, own) + own - good.mean(axis=0)


# Each takes the good workers' gradients and the bad workers' own, and returns what these send.
PUBLISHED = {
    "sign flipping, own gradient": lambda good, own: -own,
    "sign flipping, own gradient × 4": lambda good, own: -4 * own,
    "sign flipping, the mean": inner_product(1),
    f"a little is enough, z = {Z_MAX:.2f}": little(Z_MAX),
    "a little is enough, z = 0.5": little(0.5),
    "a little is enough, z = 1.5": little(1.5),
    "inner product, ε = 0.1": inner_product(0.1),
    "inner product, ε = 2": inner_product(2),
    "inner product, ε = 100": inner_product(100),
}
OTHERS = {
    "a little (z = 1.5), disguised": disguised(little(1.5)),
    "a little (z = 0.5), disguised": disguised(little(0.5)),
    "no attack": lambda good, own: own,
}


def krum(rows):
    nearest = np.sort(cdist(rows, rows, "sqeuclidean"), axis=1)[:, 1 : len(rows) - BAD - 1]
    return rows[nearest.sum(axis=1).argmin()]


RIVALS = {
    "median": lambda rows: np.median(rows, axis=0),
    "trimmed mean": lambda rows: np.sort(rows, axis=0)[BAD:-BAD].mean(axis=0),
    "Krum": krum,
    "geometric median": lambda rows: js.robust_mean(rows, method="geometric-median").mean,
}


def gradients(batch, steps=STEPS, draws=5):
    """Yield the workers' gradients, several times over, at these steps of clean training."""
    images, labels = load_digits(return_X_y=True)
    images, rng = images / 16, np.random.default_rng(0)
    layers = [(rng.normal(0, a**-0.5, (a, b)), np.zeros(b)) for a, b in ((64, 32), (32, 10))]
    flat, unravel = ravel_pytree(layers)

    def loss(flat, x, y):
        (w, b), (v, c) = unravel(flat)
        logits = jax.nn.relu(x @ w + b) @ v + c
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

    each = jax.jit(jax.vmap(jax.grad(loss), (None, 0, 0)))
    for step in range(max(steps) + 1):
        for _ in range(draws if step in steps else 1):
            chosen = rng.integers(len(images), size=(WORKERS, batch))
            rows = np.asarray(each(flat, images[chosen], labels[chosen]))
            if step in steps:
                yield rows
        flat -= 0.5 * rows.mean(axis=0)


def mean_errors(samples, attack):
    """The mean error of `robust_aggregate`, and of each rival."""
    methods = {"ours": js.robust_aggregate, **RIVALS}
    found = {name: [] for name in methods}
    for honest in samples:
        good, rows = honest[BAD:], honest.copy()
        rows[:BAD] = attack(good, honest[:BAD])
        unit = np.sqrt(good.var(axis=0).sum() / len(good))
        for name, method in methods.items():
            found[name].append(np.linalg.norm(method(rows) - good.mean(axis=0)) / unit)
    return {name: np.mean(values) for name, values in found.items()}


def errors():
    """Our error, the best rival's, and the ratio (gate: a half)."""
    late = (100,)  # the gradient is then far smaller than its noise
    for batch, steps in ((16, STEPS), (256, STEPS), (16, late)):
        print(f"  {batch} examples a worker, at the steps {steps}")
        samples = list(gradients(batch, steps, draws=20 // len(steps)))
        for name, attack in (PUBLISHED | OTHERS).items():
            found = mean_errors(samples, attack)
            ours, best = found.pop("ours"), min(found, key=found.get)
            miss = name in PUBLISHED and ours > found[best] / 2
            misses.extend([name] * int(miss))
            line = f"{name:34}{ours:6.2f}{found[best]:6.2f} {best:17}{ours / found[best]:5.2f}"
            print(f"    {line}{'  MISSED' * int(miss)}", flush=True)


def honest():
    """The workers dropped in a step, on average, when none is bad."""
    for batch in (1, 4, 16, 256):
        kept = [
            js.robust_aggregate(rows, return_weights=True)[1].sum() for rows in gradients(batch)
        ]
        print(f"  {batch:3} examples a worker: {WORKERS - np.mean(kept):.2f}")


def speed():
    """32 workers of a million float32, against the plain mean and the coordinate median."""
    rows = jax.random.normal(jax.random.key(0), (WORKERS, 10**6))
    offset, mean = rows + 1000, jax.jit(lambda x: x.mean(axis=0))
    taken = race(
        {
            "robust_aggregate": lambda: js.robust_aggregate(rows),
            "robust_aggregate, rows near 1000": lambda: js.robust_aggregate(offset),
            "jnp.mean": lambda: mean(rows),
            "numpy.mean": lambda: np.asarray(rows).mean(axis=0),
            "jnp.median": lambda: jnp.median(rows, axis=0),
        },
        rounds=1,
    )
    for name, time in taken.items():
        print(f"  {name:34}{1e3 * time:8.1f} ms{time / taken['jnp.median']:8.3f} of the median's")


if __name__ == "__main__":
    run(errors, honest, speed)
