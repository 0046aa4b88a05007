"""What ordinary JAX programs do to a state, to its bounds and to the settings around it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxsparse as js

LABELS = np.random.default_rng(0).normal(50, 3, 1000).astype(np.float32)
UPDATES = pytest.mark.parametrize("update", [js.update, jax.jit(js.update)], ids=["eager", "jit"])


def cast(sums, dtype):
    return jax.tree.map(lambda leaf: leaf.astype(dtype) if leaf.dtype.kind != "i" else leaf, sums)


def assert_sums_of(sums, labels):
    assert sums.count == len(labels)
    expected = stats.moment(labels.astype(float), [2, 4])
    np.testing.assert_allclose(js.moments(sums)[2::2], expected, rtol=1e-5)


@UPDATES
def test_a_zeroed_state_starts_afresh(update):
    zeroed = jax.tree.map(jnp.zeros_like, js.accumulate(LABELS, 4))
    assert zeroed.count == 0
    assert_sums_of(update(zeroed, LABELS), LABELS)


@UPDATES
def test_a_widened_state_is_the_same(update):
    widened = cast(js.accumulate(LABELS[:400], 4), np.float64)
    assert_sums_of(update(widened, LABELS[400:]), LABELS)


def test_a_narrowed_state_is_refused():
    with pytest.raises(TypeError, match="cast to bfloat16"):
        js.update(cast(js.accumulate(LABELS, 4), jnp.bfloat16), LABELS)
    with pytest.raises(ValueError, match="rounded to 16 bits"):
        js.moments(cast(cast(js.accumulate(LABELS, 4), jnp.bfloat16), np.float32))


@pytest.mark.parametrize(
    ("dtype", "start", "low", "high"),
    [
        ("i4", -5, -5, -2.5),
        ("i1", -5, np.int8(-5), -2.5),
        ("i4", 2**30, 2**30 + 1, 2**30 + 4),
        ("u4", 2**30, -3, 2**30 + 4),
        ("u4", 0, -3, -1),
        ("i4", 2**31 - 11, 2.0**31, np.inf),
        ("u4", 2**32 - 11, -np.inf, np.inf),
    ],
)
def test_traced_bounds_keep_the_labels_between_them(dtype, start, low, high):
    labels = (start + np.arange(11)).astype(dtype)
    expected = sum(low <= label <= high for label in labels.tolist())

    @jax.jit
    def counts(labels, traced_low, traced_high):
        pairs = (traced_low, traced_high), (low, traced_high), (traced_low, high)
        return [js.update(js.init(2, groups=1), labels, bounds=pair).count for pair in pairs]

    assert counts(labels, low, high) == [expected] * 3
    assert js.update(js.init(2), labels, bounds=(low, high)).count == expected


def test_strict_promotion_rules_do_not_reach_the_engine():
    labels = np.tile(LABELS, 53)
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        sums = js.accumulate(labels, 5)
    assert_sums_of(sums, labels)


@UPDATES
def test_the_lowest_float_is_a_label(update):
    lowest = np.finfo(np.float32).min
    assert js.cumulants(update(js.init(4), np.full(300_000, lowest)))[1] == lowest


@UPDATES
def test_labels_of_four_bits(update):
    labels = np.arange(-8, 8).repeat(3)
    assert_sums_of(update(js.init(4), labels.astype(jnp.int4)), labels)


def test_byte_swapped_constants_under_jit():
    assert_sums_of(jax.jit(lambda sums: js.update(sums, LABELS.astype(">f4")))(js.init(4)), LABELS)
