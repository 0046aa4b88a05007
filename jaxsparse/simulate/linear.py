"""Labels of a known linear model: y = offset + w·x + noise."""

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jaxsparse import checks, laws
from jaxsparse.laws import Law
from jaxsparse.laws.families import draw_atoms
from jaxsparse.laws.law import require

Seed = int | np.random.Generator | None
Draw = Callable[[np.random.Generator, int], np.ndarray]

BLOCK = 2**15  # labels drawn at a time, so that the temporaries stay in the cache
_TABLE = 2**12  # most outcomes in one look-up table of partial sums
_RADEMACHER, _ZERO = laws.rademacher(), laws.zero()


def labels(
    weights: ArrayLike,
    count: int,
    *,
    x: Law = _RADEMACHER,
    noise: Law = _ZERO,
    seed: Seed = 0,
    dust: float = 0.0,
    offset: float = 0.0,
    dtype: DTypeLike = np.float64,
) -> np.ndarray:
    """Return `count` independent labels.

    `dust` is the sum of squares of very many further tiny weights. Their terms add up to a
    Gaussian, whose mean is left out.

    >>> labels([0.8, 0.6], 1000, noise=laws.normal(0.5)).shape
    (1000,)
    """
    terms = _terms(weights, x, noise, dust, channel=False)
    return _draw(terms, _count(count), np.random.default_rng(seed), offset, dtype)


def channel(
    weights: ArrayLike,
    count: int,
    *,
    x: Law = _RADEMACHER,
    noise: Law = _ZERO,
    seed: Seed = 0,
    dust: float = 0.0,
    offset: float = 0.0,
    dtype: DTypeLike = np.float64,
) -> np.ndarray:
    """Return y[t] = offset + Σ weights[i]·x[t−i] + noise[t], for one stream of symbols x.

    Each label has the law that `labels` gives, but neighbours share symbols and so are dependent.
    """
    terms = _terms(weights, x, noise, dust, channel=True)
    return _draw(terms, _count(count), np.random.default_rng(seed), offset, dtype)


def batches(
    weights: ArrayLike,
    count: int,
    *,
    x: Law = _RADEMACHER,
    noise: Law = _ZERO,
    seed: Seed = 0,
    dust: float = 0.0,
    offset: float = 0.0,
    dtype: DTypeLike = np.float64,
    batch_size: int = 2**20,
    channel: bool = False,
) -> Iterator[np.ndarray]:
    """Yield `count` labels in batches, in bounded memory.

    If `batch_size` is a multiple of 32,768, they are the very labels that `labels` returns for
    that seed, or that `channel` returns if `channel` is true.
    """
    terms = _terms(weights, x, noise, dust, channel)
    count, size = _count(count), checks.whole_number("batch_size", batch_size, 1)
    rng = np.random.default_rng(seed)
    return (
        _draw(terms, min(size, count - start), rng, offset, dtype)
        for start in range(0, count, size)
    )


def rows(
    weights: ArrayLike,
    count: int,
    *,
    x: Law = _RADEMACHER,
    noise: Law = _ZERO,
    seed: Seed = 0,
    offset: float = 0.0,
    dtype: DTypeLike = np.float64,
) -> tuple[np.ndarray, np.ndarray]:
    """Return (x, y): `count` rows with one column for each weight, and their labels."""
    w, x, rng = _vector(weights), _known("x", x), np.random.default_rng(seed)
    y = _draw(_rest(x, noise, 0.0), _count(count), rng, offset, np.float64)
    design = np.empty((len(y), len(w)), _floating(dtype))
    step = max(1, BLOCK // len(w))
    for start in range(0, len(y), step):
        block = design[start : start + step]
        block[:] = x.sample(rng, block.shape)
    support = np.flatnonzero(w)
    return design, (y + design[:, support] @ w[support]).astype(dtype)


def distance(weights: ArrayLike, k: int, dust: float = 0.0) -> float:
    """Return the true distance from k-sparse: the share of ‖w‖ outside its k largest entries."""
    sizes = np.sort(np.abs(_vector(weights)))[::-1]
    k, dust_norm = checks.whole_number("k", k, 1), math.sqrt(_dust(dust))
    norm = math.hypot(*sizes, dust_norm)
    if not norm:
        raise ValueError("every weight is zero, so there is no distance from sparse")
    return math.hypot(*sizes[k:], dust_norm) / norm


def _draw(
    terms: list[Draw], count: int, rng: np.random.Generator, offset: float, dtype: DTypeLike
) -> np.ndarray:
    if not math.isfinite(offset):
        raise ValueError(f"offset must be a finite number, got {offset!r}")
    y = np.empty(count, _floating(dtype))
    for start in range(0, count, BLOCK):
        block = np.full(min(BLOCK, count - start), float(offset))
        for term in terms:
            block += term(rng, len(block))
        y[start : start + BLOCK] = block
    return y


def _terms(weights: ArrayLike, x: Law, noise: Law, dust: float, channel: bool) -> list[Draw]:
    taps, x = _vector(weights), _known("x", x)
    signal: list[Draw] = [_Convolution(taps, x)] if channel else _independent(taps, x)
    return signal + _rest(x, noise, dust)


def _independent(weights: np.ndarray, x: Law) -> list[Draw]:
    """Return the terms of w·x. For few values, one look-up draws the sum of many terms."""
    weights = weights[weights != 0]
    if x.atoms is None:
        return [partial(_scaled, x, weight) for weight in weights]
    values, chances = map(np.array, x.atoms)
    group = max(1, int(math.log2(_TABLE) / math.log2(len(values))))
    terms: list[Draw] = []
    for start in range(0, len(weights), group):
        part = weights[start : start + group]
        sums = reduce(np.add.outer, np.outer(part, values)).ravel()
        odds = reduce(np.multiply.outer, [chances] * len(part)).ravel()
        terms.append(partial(draw_atoms, sums, odds))
    return terms


def _rest(x: Law, noise: Law, dust: float) -> list[Draw]:
    """Return the terms for noise and dust. Gaussian noise shares one draw with the dust."""
    noise, variance = _known("noise", noise), _dust(dust) * x.variance
    shared = noise.gaussian and not noise.mean
    terms: list[Draw] = [] if shared else [noise.sample]
    if sd := math.hypot(math.sqrt(variance), noise.sd * shared):
        terms.append(partial(_gaussian, sd))
    return terms


def _scaled(x: Law, weight: float, rng: np.random.Generator, count: int) -> np.ndarray:
    return weight * x.sample(rng, count)


def _gaussian(sd: float, rng: np.random.Generator, count: int) -> np.ndarray:
    return sd * rng.standard_normal(count)


class _Convolution:
    """A stream of symbols through a filter, continued from one block to the next."""

    def __init__(self, taps: np.ndarray, x: Law) -> None:
        self.taps, self.x, self.held = taps, x, np.empty(0)

    def __call__(self, rng: np.random.Generator, count: int) -> np.ndarray:
        fresh = self.x.sample(rng, count + len(self.taps) - 1 - len(self.held))
        symbols = np.concatenate([self.held, fresh])
        self.held = symbols[count:]
        return np.convolve(symbols, self.taps, "valid")


def _vector(weights: ArrayLike) -> np.ndarray:
    w = np.asarray(weights)
    if w.ndim != 1 or not w.size or w.dtype.kind not in "biuf" or not np.isfinite(w).all():
        shown = " ".join(np.array2string(w, threshold=8).split())
        raise ValueError(f"weights must be a non-empty list of finite real numbers, got {shown}")
    return w.astype(np.float64)


def _known(name: str, law: Law) -> Law:
    if require(name, law).sd_range[0] != law.sd_range[1]:
        raise ValueError(f"to simulate, {name} must have one sd and not a range, got {law}")
    return law


def _count(count: int) -> int:
    return checks.whole_number("count", count, 0)


def _dust(dust: float) -> float:
    if not 0 <= dust < math.inf:
        raise ValueError(f"dust must be a finite number of at least 0, got {dust!r}")
    return float(dust)


def _floating(dtype: DTypeLike) -> np.dtype:
    if np.dtype(dtype).kind != "f":
        raise ValueError(f"dtype must be a float type, such as float32, got {np.dtype(dtype)}")
    return np.dtype(dtype)
