"""Pairs of models, one 1-sparse and one far from it, that labels cannot tell apart.

They are the lower bounds of "Testing noisy linear functions for sparsity", Sections 8 to 11.
Each shows that one assumption of the test cannot be dropped.
"""

import math
from dataclasses import dataclass

import numpy as np

from jaxsparse import checks, laws
from jaxsparse.laws import Law
from jaxsparse.simulate import linear
from jaxsparse.simulate.linear import Seed

_DIMENSION, _SPREAD = 1000, 100


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """One side of a construction."""

    weights: np.ndarray
    columns: tuple[Law, ...]
    """The laws of x's coordinates, one for each equal share of them, in order."""
    noise: Law

    def __repr__(self) -> str:
        return (
            f"{np.count_nonzero(self.weights)} of {len(self.weights):,} weights, noise {self.noise}"
        )

    @property
    def distance(self) -> float:
        """The true distance from 1-sparse."""
        return linear.distance(self.weights, 1)

    def labels(self, count: int, seed: Seed = 0) -> np.ndarray:
        """Return `count` independent labels."""
        rng = np.random.default_rng(seed)
        signal = sum(linear.labels(w, count, x=law, seed=rng) for w, law in self._shares())
        return signal + self.noise.sample(rng, count)

    def rows(self, count: int, seed: Seed = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return (x, y)."""
        rng = np.random.default_rng(seed)
        x = np.hstack([linear.rows(w, count, x=law, seed=rng)[0] for w, law in self._shares()])
        return x, x @ self.weights + self.noise.sample(rng, count)

    def _shares(self) -> list[tuple[np.ndarray, Law]]:
        return list(zip(np.split(self.weights, len(self.columns)), self.columns, strict=True))


@dataclass(frozen=True)
class Construction:
    """Two models, and all that a tester may be told without being told which one is at work."""

    sparse: Model
    far: Model
    lesson: str

    @property
    def x(self) -> Law | tuple[Law, ...]:
        """The law of x's coordinates; a tuple if a coordinate may have any of several."""
        return _one_or_all(self.sparse.columns + self.far.columns)

    @property
    def noise(self) -> Law | tuple[Law, ...]:
        """The law of the noise; a tuple if it may be any of several."""
        return _one_or_all((self.sparse.noise, self.far.noise))

    def __str__(self) -> str:
        return (
            f"{self.lesson}\n  x       {self.x}\n  sparse  {self.sparse}\n"
            f"  far     {self.far}, at distance {self.far.distance:.3f}"
        )


def two_poisson_rates(
    *, spread: int = _SPREAD, dimension: int = _DIMENSION, seed: Seed = 0
) -> Construction:
    """One coordinate of rate `spread` against `spread` of rate 1, with no noise (Section 8).

    The first half of the coordinates have rate 1. `seed` places the weights.
    """
    if checks.whole_number("dimension", dimension, 4) % 2:
        raise ValueError(f"dimension must be even, to split in halves, got {dimension}")
    one, many = _supports(spread, dimension // 2, seed)
    columns, unused = (laws.poisson(1), laws.poisson(spread)), np.zeros(dimension // 2)
    return Construction(
        Model(np.concatenate([unused, one]), columns, laws.zero()),
        Model(np.concatenate([many, unused]), columns, laws.zero()),
        f"The coordinates must share one law: both sides' labels are poisson({spread}).",
    )


def unknown_poisson_noise(
    *, spread: int = _SPREAD, dimension: int = _DIMENSION, seed: Seed = 0
) -> Construction:
    """One weight in noise of rate `spread`, against `spread` weights in rate 1 (Section 9)."""
    one, many = _supports(spread, dimension, seed)
    x = laws.poisson(1)
    return Construction(
        Model(one, (x,), laws.poisson(spread)),
        Model(many, (x,), laws.poisson(1)),
        f"The noise must be known: both sides' labels are poisson({spread + 1}).",
    )


def gaussian_x(
    *, noise_sd: float = 0.5, spread: int = _SPREAD, dimension: int = _DIMENSION, seed: Seed = 0
) -> Construction:
    """One weight against `spread` equal weights of the same norm, for Gaussian x (Section 10)."""
    lesson = "x must not be Gaussian: the labels then depend on the norm of w alone."
    return _equal_norms(laws.normal(1), noise_sd, *_supports(spread, dimension, seed), lesson)


def nearly_gaussian_x(
    gamma: float = 0.001,
    *,
    noise_sd: float = 0.5,
    spread: int = _SPREAD,
    dimension: int = _DIMENSION,
    seed: Seed = 0,
) -> Construction:
    """As `gaussian_x`, but each coordinate is ±1 with probability `gamma` (Section 11).

    Unlike the other three, these sides do differ, and enough labels tell them apart.
    """
    x = laws.nearly_gaussian(gamma)
    lesson = f"Nearly Gaussian x is costly: the fourth cumulants differ by under {2 * gamma:g}."
    return _equal_norms(x, noise_sd, *_supports(spread, dimension, seed), lesson)


def _equal_norms(
    x: Law, noise_sd: float, one: np.ndarray, many: np.ndarray, lesson: str
) -> Construction:
    noise = laws.normal(noise_sd)
    return Construction(
        Model(one, (x,), noise), Model(many / math.sqrt(many.sum()), (x,), noise), lesson
    )


def _supports(spread: int, dimension: int, seed: Seed) -> tuple[np.ndarray, np.ndarray]:
    """Return a vector with a single 1 and a vector with `spread` of them, at random places."""
    spread = checks.whole_number(
        "spread", spread, 2, checks.whole_number("dimension", dimension, 2)
    )
    rng = np.random.default_rng(seed)
    one, many = ((rng.permutation(dimension) < size).astype(float) for size in (1, spread))
    return one, many


def _one_or_all(candidates: tuple[Law, ...]) -> Law | tuple[Law, ...]:
    distinct = tuple(dict.fromkeys(candidates))
    return distinct[0] if len(distinct) == 1 else distinct
