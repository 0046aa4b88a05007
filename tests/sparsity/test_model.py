"""The candidates' moments against brute force, and their slopes against differences."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxsparse import laws
from jaxsparse.sparsity import series
from jaxsparse.sparsity.model import Model

SKEWED, NOISE = laws.bernoulli(0.3), laws.discrete([-0.2, 0.1, 0.4])


@given(st.lists(st.floats(0.05, 0.6), min_size=6, max_size=6), st.integers(0, 63))
def test_moments_agree_with_enumeration(sizes, pattern):
    model = Model(SKEWED, NOISE, 1.0, k=2)
    weights = np.array(sizes) * [1 - 2 * (pattern >> i & 1) for i in range(6)]
    one = model.candidates(weights[None] ** 2, np.sign(weights)[None], np.sum(weights**2), 0)
    bits = np.array(list(itertools.product([0, 1], repeat=6)))
    values = np.add.outer((bits - 0.3) / SKEWED.sd @ weights, [-0.3, 0, 0.3])
    chances = np.where(bits, 0.3, 0.7).prod(axis=1)[:, None] / 3
    exact = np.array([np.sum(chances * values**n) for n in range(13)])
    sizes = np.array([np.sum(chances * abs(values) ** n) for n in range(13)])
    by_products = series.times(model.signal_series(one, 12), model.noise_series(12))
    for found in model.moments(one, 12)[0][0], by_products:
        assert np.all(abs(found * series.FACTORIALS[:13] - exact) <= 1e-9 * sizes)


@pytest.mark.parametrize(("x", "k"), [(SKEWED, 2), (laws.rademacher(), 40)])
def test_slopes_agree_with_differences(x, k):
    model, rng = Model(x, NOISE, 1.0, k), np.random.default_rng(0)
    signs = rng.choice([-1.0, 1.0], (1, model.slots))
    one = model.candidates(np.ones((1, model.slots)), signs, 1, 0)
    one.parameters[:] = rng.uniform(0.002, 0.02, model.size)
    moments, log_slopes = model.moments(one, 8)
    slopes = (series.product_matrix(moments) @ log_slopes)[0]
    for index, step in enumerate(1e-6 * np.eye(model.size)):
        above, below = (
            model.moments(one._replace(parameters=one.parameters + s), 8)[0] for s in (step, -step)
        )
        np.testing.assert_allclose(
            (above - below)[0] / 2e-6, slopes[:, index], atol=1e-7, rtol=1e-5
        )
