import io
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxsparse.sources import ReadOptions, expand_paths, open_source
from jaxsparse.sources.prefetch import read_ahead

pytestmark = pytest.mark.usefixtures("small_batches")
ROOT = Path(__file__).parents[2]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def files(*names):
        for name in names:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text("1\n")

    return files


def test_patterns_match_in_natural_order(files):
    files("p10.csv", "p2.csv", "p1.CSV", ".p3.csv", "d/e/p4.csv")
    assert expand_paths(["*.csv"]) == ["p1.CSV", "p2.csv", "p10.csv"]
    assert expand_paths(["p10.csv", "p[12].csv"]) == ["p10.csv", "p1.CSV", "p2.csv"]
    assert expand_paths(["**/*.csv"]) == ["d/e/p4.csv", "p1.CSV", "p2.csv", "p10.csv"]


def test_brackets_in_real_names_are_not_patterns(files):
    files("run[1]/a.csv", "run1/b.csv")
    assert expand_paths(["run[1]/*.csv"]) == ["run[1]/a.csv"]


def test_no_file_is_dropped_or_counted_twice(files):
    files("a.csv", "d/b.csv")
    with pytest.raises(FileNotFoundError, match=r"no file matches '\*\.npy'"):
        expand_paths(["a.csv", "*.npy"])
    with pytest.raises(IsADirectoryError, match="'d' is a folder"):
        expand_paths(["d"])
    with pytest.raises(ValueError, match="given twice"):
        expand_paths(["*.csv", "d/../a.csv"])


@pytest.mark.skipif(os.name != "posix", reason="links need a privilege here")
def test_a_broken_link_is_an_error(files):
    Path("link.txt").symlink_to("gone.txt")
    with pytest.raises(FileNotFoundError, match=r"link\.txt"):
        expand_paths(["*.txt"])


def test_an_unreadable_folder_is_an_error(files):
    files("a/y.csv", "b/y.csv")
    Path("b").chmod(0)
    try:
        if os.access("b", os.R_OK):
            pytest.skip("this user can read any folder")
        for pattern in ("*/y.csv", "*/*.csv"):
            with pytest.raises(PermissionError):
                expand_paths([pattern])
    finally:
        Path("b").chmod(0o700)


def test_files_of_any_format_join_and_resume_anywhere(read, files):
    values = np.arange(1.0, 401)
    np.save("1.npy", values[:100])
    np.savetxt("2.txt", values[100:250])
    Path("3.csv").write_text("y\n")
    values[250:].tofile("4.bin")
    for start in (0, 99, 100, 170, 250, 399, 400):
        assert_array_equal(read("*", dtype="float64", start=start), values[start:])


def test_files_must_agree_in_their_channels(read, files):
    np.save("a.npy", np.ones((4, 2)))
    np.save("b.npy", np.ones((4, 3)))
    with pytest.raises(ValueError, match=r"b\.npy.*\(3,\).*\(2,\)"):
        read("*.npy")
    Path("a.csv").write_text("u,v\n1,2\n")
    Path("b.csv").write_text("v,u\n2,1\n")
    with pytest.raises(ValueError, match=r"b\.csv.*'v', 'u'.*'u', 'v'"):
        read("*.csv", rows=True)
    assert read("*.csv", column=["u", "v"]).tolist() == [[1, 2], [1, 2]]


def test_an_empty_file_among_several_is_reported(read, files):
    files("a.csv")
    Path("b.csv").touch()
    with pytest.warns(UserWarning, match=r"empty: 'b\.csv'"):
        assert read("*.csv").tolist() == [1]


def test_the_fingerprint_follows_the_input(files):
    def fingerprint(**options):
        return open_source("*.bin", ReadOptions(**{"dtype": "int8", **options})).fingerprint()

    Path("a.bin").write_bytes(bytes(10**6))
    seen = [fingerprint()]
    assert fingerprint() == seen[0]
    seen.append(fingerprint(dtype="int16"))
    before = Path("a.bin").stat()
    time.sleep(0.02)  # past a tick of the file system's clock
    with Path("a.bin").open("r+b") as stream:
        stream.seek(500_001 + 8192)
        stream.write(b"\1")
    os.utime("a.bin", ns=(before.st_atime_ns, before.st_mtime_ns))
    seen.append(fingerprint())
    Path("b.bin").write_bytes(bytes(2))
    seen.append(fingerprint())
    assert len(set(seen)) == 4


@pytest.fixture
def feed(monkeypatch):
    return lambda data: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


def test_standard_input(read, feed):
    values = np.random.default_rng(0).normal(size=3000).astype("float32")
    feed(values.tobytes())
    assert_array_equal(read("-", dtype="float32", start=100), values[100:])
    feed(values.tobytes()[:-1])
    with pytest.raises(ValueError, match="standard input ends 3 bytes into row 3,000"):
        read("-", dtype="float32")
    saved = io.BytesIO()
    np.save(saved, values)
    feed(saved.getvalue())
    assert_array_equal(read("-", format="npy"), values)
    feed(b"y\n1\n2\n")
    source = open_source("-")
    assert (source.length, source.repeatable, source.fingerprint()) == (None, False, None)
    assert read(source).tolist() == [1, 2]
    with pytest.raises(ValueError, match="only once"):
        read(source)


def python(code, **arguments):
    return subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, **arguments)


def test_ctrl_c_ends_a_run_whose_pipe_is_silent():
    code = """
import signal, sys
from jaxsparse.sources import ReadOptions, open_source
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    for batch in open_source("-", ReadOptions(dtype="int8")).batches():
        print(int(batch.sum()), flush=True)
except KeyboardInterrupt:
    sys.exit(7)
"""
    with python(code, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"\1" * (2**22 + 5))
        process.stdin.flush()
        assert int(process.stdout.readline()) == 2**22
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=20) == 7


def test_no_heavy_library_is_imported_for_plain_arrays():
    code = """
import sys
from jaxsparse.sources import ReadOptions
assert "numpy" not in sys.modules
from jaxsparse.sources import open_source
list(open_source(iter([[1.0]])).batches())
sys.exit(len({"jax", "pandas", "polars", "pyarrow", "h5py", "scipy", "torch"} & set(sys.modules)))
"""
    assert python(code).wait() == 0


def test_reading_runs_exactly_one_step_ahead_and_stops_when_abandoned():
    made, second, closed = [], threading.Event(), threading.Event()

    def items():
        try:
            for i in range(10):
                made.append(i)
                if i == 1:
                    second.set()
                yield i
        finally:
            closed.set()

    ahead = read_ahead(items())
    assert next(ahead) == 0
    assert second.wait(10)
    time.sleep(0.05)
    assert made == [0, 1]
    ahead.close()
    assert closed.wait(10)
