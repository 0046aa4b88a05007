"""Moments and cumulants in exact arithmetic, so that a vanishing cumulant is exactly zero."""

import math
import sys
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

Series = tuple[Fraction, ...]  # indexed by order
_SIMPLE = 10**6  # the largest denominator of a simple fraction


class Shape(NamedTuple):
    """A law up to shift and positive scale. Hashable, so laws of one shape share their tables."""

    formula: Callable[..., Sequence[Fraction | int | float]]  # (order, *parameters) -> moments
    parameters: tuple = ()


def as_written(value: float | Fraction, tolerance: float = 4 * sys.float_info.epsilon) -> Fraction:
    """Return the simple fraction within a relative `tolerance` of `value`, or else `value`.

    Probabilities of 1/6, 2/3, 1/6 make the fourth cumulant vanish. Their floats do not.
    """
    exact = Fraction(value)
    simple = exact.limit_denominator(_SIMPLE)
    return simple if abs(simple - exact) <= abs(exact) * Fraction(tolerance) else exact


def _recur(given: Sequence[Fraction], *, to_cumulants: bool) -> Series:
    """Solve m_n = κ_n + Σ_{j<n} C(n−1, j−1) κ_j m_{n−j} for the side that is not given."""
    # Scaling the variable makes every term an integer, which spares a gcd at each step.
    scale = 1
    for n, term in enumerate(given):
        scale *= (term * scale**n).denominator
    known = [int(term * scale**n) for n, term in enumerate(given)]
    found = [0 if to_cumulants else 1]
    moments, cumulants = (known, found) if to_cumulants else (found, known)
    for n in range(1, len(known)):
        lower = sum(math.comb(n - 1, j - 1) * cumulants[j] * moments[n - j] for j in range(1, n))
        found.append(known[n] - lower if to_cumulants else known[n] + lower)
    return tuple(Fraction(term, scale**n) for n, term in enumerate(found))


def from_cumulants(cumulants: Sequence[Fraction]) -> Series:
    """Return the moments that have these cumulants."""
    return _recur(cumulants, to_cumulants=False)


@lru_cache(maxsize=256)
def moments(shape: Shape, order: int) -> Series:
    """Return the central moments of orders 0 to `order`, in the shape's own scale."""
    return tuple(Fraction(term) for term in shape.formula(order, *shape.parameters)[: order + 1])


@lru_cache(maxsize=256)
def cumulants(shape: Shape, order: int) -> Series:
    """Return the cumulants of orders 0 to `order`, in the shape's own scale."""
    return _recur(moments(shape, order), to_cumulants=True)


@lru_cache(maxsize=512)
def rounded(
    series: Callable[[Shape, int], Series],
    shape: Shape,
    order: int,
    sd: float,
    dtype: np.dtype,
) -> np.ndarray:
    """Return `series` for the shape at this sd, rounded once. Terms past float64 are infinite."""
    terms = series(shape, max(order, 2))
    step = Fraction(sd) ** 2 / terms[2]
    root = Fraction(math.sqrt(1 / terms[2]))
    odd_step = (root + 1 / terms[2] / root) / 2 * Fraction(sd)  # Newton's step doubles its digits
    values = np.empty(order + 1, dtype)
    for n in range(order + 1):
        term = terms[n] and terms[n] * step ** (n // 2) * odd_step ** (n % 2)
        try:
            values[n] = dtype.type(float(term)) + float(term - Fraction(float(term)))
        except OverflowError:
            values[n] = math.inf if term > 0 else -math.inf
    return values
