import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxsparse as js
from jaxsparse import laws

SIGNS = {"x": laws.rademacher(), "noise": laws.zero()}


def population(weights, values=(-1, 1)):
    """Every x once, so that the sample's moments are the true ones."""
    return np.array(list(itertools.product(values, repeat=len(weights)))) @ weights


def sums_of(labels, **options):
    return js.accumulate(labels, order=8, **options)


@given(
    st.lists(st.floats(0.05, 1), min_size=1, max_size=7),
    st.sampled_from([1e-12, 1.0, 1e12]),
    st.sampled_from([0, 1e4]),
)
def test_exact_moments_give_the_true_figures_at_any_scale(weights, scale, offset):
    w = np.array(weights)
    found = js.sparsity_estimate(sums_of((population(w) + offset) * scale), **SIGNS)
    assert found.effective_sparsity == pytest.approx((w @ w) ** 2 / (w**4).sum(), rel=1e-3)
    assert found.norm / scale == pytest.approx(np.linalg.norm(w), rel=1e-5)
    assert found.magnitudes[0] / scale == pytest.approx((w**8).sum() ** (1 / 8), rel=5e-3)
    assert (np.diff(found.magnitudes) <= 0).all()


def test_noise_that_is_not_gaussian_and_a_skewed_x_are_taken_out():
    labels = np.add.outer(population([1.0, -0.5, 0.25], (0, 0, 0, 1)), [-0.3, 0.3]).ravel()
    found = js.sparsity_estimate(
        sums_of(labels), x=laws.bernoulli(0.25), noise=laws.discrete([-0.3, 0.3])
    )
    assert found.effective_sparsity == pytest.approx(1.3125**2 / 1.06640625, rel=1e-4)
    np.testing.assert_allclose(found.magnitudes[:2], [1, 0.5], atol=0.02)


def test_a_vanishing_fourth_cumulant_is_stepped_over():
    labels = population([2.0, 2.0, 2.0], (-1, 0, 0, 0, 0, 1))
    x = laws.discrete([-1, 0, 0, 0, 0, 1])
    found = js.sparsity_estimate(sums_of(labels), 1, x=x, noise=laws.zero())
    assert found.effective_sparsity == pytest.approx(3, rel=1e-4)


def test_channels_agree_with_jit_and_vmap():
    weights = np.array([[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 1.0]]).T
    labels = population(weights)
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *map(sums_of, labels.T))
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        channels = js.sparsity_estimate(sums_of(labels), **SIGNS)
        mapped = jax.jit(jax.vmap(lambda sums: js.sparsity_estimate(sums, **SIGNS)))(stacked)
    for found in (channels, mapped):
        np.testing.assert_allclose(found.effective_sparsity, [1, 2, 4], rtol=1e-4)
        assert found.magnitudes.shape == (3, 3)


def test_degenerate_labels_give_no_number_that_misleads():
    assert all(np.isnan(field).all() for field in js.sparsity_estimate(js.init(8), **SIGNS))
    for labels, noise in [([3.0] * 4, laws.zero()), ([-1, 1], laws.normal(2))]:
        found = js.sparsity_estimate(sums_of(labels), x=laws.rademacher(), noise=noise)
        assert np.isnan(found.effective_sparsity)
        assert found.norm == 0
        assert not found.magnitudes.any()
    heavy_tailed = sums_of([-1] + [0] * 10 + [1])
    assert js.sparsity_estimate(heavy_tailed, **SIGNS).effective_sparsity == np.inf


def test_a_nan_label_shows_unless_it_is_omitted():
    sums = js.update(js.init(8), [-1, 1, np.nan])
    assert all(np.isnan(field).all() for field in js.sparsity_estimate(sums, **SIGNS))
    found = js.sparsity_estimate(sums, **SIGNS, nan_policy="omit")
    assert found.effective_sparsity == pytest.approx(1)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"k": 4}, ValueError, "at most 3 magnitudes"),
        ({"x": laws.normal(1)}, ValueError, "Gaussian"),
        ({"noise": 0.5}, TypeError, "noise must be a law"),
        ({"sums": np.ones(4)}, TypeError, "expected PowerSums"),
    ],
)
def test_bad_arguments_are_named(change, error, message):
    with pytest.raises(error, match=message):
        js.sparsity_estimate(**{"sums": js.init(8)} | SIGNS | change)
