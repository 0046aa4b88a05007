"""Truncated power series, for the moment generating functions of candidate models.

Coefficient l of a series is m_l / l!. Independent terms multiply their series.
"""

import functools
import math

import numpy as np

FACTORIALS = np.array([math.factorial(n) for n in range(65)], float)


def product_matrix(series: np.ndarray) -> np.ndarray:
    """Return the matrices that multiply a series by each of `series`."""
    gaps, below = _lags(series.shape[-1])
    return series[..., gaps] * below


def exp(series: np.ndarray) -> np.ndarray:
    """Exponentiate a batch of series that start at 0: cumulants to moments.

    This is the Bell recursion n·c_n = Σ j·K_j·c_{n−j} as one triangular solve, which is ten times
    faster than the loop for the small batches of a search.
    """
    size = series.shape[-1]
    orders, diagonal, first = _recursion(size)
    # Upper triangular, so that the solver never pivots and tiny coefficients keep their digits.
    system = diagonal - product_matrix(series * orders).swapaxes(-1, -2)
    return np.linalg.solve(system, first)[..., ::-1]


def times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.convolve(a, b)[: len(a)]


def power(series: np.ndarray, count: int) -> np.ndarray:
    """Return the series of a sum of `count` ≥ 1 independent copies."""
    if count == 1:
        return series
    half = power(times(series, series), count // 2)
    return times(half, series) if count % 2 else half


def gaussian(variance: float, order: int) -> np.ndarray:
    series = np.zeros(order + 1)
    halves = np.arange(order // 2 + 1)
    series[::2] = (variance / 2) ** halves / FACTORIALS[halves]
    return series


def moment_map(series: np.ndarray) -> np.ndarray:
    """Return the matrix that takes the moments of Y to those of Y plus this independent term."""
    factorials = FACTORIALS[: len(series)]
    return product_matrix(series) * factorials[:, None] / factorials


def covariance(moments: np.ndarray, order: int) -> np.ndarray:
    """Return the covariance of y, ..., y^order from the moments up to twice that order."""
    powers = np.arange(1, order + 1)
    return moments[powers[:, None] + powers] - moments[powers, None] * moments[powers]


@functools.cache
def _lags(size: int) -> tuple[np.ndarray, np.ndarray]:
    gaps = np.arange(size)[:, None] - np.arange(size)
    return np.maximum(gaps, 0), (gaps >= 0).astype(float)


@functools.cache
def _recursion(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    orders = np.arange(size, dtype=float)
    return orders, np.diag(np.maximum(orders, 1)[::-1]), (orders[::-1] == 0).astype(float)
