"""How few labels any test needs: the two-point limit, from exact densities.

This shares nothing with the package's own search, which works on moments.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import ndtri

from bench.populations import Truth, on_grid

_SIZE, _STEP = 512, 1 / 12
_TAIL = 4  # weights of a rival past its k-th, besides dust


class Case(NamedTuple):
    """A sparse truth, its closest rival that is far from sparse, and the labels any test needs."""

    truth: Truth
    rival: Truth
    limit: float


def closest_case(truth: Truth, epsilon: float = 0.3, starts: int = 16) -> Case:
    """Find the rival at distance `epsilon` that is nearest in Hellinger distance.

    The limit is the count at which the best test of the one against the other has 5% error and
    90% power. A search that misses the nearest rival understates it.
    """
    k, rng = truth.k, np.random.default_rng(0)
    ratio = epsilon / np.sqrt(1 - epsilon**2)

    def rival(point: np.ndarray) -> Truth:
        """The first k entries are the head. The rest, the dust last, give the tail's shape."""
        tail = point[k:] * ratio * np.linalg.norm(point[:k]) / np.linalg.norm(point[k:])
        weights = *point[:k], *tail[:-1]
        return replace(truth, name=f"{truth.name}-rival", weights=weights, dust=tail[-1] ** 2)

    def root_density(of: Truth) -> np.ndarray:
        return np.sqrt(on_grid(of, _SIZE, _STEP)[1] + 1e-14)

    target = root_density(truth)

    def residuals(point: np.ndarray) -> np.ndarray:
        other = rival(point)
        sizes = np.abs(other.weights)
        disorder = np.maximum(sizes[k:, None] - sizes[:k], 0)  # no tail weight exceeds the head's
        return 1e3 * np.append(root_density(other) - target, 10 * disorder)

    # The tail is often all dust, and the last weight of the head may have gone to it.
    dust = np.append(np.full(_TAIL, 1e-3), 1)
    points = [
        np.r_[truth.weights[:-1], share * truth.weights[-1], dust] for share in (1, 0.5, 0.02)
    ]
    points = points[: 3 if k > 1 else 1]
    for _ in range(starts):
        head = np.array(truth.weights) * rng.uniform(0.75, 1.05, k)
        tail = np.sqrt(rng.dirichlet(np.full(_TAIL + 1, 0.5))) * rng.choice([-1, 1], _TAIL + 1)
        points.append(np.append(head, tail))
    fits = [least_squares(residuals, at, method="lm", ftol=1e-5, max_nfev=600) for at in points]
    best = min(fits, key=lambda fit: fit.cost)
    information = 4 * np.sum((best.fun[:_SIZE] / 1e3) ** 2)
    return Case(truth, rival(best.x), (ndtri(0.95) + ndtri(0.9)) ** 2 / information)
