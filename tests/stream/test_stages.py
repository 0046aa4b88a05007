"""Small batches are gathered in one stage while another core sums the last."""

import itertools
import types

import numpy as np
import pytest

import jaxsparse as js
from jaxsparse.stream import batching
from jaxsparse.sums import windows
from tests.reference import assert_moments_match

BATCH, STAGE = 1000, 2**15 + windows.NUMPY_VALUES


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Make the stages short, and let time pass only when a test says so."""
    clock = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(windows, "CACHED_VALUES", 2**15)
    monkeypatch.setattr(batching, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def in_one_buffer(labels):
    buffer = np.empty(BATCH, labels.dtype)
    for batch in labels.reshape(-1, BATCH):
        buffer[:] = batch
        yield buffer


@pytest.mark.parametrize("stages", [20, 21])
def test_a_stage_that_must_be_summed_again_is_still_whole(stages):
    labels = np.random.default_rng(0).gamma(2, size=stages * STAGE // BATCH * BATCH).astype("f4")
    labels[17 * STAGE + 5], labels[18 * STAGE + 7] = 1e9, np.nan
    sums = js.accumulate(in_one_buffer(labels), 8, nan_policy="omit")
    assert (sums.count, sums.non_finite) == (len(labels) - 1, 1)
    assert_moments_match(js.moments(sums), labels[np.isfinite(labels)])


def test_a_nan_is_refused_soon_though_the_stream_then_trickles(clock):
    labels = np.ones(66 * BATCH, "f4")
    labels[STAGE - 3] = np.nan

    def batches():
        yield from in_one_buffer(labels)
        for read in itertools.count():
            assert read < 2
            clock.now += 1
            yield labels[:1]

    with pytest.raises(ValueError, match=f"position {STAGE - 3:,} "):
        js.accumulate(batches())
