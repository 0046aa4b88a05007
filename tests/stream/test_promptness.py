"""Answers that must not wait for the end of a stream. Each pipe stays open until it is answered."""

import contextlib
import gzip
import itertools
import os
import threading
import time

import jax.numpy as jnp
import numpy as np
import pytest

import jaxsparse as js
from jaxsparse.store import archive

LABELS = js.simulate.labels([1, 0.1], 100_000, noise=js.laws.normal(0.5), dtype=np.float32)
TEXT = "".join(f"{label:.3f}\n" for label in LABELS).encode()
PATIENCE = 60


@pytest.fixture
def pipe(tmp_path):
    @contextlib.contextmanager
    def live(pieces, *, stays_open=True):
        def write():
            with contextlib.suppress(BrokenPipeError), path.open("wb") as stream:
                for number, piece in enumerate(pieces):
                    time.sleep(0.15 * bool(number))
                    stream.write(piece)
                    stream.flush()
                if stays_open and not answered.wait(PATIENCE):
                    gave_up.set()

        path, answered, gave_up = tmp_path / "pipe", threading.Event(), threading.Event()
        os.mkfifo(path)
        threading.Thread(target=write, daemon=True).start()
        try:
            yield path
        finally:
            answered.set()
            assert not gave_up.is_set(), "the answer came only when the pipe was closed"

    return live


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (TEXT, {}),
        (gzip.compress(TEXT), {}),
        (LABELS.tobytes() + b"\0", {"dtype": "float32"}),
    ],
    ids=["text", "gzip", "raw, paused inside a label"],
)
def test_a_verdict_from_a_pipe_that_stays_open(pipe, data, options):
    question = {"x": js.laws.rademacher(), "noise": js.laws.normal(0.5), "stop_early": True}
    with pipe([data]) as path:
        result = js.sparsity_test(path, 1, **question, **options)
    assert (result.verdict, result.stopped_early) == ("sparse", True)
    assert result.count == js.sparsity_test(LABELS, 1, **question).count


@pytest.mark.parametrize(
    ("pieces", "options", "position"),
    [
        ([b"1\nnan\n" + TEXT], {}, "1"),
        ([b"1\nnan\n" + b"2\n" * 20], {}, "1"),
        ([TEXT, b"1\n", b"inf\n"], {}, "100,001"),
        ([LABELS.tobytes(), np.float32("nan").tobytes()], {"dtype": "float32"}, "100,000"),
    ],
    ids=["long", "short", "late", "raw"],
)
def test_a_nan_in_a_pipe_that_stays_open(pipe, pieces, options, position):
    with pipe(pieces) as path, pytest.raises(ValueError, match=f"first .* at position {position} "):
        js.accumulate(path, **options)


@pytest.mark.parametrize("raw", [True, False])
def test_pauses_inside_rows_lose_nothing(pipe, raw):
    rows = np.arange(3000, dtype=">i4").reshape(-1, 3)
    data = rows.tobytes() if raw else "".join(f"{a},{b},{c}\n" for a, b, c in rows).encode()
    options = {"dtype": ">i4", "channels": 3} if raw else {"column": "*"}
    cuts = 0, 5001, 5002, 5004, 9001, 9003, None
    with pipe([data[a:b] for a, b in itertools.pairwise(cuts)], stays_open=False) as path:
        sums = js.accumulate(path, 2, **options)
    assert sums.count.tolist() == [1000] * 3
    np.testing.assert_allclose(js.cumulants(sums)[:, 1:], np.c_[rows.mean(0), rows.var(0)])


@pytest.mark.parametrize("array", [np.array, jnp.array])
def test_a_nan_in_a_slow_and_endless_iterator(array):
    def batches():
        yield from (array([1.0, 2.0]), array([np.nan, 2.0]))
        for _ in range(100 * PATIENCE):
            time.sleep(0.01)
            yield array([1.0, 2.0])
        pytest.fail("the NaN was not refused")

    with pytest.raises(ValueError, match="position 2 "):
        js.accumulate(batches())


def test_a_nan_ends_a_pass_early_and_its_checkpoint_resumes(tmp_path):
    labels = np.zeros((3, 2**22), np.float32)
    labels[0, 5] = np.nan
    with pytest.raises(ValueError, match="in the first 4,194,304 rows, 1 label is NaN"):
        js.accumulate(list(labels), 2, checkpoint=tmp_path / "run")
    sums = js.accumulate(list(labels), 2, checkpoint=tmp_path / "run", nan_policy="omit")
    assert (sums.count, sums.non_finite) == (labels.size - 1, 1)


def test_a_wide_pass_is_checkpointed_before_its_end(tmp_path):
    def stop(rows, total):
        if rows:
            raise KeyboardInterrupt

    wide = np.zeros((60_000, 4096), np.int8)
    with pytest.raises(KeyboardInterrupt):
        js.accumulate(wide, 2, checkpoint=tmp_path / "run", progress=stop)
    assert 0 < archive.read(tmp_path / "run").arrays["seen"] < len(wide) / 2
