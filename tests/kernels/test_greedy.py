import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxsparse.kernels.greedy import greedy_magnitudes


def power_sums(weights, order):
    return (np.asarray(weights)[..., None] ** np.arange(order + 1)).sum(axis=-2)


def test_peels_separated_weights_of_either_sign():
    found = greedy_magnitudes(power_sums([0.25, -1.0, 0.5], 40), (40, 12, 2))
    assert isinstance(found, np.ndarray)
    np.testing.assert_allclose(found, [1.0, 0.5, 0.25], rtol=1e-3)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.floats(0.01, 10), min_size=1, max_size=8))
def test_first_magnitude_brackets_the_largest_weight(weights):
    (first,) = greedy_magnitudes(power_sums(weights, 16), (16,))
    assert max(weights) * (1 - 1e-12) <= first <= max(weights) * len(weights) ** (1 / 16) + 1e-12


def test_jit_and_vmap_agree_with_numpy():
    sums = power_sums([[1.0, 0.6], [0.3, -0.7], [0.0, 0.0]], 8)
    found = jax.jit(jax.vmap(lambda p: greedy_magnitudes(p, (8, 2))))(jnp.asarray(sums))
    np.testing.assert_allclose(found, greedy_magnitudes(sums, (8, 2)), rtol=1e-5)


@pytest.mark.parametrize("orders", [(), (3,), (2, 4), (4, 4), (10,), (0,), (-2,)])
def test_refuses_bad_orders(orders):
    with pytest.raises(ValueError, match="descending even"):
        greedy_magnitudes(np.ones(9), orders)
