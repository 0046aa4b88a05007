"""Gaussian samples spoiled under each of the three models of contamination."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from jaxsparse import checks

MODELS = ("additive", "total-variation", "adaptive")


class Contaminated(NamedTuple):
    """A sample whose clean law is N(0, I).

    Attributes:
        rows: Shape (count, width), in float64.
        bad: Which rows the adversary chose.
        direction: The unit vector along which it pushes the mean.
    """

    rows: np.ndarray
    bad: np.ndarray
    direction: np.ndarray


def contaminated_sample(
    count: int,
    width: int,
    contamination: float = 0.1,
    *,
    model: str = "additive",
    distance: float | None = None,
    spread: float = 0.3,
    seed: int = 0,
) -> Contaminated:
    """Draw rows from N(0, I), and let an adversary push their mean along a random direction.

    Args:
        count: The number of rows.
        width: The number of columns.
        contamination: The adversary's share ε, below a half.
        model: What the adversary may do, from weakest to strongest.
            "additive": each row comes, with chance ε, from a cluster instead (Huber's model).
            "total-variation": the law itself is changed by ε, before any row is drawn. Its lowest
            ε along the direction is moved, and keeps its other coordinates.
            "adaptive": the adversary sees the sample, and so moves exactly its lowest ⌊ε·count⌋.
        distance: Where the bad rows lie along the direction. By default max(3, √width), which
            in many dimensions is as far out as the good rows.
        spread: Their standard deviation: all round for a cluster, else along the direction.
        seed: Fixes the sample.
    """
    count = checks.whole_number("count", count, 1)
    width = checks.whole_number("width", width, 1)
    contamination = checked_contamination(contamination)
    if model not in MODELS:
        raise ValueError(f"model must be one of {', '.join(MODELS)}, got {model!r}")
    if distance is None:
        distance = max(3.0, np.sqrt(width))
    if not (np.isfinite(distance) and 0 <= spread < np.inf):
        raise ValueError(
            f"distance must be finite and spread finite and not negative, got {distance!r} "
            f"and {spread!r}"
        )
    rng = np.random.default_rng(seed)
    direction = rng.standard_normal(width)
    direction /= np.linalg.norm(direction)
    rows = rng.standard_normal((count, width))
    if model == "additive":
        bad = rng.random(count) < contamination
        rows[bad] = distance * direction + spread * rows[bad]
        return Contaminated(rows, bad, direction)
    along = rows @ direction
    if model == "total-variation":
        bad = along < ndtri(contamination)
    else:
        bad = along < np.sort(along)[int(contamination * count)]
    target = distance + spread * rng.standard_normal(bad.sum())
    rows[bad] += np.outer(target - along[bad], direction)
    return Contaminated(rows, bad, direction)


def checked_contamination(value: float) -> float:
    """Return `value` as a float in [0, 0.5)."""
    if not (isinstance(value, int | float | np.number) and 0 <= value < 0.5):
        raise ValueError(
            f"contamination must be a share from 0 up to, but not including, 0.5, got {value!r}: "
            "from a half on, bad rows cannot be told from good ones"
        )
    return float(value)
