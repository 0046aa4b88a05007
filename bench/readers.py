"""Each reader beside the library that loads the same input whole: `python -m bench.readers`.

A cell gives the reader's time, and that time as a multiple of the peer's. Nothing is summed.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.timing import hardware, installed, race
from jaxsparse.sources import ReadOptions, open_source

SIZES = 3_000, 1_500_000, 15_000_000  # values
FILES = 200  # of the smallest size, read as one stream


class Case(NamedTuple):
    name: str
    suffix: str
    write: Callable[[Path, np.ndarray], object]
    peer_name: str
    peer: Callable[[Path], object]
    width: int = 1
    column: str | None = None


def numpy_cases() -> Iterator[Case]:
    def save_by_column(path, y):
        np.save(path, np.asfortranarray(y))

    yield Case("`.npy`", ".npy", np.save, "numpy.load", np.load)
    yield Case(
        "`.npy`, 300 columns in Fortran order", ".npy", save_by_column, "numpy.load", np.load, 300
    )
    yield Case("`.npz`", ".npz", np.savez, "numpy.load", lambda path: np.load(path)["arr_0"])


def arrow_cases() -> Iterator[Case]:
    import pyarrow as pa
    from pyarrow import csv, parquet

    def table(y):
        return pa.table({f"c{i}": column for i, column in enumerate(y.reshape(len(y), -1).T)})

    def write_csv(path, y):
        with pa.output_stream(path) as stream:
            csv.write_csv(table(y), stream)

    def write_parquet(path, y):
        parquet.write_table(table(y), path)

    one = partial(csv.read_csv, convert_options=csv.ConvertOptions(include_columns=["c1"]))
    yield Case("CSV, one column of three", ".csv", write_csv, "pyarrow.csv", one, 3, "c1")
    yield Case("CSV, 300 columns", ".csv", write_csv, "pyarrow.csv", csv.read_csv, 300, "*")
    yield Case("Gzipped CSV", ".csv.gz", write_csv, "pyarrow.csv", csv.read_csv)
    peer = "pyarrow.parquet", parquet.read_table
    yield Case("Parquet", ".parquet", write_parquet, *peer)
    yield Case("Parquet, 300 columns", ".parquet", write_parquet, *peer, 300, "*")


def hdf5_cases() -> Iterator[Case]:
    import h5py

    def write(path, y):
        with h5py.File(path, "w") as file:
            file["y"] = y

    def load(path):
        with h5py.File(path) as file:
            return file["y"][:]

    yield Case("HDF5", ".h5", write, "h5py", load)


def matlab_cases() -> Iterator[Case]:
    from scipy.io import loadmat, savemat

    yield Case("MATLAB 5", ".mat", lambda path, y: savemat(path, {"y": y}), "scipy.io", loadmat)


def wav_cases() -> Iterator[Case]:
    import soundfile

    def write(path, y):
        soundfile.write(path, y / 8, 48_000)

    yield Case("WAV", ".wav", write, "soundfile", partial(soundfile.read, dtype="int16"))


CASES = {
    "numpy": numpy_cases,
    "pyarrow": arrow_cases,
    "h5py": hdf5_cases,
    "scipy": matlab_cases,
    "soundfile": wav_cases,
}


def cell(case: Case, size: int, files: int, folder: Path) -> str:
    paths = [folder / f"{case.width}_{size}_{number}{case.suffix}" for number in range(files)]
    shape = (size,) if case.width == 1 else (size // case.width, case.width)
    for seed, path in enumerate(paths):
        if not path.exists():
            case.write(path, np.random.default_rng(seed).standard_normal(shape, np.float32))

    def drain() -> None:
        for _ in open_source(paths, ReadOptions(column=case.column)).batches():
            pass

    def load() -> None:
        for path in paths:
            case.peer(path)

    ours, theirs = race({"ours": drain, "peer": load}, rounds=3).values()
    return f"{float(f'{1e3 * ours:.2g}'):,g} ms, {ours / theirs:.1f}×"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="time only the rows with this text")
    parser.add_argument("--folder", type=Path, help="keep the input files here between runs")
    arguments = parser.parse_args()
    inputs = [*((size, 1) for size in SIZES), (SIZES[0], FILES)]
    titles = [*(f"{size:,} values" for size in SIZES), f"{FILES} files of {SIZES[0]:,}"]
    print(hardware())
    print(f"| Input | Peer | {' | '.join(titles)} |\n|---|---|{'--:|' * len(titles)}")
    cases = (case for library, cases in CASES.items() if installed(library) for case in cases())
    with tempfile.TemporaryDirectory() as scratch:
        for case in (case for case in cases if arguments.only in case.name):
            cells = (cell(case, *each, arguments.folder or Path(scratch)) for each in inputs)
            print(f"| {case.name} | `{case.peer_name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
