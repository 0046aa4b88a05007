"""The greedy peel, which reads the largest weights off their power sums one at a time.

JAX arrays go through JAX (jit, vmap). NumPy arrays stay in NumPy, and so in float64.
"""

import itertools
from collections.abc import Sequence

from .bell import Array, _floats


def greedy_magnitudes(power_sums: Array, orders: Sequence[int]) -> Array:
    """Estimate the `len(orders)` largest |w_i| from p_l = Σ_i w_i^l.

    The largest weight dominates a high power sum. Take it out, and the next dominates a lower one:

        w_j = |p_{l_j} − Σ_{i<j} w_i^{l_j}|^(1/l_j).

    This is a first guess. Weights of similar size are read as one larger weight, and the root
    magnifies the error of each step in the next, so the result need not even be descending.

    Args:
        power_sums: p_l at index l of the last axis. Only the entries at `orders` are read.
        orders: even orders l_1 > l_2 > ..., static under jit.

    Returns:
        The magnitudes along the last axis, in the order in which they were peeled.

    >>> import numpy as np
    >>> greedy_magnitudes(2.0 ** np.arange(17) + 1.0, (16, 2)).round(3)
    array([2., 1.])
    """
    xp, power_sums = _floats(power_sums)
    highest = power_sums.shape[-1] - 1
    if (
        len(orders) == 0
        or any(order not in range(2, highest + 1, 2) for order in orders)
        or any(a <= b for a, b in itertools.pairwise(orders))
    ):
        raise ValueError(
            f"orders must be descending even numbers from {highest} to 2, got {orders}"
        )
    peeled: list[Array] = []
    for order in map(int, orders):
        rest = power_sums[..., order] - sum(magnitude**order for magnitude in peeled)
        peeled.append(xp.abs(rest) ** (1 / order))
    return xp.stack(peeled, axis=-1)
