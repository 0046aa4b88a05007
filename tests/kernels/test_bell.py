import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxsparse as js
from tests.reference import exact_cumulants, exact_moments


@given(st.lists(st.integers(-9, 9), min_size=2, max_size=8))
def test_agrees_with_exact_fractions_both_ways(values):
    moments = exact_moments(values, 10)
    cumulants = np.array(exact_cumulants(moments), float)
    moments = np.array(moments, float)
    slack = 1e-9 * max(moments[2], 1) ** (np.arange(11) / 2)
    assert np.allclose(js.moments_to_cumulants(moments), cumulants, rtol=1e-9, atol=slack)
    assert np.allclose(js.cumulants_to_moments(cumulants), moments, rtol=1e-7, atol=slack)


def test_works_under_jit_vmap_and_grad():
    poisson = jnp.array([[1.0, 1, 2, 5, 15], [1.0, 2, 6, 22, 94]])  # raw moments, rates 1 and 2
    found = jax.jit(jax.vmap(js.moments_to_cumulants))(poisson)
    np.testing.assert_allclose(found, [[0, 1, 1, 1, 1], [0, 2, 2, 2, 2]], atol=1e-5)
    fourth = jax.jit(jax.grad(lambda m: js.moments_to_cumulants(m)[4]))
    np.testing.assert_allclose(fourth(jnp.array([1.0, 0, 2, 0, 7]))[2:], [-12, 0, 1])


def test_refuses_a_scalar():
    with pytest.raises(ValueError, match="order on the last axis"):
        js.moments_to_cumulants(1.0)
