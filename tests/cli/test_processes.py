"""What only a real process shows: start-up, pipes, terminals, signals and hosts."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest

import jaxsparse as js
from jaxsparse.store import archive
from tests.processes import ROOT, free_address, started

ASK = ["-k", 1, "--x", "rademacher", "--noise", "normal:0.5", "--json"]


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    cache = {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))}

    def start(folder, *arguments, environment=None, **options):
        settings = cache | (environment or {})
        return started("-m", "jaxsparse", *arguments, cwd=folder, environment=settings, **options)

    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield start
    signal.signal(signal.SIGINT, inherited)


def test_help_loads_neither_jax_nor_numpy(tmp_path):
    with started("-X", "importtime", "-m", "jaxsparse", "test", "--help", cwd=tmp_path) as process:
        out, imports = process.communicate()
    loaded = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "--epsilon" in out
    assert "typer" in loaded
    assert not loaded & {"jax", "numpy"}


def test_an_endless_pipe_ends_at_the_verdict(command, tmp_path):
    model = ["--weights", 1, "--noise", "normal:0.5", "-n", "1e15", "--dtype", "float32"]
    reading = ["test", "-", "--dtype", "float32", "--stop-early", *ASK]
    with (
        command(tmp_path, "simulate", *model) as writer,
        command(tmp_path, *reading, stdin=writer.stdout) as reader,
    ):
        writer.stdout.close()
        out, errors = reader.communicate(timeout=120)
        writer.wait(timeout=120)
        assert (reader.returncode, errors, writer.stderr.read()) == (0, "", "")
    assert json.loads(out)["verdict"] == "sparse"


def test_a_run_that_is_killed_and_interrupted_ends_like_an_unbroken_one(command, shell, tmp_path):
    labels = js.simulate.labels([1, 0.1], 300 * 2**16, noise=js.laws.normal(0.5), dtype=np.float16)
    for number, part in enumerate(np.array_split(labels, 300)):
        np.save(f"part{number}.npy", part)
    line = ["test", "part*.npy", *ASK, "--checkpoint", "run"]
    checkpoint, seen = tmp_path / "run", 0
    for stop, status in [(signal.SIGKILL, -9), (signal.SIGINT, 130)]:
        # With a checkpoint after every file, the signal is likely to land inside a write.
        with command(tmp_path, *line, "--checkpoint-seconds", 0) as process:
            while not (checkpoint.exists() and archive.read(checkpoint).arrays["seen"] > seen):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.002)
            process.send_signal(stop)
            assert "Traceback" not in process.communicate(timeout=120)[1]
        seen = archive.read(checkpoint).arrays["seen"]
        assert (process.returncode, seen < len(labels)) == (status, True)
    resumed = shell.json(" ".join(map(str, line)))
    unbroken = shell.json(" ".join(map(str, line[:-2])))
    assert (resumed["count"], resumed["verdict"]) == (len(labels), unbroken["verdict"])
    assert resumed["interval"] == pytest.approx(unbroken["interval"], abs=2e-3)
    assert not list(tmp_path.glob(".*.draft"))


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_eight_devices_under_a_terminal_give_the_verdict_of_one(command, shell, tmp_path):
    np.save("y.npy", js.simulate.labels([1, 0.2], 600_000, noise=js.laws.normal(0.5)))
    screen, terminal = os.openpty()
    settings = {"TERM": "xterm", "XDG_CACHE_HOME": str(tmp_path), "JAX_NUM_CPU_DEVICES": "8"}
    line = ["test", "y.npy", *ASK]
    with command(tmp_path, *line, stderr=terminal, environment=settings) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux ends a terminal
            while piece := os.read(screen, 4096):
                shown += piece
        eight = json.loads(process.communicate(timeout=120)[0])
    os.close(screen)
    one = shell.json(" ".join(map(str, line)))
    assert (eight["count"], eight["verdict"]) == (600_000, one["verdict"])
    assert eight["interval"] == pytest.approx(one["interval"], abs=1e-3)
    assert b"600,000 labels" in shown
    assert list((tmp_path / "jaxsparse").iterdir()), "no compiled kernel was kept"


def test_sigterm_leaves_no_partial_file(command, tmp_path):
    with command(tmp_path, "simulate", "--weights", 1, "-n", "1e9", "-o", "y.bin") as process:
        while not list(tmp_path.iterdir()):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.002)
        process.terminate()
        assert process.wait(timeout=120) == 143
    assert not list(tmp_path.iterdir())


def on_two_hosts(command, folder, first, second):
    job = ["--coordinator", free_address(), "--hosts", 2, "--host"]
    with command(folder, *first, *job, 0) as one, command(folder, *second, *job, 1) as two:
        return [(*process.communicate(timeout=120), process.returncode) for process in (one, two)]


def test_two_hosts_give_the_verdict_of_one(command, shell, sparse_file, tmp_path):
    for number, part in enumerate(np.split(sparse_file, [1000, 5000])):
        np.save(f"part{number}.npy", part)
    line = ["test", "part*.npy", "--share-files", *ASK]
    (out, errors, status), other = on_two_hosts(command, tmp_path, line, line)
    assert (errors, status, other) == ("", 0, ("", "", 0))
    together, alone = json.loads(out), shell.json(" ".join(map(str, ["test", "y.npy", *ASK])))
    assert (together["count"], together["verdict"]) == (20_000, alone["verdict"])
    assert together["reading"]["rows"] == 20_000
    assert together["interval"] == pytest.approx(alone["interval"], abs=0.02)


def test_a_mistake_on_one_host_ends_both(command, sparse_file, tmp_path):
    lines = [["accumulate", "y.npy", "-o", "absent/y.sums"], ["accumulate", "-o", "y.sums"]]
    (_, first, status), second = on_two_hosts(command, tmp_path, *lines)
    assert (status, first.count("\n")) == (2, 1)
    assert second == ("", first.replace("jaxsparse:", "jaxsparse: host 0 failed:"), 2)


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (["part[012].npy", "--share-files"], "but host 1 shares 3 files"),
        (["part*.npy"], "but host 1 does not give --share-files"),
        (["part*.npy", "--share-files"], "host 1 and host 0 hold some of the same labels"),
    ],
)
def test_hosts_must_share_one_list_without_copies(command, sparse_file, tmp_path, second, cause):
    for number, part in enumerate(np.split(sparse_file, 4)):
        np.save(tmp_path / f"part{number}.npy", part)
    if "same labels" in cause:
        shutil.copy(tmp_path / "part0.npy", tmp_path / "part3.npy")
    start = ["accumulate", "-o", "y.sums"]
    lines = [*start, "part*.npy", "--share-files"], [*start, *second]
    for _, errors, status in on_two_hosts(command, tmp_path, *lines):
        assert (status, errors.count("\n"), cause in errors) == (2, 1, True)
    assert not (tmp_path / "y.sums").exists()


def test_sigterm_on_one_host_ends_the_other(command, sparse_file, tmp_path):
    job = ["accumulate", "-o", "y.sums", "--coordinator", free_address(), "--hosts", 2, "--host"]
    with (
        command(tmp_path, *job, 0, "-", "--dtype", "int8", stdin=subprocess.PIPE) as first,
        command(tmp_path, *job, 1, "y.npy") as second,
    ):
        first.stdin.buffer.write(bytes(2**22))  # more than a pipe holds, so it is being read
        first.terminate()
        assert (first.wait(timeout=120), first.stderr.read()) == (143, "")
        errors = second.communicate(timeout=120)[1]
    assert (second.returncode, errors) == (2, "jaxsparse: host 0 failed: it was interrupted\n")


SIGNALLED_IN_A_COLLECTION = """
import gc, signal, sys
from jaxsparse.cli import main
gc.callbacks.append(lambda *_: "jaxlib" in sys.modules and signal.raise_signal({}))
main()
"""


@pytest.mark.usefixtures("command")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_jax_loads_is_not_swallowed(tmp_path, number):
    program = SIGNALLED_IN_A_COLLECTION.format(int(number))
    with started("-c", program, "demo", cwd=tmp_path) as process:
        errors = process.communicate(timeout=120)[1]
    assert (process.returncode, errors) == (128 + number, "")


def test_a_cut_entry_in_the_cache_of_kernels_is_replaced(command, shell, tmp_path):
    np.save("y.npy", np.random.default_rng(0).normal(size=2**17))

    def entries():
        line, own = ["accumulate", "y.npy", "-o", "y.sums"], {"XDG_CACHE_HOME": str(tmp_path)}
        with command(tmp_path, *line, environment=own) as process:
            assert (process.communicate(timeout=120)[1], process.returncode) == ("", 0)
        return list(tmp_path.glob("jaxsparse/*-cache"))

    for entry in entries():
        os.truncate(entry, 100)
    assert min(entry.stat().st_size for entry in entries()) > 100


FORKED = """
import multiprocessing, sys
import numpy as np
import jaxsparse as js
labels = np.arange(2.0**17)
js.sparsity_test, {}
assert "jaxsparse.stream.hosts" not in sys.modules
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply_async(js.accumulate, [labels, 2]).get(100)
"""


@pytest.mark.parametrize("call", ["js.accumulate(labels, 2)", "js.robust_aggregate(np.eye(9))"])
def test_one_host_loads_nothing_private_and_a_fork_is_told_to_spawn(tmp_path, call):
    with started("-c", FORKED.format(call), cwd=tmp_path) as process:
        last = process.communicate(timeout=120)[1].splitlines()[-1]
    assert last.startswith("RuntimeError") and "spawn" in last
    sources = [*ROOT.glob("jaxsparse/**/*.py"), *ROOT.glob("kernels/*.py")]
    assert [path.name for path in sources if "jax._src" in path.read_text()] == ["hosts.py"]
