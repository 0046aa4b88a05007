"""Ways in which a library loses data without an error."""

import bz2
import decimal
import gzip
import io
import lzma
import sys

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from jaxsparse.sources import expand_paths

VALUES = np.random.default_rng(0).integers(-100, 100, 600).astype("int16")
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.fixture(params=PACKERS)
def streams(request):
    return request.param, [PACKERS[request.param](p.tobytes()) for p in np.split(VALUES, 4)]


@pytest.mark.parametrize("padding", [0, 4, 512])
@pytest.mark.parametrize("piece", [7, 2**18])
def test_every_stream_is_read(read, write, monkeypatch, streams, padding, piece):
    monkeypatch.setattr("jaxsparse.sources.compression._PIECE_BYTES", piece)
    suffix, parts = streams
    data = b"".join(part + bytes(padding) for part in parts)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    for source in (write(data, f"y.{suffix}"), write(data, "y.bin"), "-"):
        assert_array_equal(read(source, dtype="int16"), VALUES)


@pytest.mark.parametrize("damaged", [0, 1, 3])
def test_a_damaged_header_is_an_error(read, write, streams, damaged):
    suffix, parts = streams
    parts[damaged] = bytes([parts[damaged][0] ^ 1]) + parts[damaged][1:]
    with pytest.raises(ValueError, match="damaged"):
        read(write(b"".join(parts), f"y.{suffix}"), dtype="int16")


def test_a_cut_inside_any_stream_is_an_error(read, write, streams):
    suffix, (first, second, *_) = streams
    for data in (b"", first[:-1], first + second[:1], first + second[:-1]):
        with pytest.raises(ValueError, match="cut short"):
            read(write(data, f"y.{suffix}"), dtype="int16")


def test_the_checksum_of_gzip_is_checked(read, write):
    data = bytearray(gzip.compress(b"y\n1.5\n2.5\n", compresslevel=0))
    assert read(write(bytes(data) + bytes(512), "y.csv.gz")).tolist() == [1.5, 2.5]
    data[data.index(b"2.5")] ^= 1
    with pytest.raises(ValueError, match="damaged"):
        read(write(bytes(data), "y.csv.gz"))


@pytest.mark.parametrize("base", [10**15, 17 * 10**17])
def test_large_integers_beside_a_null_are_exact_or_refused(read, tmp_path, base):
    values = [base, base + 100, None]
    pq.write_table(pa.table({"ns": values}), tmp_path / "y.parquet")
    (tmp_path / "y.csv").write_text(f"ns\n{base}\n{base + 100}\nNA\n")
    with h5py.File(tmp_path / "y.h5", "w") as file:
        file.create_dataset("ns", data=[base, base + 100, -1]).attrs["_FillValue"] = -1
    for source in (
        *tmp_path.iterdir(),
        pd.Series(values, dtype="Int64"),
        {"ns": pd.Series(values, dtype="Int64")},
        pl.Series(values),
        pa.array(values, pa.decimal128(20)),
    ):
        if base < 2**53:
            assert_array_equal(read(source) - base, [0, 100, np.nan])
        else:
            with pytest.raises(ValueError, match="subtract their common offset"):
                read(source)


def test_a_pandas_decimal_column_is_read(read):
    prices = [decimal.Decimal("1.25"), None]
    typed = pd.Series(prices, dtype=pd.ArrowDtype(pa.decimal128(5, 2)))
    frame = pd.DataFrame({"n": [1, 2], "typed": typed, "objects": prices})
    assert_array_equal(read(frame, rows=True), [[1, 1.25, 1.25], [2, np.nan, np.nan]])


def test_unfinished_spark_parts_are_skipped_as_arrow_skips_them(read, tmp_path):
    for name in ("a=1/0.parquet", "a=2/0.parquet", "_temporary/0/a=1/0.parquet", "_old.parquet"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"y": [1.0, 2.0]}), tmp_path / name)
    (tmp_path / "_SUCCESS").touch()
    for pattern in ("**/*.parquet", "**"):
        assert expand_paths([tmp_path / pattern]) == pyarrow.dataset.dataset(tmp_path).files
    assert len(read(tmp_path / "_temporary/**/*.parquet")) == 2
    (tmp_path / "_run.csv").touch()
    assert expand_paths([tmp_path / "*.csv"]) == [str(tmp_path / "_run.csv")]
