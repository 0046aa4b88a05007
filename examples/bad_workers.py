"""Training survives 3 bad workers of 32, with the workers spread over devices by shard_map.

python examples/bad_workers.py
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import PartitionSpec as P

import jaxsparse as js

WORKERS, BAD, BATCH, STEPS = 32, 3, 32, 100
FEATURES, HIDDEN, CLASSES = 20, 32, 5
CENTRES = np.random.default_rng(0).standard_normal((CLASSES, FEATURES))

optimizer = optax.sgd(0.2)


def draw(rng, *shape):
    labels = rng.integers(CLASSES, size=shape)
    return (CENTRES[labels] + rng.standard_normal((*shape, FEATURES))).astype("float32"), labels


def predict(params, x):
    return jax.nn.relu(x @ params["hidden"]) @ params["out"]


def loss(params, x, labels):
    return optax.softmax_cross_entropy_with_integer_labels(predict(params, x), labels).mean()


def plain_mean(grads):
    return jax.lax.pmean(jax.tree.map(lambda g: g.mean(axis=0), grads), "workers")


def robust_mean(grads):
    return js.robust_aggregate(grads, contamination=0.1, axis_name="workers")


def train(aggregate, bad):
    @jax.jit
    @jax.shard_map(in_specs=(P(), P(), P("workers")), out_specs=P())
    def step(params, state, batch):
        # Differentiating replicated parameters would add up the devices' gradients.
        own = jax.lax.pcast(params, "workers", to="varying")

        def worker(x, labels, factor):
            return optax.tree.scale(factor, jax.grad(loss)(own, x, labels))

        updates, state = optimizer.update(aggregate(jax.vmap(worker)(*batch)), state)
        return optax.apply_updates(params, updates), state

    rng = np.random.default_rng(1)
    shapes = {"hidden": (FEATURES, HIDDEN), "out": (HIDDEN, CLASSES)}
    params = {name: jnp.asarray(0.1 * rng.standard_normal(s)) for name, s in shapes.items()}
    state = optimizer.init(params)
    factors = np.where(np.arange(WORKERS) < bad, -10.0, 1.0)  # a bad worker pushes uphill
    for _ in range(STEPS):
        batch = jax.device_put((*draw(rng, WORKERS, BATCH), factors), P("workers"))
        # Simulated devices share cores: do not queue up steps.
        params, state = jax.block_until_ready(step(params, state, batch))
    x, labels = draw(rng, 5000)
    return np.mean(np.argmax(predict(params, x), axis=1) == labels)


def main():
    with jax.set_mesh(jax.make_mesh((jax.device_count(),), ("workers",))):
        for name, aggregate, bad in [
            ("plain mean", plain_mean, 0),
            ("plain mean", plain_mean, BAD),
            ("robust_aggregate", robust_mean, BAD),
        ]:
            print(f"{name}, {bad} bad workers of {WORKERS}: accuracy {train(aggregate, bad):.3f}")


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 4)  # stand-ins, where there is no accelerator
    main()
