"""Sums by class equal those of channels with masks, on the host and under a trace."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsparse as js
from jaxsparse.sums import picking
from tests.reference import assert_moments_match
from tests.sums.streams import assert_same_state

by_class = jax.jit(lambda sums, labels, where, ids: js.update(sums, labels, where, by=ids))


@pytest.mark.parametrize(
    ("length", "shape", "classes", "dtype", "groups", "mask"),
    [
        (30_001, (), 5, "f4", 64, "rows"),
        (300_001, (), 2, "f4", 64, None),
        (3001, (), 20, "f4", 64, "rows"),
        (3001, (70,), 2, "i2", 64, None),
        (3001, (7, 5), 3, "f4", 1, "labels"),
        (9000, (), 300, "f8", 2, None),
    ],
)
def test_classes_are_masked_channels(length, shape, classes, dtype, groups, mask):
    rng = np.random.default_rng(length)
    ids = rng.integers(classes - 1, size=length)  # the last is empty
    labels = (rng.gamma(3, 10, (*shape, length)) + 100 * ids).astype(dtype)
    labels = np.moveaxis(labels, -1, 0).copy()
    if dtype == "f4":
        labels[length // 2] = np.nan
    where = (rng.random(labels.shape) if mask == "labels" else rng.random(length)) < 0.7
    where = where if mask else np.ones(length, bool)
    own = (ids[:, None] == np.arange(classes)).reshape(length, classes, *[1] * len(shape))
    own = own & where.reshape(where.shape + (1,) * (labels.ndim - where.ndim))[:, None]
    empty = js.init(4, (classes, *shape), groups)
    expected = js.update(empty, np.broadcast_to(labels[:, None], (length, classes, *shape)), own)
    first = js.update(empty, labels[:9], where[:9], by=ids[:9])
    rest = labels[9:], where[9:] if mask else None
    assert_same_state(js.update(first, *rest, by=ids[9:]), expected)
    with jax.enable_x64(dtype == "f8"):
        assert_same_state(by_class(first, *rest, ids[9:]), expected)


@pytest.mark.parametrize("layout", ["offset", "columns", "reversed", "swapped", "fortran"])
def test_wide_rows_in_any_layout_and_many_windows(layout, monkeypatch):
    monkeypatch.setattr(picking, "_MOST_ROWS", 1024)
    rng = np.random.default_rng(1)
    whole = rng.gamma(2, 99, (9001, 81)).astype(np.int16)
    labels = {
        "offset": whole.ravel()[5:-76].reshape(-1, 81),
        "columns": whole[:, 8:],
        "reversed": whole[::-1],
        "swapped": whole.astype(">i2"),
        "fortran": np.asfortranarray(whole),
    }[layout]
    ids = rng.random(len(labels)) < 0.2
    found = js.moments(js.accumulate(labels, 3, 1, by=ids))
    assert_moments_match(found[0], labels[~ids])
    assert_moments_match(found[1], labels[ids])


def test_classes_far_apart_a_glitch_and_bounds():
    rng = np.random.default_rng(2)
    ids = rng.integers(3, size=50_000)
    labels = (rng.normal(size=50_000) * np.array([1e-12, 1, 1e9])[ids] + 1e4 * ids).astype("f4")
    labels[np.argmax(ids == 0)] = 1
    for sums in js.accumulate(labels, 8, by=ids), by_class(js.init(8, 3), labels, None, ids):
        for number, found in enumerate(js.moments(sums)):
            assert_moments_match(found, labels[ids == number])
    sums = js.accumulate(labels, 8, by=ids, bounds=(-1, 1e4))
    assert sums.dropped.tolist() == np.bincount(ids[(labels < -1) | (labels > 1e4)]).tolist()


def test_the_position_of_a_nan_counts_the_rows_of_all_classes():
    labels, ids = np.ones((40_000, 2), "f4"), np.arange(40_000) % 3
    labels[33_334, 1] = np.nan
    with pytest.raises(ValueError, match="position 33,334 of channel 1, 1 "):
        js.accumulate(labels, 2, by=ids)


@pytest.mark.parametrize("dtype", ["f4", "i2", jnp.float4_e2m1fn])  # by masks, and by sorting
def test_a_traced_row_without_a_class_is_not_lost_in_silence(dtype):
    labels, empty = np.arange(6).astype(dtype), js.init(2, 2, groups=1)
    for stray in -1, 2:
        ids = np.array([0, 1, 0, stray, 1, 1])
        with pytest.raises(ValueError, match=r"position 3 .* no proper class"):
            js.moments(by_class(empty, labels, ids > -9, ids))
        assert by_class(empty, labels, ids != stray, ids).non_finite.tolist() == [0, 0]
        with pytest.raises(ValueError, match=f"row 3 .* is {stray}"):
            js.update(empty, labels, by=ids)
    with pytest.raises(ValueError, match="a first axis of classes"):
        js.update(js.init(), labels, by=ids)


@pytest.mark.parametrize("classes", [2, 20])
def test_gradients_reach_only_the_rows_of_their_class(classes):
    def variance(labels):
        sums = js.update(js.init(2, classes, 1), labels, by=jnp.array([1, 0, 1, 1, 0, 1]))
        return js.cumulants(sums)[1, 2]

    found = jax.jit(jax.grad(variance))(jnp.array([0.0, 5, 1, 2, 9, 7]))
    np.testing.assert_allclose(found, [-1.25, 0, -0.75, -0.25, 0, 2.25], atol=1e-6)


def test_classes_turn_with_the_axes_of_the_batch():
    ids, empty = np.array([[0, 0, 1], [1, 0, 1]]), js.init(2, 2, groups=1)
    for axis in (1, 0), (0, 1), None:
        assert js.cumulants(js.update(empty, 10.0 * ids, axis=axis, by=ids))[:, 1].tolist() == [
            0,
            10,
        ]
        assert js.describe(10.0 * ids, axis, by=ids).mean.tolist() == [0, 10]
    with pytest.raises(ValueError, match=r"the shape \(2, 3\) of the axes"):
        js.update(empty, 10.0 * ids, axis=None, by=ids.T)


def test_a_few_columns_of_a_recording_past_the_reach_of_int32(tmp_path):
    recording = np.memmap(tmp_path / "sparse", np.int8, "w+", shape=(4000, 600_000))
    labels, ids = recording[:, 100:110], np.arange(4000) % 2
    labels[:] = (
        np.random.default_rng(3).integers(-99, 99, labels.shape) * np.linspace(0, 1, 4000)[:, None]
    )
    assert_moments_match(js.moments(js.accumulate(labels, 2, 1, by=ids))[1], labels[1::2])
