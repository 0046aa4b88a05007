"""The host loop's windows, stages and repeats, and the kernel's fast-math, against plain NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxsparse as js
from jaxsparse.stream import batching
from jaxsparse.sums import algebra, windows
from jaxsparse.sums.state import KEPT, unpack
from tests.reference import assert_moments_match

LABELS = np.random.default_rng(0).gamma(4, 5, 300_011).astype(np.float32)


@given(
    st.integers(1, 3000),
    st.sampled_from([1, 64, 2**15]),
    st.sampled_from([1, 3, 700]),
    st.sampled_from([1, 6, 8]),
)
def test_windows_cover_the_labels_once(runs, run, channels, device_count):
    position = 77
    settings = run, channels, device_count, channels < 700, windows.WINDOW_VALUES
    for window in windows.windows(77, 77 + runs * run, *settings):
        assert window.start == position
        assert window.span % run == (window.stop - window.start) % run == 0
        assert 77 <= window.stop - window.span <= window.start
        position = window.stop
    assert position == 77 + runs * run


@pytest.mark.parametrize("strided", [False, True])
def test_a_drifting_stream_of_several_stages(strided):
    labels = np.resize(LABELS, 3 * 2**22 + 77) + np.linspace(0, 300, 3 * 2**22 + 77, dtype="f4")
    labels[9_000_001] = np.nan
    source = np.repeat(labels, 2)[::2] if strided else iter(np.array_split(labels, 1000))
    sums = js.accumulate(source, 4, nan_policy="omit")
    assert_moments_match(js.moments(sums), np.delete(labels, 9_000_001))
    groups = [np.isfinite(labels[at : at + 2**18]).sum() for at in range(0, len(labels), 2**18)]
    assert unpack(sums).tallies[KEPT, : len(groups)].tolist() == groups


@pytest.mark.parametrize("step", [1, -1])
def test_cores_that_take_windows_of_their_own(monkeypatch, step):
    labels = np.resize(LABELS, 5 * 2**19 + 77)[::step]
    labels[2_000_001] = np.nan
    monkeypatch.setattr(windows, "_OWN_THREAD_VALUES", 1)
    monkeypatch.setattr(windows, "_LAUNCH_VALUES", 1)
    sums = js.accumulate(labels, 4, nan_policy="omit")
    assert_moments_match(js.moments(sums), np.delete(labels, 2_000_001))
    assert unpack(sums).tallies[KEPT, :41].tolist() == [*[2**16] * 30, 2**16 - 1, *[2**16] * 9, 77]


@given(st.integers(2, 32), st.integers(-300, 1), st.integers(0, 99))
def test_a_shift_of_any_size_equals_that_of_the_labels(order, exponent, seed):
    z = np.random.default_rng(seed).uniform(-1, 1, (9, 3, 3))
    shifts, powers = np.array([0.7, 0, -0.9]) * 2.0**exponent, np.arange(1, order + 1)

    def sums(labels):
        return (labels[..., None] ** powers).sum(axis=0).transpose(2, 0, 1)

    found = algebra.shifted(sums(z), np.full((3, 3), 9.0), shifts)
    assert np.all(abs(found - sums(z + shifts)) <= 1e-13 * sums(abs(z) + abs(shifts)))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_fast_math_hides_no_invalid_label(bad):
    for place in 1, 2047, 262_143, 290_001, len(LABELS) - 1:
        labels = LABELS.copy()
        labels[place] = bad
        with pytest.raises(ValueError, match=f"1 label is NaN.* position {place:,} "):
            js.accumulate(labels, 4)


@pytest.mark.parametrize(("dtype", "offset"), [("f4", 2**23), ("i4", -(2**31)), ("u4", 2**32 - 3)])
def test_fast_math_keeps_a_centre_that_float32_cannot_hold(dtype, offset):
    steps = (LABELS > 15).astype(int) + (LABELS > 40)
    labels = (steps + offset).astype(dtype)
    sums = js.accumulate(labels, 4)
    assert js.cumulants(sums)[1] - offset == pytest.approx(steps.mean(), abs=1e-4)
    assert_moments_match(js.moments(sums), steps)


def test_bounds_draw_one_line_on_every_path():
    floats, integers = np.float32([0.1, 0.05, 0.2]), np.int32([0, -1, 1]) + 10**9
    for values, bounds in (floats, (0, 0.1)), (integers, (0, 10**9 + 0.5)):
        for repeats in 1, 100_000:
            assert js.accumulate(np.tile(values, repeats), 4, bounds=bounds).dropped == repeats


def test_labels_at_both_ends_of_float32():
    labels = np.where(LABELS > 30, np.float32(3e38), np.float32(-3e38))
    assert_moments_match(js.moments(js.accumulate(labels, 4)), labels)


def test_many_channels_in_blocks_with_an_invalid_label():
    labels = np.resize(LABELS, (40_001, 100))
    assert_moments_match(js.moments(js.accumulate(labels, 3)), labels)
    labels[33_333, 7] = np.inf
    with pytest.raises(ValueError, match="position 33,333 of channel 7 "):
        js.accumulate(labels, 3)


@pytest.mark.parametrize("change", ["none", "offset", "constant", "invalid"])
def test_labels_that_stay_on_their_device(monkeypatch, change):
    monkeypatch.setattr(batching, "on_host", lambda array: False)  # as on an accelerator
    labels = {"offset": LABELS.round() + 2**23, "constant": 0 * LABELS + 7}.get(change, LABELS)
    on_device = jnp.asarray(np.resize(labels, 2**19))
    on_device = on_device.at[0].set(np.nan) if change == "invalid" else on_device
    found = js.moments(js.accumulate(on_device, 4, nan_policy="omit"))
    assert_moments_match(found, np.resize(labels, 2**19)[change == "invalid" :])


def test_constant_labels_are_summed_while_tracing():
    sums = jax.jit(lambda sums: js.update(sums, LABELS))(js.init(4))
    assert_moments_match(js.moments(sums), LABELS)


def test_a_large_fortran_array_is_summed_where_it_lies():
    columns = np.stack([np.resize(LABELS, 2**23 + 77)] * 2) * np.float32([[1], [-3]])
    sums = js.accumulate(columns.T, 3)
    assert_moments_match(js.moments(sums), columns.T)
    assert unpack(sums).tallies[KEPT, :33, 1].tolist() == [2**18] * 32 + [77]
