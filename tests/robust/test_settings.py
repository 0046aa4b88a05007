"""`robust_mean` and `count_bits` inside a program with JAX settings and shapes of its own."""

import functools
import gc

import jax
import jax.extend
import numpy as np
import pytest

import jaxsparse as js
from jaxsparse import programs
from jaxsparse.closeness import counter

SETTINGS = {
    "mesh": lambda: jax.set_mesh(jax.make_mesh((jax.device_count(),), ("data",))),
    "transfer guard": lambda: jax.transfer_guard("disallow"),
    "debug nans": lambda: jax.debug_nans(True),
}
ROWS = js.contaminated_sample(1000, 3).rows.astype(np.float32)
ROWS[0, 0] = np.nan
every_setting = pytest.mark.parametrize("setting", SETTINGS)


@every_setting
@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (ROWS, {}),
        (ROWS, {"covariance": 1}),
        (ROWS, {"method": "tukey"}),
        (ROWS, {"method": "cover"}),
        (ROWS[:990].reshape(10, -1), {}),
    ],
    ids=["filter", "known", "tukey", "cover", "wide"],
)
def test_robust_mean_under(setting, rows, options):
    rows = np.r_[rows, rows[-1:] + 1]
    expected, on_device = js.robust_mean(rows, **options).mean, jax.device_put(rows)
    with SETTINGS[setting]():
        for data in (rows, on_device):
            np.testing.assert_array_equal(js.robust_mean(data, **options).mean, expected)


@every_setting
def test_count_bits_under(setting):
    bits = np.tile(np.random.default_rng(0).random((2**10, 128)) < 0.3, (2**7, 1))  # compiled for
    expected, on_device = bits.sum(axis=0), jax.device_put(bits)
    with SETTINGS[setting]():
        for data in (bits, on_device):
            np.testing.assert_array_equal(js.count_bits(data).ones, expected)


def test_a_loader_runs_under_its_own_settings():
    seen = set()

    class Loader:
        def __iter__(self):
            seen.add(jax.config.jax_debug_nans)
            yield ROWS

    with jax.debug_nans(True):
        js.robust_mean(Loader(), memory=0)
    assert seen == {True}


def test_compiled_programs_do_not_pile_up_with_new_widths(monkeypatch):
    """`python -m bench.robust widths` measures the memory itself, over hundreds of widths."""
    bounded = functools.lru_cache(2)(programs._program.__wrapped__)
    monkeypatch.setattr(programs, "_program", bounded)
    monkeypatch.setattr(counter, "_COMPILE_VALUES", 0)
    monkeypatch.setattr(counter, "_WINDOW_VALUES", 1)
    live = []
    for width in range(11, 15):
        js.robust_mean(np.random.default_rng(0).standard_normal((100, width)), covariance=1)
        js.count_bits(np.zeros((4096, width), bool))
        gc.collect()
        live.append(len(jax.extend.backend.get_backend().live_executables()))
    assert bounded.cache_info().misses >= 8
    assert live[-1] <= live[0]
