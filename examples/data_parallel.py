"""Data-parallel training under shard_map, with one replicated monitor for all devices.

python examples/data_parallel.py
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import PartitionSpec as P

import jaxsparse as js
from jaxsparse import laws, simulate

FEATURES, BATCH_PER_DEVICE, STEPS = 32, 256, 100
X, NOISE = laws.rademacher(), laws.normal(0.3)
TRUE_WEIGHTS = np.zeros(FEATURES)
TRUE_WEIGHTS[[3, 20]] = 0.8, -0.6

optimizer = optax.chain(js.monitor(axis_name="data"), optax.sgd(0.05))


@functools.partial(jax.jit, donate_argnums=(0, 1))
@jax.shard_map(in_specs=(P(), P(), P("data"), P("data")), out_specs=P())
def step(weights, state, x, y):
    grads = jax.grad(lambda w: jax.lax.pmean(jnp.mean((x @ w - y) ** 2), "data"))(weights)
    updates, state = optimizer.update(grads, state, weights, labels=y)  # this device's labels
    return optax.apply_updates(weights, updates), state


def main():
    devices, rng = jax.device_count(), np.random.default_rng(0)
    with jax.set_mesh(jax.make_mesh((devices,), ("data",))):
        weights = jnp.zeros(FEATURES)
        state = optimizer.init(weights)
        for _ in range(STEPS):
            batch = simulate.rows(
                TRUE_WEIGHTS,
                devices * BATCH_PER_DEVICE,
                x=X,
                noise=NOISE,
                seed=rng,
                dtype="float32",
            )
            weights, state = step(weights, state, *jax.device_put(batch, P("data")))
            weights.block_until_ready()  # simulated devices share cores: do not queue up steps

    error = np.linalg.norm(np.asarray(weights) - TRUE_WEIGHTS)
    print(f"Trained on {devices} devices. Error of the weights: {error:.4f}")
    print(js.sparsity_test(js.label_sums(state), k=2, x=X, noise=NOISE))


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 4)  # stand-ins, where there is no accelerator
    main()
