"""A Flax NNX metric of a model's residuals, which survives an Orbax checkpoint.

The residuals of a linear model are the labels of w − ŵ. So with the model held fixed, their
sparsity says whether its error comes from a few missing features or is spread over many.

pip install flax orbax-checkpoint
python examples/flax_metric.py
"""

import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
from flax import nnx

import jaxsparse as js
from jaxsparse import laws, simulate

X, NOISE = laws.rademacher(), laws.normal(0.2)
TRUE_WEIGHTS = np.array([1.0, -1.0] * 8 + [0.6, -0.4])
KNOWN_FEATURES = 16  # the model never sees the last two
BATCH, STEPS = 1024, 50


class Sparsity(nnx.Metric):
    """Keeps the power sums of `labels=`, and computes their effective sparsity."""

    def __init__(self):
        self.sums = nnx.metrics.MetricState(jax.tree.map(jnp.array, js.init()))

    def reset(self):
        self.sums.set_value(jax.tree.map(jnp.array, js.init()))

    def update(self, *, labels, mask=None, **_):
        self.sums.set_value(js.update(self.sums.get_value(), labels, mask))

    def compute(self):
        return js.sparsity_estimate(self.sums.get_value(), x=X, noise=NOISE).effective_sparsity


def build():
    model = nnx.Linear(KNOWN_FEATURES, 1, rngs=nnx.Rngs(0))
    return model, nnx.MultiMetric(loss=nnx.metrics.Average("loss"), sparsity=Sparsity())


def batches(seed):
    x, y = simulate.rows(TRUE_WEIGHTS, STEPS * BATCH, x=X, noise=NOISE, seed=seed, dtype="float32")
    return zip(np.split(x[:, :KNOWN_FEATURES], STEPS), np.split(y, STEPS), strict=True)


@nnx.jit
def train_step(model, optimizer, x, y):
    optimizer.update(model, nnx.grad(lambda model: jnp.mean((y - model(x)[:, 0]) ** 2))(model))


@nnx.jit
def eval_step(model, metrics, x, y):
    residuals = y - model(x)[:, 0]
    metrics.update(loss=residuals**2, labels=residuals)


def main():
    model, metrics = build()
    optimizer = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)
    for batch in batches(seed=0):
        train_step(model, optimizer, *batch)
    for batch in batches(seed=1):
        eval_step(model, metrics, *batch)

    # Stop halfway through the evaluation, and carry on with new objects.
    with tempfile.TemporaryDirectory() as folder, ocp.StandardCheckpointer() as checkpointer:
        path = Path(folder) / "checkpoint"
        checkpointer.save(path, nnx.state((model, metrics)))
        checkpointer.wait_until_finished()
        model, metrics = build()
        nnx.update((model, metrics), checkpointer.restore(path, nnx.state((model, metrics))))
    for batch in batches(seed=2):
        eval_step(model, metrics, *batch)

    for name, value in metrics.compute().items():
        print(f"{name}: {value:.3f}")
    result = js.sparsity_test(metrics.sparsity.sums.get_value(), k=2, x=X, noise=NOISE)
    print(result)
    return metrics, result


if __name__ == "__main__":
    main()
