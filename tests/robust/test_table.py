"""Every kind of input, data larger than memory, and bad input."""

import re
import tracemalloc
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from jaxsparse.robust import METHODS, contaminated_sample, robust_mean
from jaxsparse.robust.table import Table
from tests.processes import started

ROWS = contaminated_sample(10_000, 16).rows


class Loader:
    """Batches through one reused buffer, in a new order on each pass if `shuffle`."""

    def __init__(self, rows, length, shuffle=False):
        self.rows, self.length, self.shuffle = rows, length, shuffle
        self.rng, self.passes = np.random.default_rng(0), 0

    def __iter__(self):
        self.passes += 1
        rows = self.rng.permutation(self.rows) if self.shuffle else self.rows
        buffer = np.empty_like(rows[: self.length])
        for start in range(0, len(rows), self.length):
            batch = buffer[: len(rows) - start]
            batch[:] = rows[start : start + self.length]
            yield batch


@given(st.integers(1, 5000), st.integers(1, 3000), st.sampled_from([0, 10**6]))
def test_blocks_and_sample_do_not_depend_on_batching(count, length, memory):
    rows = ROWS[:count, :2]
    table = Table(Loader(rows, length), None, memory)
    np.testing.assert_array_equal(table.columns(), rows)
    np.testing.assert_array_equal(table.sample, Table(rows, None, None).sample)


def test_the_sample_covers_sorted_data():
    sample = Table(Loader(np.arange(1e6), 30_000), None, 0).sample
    assert len(np.unique(sample)) == 2048
    assert np.median(sample) == pytest.approx(5e5, rel=0.08)


@pytest.mark.parametrize(
    "settings",
    [{}, {"covariance": 1.0}, *({"method": m} for m in ("mean", "median", "geometric-median"))],
)
def test_repeated_passes_give_the_same_answer(settings):
    loader = Loader(ROWS, 777)
    streamed, whole = robust_mean(loader, memory=100_000, **settings), robust_mean(ROWS, **settings)
    assert loader.passes > 1
    np.testing.assert_allclose(streamed.mean, whole.mean, atol=1e-12)
    np.testing.assert_array_equal(streamed.weights, whole.weights)


def test_many_blocks_in_bounded_memory(monkeypatch):
    """Sorted by a column, with the bad rows all in the last blocks."""
    monkeypatch.setattr("jaxsparse.robust.table._BLOCK_ROWS", 10_240)
    rows = np.random.default_rng(0).normal(size=(200_000, 16))
    rows = rows[np.argsort(rows[:, 0])]
    rows[-20_000::2, 1:] += 3
    robust_mean(ROWS)  # compiling takes memory too
    tracemalloc.start()
    try:
        result = robust_mean(Loader(rows, 3000), memory=2**20)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < rows.nbytes / 2
    assert isinstance(result.weights, np.memmap)
    np.testing.assert_allclose(
        result.mean, np.delete(rows, np.s_[-20_000::2], 0).mean(axis=0), atol=1e-3
    )


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs Linux's count of pages")
def test_weights_on_disk_do_not_stay_in_memory():
    def mapped():
        status = Path("/proc/self/status").read_text()
        return 1024 * sum(map(int, re.findall(r"Rss(?:File|Shmem):\s+(\d+)", status)))

    table, before = Table(np.zeros(2**23, np.int8), None, 0), mapped()
    weights = table.usable_weights()
    assert table.total(weights) == 2**23
    assert mapped() - before < weights.nbytes / 4


def test_a_source_that_fits_is_read_once():
    loader = Loader(ROWS, 999, shuffle=True)
    assert np.linalg.norm(robust_mean(loader).mean) < 0.07
    assert loader.passes == 1


@pytest.mark.parametrize(
    "convert", [jnp.asarray, scipy.sparse.csr_array, np.asfortranarray, lambda x: iter([x])]
)
def test_kinds_of_input(convert):
    np.testing.assert_allclose(robust_mean(convert(ROWS)).mean, robust_mean(ROWS).mean, atol=1e-3)


def test_three_devices_agree_with_one(tmp_path):
    code = (
        "import jax, jaxsparse as js; assert jax.device_count() == 3;"
        "print(*js.robust_mean(js.contaminated_sample(10_000, 16).rows).mean)"
    )
    with started("-c", code, cwd=tmp_path, environment={"JAX_NUM_CPU_DEVICES": "3"}) as process:
        out, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    np.testing.assert_allclose(np.array(out.split(), float), robust_mean(ROWS).mean, atol=1e-3)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (ROWS, {"contamination": 0.5}, "got 0.5: from a half on"),
        (ROWS, {"contamination": -0.1}, "got -0.1"),
        (ROWS, {"contamination": np.nan}, "got nan"),
        (ROWS, {"method": "mode"}, f"{', '.join(METHODS)}, got 'mode'"),
        (ROWS, {"method": "median", "covariance": 1}, "got 'median'"),
        (ROWS, {"covariance": np.eye(3)}, r"got the shape \(3, 3\)"),
        (ROWS, {"covariance": -1}, "no negative variance"),
        (ROWS[:, :2], {"covariance": [[1, 2], [2, 1]]}, "positive semi-definite"),
        (ROWS[:, :2], {"covariance": [[1, 0], [0.5, 1]]}, "symmetric"),
        (ROWS, {"method": "tukey", "memory": 1000}, "memory is 1,000"),
        (ROWS[:9, :2], {}, "at least 10 finite rows, got 9"),
        (ROWS[:2], {}, "at least 3 finite rows, got 2"),
        (ROWS[:16], {"memory": 100}, "more columns than rows needs 2,048 bytes"),
        (np.ones((3, 6145)), {"method": "tukey"}, "at most 6,144 columns"),
        (ROWS[:0], {}, "none among 0 rows"),
        (ROWS * np.nan, {}, "none among 10,000 rows"),
        (ROWS.reshape(-1, 4, 4), {}, "matrix|rows"),
        ([ROWS, ROWS[:, :3]], {}, "16"),
        (iter([ROWS]), {"memory": 1000}, "only once"),
        (Loader(ROWS, 999, shuffle=True), {"memory": 1000}, "same order"),
    ],
)
def test_bad_input(data, settings, message):
    with pytest.raises(ValueError, match=message):
        robust_mean(data, **settings)
