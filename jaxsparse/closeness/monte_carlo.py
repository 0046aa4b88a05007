"""Monte Carlo p-values that stop early, and are valid at any number of draws."""

from collections.abc import Callable

import numpy as np

_ENOUGH_EXCEEDANCES = 50
_CELLS_PER_ROUND = 2**21


def draws_for(alpha: float) -> int:
    """Enough draws for a test that gets a tenth of the level `alpha` to reject comfortably."""
    return max(9_999, round(100 / alpha))


def upper_tail(
    observed: float, simulate: Callable[[int], np.ndarray], draws: int, cells_per_draw: int
) -> float:
    """The chance that a value from `simulate(count)` is at least `observed`.

    Stops at the 50th such value (Besag and Clifford's sequential rule), so that only small
    p-values cost all of the draws.
    """
    done = exceedances = 0
    while done < draws:
        count = min(max(done, 128), draws - done, max(_CELLS_PER_ROUND // cells_per_draw, 1))
        values = simulate(count)
        # A tie must count even though the two sums were added up in different orders.
        slack = 1e-9 * max(abs(observed), np.abs(values).max())
        hits = np.flatnonzero(values >= observed - slack)
        if exceedances + len(hits) >= _ENOUGH_EXCEEDANCES:
            last = int(hits[_ENOUGH_EXCEEDANCES - exceedances - 1])
            return _ENOUGH_EXCEEDANCES / (done + last + 1)
        done, exceedances = done + count, exceedances + len(hits)
    return (1 + exceedances) / (1 + draws)
