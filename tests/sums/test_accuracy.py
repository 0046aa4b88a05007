"""Power sums against exact fractions, certified values and float64 references."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxsparse as js
from jaxsparse.kernels.power_sums import ROUNDING_BIAS
from jaxsparse.sums.state import unpack
from tests.reference import (
    SHARED_DATA,
    assert_moments_match,
    exact_cumulants,
    exact_moments,
    needs_outside_data,
)

RNG = np.random.default_rng(0)
SKEWED = (RNG.gamma(4, 5, 300_011) + 20).astype(np.float32)
NIST = ["Lew", "Lottery", "Mavro", "Michelso", "NumAcc1", "NumAcc2", "NumAcc3", "NumAcc4"]


@given(
    st.lists(st.integers(-1000, 1000), min_size=2, max_size=30, unique=True),
    st.sampled_from([0, 1e9]),
    st.integers(1, 29),
)
def test_cumulants_agree_with_exact_fractions(values, offset, cut):
    labels = np.array(values) / 8 + offset
    exact = np.array(exact_cumulants(exact_moments(labels, 8)), float)
    merged = js.merge(js.accumulate(labels[:cut], 8), js.update(js.init(8), labels[cut:]))
    for sums in js.accumulate(labels, 8), merged:
        error = abs(js.cumulants(sums) - exact)
        assert np.all(error[2:] <= 1e-9 * np.ptp(labels) ** np.arange(2, 9))


@needs_outside_data
@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(name):
    text = (SHARED_DATA / "nist_strd" / f"{name}.dat").read_text()
    mean, sd = (float(re.search(rf"Sample {key}.*:\s+(\S+)", text)[1]) for key in ("Mean", "St"))
    labels = np.array(re.split(r"-{5,}", text)[-1].split(), float)
    cumulants = js.cumulants(js.accumulate(labels))
    assert cumulants[1] == pytest.approx(mean, rel=1e-13)
    # NumAcc4's decimal values are themselves only this close to their float64 forms.
    assert np.sqrt(cumulants[2] * len(labels) / (len(labels) - 1)) == pytest.approx(sd, rel=1e-8)


@pytest.mark.parametrize(
    "dtype", [bool, "i1", "u2", "i4", "i8", "f2", jnp.bfloat16, ">f4", "f8", np.longdouble]
)
def test_every_real_dtype(dtype):
    labels = (SKEWED[: 2**18] > 35 if dtype is bool else SKEWED[: 2**18].clip(0, 127)).astype(dtype)
    tolerance = 1e-11 if labels.dtype.itemsize >= 8 else 1e-5
    assert_moments_match(js.moments(js.accumulate(labels, 6)), labels, tolerance)


@pytest.mark.parametrize("order", [2, 16, 32])
def test_orders(order):
    assert_moments_match(js.moments(js.accumulate(SKEWED, order)), SKEWED)


def test_alignment_changes_no_bit():
    store = np.empty(len(SKEWED) + 16, np.float32)
    results = []
    for shift in range(0, 16, 3):
        labels = store[shift : shift + len(SKEWED)]
        labels[:] = SKEWED
        results.append(js.moments(js.accumulate(labels)).tolist())
    assert all(result == results[0] for result in results)


def test_batching_changes_no_group():
    def reusing_one_buffer():
        buffer = np.empty(9973, np.float32)
        for start in range(0, len(SKEWED), len(buffer)):
            part = SKEWED[start : start + len(buffer)]
            buffer[: len(part)] = part
            yield buffer[: len(part)]

    whole, batched = js.accumulate(SKEWED), js.accumulate(reusing_one_buffer())
    np.testing.assert_allclose(js.moments(batched), js.moments(whole), rtol=1e-6)
    groups = [SKEWED[start : start + 8192] for start in range(0, len(SKEWED), 8192)]
    for sums in whole, batched:
        assert unpack(sums).tallies[0, : len(groups)].tolist() == [len(g) for g in groups]
        assert unpack(sums).peaks[1, : len(groups)].tolist() == [g.max() for g in groups]


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, jnp.asarray])
def test_channels(layout):
    scales = np.array([[1e-6, 1, 1e6], [1, -1, 3]], np.float32)
    labels = SKEWED[:300_000].reshape(-1, 2, 3) * scales
    sums = js.accumulate(layout(labels), 6)
    assert sums.count.tolist() == [[50_000] * 3] * 2
    assert_moments_match(js.moments(sums), labels)
    assert js.moments(sums.channel((0, 2))) == pytest.approx(js.moments(sums)[0, 2])


def test_bounds_drop_and_count():
    labels = SKEWED.copy()
    labels[[5, 250_000]] = 1e30, -1e4
    for sums in (
        js.accumulate(labels, bounds=(0, 1000)),
        jax.jit(lambda y: js.update(js.init(), y, bounds=(0, 1000)))(labels),
    ):
        assert (sums.count, sums.dropped) == (len(labels) - 2, 2)
        assert_moments_match(js.moments(sums), np.delete(labels, [5, 250_000]))


def test_a_glitch_is_summed_like_any_label():
    labels = SKEWED.copy()
    labels[250_000] = 1e15
    assert_moments_match(js.moments(js.accumulate(labels)), labels)


@pytest.mark.parametrize("size", [0.7, 1.0123, 1.9])
def test_rounding_bias_is_within_its_stated_bound(size):
    labels = RNG.choice(np.float32([-size, size]), 2**22)  # the worst case: errors do not cancel
    host, traced = js.accumulate(labels), jax.jit(js.update)(js.init(), labels)
    for sums in host, traced, js.update(js.init(), labels, labels < 2):
        centred = np.float64([-1, 1]) * np.float32(size) - labels.mean(dtype=np.float64)
        shares = np.array([np.mean(labels < 0), np.mean(labels > 0)])
        exact = shares @ centred[:, None] ** np.arange(2, 17, 2)
        np.testing.assert_allclose(js.moments(sums)[2::2], exact, rtol=ROUNDING_BIAS)


def test_scan_and_vmap_under_strict_promotion():
    labels = SKEWED[:30_000].reshape(3, 100, 100)

    def fold(batches):
        return jax.lax.scan(lambda sums, batch: (js.update(sums, batch), None), js.init(8), batches)

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        sums, _ = jax.jit(jax.vmap(fold))(labels)
        doubled = js.merge(sums, sums)
    assert sums.count.tolist() == [10_000] * 3
    assert_moments_match(js.moments(doubled), labels.reshape(3, -1).T)
    assert unpack(sums.channel(1)).tallies[0, :40].tolist() == [256] * 39 + [16]


@pytest.mark.parametrize(("dtype", "stride"), [("f4", 2), ("f4", 16), ("i2", 4), ("f8", 3)])
def test_a_column_is_summed_as_precisely_as_its_copy(dtype, stride):
    table = np.full((2**18 + 77, stride), 30_000, dtype)
    table[:, -1] = RNG.choice([-10_123, 10_123], len(table))
    column = table[:, -1]
    assert_moments_match(js.moments(js.accumulate(column)), column, ROUNDING_BIAS)
    column[1000] = 20_000
    screened = js.accumulate(column, bounds=(-15_000, 15_000))
    assert_moments_match(js.moments(screened), np.delete(column, 1000), ROUNDING_BIAS)


def test_rounding_of_varied_labels_is_a_tenth_of_the_bound():
    labels = (RNG.choice([-1, 1], 2**22) + RNG.normal(0.3, 0.1, 2**22)).astype(np.float32)
    for sums in js.accumulate(labels), jax.jit(js.update)(js.init(), labels):
        assert_moments_match(js.moments(sums), labels, ROUNDING_BIAS / 10)
