"""Reading and differentiating sums under jit, vmap and grad, and the caller's own settings."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.test_util import check_grads
from scipy import stats

import jaxsparse as js
from tests.reference import assert_moments_match

RNG = np.random.default_rng(0)
SKEWED = RNG.gamma(4, 5, (300, 6)).astype(np.float32)


def cumulant(labels, order, groups=64, **options):
    sums = js.update(js.init(4, groups=groups), labels, **options)
    return js.cumulants(sums, nan_policy="omit")[order]


def test_moments_cumulants_and_count_under_jit_and_vmap():
    def read(sums):
        return js.moments(sums), js.cumulants(sums), sums.count

    expected = read(js.accumulate(SKEWED, 4))
    whole = jax.jit(lambda y: read(js.update(js.init(4, 6), y)))(SKEWED)
    mapped = jax.vmap(lambda y: read(js.update(js.init(4), y)), 1)(SKEWED)
    for found in whole, mapped:
        for values, exact in zip(found, expected, strict=True):
            np.testing.assert_allclose(values, exact, rtol=1e-4)


def test_a_traced_count_does_not_wrap():
    sums = js.update(js.init(), [1.0, 2.0])
    for _ in range(33):
        sums = js.merge(sums, sums)
    assert jax.jit(lambda sums: sums.count)(sums) == 2.0**34
    with jax.enable_x64(True):
        assert int(jax.jit(lambda sums: sums.count)(js.update(sums, [3.0]))) == 2**34 + 1


def test_under_jit_a_nan_or_no_label_gives_nan():
    sums = js.update(js.init(2, 3), [[1, 1, 0], [3, np.nan, 0]], [[True, True, False]] * 2)
    for policy, means in {"raise": [2, np.nan, np.nan], "omit": [2, 1, np.nan]}.items():
        found = jax.jit(functools.partial(js.cumulants, nan_policy=policy))(sums)
        np.testing.assert_array_equal(found[:, 1], means)


def test_the_gradient_of_the_variance():
    gradient = jax.grad(cumulant)(jnp.array([0.0, 1, 2, 7]), 2)
    np.testing.assert_allclose(gradient, [-1.25, -0.75, -0.25, 2.25], rtol=1e-6)


@pytest.mark.parametrize(("length", "groups"), [(50, 64), (300_000, 1)])
def test_gradients_match_those_of_the_plain_formula(length, groups):
    labels, where = np.resize(SKEWED, length) + 100, RNG.random(length) < 0.8
    labels[3] = np.nan
    kept = where & np.isfinite(labels)

    def plain(y):
        centred = y[kept] - y[kept].mean()
        return (centred**4).mean() - 3 * (centred**2).mean() ** 2

    found = jax.jit(jax.grad(lambda y: cumulant(y, 4, groups, where=where)))(labels)
    with jax.enable_x64(True):
        expected = np.asarray(jax.grad(plain)(np.nan_to_num(labels).astype(np.float64)))
    np.testing.assert_allclose(found, expected, atol=1e-4 * abs(expected).max())
    assert not np.asarray(found)[~kept].any()


def test_gradients_flow_through_scan_and_merge_to_second_order():
    def third(batches):
        step = lambda sums, y: (js.update(sums, y), None)  # noqa: E731
        sums = jax.lax.scan(step, js.init(3, groups=1), batches[1:])[0]
        return js.moments(js.merge(js.update(js.init(3, groups=1), batches[0]), sums))[3]

    batches = jnp.asarray(RNG.normal(size=(3, 4)), np.float32)
    check_grads(jax.jit(third), (batches,), 1, atol=0.02, rtol=0.02, eps=0.01)
    plain = jax.hessian(lambda y: ((y - y.mean()) ** 3).mean())(batches)
    np.testing.assert_allclose(jax.jit(jax.hessian(third))(batches), plain, atol=1e-5)


def test_a_gradient_around_vmap_of_a_batch_that_takes_the_loop():
    labels = np.random.default_rng(0).normal(size=(2, 2**18 + 1)).astype("f4")
    variances = jax.vmap(lambda y: js.moments(js.update(js.init(2, groups=1), y))[2])
    found = jax.jit(jax.grad(lambda y: variances(y).sum()))(labels)
    expected = 2 * (labels - labels.mean(axis=1, keepdims=True))
    np.testing.assert_allclose(found * labels.shape[1], expected, atol=1e-4)


def test_an_order_that_overflows_spoils_no_other_gradient():
    labels = jnp.array([0.0, 1, 2, 7]) * 1e9
    gradient = jax.grad(lambda y: js.cumulants(js.update(js.init(), y))[2])(labels)
    np.testing.assert_allclose(gradient, np.array([-1.25, -0.75, -0.25, 2.25]) * 1e9, rtol=1e-5)


def test_a_kurtosis_penalty_trains():
    def penalty(weights):
        k = js.cumulants(js.update(js.init(4, groups=1), weights, axis=None))
        return (k[4] / k[2] ** 2) ** 2

    def step(carry, _):
        updates, state = optimizer.update(jax.grad(penalty)(carry[0]), carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    weights, optimizer = jnp.asarray(RNG.laplace(size=(40, 50)), np.float32), optax.adam(0.03)
    (trained, _), _ = jax.lax.scan(step, (weights, optimizer.init(weights)), length=150)
    assert stats.kurtosis(weights, None) > 2
    assert abs(stats.kurtosis(trained, None)) < 0.2


@pytest.mark.parametrize("axis", [1, -1, (0, 1), (2, 0), None])
def test_any_axes_may_count_the_labels(axis):
    labels, where = SKEWED.reshape(30, 10, 6), RNG.random((30, 10)) < 0.8
    masked = np.ma.array(
        labels.astype(float), mask=np.broadcast_to(~where[..., None], labels.shape)
    )
    sums = js.init(2, np.shape(masked.mean(axis)), groups=1)
    update = functools.partial(js.update, axis=axis)
    for found in update(sums, labels, where), jax.jit(update)(sums, labels, where):
        assert np.array_equal(found.count, masked.count(axis))
        variances = np.ma.filled(masked.var(axis), np.nan)
        np.testing.assert_allclose(js.moments(found)[..., 2], variances, rtol=1e-5)


def test_axes_that_leave_other_channels_are_named():
    with pytest.raises(ValueError, match=r"axis=1 leaves channels of shape \(300,\).*shape \(6,\)"):
        js.update(js.init(2, 6), SKEWED, axis=1)
    with pytest.raises(ValueError, match="axis 2 is out of bounds"):
        js.update(js.init(2, 6), SKEWED, axis=2)


@pytest.mark.parametrize("offset", [1e9, 2**40])
def test_wide_constants_keep_their_digits_beside_a_traced_mask(offset):
    labels = np.array([1, 2, 3, 4, 10, 77]) + offset
    update = jax.jit(lambda sums, where: js.update(sums, labels, where))
    found = js.cumulants(update(js.init(4), np.arange(6) < 5))
    np.testing.assert_allclose(found[1:], [offset + 4, 10, 36, -21.2], rtol=1e-9)


@pytest.mark.parametrize("length", [1000, 300_000])
def test_booleans_stored_as_255(length):
    ones = np.arange(length) % 500 < 253
    labels = (ones * 255).astype(np.uint8).view(bool)
    for sums in js.accumulate(labels, 2), jax.jit(js.update)(js.init(2), labels):
        assert js.cumulants(sums)[1] == pytest.approx(0.506)
    assert js.update(js.init(2), np.ones(length, np.float32), labels).count == ones.sum()


@pytest.mark.parametrize(
    "setting", [lambda: jax.transfer_guard("disallow"), lambda: jax.debug_nans(True)]
)
def test_the_callers_guards_stop_nothing(setting):
    labels = np.resize(SKEWED, 300_000)
    labels[123_456] = np.nan
    on_device, traced = jnp.asarray(labels), jax.jit(js.update)(js.init(4), labels)
    with setting():
        found = [js.accumulate(source, 4, nan_policy="omit") for source in (labels, on_device)]
        found += [js.update(js.init(4), on_device), js.merge(js.init(4), traced)]
        moments = [js.moments(sums, nan_policy="omit") for sums in found]
        assert {sums.count for sums in found} == {299_999}
    for each in moments:
        assert_moments_match(each, np.delete(labels, 123_456))
