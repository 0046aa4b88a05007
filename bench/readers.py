"""Each reader beside its library's own scan: `python -m bench.readers [--folder DIR]`."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from bench.timing import hardware, installed, race
from jaxsparse.sources import ReadOptions, open_source

BLOCK = np.random.default_rng(0).standard_normal(10**7, dtype=np.float32)


def drain(path):
    for _ in open_source(
        path, ReadOptions(column=None if path.suffix == ".wav" else "y")
    ).batches():
        pass


def arrow_cases(folder):
    import pyarrow as pa
    from pyarrow import csv, parquet

    table = pa.table({"t": np.arange(3 * 10**6), "y": BLOCK[: 3 * 10**6], "z": BLOCK[-3 * 10**6 :]})
    only_y = csv.ConvertOptions(include_columns=["y"], column_types={"y": pa.float64()})
    for name, content in (
        ("three.csv", table),
        ("one.csv", table.select(["y"])),
        ("y.csv.gz", table.select(["y"])),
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
            file["y"] = np.tile(BLOCK, 25)
    yield path, "h5py", scan


def numpy_cases(folder):
    path = folder / "y.npz"
    if not path.exists():
        np.savez(path, y=np.tile(BLOCK, 3))
    yield path, "numpy.load", lambda: np.load(path)["y"]


def scipy_cases(folder):
    from scipy.io import loadmat, savemat

    path = folder / "y.mat"
    if not path.exists():
        savemat(path, {"y": np.tile(BLOCK, 3)})
    yield path, "scipy.io.loadmat", lambda: loadmat(path)


def wav_cases(folder):
    import soundfile

    path = folder / "y.wav"
    if not path.exists():
        soundfile.write(path, np.tile(BLOCK / 8, 3), 48_000)
    yield path, "soundfile.read", lambda: soundfile.read(path, dtype="int16")


CASES = {
    "pyarrow": arrow_cases,
    "h5py": hdf5_cases,
    "numpy": numpy_cases,
    "scipy": scipy_cases,
    "soundfile": wav_cases,
}


def tables(folder):
    for library, cases in CASES.items():
        for path, peer, scan in cases(folder) if installed(library) else ():
            ours, theirs = race({"ours": lambda p=path: drain(p), peer: scan}).values()
            print(f"{path.name:10} {ours:.3f} s, {ours / theirs:.2f}x the {theirs:.3f} s of {peer}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keep the input files here between runs")
    kept = parser.parse_args().folder
    print(hardware())
    with tempfile.TemporaryDirectory() as scratch:
        tables(kept or Path(scratch))


if __name__ == "__main__":
    main()
