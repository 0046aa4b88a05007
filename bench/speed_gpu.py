"""The rows of `bench.speed` for a GPU."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np

import jaxsparse as js
from bench import moment_peers as peers
from bench.timing import compare, installed

READ = "reading (jnp.sum)"
read = jax.jit(jnp.sum)


@functools.partial(jax.jit, static_argnums=0)
def device_labels(count: int) -> jax.Array:
    piece = jax.random.normal(jax.random.key(0), (math.gcd(count, 2**20 * 5**7),))
    return jnp.tile(piece, count // len(piece))


def bandwidth_entry(y: jax.Array) -> tuple[int, object]:
    """Read ten times in a row, so that the wait for the last result hardly counts."""
    return 10 * y.size, lambda: [read(y) for _ in range(10)]


def resident() -> None:
    room = jax.devices()[0].memory_stats()["bytes_limit"]
    # Not on each array: XLA tunes a plain sum on a copy of its input, which might not fit.
    bandwidth = bandwidth_entry(device_labels(10**9))
    for count in 10**8, 10**9, 4 * 10**9, 8 * 10**9:
        if 4 * count > 0.7 * room:
            print(f"  skipped: {count:.1e} labels do not fit")
            continue
        y = device_labels(count)
        entries = {"jaxsparse": (count, lambda y=y: js.accumulate(y)), READ: bandwidth}
        compare(f"accumulate, order 16, {count:.1e} labels on the GPU", entries, {READ: 0.75})
        y.delete()


def other_libraries() -> None:
    y = device_labels(2**29)  # leaves room for the others' temporaries
    entries = {
        "jaxsparse": (y.size, lambda: js.accumulate(y)),
        "one jnp.sum per power": (y.size, lambda: peers.plain_jax(y, 16)),
    }
    if installed("torch"):
        import torch

        tensor, compiled = torch.from_dlpack(y), torch.compile(peers.eager_sums)
        entries["PyTorch, eager"] = y.size, lambda: torch.stack(peers.eager_sums(tensor, 16)).cpu()
        entries["torch.compile"] = y.size, lambda: torch.stack(compiled(tensor, 16)).cpu()
    if installed("cupy"):
        import cupy

        array = cupy.from_dlpack(y)
        entries["CuPy"] = y.size, lambda: cupy.stack(peers.eager_sums(array, 16)).get()
    targets = {"PyTorch, eager": 10, "CuPy": 10, "torch.compile": 1}
    compare(f"accumulate, order 16, {y.size:.1e} labels on the GPU", entries, targets)


def from_host() -> None:
    y = np.asarray(device_labels(2**30)).copy()
    entries = {
        "jaxsparse": (y.size, lambda: js.accumulate(y)),
        "jax.device_put alone": (y.size, lambda: jax.device_put(y)),
    }
    compare(f"accumulate, order 16, {y.size:.1e} labels in host memory", entries, rounds=3)


def channels() -> None:
    y = device_labels(700 * 2**21).reshape(-1, 700)
    entries = {"jaxsparse": (y.size, lambda: js.accumulate(y)), READ: bandwidth_entry(y)}
    compare(f"accumulate, order 16, {len(y):.1e} x 700 channels on the GPU", entries, {READ: 0.5})


def in_jit() -> None:
    update, everything = jax.jit(js.update), device_labels(2**30)
    for y in everything, everything[:1024]:
        entries = {
            "jaxsparse": (y.size, functools.partial(update, update(js.init(), y), y)),
            "one jnp.sum per power": (y.size, functools.partial(peers.plain_jax, y, 16)),
        }
        compare(
            f"update inside jit, {y.size:,} labels on the GPU",
            entries,
            {"one jnp.sum per power": 1.5},
        )


ROWS = {
    "gpu": resident,
    "gpu-peers": other_libraries,
    "gpu-host": from_host,
    "gpu-channels": channels,
    "gpu-jit": in_jit,
}
