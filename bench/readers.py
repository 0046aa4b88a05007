"""Time each reader against its library's own scan, and a large raw file against `cat`.

python -m bench.readers [tables] [file] [pipe] [--labels 1e9] [--folder DIR]
"""

import argparse
import contextlib
import importlib.util
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from jaxsparse.sources import ReadOptions, open_source

BLOCK = np.random.default_rng(0).standard_normal(10**7, dtype=np.float32)


def best_times(*jobs, repeats=3):
    """The best time of each job, taking turns so that a slow spell falls on all of them."""
    times = np.empty((repeats, len(jobs)))
    for repeat, index in np.ndindex(times.shape):
        start = time.perf_counter()
        jobs[index]()
        times[repeat, index] = time.perf_counter() - start
    return times.min(axis=0)


def drain(batches):
    for _ in batches:
        pass


def arrow_cases(folder):
    import pyarrow as pa
    from pyarrow import csv, parquet

    table = pa.table({"t": np.arange(3 * 10**6), "y": BLOCK[: 3 * 10**6], "z": BLOCK[-3 * 10**6 :]})
    only_y = csv.ConvertOptions(include_columns=["y"], column_types={"y": pa.float64()})
    for name, content in (
        ("three.csv", table),
        ("one.csv", table.select(["y"])),
        ("y.csv.gz", table.select(["y"])[: 10**6]),
    ):
        path = folder / name
        if not path.exists():
            with pa.output_stream(path) as stream:
                csv.write_csv(content, stream)
        yield path, "pyarrow.csv.read_csv", lambda p=path: csv.read_csv(p, convert_options=only_y)
    path = folder / "y.parquet"
    if not path.exists():
        parquet.write_table(pa.table({"y": np.tile(BLOCK, 3)}), path)
    yield path, "pyarrow.parquet.read_table", lambda: parquet.read_table(path, columns=["y"])


def hdf5_cases(folder):
    import h5py

    def scan():
        with h5py.File(path) as file:
            return file["y"][:]

    path = folder / "y.h5"
    if not path.exists():
        with h5py.File(path, "w") as file:
            file["y"] = np.tile(BLOCK, 5)
    yield path, "h5py", scan


def numpy_cases(folder):
    path = folder / "y.npz"
    if not path.exists():
        np.savez(path, y=np.tile(BLOCK, 3))
    yield path, "numpy.load", lambda: np.load(path)["y"]


def tables(folder, _):
    for library, cases in (("pyarrow", arrow_cases), ("h5py", hdf5_cases), ("numpy", numpy_cases)):
        if importlib.util.find_spec(library) is None:
            print(f"skipped: {library} is not installed")
            continue
        for path, peer, scan in cases(folder):
            ours, theirs = best_times(
                lambda p=path: drain(open_source(p, ReadOptions(column="y")).batches()),
                scan,
                repeats=5,
            )
            print(f"{path.name:10} {ours:.3f} s, {ours / theirs:.2f}x the {theirs:.3f} s of {peer}")


def peak_memory():
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return (
        f"peak resident memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit:.0f} MiB"
    )


def raw_file(folder, labels):
    path = folder / f"{labels}.f32"
    if not path.exists():
        with path.open("wb") as stream:
            for first in range(0, labels, len(BLOCK)):
                stream.write(BLOCK[: labels - first])
    return path


def file(folder, labels):
    from jaxsparse import accumulate

    path = raw_file(folder, labels)
    cat, alone, summed = best_times(
        lambda: subprocess.run(["cat", path], stdout=subprocess.DEVNULL, check=True),
        lambda: drain(open_source(path, ReadOptions(dtype="float32")).batches()),
        lambda: int(accumulate(path, dtype="float32").count),
    )
    print(
        f"{labels:,} float32 labels: cat {cat:.2f} s, reading {alone / cat:.2f}x, "
        f"reading and accumulating {summed / cat:.2f}x; {peak_memory()}"
    )


def pipe(folder, labels):
    from jaxsparse import accumulate

    path = raw_file(folder, labels // 40)  # read as int8, since a pipe moves only about 1 GB/s
    start = time.perf_counter()
    with subprocess.Popen(["cat", *[path] * 100], stdout=subprocess.PIPE) as cat:
        count = int(accumulate(f"/dev/fd/{cat.stdout.fileno()}", dtype="int8").count)
    print(f"{count:,} piped int8 labels in {time.perf_counter() - start:.1f} s; {peak_memory()}")


def main():
    parts = {"file": file, "pipe": pipe, "tables": tables}  # peak memory first, while it is low
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--labels", type=float, default=1e9, help="the size of the raw file")
    parser.add_argument("--folder", type=Path, help="keep the input files here between runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown parts: {sorted(unknown)}")
    kept = arguments.folder
    with contextlib.nullcontext(kept) if kept else tempfile.TemporaryDirectory() as folder:
        for name, part in parts.items():
            if name in (arguments.parts or parts):
                part(Path(folder), int(arguments.labels))


if __name__ == "__main__":
    main()
