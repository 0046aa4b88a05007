"""Every output is written whole, and never over something else."""

import errno
import os
from pathlib import Path

import numpy as np
import pytest

import jaxsparse as js

TEST = "test y.npy -k 1 --x rademacher --noise normal:0.5"
WRITERS = {
    "sums": "accumulate y.npy -o out",
    "merged": "merge y.sums -o out",
    "counts": "count-bits bits.npy -o out",
    "labels": "simulate --weights 1 -n 100 -o out",
    "weights": "robust-mean y.npy --method filter --weights out.npy",
    "picture": f"{TEST} --plot out.png",
}


@pytest.fixture(autouse=True)
def inputs(shell, sparse_file):
    np.save("bits.npy", np.eye(3))
    js.save("y.sums", js.accumulate(sparse_file, checkpoint="y.checkpoint"))
    js.save("y.counts", js.count_bits("bits.npy"))
    Path("notes").write_text("a week of work")


@pytest.mark.parametrize("writer", WRITERS)
def test_only_force_replaces_another_kind(shell, writer):
    line, own = WRITERS[writer], {"sums": "y.sums", "merged": "y.sums", "counts": "y.counts"}
    target = Path(line.split()[-1])
    for other in {"y.sums", "y.counts", "y.checkpoint", "y.npy", "notes"} - {own.get(writer)}:
        target.write_bytes(before := Path(other).read_bytes())
        assert "--force" in shell.error(line)
        assert target.read_bytes() == before
    shell.text(f"{line} --force")
    assert target.read_bytes() != before
    if writer in (*own, "picture"):
        shell.text(line)


@pytest.mark.parametrize("suffix", ["svg", "pdf"])
def test_a_picture_replaces_an_earlier_one(shell, suffix):
    line = f"{TEST} --noise normal:5 --plot out.{suffix}"
    assert shell.text(line) == shell.text(line)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_full_disk_leaves_the_old_file(shell, writer, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    target = Path(WRITERS[writer].split()[-1])
    target.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    result = shell.run(f"{WRITERS[writer]} --force")
    assert result.stderr == f"jaxsparse: {target}: No space left on device\n"
    assert (result.exit_code, target.read_text(), [*Path().glob(".*")]) == (2, "old", [])


def test_the_output_is_not_the_checkpoint(shell):
    assert "also the checkpoint" in shell.error("accumulate y.npy -o a --checkpoint ./a")


def test_save_has_the_same_rules():
    for other in "y.counts", "y.checkpoint", "y.npy":
        with pytest.raises(FileExistsError, match="force=True"):
            js.save(other, js.init())
    Path("empty").touch(0o600)
    js.save("empty", js.init())
    js.save("y.npy", js.init(), force=True)
    assert js.load("empty").count == js.load("y.npy").count == 0
    assert Path("empty").stat().st_mode & 0o777 == 0o600
