"""What the statistical studies share: seeds, workers and the command line."""

import argparse
import multiprocessing
import os
import zlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np


def rng_for(*key: object) -> np.random.Generator:
    """Return a generator that depends only on the key, so that any run can be repeated alone."""
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def arguments(description: str | None, runs: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=int, default=runs, help="runs in each cell")
    parser.add_argument("--only", default="", help="only the rows whose name holds this")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    return parser.parse_args()


def in_parallel(work: Callable, tasks: Iterable, jobs: int) -> Iterator:
    """Yield work(task) for each task, in order."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with multiprocessing.get_context("spawn").Pool(jobs) as pool:
        yield from pool.imap(work, tasks)
