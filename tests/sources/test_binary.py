import bz2
import gzip
import lzma
import os
from functools import partial

import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from jaxsparse.sources import ReadOptions, open_source

pytestmark = pytest.mark.usefixtures("small_batches")
VALUES = np.random.default_rng(0).integers(-100, 100, 600)


def save_hdf5(path, array):
    with h5py.File(path, "w") as file:
        file.create_dataset(
            "run/y", data=array, chunks=(min(7, len(array)), *array.shape[1:]), compression="gzip"
        )
        file["rate"] = 1e9


def save_compressed(module, path, array):
    with module.open(path, "wb") as stream:
        np.save(stream, array)


WRITERS = {
    "y.npy": np.save,
    "y.npy.gz": partial(save_compressed, gzip),
    "y.npy.bz2": partial(save_compressed, bz2),
    "y.npy.xz": partial(save_compressed, lzma),
    "y.npz": lambda path, array: np.savez(path, y=array, rate=1e9),
    "packed.npz": np.savez_compressed,
    "y.h5": save_hdf5,
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("dtype", ["<f4", ">f8", ">i2", "bool"])
@pytest.mark.parametrize(
    ("shape", "order"), [((600,), "C"), ((200, 3), "C"), ((100, 2, 3), "F"), ((2, 20, 15), "F")]
)
def test_arrays_come_back_from_any_row(read, tmp_path, name, dtype, shape, order):
    array = np.asarray(VALUES.reshape(shape), dtype, order=order)
    WRITERS[name](tmp_path / name, array)
    for start in (0, 1, 64, len(array), len(array) + 5):
        assert read(tmp_path / name, start=start).tolist() == array[start:].tolist()
    for batch in open_source(tmp_path / name).batches():
        assert batch.dtype == array.dtype.newbyteorder("=")
        assert batch.flags.c_contiguous or (order == "F" and batch[0].size < 256)
        assert batch.ctypes.data % 64 == 0


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("kept", [0.01, 0.5, 0.99])
def test_a_truncated_file_is_an_error(read, tmp_path, name, kept):
    path = tmp_path / name
    WRITERS[name](path, VALUES)
    os.truncate(path, int(kept * path.stat().st_size))
    with pytest.raises(ValueError, match=f"{name}.*cut short"):
        read(path)


@pytest.mark.parametrize("order", "CF")
def test_a_file_truncated_while_it_is_read_is_an_error(tmp_path, order):
    np.save(tmp_path / "y.npy", np.ones((100_000, 2), order=order))
    batches = open_source(tmp_path / "y.npy").batches()
    next(batches)
    os.truncate(tmp_path / "y.npy", 1000)
    with pytest.raises(ValueError, match="cut short"):
        list(batches)


def test_appended_arrays_are_not_dropped(read, tmp_path):
    with (tmp_path / "y.npy").open("wb") as stream:
        np.save(stream, VALUES)
        np.save(stream, VALUES)
    with pytest.raises(ValueError, match="several arrays"):
        read(tmp_path / "y.npy")


@pytest.mark.parametrize(
    ("array", "message"),
    [([1, None], "Python objects"), ([1j], "complex"), (["a"], "strings")],
)
def test_only_real_numbers_are_read(read, tmp_path, array, message):
    np.save(tmp_path / "y.npy", np.array(array))
    np.savez(tmp_path / "y.npz", y=np.array(array * 2))
    for name, options in (("y.npy", {}), ("y.npz", {"column": "y"})):
        with pytest.raises(TypeError, match=message):
            read(tmp_path / name, **options)


def test_columns_of_matrices_and_records(read, tmp_path):
    matrix = VALUES.reshape(-1, 3)
    np.save(tmp_path / "m.npy", matrix)
    assert_array_equal(read(tmp_path / "m.npy", column=2), matrix[:, 1])
    records = np.rec.fromarrays([VALUES, VALUES / 2], dtype=[("t", ">i4"), ("y", "<f8")])
    np.save(tmp_path / "r.npy", records)
    save_hdf5(tmp_path / "r.h5", records)
    assert_array_equal(read(tmp_path / "r.npy", column="T"), VALUES)
    assert_array_equal(read(tmp_path / "r.h5", column="/run/y/t"), VALUES)


def test_arrays_of_an_archive_are_never_guessed_between(read, tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, a=VALUES, b=VALUES / 2, short=VALUES[:5])
    with pytest.raises(ValueError, match=r"3 arrays.*'a', 'b', 'short'"):
        read(path)
    assert_array_equal(read(path, column=["b", "a"]), np.column_stack([VALUES / 2, VALUES]))
    with pytest.raises(ValueError, match="one length"):
        read(path, column="*")


def test_a_flipped_bit_in_an_archive_is_noticed(read, tmp_path):
    np.savez(tmp_path / "y.npz", y=np.tile(VALUES, 5))
    data = bytearray((tmp_path / "y.npz").read_bytes())
    data[15_000] ^= 1
    (tmp_path / "y.npz").write_bytes(data)
    with pytest.raises(ValueError, match="CRC"):
        read(tmp_path / "y.npz")


def test_raw_binary(read, tmp_path):
    path = tmp_path / "capture.bin"
    path.write_bytes(b"HEAD" + VALUES.astype(">i2").tobytes())
    assert_array_equal(read(path, dtype=">i2", offset=4, start=70), VALUES[70:])
    assert_array_equal(read(path, dtype=">i2", offset=4, channels=3), VALUES.reshape(-1, 3))
    assert_array_equal(read(path, dtype=">i2", offset=4, channels=3, column=3), VALUES[2::3])
    VALUES.astype(ml_dtypes.bfloat16).tofile(path)
    assert_array_equal(read(path, dtype="bfloat16").astype(int), VALUES)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (bytes(8), {}, "dtype="),
        (bytes(10), {"dtype": "float32"}, "2 bytes into row 3"),
        (bytes(8), {"dtype": "float"}, "with a size.*'float'"),
        (bytes(8), {"dtype": "flaot32"}, "'flaot32'"),
        (bytes(8), {"format": "raw"}, "needs a dtype"),
        (bytes(8), {"dtype": "int8", "offset": 9}, "fewer than offset 9"),
        (b"1.5\n2.5\n", {"dtype": "float32"}, "looks like text"),
        (b"\x93NUMPY\1\0", {"dtype": "float32"}, "cut short"),
    ],
)
def test_unknown_bytes_are_never_misread(read, tmp_path, data, options, message):
    (tmp_path / "y.bin").write_bytes(data)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "y.bin", **options)


@pytest.mark.parametrize("group", [25, 100])  # within a batch, and longer than one
def test_parquet(read, tmp_path, group):
    path = tmp_path / "t.parquet"
    table = pa.table(
        {"id": VALUES.astype(str), "Y": VALUES, "z": pa.array(VALUES, mask=VALUES > 90)}
    )
    pq.write_table(table, path, row_group_size=group)
    for start in (0, 99, 100, 333, 600):
        assert_array_equal(read(path, column="y", start=start), VALUES[start:])
    gaps = np.where(VALUES > 90, np.nan, VALUES)
    assert_array_equal(read(path, rows=True), np.column_stack([VALUES, gaps]))
    with pytest.raises(ValueError, match="2 columns"):
        read(path)
    with pytest.raises(TypeError, match=r"'id'.*string"):
        read(path, column="id")
    os.truncate(path, 2000)
    with pytest.raises(ValueError, match=r"t\.parquet.*cut short"):
        read(path)


def test_a_pandas_index_is_not_a_candidate(read, tmp_path):
    pd.DataFrame({"y": [1.5, 2.5, 4]}, index=[7, 3, 9]).to_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet").tolist() == [1.5, 2.5, 4]


@pytest.mark.parametrize(
    "options", [{"decimal": ";"}, {"delimiter": "ab"}, {"format": "xls"}, {"skip_rows": -1}]
)
def test_bad_options_quote_the_value(options):
    (value,) = options.values()
    with pytest.raises(ValueError, match=f"got {value!r}"):
        ReadOptions(**options)
