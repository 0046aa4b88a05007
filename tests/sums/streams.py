"""Seeded streams of three kinds, and what it means for two states of one stream to agree."""

import numpy as np

import jaxsparse as js
from jaxsparse import laws, simulate
from jaxsparse.sums.state import unpack

KINDS = "continuous", "rounded", "integer"
SHORT, LONG = 20_013, 300_027  # either side of the size from which a traced step guesses its frame


def stream(kind, length, seed):
    """Return labels with a few NaN where the dtype has it, a mask, and the question to ask."""
    rng = np.random.default_rng(seed)
    weights = [[0.8, 0.6], [0.5] * 4, [1.0]][rng.integers(3)]
    unit = 40.0 if kind == "integer" else 10.0 ** rng.integers(-6, 7)
    labels = simulate.labels(weights, length, noise=laws.normal(0.5), seed=rng) + rng.normal(0, 30)
    labels = (np.round(labels * 4) / 4 if kind == "rounded" else labels) * unit
    labels = np.rint(labels).astype(np.int16) if kind == "integer" else labels.astype(np.float32)
    if kind != "integer":
        labels[rng.integers(length, size=rng.integers(3))] = np.nan
    where = rng.random(length) < rng.choice([0.7, 2])
    question = {"x": laws.rademacher(), "noise": laws.normal(0.5 * unit), "nan_policy": "omit"}
    return labels, where, question


def assert_same_state(found, expected):
    a, b = unpack(found), unpack(expected)
    for field in "seen", "tallies", "peaks", "head", "rounding", "scale":
        np.testing.assert_array_equal(getattr(a, field), getattr(b, field), err_msg=field)
    for field in "count", "low", "high":
        np.testing.assert_array_equal(getattr(a.totals, field), getattr(b.totals, field), field)
    sd, rounding = b.totals.sd, 1e-5 * b.totals.sd + 2.0**-23 * abs(b.centre)
    for one, other in (a.centre, b.centre), (a.totals.mean, b.totals.mean), (a.totals.sd, sd):
        assert np.all(abs(one - other) <= rounding)
    # Each group's Σ z^l, beside the most that rounding the centre and the sum can move it.
    orders = np.arange(1, a.order + 1).reshape(-1, *[1] * (b.sums.ndim - 1))
    squares = np.concatenate([b.tallies[:1], b.sums[1::2]])  # Σ z^0, Σ z², ...
    sizes = np.sqrt(squares[:-1] * squares[1:]), squares[1:]
    absolute = np.stack(sizes, axis=1).reshape(b.sums.shape)  # at least Σ |z|^l
    lower = np.concatenate([b.tallies[:1], absolute[:-1]])
    moved = orders * lower * abs(a.centre - b.centre) / b.scale
    assert np.all(abs(a.sums - b.sums) <= 4e-6 * absolute + 1.01 * moved)


def assert_same_verdict(found, expected, question):
    a, b = (js.sparsity_test(sums, 2, **question) for sums in (found, expected))
    assert a.verdict == b.verdict != "misfit"
    np.testing.assert_allclose(a.interval, b.interval, atol=0.01)
