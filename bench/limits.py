"""How few labels any test needs: the two-point limit, from exact densities.

This shares nothing with the package's own search, which works on moments.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares
from scipy.special import ndtri

from bench.populations import Truth, characteristic
from bench.truths import Case

_SIZE, _STEP = 1024, 1 / 24


def closest_case(truth: Truth, epsilon: float = 0.3, starts: int = 12) -> Case:
    """Find the rival at distance `epsilon` that is nearest in Hellinger distance.

    The limit is the count at which the best test of the one against the other has 5% error and
    90% power. A search that misses the nearest rival understates it.
    """
    t, k, rng = 2 * np.pi * np.fft.rfftfreq(_SIZE, _STEP), truth.k, np.random.default_rng(0)

    def rival(point: np.ndarray) -> Truth:
        weights = point[:-1][np.argsort(-abs(point[:-1]))]
        return replace(truth, weights=tuple(weights), dust=point[-1] ** 2)

    def root_density(of: Truth) -> np.ndarray:
        return np.sqrt(np.maximum(np.fft.irfft(characteristic(of, t), _SIZE), 0) + 1e-14)

    target = root_density(truth)

    def residuals(point: np.ndarray) -> np.ndarray:
        other = rival(point)
        return 1e3 * np.append(root_density(other) - target, 10 * (other.distance - epsilon))

    fits = []
    for _ in range(starts):
        head = np.array(truth.weights) * rng.uniform(0.75, 1.05, k)
        tail = np.sqrt(rng.dirichlet(np.full(4, 0.5))) * epsilon * rng.choice([-1, 1], 4)
        fits.append(least_squares(residuals, np.append(head, tail), method="lm", max_nfev=600))
    best = min(fits, key=lambda fit: fit.cost)
    information = 4 * np.sum((best.fun[:-1] / 1e3) ** 2)
    return Case(truth, rival(best.x), (ndtri(0.95) + ndtri(0.9)) ** 2 / information)
