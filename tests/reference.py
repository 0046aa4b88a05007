"""Slow, plain references that share no code with the package."""

import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
needs_outside_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="no outside data")


def exact_moments(values, order):
    values = [Fraction(value) for value in np.asarray(values).tolist()]
    mean = sum(values) / len(values)
    return [sum((value - mean) ** n for value in values) / len(values) for n in range(order + 1)]


def exact_cumulants(moments):
    """Expand log(1 + u) = u − u²/2 + ... for the moment generating function 1 + u."""
    size = len(moments)
    u = [Fraction(m) / math.factorial(n) if n else 0 for n, m in enumerate(moments)]
    power, log = u, [Fraction(0)] * size
    for j in range(1, size):
        log = [a + b * Fraction((-1) ** (j - 1), j) for a, b in zip(log, power, strict=True)]
        power = [sum(power[i] * u[n - i] for i in range(n + 1)) for n in range(size)]
    return [term * math.factorial(n) for n, term in enumerate(log)]


def assert_moments_match(found, labels, tolerance=1e-5):
    """Compare with float64 central moments, relative to the absolute moment of each order."""
    centred = np.asarray(labels, np.float64)
    centred = centred - centred[0]
    centred = centred - centred.mean(axis=0)
    power = centred
    for n in range(2, found.shape[-1]):
        power = power * centred
        error = abs(found[..., n] - power.mean(axis=0))
        assert np.all(error <= tolerance * abs(power).mean(axis=0)), f"order {n}"
