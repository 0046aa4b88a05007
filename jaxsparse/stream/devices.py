"""Getting host data to the devices, and spreading a kernel over them."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxsparse.sums.update import on_host as on_host

ROWS = "rows"  # the mesh axis along which host data is cut


@functools.cache
def local_rows() -> NamedSharding:
    """Return the sharding that cuts axis 0 over all of this process's devices."""
    return NamedSharding(Mesh(np.array(jax.local_devices()), (ROWS,)), PartitionSpec(ROWS))


def over_local_devices(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Make `kernel(rows, *shared)` run on each local device's slab of the rows.

    Axis 0 of the rows must divide by `local_rows().num_devices`. Each output comes back joined
    along its axis 0, in the order of the slabs. Wrap the result in `jax.jit`.
    """
    sharding = local_rows()
    if sharding.num_devices == 1:
        return kernel

    def spread(rows: Any, *shared: Any) -> Any:
        specs = (sharding.spec, *[PartitionSpec()] * len(shared))
        return jax.shard_map(
            kernel, mesh=sharding.mesh, in_specs=specs, out_specs=sharding.spec, check_vma=False
        )(rows, *shared)

    return spread
