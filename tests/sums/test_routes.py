"""Every way of summing the same labels gives the same state, and so the same verdict."""

import contextlib
import functools
from unittest import mock

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxsparse as js
from jaxsparse import laws, simulate
from tests.processes import started
from tests.sums.streams import (
    KINDS,
    LONG,
    SHORT,
    assert_same_state,
    assert_same_verdict,
    stream,
)

jit_update = jax.jit(js.update)


@jax.jit
def scanned(labels, where):
    """In batches whose ends fall on no group's."""
    batches = labels.reshape(7, -1), where.reshape(7, -1)
    return jax.lax.scan(lambda sums, own: (js.update(sums, *own), None), js.init(), batches)[0]


@contextlib.contextmanager
def traced_as(platform):
    """An accelerator's arrangement of the kernels is plain XLA, and so runs here too."""
    jax.clear_caches()
    with mock.patch("jax.default_backend", lambda: platform):
        yield
    jax.clear_caches()


@pytest.mark.parametrize("length", [SHORT, LONG])
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=4)
@given(seed=st.integers(0, 2**32), cuts=st.lists(st.integers(0, SHORT), min_size=1, max_size=4))
def test_routes_agree(tmp_path_factory, kind, length, seed, cuts):
    labels, where, question = stream(kind, length, seed)
    parts, masks = (np.split(values, sorted(cuts)) for values in (labels, where))
    folder = tmp_path_factory.mktemp("parts")
    for number, part in enumerate(parts):
        np.save(folder / f"{number}.npy", part)
    eager = js.init()
    for part, mask in zip(parts, masks, strict=True):
        eager = js.update(eager, part, mask)

    def omitting(source, **options):
        return js.accumulate(source, nan_policy="omit", **options)

    expected = omitting(labels, where=where)
    for sums in (
        omitting(str(folder / "*.npy"), where=where),
        omitting(np.ma.array(part, mask=~mask) for part, mask in zip(parts, masks, strict=True)),
        omitting(eager),
        omitting(jit_update(js.init(), labels, where)),
        omitting(scanned(labels, where)),
    ):
        assert_same_state(sums, expected)
        assert_same_verdict(sums, expected, question)
    assert_same_state(jit_update(js.init(), labels, where), eager)  # with the first NaN's place


def test_eight_devices_agree(tmp_path):
    """The number of devices is fixed at start-up, hence the process."""
    arguments = "-m", "tests.sums.sharded_program"
    with started(*arguments, cwd=tmp_path, environment={"JAX_NUM_CPU_DEVICES": "8"}) as process:
        output, errors = process.communicate()
    assert (process.returncode, output) == (0, "agreed\n"), errors


@pytest.mark.parametrize(
    ("platform", "kind", "shape", "groups"),
    [
        ("gpu", "rounded", (LONG,), 64),
        ("gpu", "integer", (LONG // 3, 3), 64),
        ("gpu", "continuous", (SHORT,), 1),
        ("tpu", "continuous", (SHORT // 3, 3), 64),
    ],
)
def test_an_accelerators_kernels_agree(platform, kind, shape, groups):
    labels, where, _ = stream(kind, np.prod(shape), 5)
    labels, where = labels.reshape(shape), where.reshape(shape)
    expected = found = js.init(6, shape[1:], groups)
    with traced_as(platform):
        update = jax.jit(functools.partial(js.update, bounds=(-3e4, 3e4)))
        for part in labels, labels[::-1], labels + labels.dtype.type(9):
            found = update(found, part, where)
    for part in labels, labels[::-1], labels + labels.dtype.type(9):
        expected = js.update(expected, part, where, bounds=(-3e4, 3e4))
    assert_same_state(found, expected)


def test_rounded_labels_are_not_taken_for_clipped_under_jit():
    model = {"x": laws.rademacher(), "noise": laws.normal(0.5)}
    labels = np.round(simulate.labels([0.8, 0.6], 100_000, **model) * 4).astype(np.float32) / 4
    one_by_one = jax.lax.scan(lambda s, y: (js.update(s, y), None), js.init(), labels)[0]
    for sums in js.accumulate(labels), jit_update(js.init(), labels), one_by_one:
        assert js.sparsity_test(sums, 2, **model).verdict == "sparse"


@pytest.mark.parametrize("case", ["glitch", "hidden", "offset", "tiny"])
def test_a_poor_guess_of_the_frame_is_made_good(case):
    """No sample of the batch shows its mean or its range."""
    rng = np.random.default_rng(3)
    labels, where = rng.choice(np.float32([-1, 1]), LONG), np.zeros(LONG, bool)
    where[200_001:200_030] = True
    if case == "glitch":
        labels[77_777], where[:] = 1e25, True
    labels = {"offset": labels + 2**23, "tiny": labels * np.float32(1e-25)}.get(
        case, labels + 50 * (case == "hidden")
    )
    expected = js.update(js.init(), labels[where].astype(np.float64))
    for update in js.update, jit_update:
        found, exact = js.moments(update(js.init(), labels, where)), js.moments(expected)
        np.testing.assert_allclose(found[2:13:2], exact[2:13:2], rtol=1e-5)
