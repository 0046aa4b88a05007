import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import jaxsparse as js
from jaxsparse.closeness import counter
from jaxsparse.kernels.bit_counts import folded_lane_counts, lane_counts
from tests.processes import started

WIDTH = 5
SPAN = 32 * 128


def bits(rows, width=WIDTH, seed=0):
    return np.random.default_rng(seed).random((rows, width)) < np.linspace(0.05, 1, width)


def dealt_naively(rows, buckets=32):
    return np.stack([np.sum(rows[j::buckets] == 1, axis=0) for j in range(buckets)])


def assert_counts(counts, rows, buckets=32):
    assert counts.count == len(rows)
    np.testing.assert_array_equal(counts.bucket_ones, dealt_naively(rows, buckets))


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(counter, "_COMPILE_VALUES", 0)
    monkeypatch.setattr(counter, "_WINDOW_VALUES", 1)


def test_the_two_kernels_agree_and_mark_bad_values():
    rows = bits(SPAN).astype(np.float32)
    rows[70, 3], rows[33::32, 0] = 0.5, np.nan
    expected = dealt_naively(rows)
    expected[6, 3] = expected[1, 0] = -1
    shifted = jnp.asarray(np.r_[7, 7, 7, rows.ravel()], jnp.float32)
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        plain = jax.jit(lane_counts, static_argnums=1)(rows, 32)
        folded = jax.jit(folded_lane_counts, static_argnums=2)(shifted, 3, (32, WIDTH))
    np.testing.assert_array_equal(plain, expected)
    np.testing.assert_array_equal(folded, expected)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_kernel_lowers_for_accelerators(platform):
    kernel = jax.jit(lambda rows: lane_counts(rows, 32))
    exported = jax.export.export(kernel, platforms=[platform])(bits(100))
    assert exported.out_avals[0].shape == (32, WIDTH)


@pytest.mark.parametrize(
    "dtype", [bool, np.int64, np.float32, np.float64, jnp.bfloat16, ">i2", np.longdouble]
)
def test_every_dtype_counts_exactly_from_an_unaligned_start(dtype, small_windows):
    rows = bits(5 * SPAN + 80).astype(dtype)
    assert_counts(js.count_bits([rows[:3], rows[3:]]), rows)


def test_a_full_size_window_and_its_tail():
    rows = bits(36_500, 500)
    assert_counts(js.count_bits(rows), rows)
    assert_counts(js.count_bits(rows, independent=True), rows, buckets=1)


@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        lambda rows: np.repeat(rows, 2, axis=1)[:, ::2],
        lambda rows: (rows * np.uint8(255)).view(bool),
        np.ma.masked_array,
        jnp.asarray,
        sparse.csr_array,
        sparse.csc_matrix,
        sparse.coo_array,
    ],
)
def test_layouts(layout, small_windows, monkeypatch):
    monkeypatch.setattr(counter, "_SPARSE_ENTRIES", 1000)
    rows = bits(SPAN + 45)
    assert_counts(js.count_bits(layout(rows)), rows)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(0, 9000), min_size=1, max_size=5), st.booleans())
def test_batching_and_merging_equal_one_pass(cuts, independent):
    rows = bits(9000, 3)
    parts = np.split(rows, sorted(cuts))
    mixed = (sparse.csr_array(part) if i % 2 else part for i, part in enumerate(parts))
    buckets = 1 if independent else 32
    assert_counts(js.count_bits(mixed, independent=independent), rows, buckets)
    counted = [js.count_bits(part, independent=independent) for part in parts if len(part)]
    assert_counts(js.count_bits(counted), rows, buckets)


def test_a_reused_buffer_is_read_before_it_changes(small_windows):
    rows, buffer = bits(6 * SPAN), np.empty((2 * SPAN, WIDTH), bool)

    def batches():
        for part in np.split(rows, 3):
            buffer[:] = part
            yield buffer

    assert_counts(js.count_bits(batches()), rows)


def test_counts_stay_exact_past_32_bits():
    counts = js.count_bits([[1, 0]])
    for _ in range(40):
        counts = counts.merge(counts)
    assert (counts.count, counts.ones.tolist()) == (2**40, [2**40, 0])


@pytest.mark.parametrize("row", [SPAN + 17, 2 * SPAN + 3], ids=["kernel", "tail"])
@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (np.uint8, 2),
        (np.int64, -1),
        (np.int64, 2**32 + 1),
        (np.float32, 0.5),
        (np.float32, np.nan),
        (np.float64, 1 + 1e-12),
    ],
)
def test_a_non_binary_value_is_named_with_its_place(dtype, value, row, small_windows):
    rows = bits(2 * SPAN + 9).astype(dtype)
    rows[row, 2] = value
    for source in (rows, sparse.csr_array(rows)):
        with pytest.raises(ValueError, match=f"got {value} in row {row:,}, column 2"):
            js.count_bits(source)


def test_sparse_duplicates_add_up_and_stored_zeros_do_not_count():
    doubled = sparse.csr_array(([1, 1], [1, 1], [0, 2]), shape=(1, 3))
    with pytest.raises(ValueError, match="got 2 in row 0, column 1"):
        js.count_bits(doubled)
    stored = sparse.csr_array(([1, 0], [0, 2], [0, 2]), shape=(1, 3))
    assert js.count_bits(stored).ones.tolist() == [1, 0, 0]
    assert (doubled.nnz, stored.nnz) == (2, 2)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.ma.masked_equal([[0, 1], [1, 9]], 9), "a missing value in row 1, column 1"),
        ([np.zeros((2, 3)), np.zeros((2, 4))], r"\(4,\).*\(3,\)"),
        (np.zeros((2, 3, 4)), r"\(rows, columns\), got \(2, 3, 4\)"),
        (list(np.eye(3)), "could be rows or columns"),
        (np.zeros((4, 0)), "columns.*got 0"),
        (sparse.csr_array((2, 10**9)), "columns.*got 1,000,000,000"),
    ],
)
def test_bad_sources(source, message):
    with pytest.raises(ValueError, match=message):
        js.count_bits(source)


def test_bad_counts():
    with pytest.raises(ValueError, match="between 0 and the number of rows"):
        js.BitCounts.from_totals(10, [3, 11])
    with pytest.raises(TypeError, match="integers, got 'float64'"):
        js.BitCounts.from_totals(10, [0.3, 0.1])
    with pytest.raises(ValueError, match="in 32 and in 1 bucket"):
        js.count_bits([[1]]).merge(js.BitCounts.from_totals(1, [1]))
    with pytest.raises(ValueError, match="same width, got 1 and 2"):
        js.count_bits([[1]]).merge(js.count_bits([[1, 0]]))


SEVERAL_DEVICES = """
import jax, numpy as np, pytest, jaxsparse as js
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
from jaxsparse.closeness import counter
counter._COMPILE_VALUES, counter._WINDOW_VALUES = 0, 1
rows = np.random.default_rng(0).random((20_012, 6)) < 0.3
twice = np.concatenate([rows[:5], rows])
expected = np.stack([twice[j::32].sum(axis=0) for j in range(32)])
mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ("i", "j"))
placed = [jax.device_put(rows, NamedSharding(mesh, spec)) for spec in (P("i", "j"), P("i"))]
for batch in (rows, *placed):
    assert np.array_equal(js.count_bits([rows[:5], batch]).bucket_ones, expected)
bad = rows.astype(np.float32)
bad[15_000, 4] = 3
for batch in (bad, jax.device_put(bad, NamedSharding(mesh, P("i")))):
    with pytest.raises(ValueError, match="got 3.0 in row 15,000, column 4"):
        js.count_bits(batch)
"""


def test_several_devices(tmp_path):
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4"}
    with started("-c", SEVERAL_DEVICES, cwd=tmp_path, environment=flags) as process:
        _, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
