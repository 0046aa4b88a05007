"""Clean data that is far from white and normal: each entry is `law(rng, shape)`."""

import numpy as np


def mixed(rng, rows, condition):
    """Rows times a random matrix with this condition number."""
    width = rows.shape[1]
    left, right = (np.linalg.qr(rng.normal(size=(width, width)))[0] for _ in range(2))
    return rows @ (left * np.geomspace(1, 1 / condition, width)) @ right


def shift_in_errors(mean, rows):
    """The most that any column's mean differs from the sample mean, in standard errors."""
    offsets = np.asarray(rows, float) - rows[0]
    error = offsets.std(axis=0) / np.sqrt(len(rows))
    return np.max(np.abs(mean - rows[0] - offsets.mean(axis=0)) / np.maximum(error, 1e-300))


def _redundant(rng, shape):
    rows = rng.normal(size=shape)
    rows[:, 1], rows[:, 2] = rows[:, 0], 1.1
    return rows


def _one_hot(rng, shape):
    share = 1 / np.arange(1, shape[1] + 1) ** 2
    return np.eye(shape[1])[rng.choice(shape[1], shape[0], p=share / share.sum())]


CLEAN = {
    "scaled, at 1e9": lambda rng, s: rng.normal(size=s) * np.geomspace(1e-2, 1e6, s[1]) + 1e9,
    "correlated": lambda rng, s: mixed(rng, rng.normal(size=s), 1e6),
    "one factor": lambda rng, s: rng.normal(size=s) + 3 * rng.normal(size=(s[0], 1)),
    "constant and duplicated": _redundant,
    "uniform": lambda rng, s: rng.random(s),
    "arcsine": lambda rng, s: rng.beta(0.5, 0.5, s),
    "exponential": lambda rng, s: rng.exponential(size=s),
    "gamma(0.2)": lambda rng, s: rng.gamma(0.2, size=s),
    "gamma(16)": lambda rng, s: rng.gamma(16, size=s),
    "normal plus exponential": lambda rng, s: rng.normal(size=s) + rng.exponential(size=s),
    "lognormal": lambda rng, s: rng.lognormal(size=s),
    "lognormal, mixed": lambda rng, s: mixed(rng, rng.lognormal(size=s), 10),
    "lognormal, one factor": lambda rng, s: rng.lognormal(rng.normal(0, 0.7, (s[0], 1)), 0.7, s),
    "Pareto(2.5)": lambda rng, s: rng.pareto(2.5, s),
    "Student(3)": lambda rng, s: rng.standard_t(3, s),
    "joint Student(3)": lambda rng, s: rng.normal(size=s) / rng.chisquare(3, (s[0], 1)) ** 0.5,
    "flags": lambda rng, s: (rng.random(s) < np.geomspace(0.001, 0.5, s[1])).astype(np.int8),
    "one-hot": _one_hot,
    "Poisson": lambda rng, s: rng.poisson(np.geomspace(0.05, 200, s[1]), s),
    "zero-inflated": lambda rng, s: rng.lognormal(size=s) * (rng.random(s) < 0.3),
}
