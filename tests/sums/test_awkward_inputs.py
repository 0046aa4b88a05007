"""Inputs on which moment libraries commonly fail, through the host path and the traced one."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsparse as js
from tests.reference import assert_moments_match

jit_update, jit_merge = jax.jit(js.update), jax.jit(js.merge)
both_updates = pytest.mark.parametrize("update", [js.update, jit_update], ids=["host", "jit"])
both_merges = pytest.mark.parametrize("merge", [js.merge, jit_merge], ids=["host", "jit"])
FIVE = np.array([1.0, 2, 3, 4, 10])


@pytest.mark.parametrize("offset", [0, 1e6, 1e9, 1e15])
def test_float64_offset(offset):
    for sums in js.accumulate(FIVE + offset), js.update(js.init(), FIVE + offset):
        np.testing.assert_allclose(js.cumulants(sums)[1:5], [4 + offset, 10, 36, -21.2], rtol=1e-11)


def test_the_offset_defeats_the_plain_formula():
    assert abs(np.mean((FIVE + 1e9) ** 2) - np.mean(FIVE + 1e9) ** 2 - 10) > 1


def test_offsets_survive_a_trace():
    as_int32 = jit_update(js.init(4), (FIVE + 1e9).astype(np.int32))
    as_constant = jax.jit(lambda sums: js.update(sums, FIVE + 1e9))(js.init(4))
    with jax.enable_x64(True):
        as_float64 = jit_update(js.init(4), FIVE + 1e9)
    for sums in as_int32, as_constant, as_float64:
        assert {leaf.dtype.itemsize for leaf in jax.tree.leaves(sums)} == {4}
        np.testing.assert_allclose(js.cumulants(sums)[2:], [10, 36, -21.2], rtol=1e-5)


@both_updates
@pytest.mark.parametrize("size", [5e-5, 1e-28, 3e38])
def test_no_absolute_epsilon(update, size):
    cumulants = js.cumulants(update(js.init(4), np.array([0, 0, 0, 0, size], np.float32)))
    assert cumulants[4] / cumulants[2] ** 2 == pytest.approx(0.25, rel=1e-4)


@both_updates
def test_constant_labels(update):
    cumulants = js.cumulants(update(js.init(4), np.array([1.1] * 7)))
    assert cumulants[1] == pytest.approx(1.1)
    assert cumulants[2:].tolist() == [0, 0, 0]


@both_updates
def test_narrow_integers_do_not_overflow(update):
    int8 = update(js.init(4), np.array([100, -100, 100, -100], np.int8))
    assert js.cumulants(int8)[4] == pytest.approx(-2e8, rel=1e-6)
    int16 = update(js.init(10), np.array([30000, -30000], np.int16))
    assert js.moments(int16)[10] == pytest.approx(5.9049e44, rel=1e-6)


@both_updates
@pytest.mark.parametrize("first", ["constant", "tiny", "single"])
def test_an_odd_first_batch(update, first):
    rest = np.random.default_rng(0).normal(5, 2, (4, 256)).astype(np.float32)
    head = {"constant": np.full_like(rest[0], 7), "tiny": rest[0] * 1e-6, "single": rest[0, :1]}
    batches = [head[first], *rest]
    for ordered in batches, batches[::-1]:
        sums = js.init()
        for batch in ordered:
            sums = update(sums, batch)
        assert_moments_match(js.moments(sums), np.concatenate(batches))


@pytest.mark.parametrize("head", [np.zeros, lambda n: np.linspace(0, 1e-6, n)])
def test_an_odd_start_of_a_long_stream(head):
    rest = np.random.default_rng(0).normal(1000, 200, 200_000)
    labels = np.concatenate([head(5000), rest]).astype(np.float32)
    assert_moments_match(js.moments(js.accumulate(labels)), labels)


@both_merges
def test_counts_past_32_bits(merge):
    sums = js.update(js.init(4), [3.0])
    for _ in range(32):
        sums = merge(sums, sums)
    assert sums.count == jax.device_put(jax.device_get(sums)).count == 4_294_967_296
    assert js.cumulants(sums)[1:3].tolist() == [3, 0]


@both_updates
def test_counts_past_24_bits(update):
    sums = js.accumulate(np.ones(2**24, np.float32))
    assert update(sums, np.ones(1, np.float32)).count == 16_777_217


def test_a_million_updates_of_one_label():
    step = lambda _, sums: js.update(sums, jnp.float32(0.1))  # noqa: E731
    sums = jax.lax.fori_loop(0, 1_000_000, step, js.init(2))
    assert sums.count == 1_000_000
    assert js.cumulants(sums)[1] == np.float32(0.1)


@both_merges
def test_merging_empty_states(merge):
    sums = merge(merge(js.init(4), js.init(4)), js.accumulate([1, 2, 3], 4))
    np.testing.assert_allclose(js.cumulants(merge(sums, js.init(4)))[1:3], [2, 2 / 3], rtol=1e-6)


@both_merges
def test_merging_different_frames(merge):
    rng = np.random.default_rng(1)
    parts = [rng.normal(-300, 0.01, 500), rng.normal(40, 90, 2000), np.full(3, 1e3)]
    a, b, c = (js.accumulate(part) for part in parts)
    assert_moments_match(js.moments(merge(merge(a, b), c)), np.concatenate(parts))


def test_floats_of_eight_bits_on_the_host():
    labels = (np.arange(40_000) % 7).astype(jnp.float8_e5m2)
    assert_moments_match(js.moments(js.accumulate(labels, 4)), labels.astype(float))


def test_merging_unlike_states_names_both():
    with pytest.raises(ValueError, match=r"order 4 .* order 6"):
        js.merge(js.init(4), js.init(6))
    with pytest.raises(ValueError, match=r"shape \(2,\) .* shape \(3,\)"):
        js.merge(js.init(4, (2,)), js.init(4, (3,)))


@pytest.mark.parametrize("length", [10, 200_000])
def test_non_finite_labels(length):
    labels = np.random.default_rng(2).normal(size=length).astype(np.float32)
    places = [length // 2 + 1, length - 2]
    labels[places] = np.nan, -np.inf
    with pytest.raises(ValueError, match=f"2 labels are NaN.* position {places[0]:,} "):
        js.accumulate(labels)
    sums = js.accumulate(labels, nan_policy="omit")
    assert (sums.count, sums.non_finite) == (length - 2, 2)
    assert_moments_match(js.moments(sums), np.delete(labels, places))


def test_non_finite_labels_are_counted_under_jit():
    batch = np.arange(256, dtype=np.float32)
    sums = jit_update(js.init(), batch.copy())
    batch[[71, 200]] = np.nan
    sums = jit_update(jit_update(sums, batch), batch)
    with pytest.raises(ValueError, match=r"4 labels are NaN.* position 327 "):
        js.moments(sums)
    assert np.isfinite(js.moments(sums, nan_policy="omit")).all()


def test_shards_with_omitted_labels():
    shards = [js.accumulate(s, nan_policy="omit") for s in ([1, np.nan, np.nan], [2, 3, 4])]
    assert js.cumulants(js.merge(*shards))[1] == 2.5


@both_updates
def test_masked_labels_have_no_effect(update):
    labels = np.array([1, np.nan, 2, 1e30, 3], np.float32)
    sums = update(js.init(4), labels, np.array([True, False, True, False, True]))
    assert (sums.count, sums.non_finite) == (3, 0)
    np.testing.assert_allclose(js.cumulants(sums)[1:3], [2, 2 / 3], rtol=1e-6)


@pytest.mark.parametrize("length", [10, 200_000])
def test_masked_arrays(length):
    labels = np.random.default_rng(3).normal(size=length).astype(np.float32)
    labels[::3] = np.nan
    masked = np.ma.masked_invalid(labels)
    for source in masked, np.array_split(masked, 5):
        assert_moments_match(js.moments(js.accumulate(source)), masked.compressed())


def test_compilations_are_few(caplog):
    rng = np.random.default_rng(4)
    labels = rng.normal(size=600_000).astype(np.float32)

    def compilations(run):
        caplog.clear()
        with jax.log_compiles():
            run()
        return sum(record.getMessage().startswith("Compiling") for record in caplog.records)

    def in_a_users_jit():
        sums, padded = js.init(5), np.resize(labels[:10_000], (40, 256))
        for batch, mask in zip(padded, np.arange(40 * 256).reshape(40, 256) < 10_000, strict=True):
            sums = jit_update(sums, batch, mask)
        assert sums.count == 10_000

    assert compilations(in_a_users_jit) == 1
    even = np.split(labels[:10_000], range(256, 10_000, 256))
    assert compilations(lambda: js.accumulate(even, 5)) <= 1
    ragged = np.split(labels, np.sort(rng.integers(len(labels), size=200)))
    assert 1 <= compilations(lambda: js.accumulate(ragged, 5)) <= 4


def test_nothing_of_the_callers_changes():
    labels = np.random.default_rng(5).normal(1e9, 1, 200_000)
    before, x64 = labels.copy(), jax.config.jax_enable_x64
    js.cumulants(js.update(js.accumulate(labels), labels))
    assert jax.config.jax_enable_x64 == x64
    assert np.array_equal(labels, before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: js.accumulate(np.array([1j, 2])), "real numbers.*complex"),
        (lambda: js.update(js.init(), np.array(["a"])), "real numbers.*U1"),
        (lambda: js.accumulate([]), "empty"),
        (lambda: js.accumulate(iter([])), "empty"),
        (lambda: js.accumulate([1.0], order=33), "order.*2 to 32.*33"),
        (lambda: js.accumulate([1.0], nan_policy="skip"), "'raise' or 'omit'.*'skip'"),
        (lambda: js.accumulate([1.0], bounds=(2, 1)), r"low < high, got \(2, 1\)"),
        (lambda: js.accumulate(np.zeros((2, 200_000))), "limit is 0.875 GiB.*groups=1"),
        (lambda: js.update(js.init(shape=3), np.zeros((2, 4))), r"\(n, 3\), got \(2, 4\)"),
        (lambda: js.accumulate([0, 1e300]), "1e\\+300.*larger unit"),
        (lambda: js.accumulate([0, 1e-50]), "1e-50.*smaller unit"),
        (lambda: js.accumulate(2**62 + np.arange(3)), "common offset"),
        (lambda: js.update(js.init(), [1.0, 2.0], where=[1, 0]), "booleans"),
        (lambda: js.update(js.init(), [1.0, 2.0], where=[True] * 3), r"\(2,\).*got \(3,\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
