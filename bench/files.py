"""The command line on large inputs: python -m bench.files [startup] [file] [pipe] [wide].

startup: a verdict on a million labels, beside `import jax`.
file: a verdict on a billion float32 labels (4 GB, cached), beside `cat`.
pipe: ten billion int8 labels on standard input.
wide: the memory of a pass with a checkpoint, and of a merge, near the most channels.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.timing import hardware

COMMAND = [sys.executable, "-m", "jaxsparse"]
MODEL = ["--weights", "24,15,9,1x10", "--noise", "normal:10"]
QUESTION = ["-k", "3", "--x", "rademacher", "--noise", "normal:10", "--json"]
ROUNDS = 3
WIDE_SHAPE = 1024, 72_000


class Run(NamedTuple):
    seconds: float
    mebibytes: float
    output: bytes

    def __str__(self) -> str:
        result = json.loads(self.output)
        return (
            f"{self.seconds:.2f} s, peak {self.mebibytes:.0f} MiB, "
            f"{result['verdict']} from {result['count']:,} labels"
        )


def run(command: list[str | Path], feed: Iterable[bytes] = (), keep: bool = True) -> Run:
    """Time a process, and read its peak resident memory from the system."""
    start, out = time.perf_counter(), subprocess.PIPE if keep else subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=out) as process:
        with process.stdin:
            process.stdin.writelines(feed)
        output = process.stdout.read() if keep else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Run(time.perf_counter() - start, usage.ru_maxrss * unit / 2**20, output)


def medians(*commands: list[str]) -> list[Run]:
    """Let the commands take turns, after a first turn that fills the caches."""
    turns = [[run(each, keep=each[0] != "cat") for each in commands] for _ in range(ROUNDS + 1)]
    return [statistics.median_low(runs) for runs in zip(*turns[1:], strict=True)]


def verdict_on(path: Path, count: str) -> list[str]:
    """Return the command that tests this file, which is simulated if it does not exist."""
    if not path.exists():
        subprocess.run([*COMMAND, "simulate", *MODEL, "-n", count, "-o", path], check=True)
    return [*COMMAND, "test", str(path), *QUESTION]


def startup(folder: Path) -> None:
    importing = [sys.executable, "-c", "import jax"]
    bare, small = medians(importing, verdict_on(folder / "small.npy", "1e6"))
    print(f"import jax: {bare.seconds:.2f} s")
    print(f"small file: {small}; {small.seconds / bare.seconds:.2f}x import jax")


def file(folder: Path) -> None:
    path = folder / "large.npy"
    tests = verdict_on(folder / "small.npy", "1e6"), verdict_on(path, "1e9")
    small, large, cat = medians(*tests, ["cat", str(path)])
    reading = large.seconds - small.seconds
    print(f"4 GB file: {large}")
    print(
        f"  start-up aside {reading:.2f} s; cat {cat.seconds:.2f} s; {reading / cat.seconds:.2f}x"
    )


def pipe(folder: Path) -> None:
    # One block is sent again and again, as drawing the labels takes far longer than summing them.
    # The verdict on such a stream means nothing; its count and its memory are what is measured.
    block = run([*COMMAND, "simulate", *MODEL, "-n", "1e7", "--dtype", "int8"]).output
    piped = run([*COMMAND, "test", "-", "--dtype", "int8", *QUESTION], [block] * 1000)
    count = json.loads(piped.output)["count"]
    print(f"pipe: {piped.seconds:.2f} s, peak {piped.mebibytes:.0f} MiB, {count:,} labels")


def wide(folder: Path) -> None:
    parts = [str(folder / f"wide{seed}.sums") for seed in range(2)]
    for seed, part in enumerate(parts):
        labels = np.random.default_rng(seed).integers(-100, 100, WIDE_SHAPE, np.int8)
        np.save(path := folder / "wide.npy", labels)
        (checkpoint := folder / "wide.checkpoint").unlink(missing_ok=True)
        summed = run([*COMMAND, "accumulate", path, "--checkpoint", checkpoint, "-o", part])
    merged = run([*COMMAND, "merge", *parts, "-o", folder / "wide.sums"])
    for name, each in ("a pass with a checkpoint", summed), ("a merge", merged):
        peak = each.mebibytes / 2**10
        print(f"{WIDE_SHAPE[1]:,} channels, {name}: {each.seconds:.1f} s, peak {peak:.1f} GiB")


def main() -> None:
    parts = {part.__name__: part for part in (startup, file, pipe, wide)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="by default, all")
    parser.add_argument("--folder", type=Path, help="keep the simulated files here")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no such part: {unknown.pop()}")
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.parts or parts:
            parts[name](arguments.folder or Path(scratch))


if __name__ == "__main__":
    main()
