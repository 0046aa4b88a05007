"""The lean state, float64 precision, masks on a whole source, and memory."""

import functools
import tracemalloc
import types

import jax
import jax.extend
import numpy as np
import pytest

import jaxsparse as js
from jaxsparse import laws, programs
from jaxsparse.stream import batching
from tests.reference import assert_moments_match

RNG = np.random.default_rng(0)
LABELS = RNG.gamma(4, 5, 300_000).astype(np.float32)


def size(sums):
    return sum(leaf.nbytes for leaf in jax.tree.leaves(sums))


def test_a_million_lean_channels_take_under_200_bytes_each():
    assert size(js.init(4, 10**6, groups=1)) < 200 * 10**6
    with pytest.raises(ValueError, match=r"\(1000000,\) would take .* GiB.*groups=1"):
        js.init(4, 10**6)


def test_wide_traces_take_little_more_than_their_lean_state():
    traces = RNG.integers(-500, 500, (200, 100_000), dtype=np.int16)
    tracemalloc.start()
    sums = js.accumulate(traces, 6, groups=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size(sums) < 17e6
    assert peak < 110e6
    assert_moments_match(js.moments(sums)[::997], traces[:, ::997])


@pytest.mark.parametrize("groups", [1, 8])
def test_fewer_groups_give_the_same_moments_and_no_verdict(tmp_path, groups):
    whole = js.accumulate(LABELS, 8)
    js.save(tmp_path / "lean", js.accumulate(np.array_split(LABELS, 7), 8, groups))
    halves = (jax.jit(js.update)(js.init(8, (), groups), half) for half in np.split(LABELS, 2))
    for sums in js.load(tmp_path / "lean"), js.merge(*halves), js.accumulate(whole, groups=groups):
        assert (sums.groups, sums.count) == (groups, len(LABELS))
        assert_moments_match(js.moments(sums), LABELS)
        with pytest.raises(ValueError, match=f"groups={groups}.*drift, glitches"):
            js.sparsity_test(sums, 1, x=laws.rademacher(), noise=laws.normal(1))
    with pytest.raises(ValueError, match=f"in 64 groups with .* in {groups} group"):
        js.merge(whole, js.init(8, (), groups))


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.int32, jax.numpy.bfloat16, bool])
@pytest.mark.parametrize("resident", [False, True])
def test_float64_precision_for_any_dtype(monkeypatch, dtype, resident):
    labels = (LABELS > 30 if dtype is bool else LABELS * 100).astype(dtype)
    monkeypatch.setattr(batching, "on_host", lambda array: not resident)  # as on an accelerator
    sums = js.accumulate(jax.numpy.asarray(labels), 4, precision="float64")
    assert_moments_match(js.moments(sums), labels, 1e-11)
    assert sums.provenance.precision == "float64"
    assert {leaf.dtype.itemsize for leaf in jax.tree.leaves(sums)} == {4}


def test_float32_sums_do_not_pass_for_float64_ones():
    rough, precise = js.accumulate(LABELS[:999], 4), js.accumulate(LABELS[999:], 4, 64, "float64")
    assert js.merge(rough, precise).provenance.precision is None
    assert js.update(precise, LABELS[:5]).provenance.precision is None
    with pytest.raises(ValueError, match="not kept in float64"):
        js.accumulate(rough, precision="float64")


def test_float64_labels_are_summed_on_the_cpu_beside_a_tpu(monkeypatch):
    cpus, tpu = jax.local_devices(backend="cpu"), types.SimpleNamespace(platform="tpu")
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    monkeypatch.setattr(jax, "local_devices", lambda backend: cpus if backend == "cpu" else [tpu])
    labels = LABELS.astype(np.float64) + 1e9
    assert_moments_match(js.moments(js.accumulate(labels, 4)), labels, 1e-11)


def test_a_mask_for_each_row_or_label_of_a_source():
    table, where = LABELS.reshape(-1, 3), RNG.random((100_000, 3)) < 0.5
    for source in table, iter(np.array_split(table, 9)):
        sums = js.accumulate(source, 4, where=where[:, 0])
        assert_moments_match(js.moments(sums), table[where[:, 0]])
    assert js.accumulate(table, 4, where=where).count.tolist() == where.sum(axis=0).tolist()


def test_a_checkpoint_is_not_resumed_under_another_mask(tmp_path):
    js.accumulate(LABELS, 2, where=LABELS > 9, checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match=r"cannot resume.*where"):
        js.accumulate(LABELS, 2, where=LABELS > 8, checkpoint=tmp_path / "run")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": [True] * 2}, "an entry for each row.*has 2, and 3 rows"),
        ({"where": [True] * 4}, "an entry for each row.*has 4, and 3 rows"),
        ({"where": [1, 0, 1]}, "booleans"),
        ({"mask": [True] * 3}, "unknown keyword 'mask'"),
        ({"groups": 3}, "power of two from 1 to 64, got 3"),
        ({"precision": "double"}, "None or 'float64', got 'double'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        js.accumulate([1.0, 2.0, 3.0], **options)


def test_programs_for_old_widths_are_let_go(monkeypatch):
    small = functools.lru_cache(3)(programs._program.__wrapped__)
    monkeypatch.setattr(programs, "_program", small)
    backend, alive = jax.extend.backend.get_backend(), []
    for width in range(2**12, 2**12 + 12):
        js.accumulate(np.resize(LABELS, (16, width)), 2, groups=1)
        alive.append(len(backend.live_executables()))
    assert alive[-1] <= alive[4]
