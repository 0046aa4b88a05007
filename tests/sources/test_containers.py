"""Files with a structure of their own are read through it, or refused."""

import io
import os
import pickle
import tarfile
import wave
import zipfile

import h5py
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.io import netcdf_file, savemat

from jaxsparse.sources import ReadOptions, open_source

pytestmark = pytest.mark.usefixtures("small_batches")
VALUES = np.random.default_rng(0).integers(-100, 100, 600)
MATRIX = VALUES.reshape(-1, 3)
NAN = np.nan


def save_wav(path, values, width):
    stored = values + 128 * (width == 1)
    with wave.open(str(path), "wb") as sound:
        sound.setparams((values[0].size, width, 8000, 0, "NONE", ""))
        sound.writeframes(stored.astype("<i4").reshape(-1, 1).view("u1")[:, :width].tobytes())
    return path


@pytest.mark.parametrize("width", [1, 2, 3, 4])
@pytest.mark.parametrize("name", ["y.wav", "y.bin"])
def test_wav_gives_its_samples_whatever_dtype_is_given(read, tmp_path, width, name):
    path = save_wav(tmp_path / name, VALUES, width)
    assert_array_equal(read(path), VALUES)
    assert_array_equal(read(path, dtype="int16", start=70), VALUES[70:])
    assert_array_equal(read(save_wav(path, MATRIX, width)), MATRIX)
    assert_array_equal(read(path, column=2), MATRIX[:, 1])


def test_wav_files_of_different_depths_are_not_pooled(read, tmp_path):
    soundfile.write(tmp_path / "1.wav", VALUES / 128, 8000, "FLOAT")
    assert_array_equal(read(tmp_path / "1.wav"), VALUES / 128)
    path = save_wav(tmp_path / "2.wav", VALUES, 2)
    assert_array_equal(read(path, dtype="int16", offset=44), VALUES)
    with pytest.raises(ValueError, match=r"'16-bit steps'.*'full scale'"):
        read(tmp_path / "*.wav")


@pytest.mark.parametrize(("form", "lost"), [("WAV", 2), ("WAV", 500), ("RF64", 500), ("WAV", 1230)])
def test_a_cut_wav_file_is_an_error(read, tmp_path, form, lost):
    soundfile.write(path := tmp_path / "y.wav", VALUES.astype("int16"), 8000, format=form)
    os.truncate(path, path.stat().st_size - lost)
    with pytest.raises(ValueError, match=r"y\.wav.*cut short"):
        read(path)


def save_matlab73(path, variables):
    """The transpose of each array and its class, behind a block of 512 bytes."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            is_text = isinstance(value, str)
            array = np.atleast_2d(np.uint16(list(value.encode())) if is_text else value)
            file[name] = array.T if array.size else np.uint64(array.shape)
            file[name].attrs["MATLAB_class"] = np.bytes_("char" if is_text else "double")
            if not array.size:
                file[name].attrs["MATLAB_empty"] = np.uint8(1)
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file")


@pytest.mark.parametrize("save", [savemat, save_matlab73])
def test_matlab_arrays_keep_their_shapes(read, reading, tmp_path, save):
    path, cube = tmp_path / "y.mat", VALUES.reshape(100, 2, 3)
    shapes = {"row": VALUES[None], "column": VALUES[:, None], "matrix": MATRIX, "cube": cube}
    save(path, {**shapes, "empty": np.zeros((6, 0))})
    for name, expected in zip(shapes, (VALUES, VALUES, MATRIX, cube), strict=True):
        assert_array_equal(read(path, column=name, start=70), expected[70:])
    assert read(path, column="empty").size == 0
    assert_array_equal(read(path, column=["row", "column"]), np.c_[VALUES, VALUES])
    save(path, {"y": VALUES, "rate": 8000.0, "title": "first run"})
    assert_array_equal(read(path, dtype="int16"), VALUES)
    assert reading(path, format="mat").columns == ("y",)
    os.truncate(path, 2000)
    with pytest.raises(ValueError, match=r"y\.mat.*cut short"):
        read(path, column="y")


@pytest.mark.parametrize("other", [VALUES * 1j, {"v": VALUES}, sparse.eye_array(3).tocsc()])
def test_no_matlab_variable_is_passed_over(read, tmp_path, other):
    savemat(path := tmp_path / "y.mat", {"t": np.arange(600), "y": other}, do_compression=True)
    with pytest.raises(ValueError, match="'t', 'y"):
        read(path)
    if isinstance(other, dict):
        assert_array_equal(read(path, column="y/v"), VALUES)


@pytest.mark.parametrize(
    ("stored", "attributes", "meant"),
    [
        (np.int16([100, -9, 300]), {"_FillValue": -9, "scale_factor": 0.01}, [1, NAN, 3]),
        (np.int16([1, 2]), {"scale_factor": np.float32([2]), "add_offset": 10}, [12, 14]),
        (np.float32([1, 1e20, -1]), {"missing_value": [1e20, -1]}, [1, NAN, NAN]),
        (np.int16([-1, 5, 11]), {"valid_range": [0, 10], "add_offset": 100}, [NAN, 105, NAN]),
        (np.int16([-1, 5, 11]), {"valid_max": 10}, [-1, 5, NAN]),
        (np.int8([-2, -1, 3]), {"_Unsigned": "true", "_FillValue": np.int8(-1)}, [254, NAN, 3]),
        (np.int16([1, 2]), {"_FillValue": -9}, [1, 2]),
    ],
)
def test_attributes_that_change_a_number_are_honoured(read, tmp_path, stored, attributes, meant):
    with h5py.File(tmp_path / "y.h5", "w") as file:
        file.create_dataset("y", data=stored).attrs.update(attributes)
    assert_allclose(read(tmp_path / "y.h5"), meant, rtol=1e-15)


def test_netcdf_coordinates_units_and_default_fill(read, reading, tmp_path):
    with h5py.File(path := tmp_path / "y.nc", "w") as file:
        file.create_dataset("time", data=[0.0, 1, 2]).make_scale()
        y = file.create_dataset("y", (3,), "f4", chunks=(1,), fillvalue=9.96921e36)
        y[:2], y.attrs["units"] = [5, 6], np.bytes_("K")
        y.dims[0].attach_scale(file["time"])
    assert_array_equal(read(path), [5, 6, NAN])
    record = reading(path)
    assert (record.columns, record.units, record.left_out) == (("y",), ("K",), ("time",))


def test_values_that_were_never_written_are_refused_until_marked(read, tmp_path):
    with h5py.File(path := tmp_path / "y.h5", "w") as file:
        file.create_dataset("y", (4,), "f4", chunks=(2,))[:2] = [5, 6]
    with pytest.raises(ValueError, match=r"never written.*_FillValue"):
        read(path)
    with h5py.File(path, "r+") as file:
        file["y"].attrs["_FillValue"] = 0
    assert_array_equal(read(path), [5, 6, NAN, NAN])


@pytest.fixture
def virtual(tmp_path):
    layout = h5py.VirtualLayout((600,), "i8")
    for i, part in enumerate(np.split(VALUES, 2)):
        with h5py.File(tmp_path / f"{i}.h5", "w") as file:
            file["y"] = part
        layout[300 * i : 300 * i + 300] = h5py.VirtualSource(f"{i}.h5", "y", (300,))
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("y", layout)
    return tmp_path / "all.h5"


@pytest.mark.parametrize("left", [None, {}, {"y": VALUES[:10]}])
def test_a_virtual_dataset_needs_its_sources(read, virtual, left):
    assert_array_equal(read(virtual), VALUES)
    virtual.with_name("1.h5").unlink()
    if left is not None:
        with h5py.File(virtual.with_name("1.h5"), "w") as file:
            file.update(left)
    with pytest.raises(ValueError, match=r"'1\.h5', which is missing or too short"):
        read(virtual)


def test_a_virtual_dataset_does_not_hide_the_packing_of_a_source(read, virtual):
    with h5py.File(virtual.with_name("1.h5"), "r+") as file:
        file["y"].attrs["scale_factor"] = 0.5
    with pytest.raises(ValueError, match=r"'1\.h5' has a scale_factor"):
        read(virtual)


def test_a_virtual_dataset_without_a_limit_is_refused(read, virtual):
    endless, layout = slice(h5py.h5s.UNLIMITED), h5py.VirtualLayout((300,), "i8", (None,))
    layout[endless] = h5py.VirtualSource("0.h5", "y", (300,), maxshape=(None,))[endless]
    with h5py.File(virtual, "w") as file:
        file.create_virtual_dataset("y", layout)
    with pytest.raises(ValueError, match="read its sources"):
        read(virtual)


def test_the_fingerprint_covers_the_sources_of_a_virtual_dataset(virtual):
    before = open_source(virtual).fingerprint()
    assert open_source(virtual).fingerprint() == before
    with h5py.File(virtual.with_name("1.h5"), "r+") as file:
        file["y"][5] = 1000
    assert open_source(virtual).fingerprint() != before


def test_a_missing_filter_and_an_outside_link_are_named(read, tmp_path):
    with h5py.File(path := tmp_path / "y.h5", "w") as file:
        y = file.create_dataset("y", (4,), "u1", compression=32123, allow_unknown_filter=True)
        y.id.write_direct_chunk((0,), b"abcd")
        file["z"] = h5py.ExternalLink("other.h5", "z")
    with pytest.raises(ValueError, match="filter 32123"):
        read(path, column="y")
    with pytest.raises(ValueError, match="'y', 'z'"):
        read(path)


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize("names", [["µ温度", "é"], [f"a_long_field_name_{i}" for i in range(600)]])
def test_npy_headers_of_any_size_and_script(tmp_path, names):
    records = np.ones(3, [(name, "f4") for name in names])
    np.save(tmp_path / "y.npy", records)
    source = open_source(tmp_path / "y.npy", ReadOptions(column="*"))
    assert source.channel_names == tuple(names)
    assert next(source.batches()).sum() == 3 * len(names)


def save_tar(path):
    with tarfile.open(path, "w") as archive:
        archive.addfile(tarfile.TarInfo("y.bin"), io.BytesIO())


def save_zip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("y.bin", VALUES.tobytes())


@pytest.mark.parametrize(
    ("name", "save", "kind"),
    [
        ("y.bin", save_tar, "an archive"),
        ("y.bin", save_zip, "an archive"),
        ("y.xlsx", save_zip, "a spreadsheet"),
        ("y.nc", lambda path: netcdf_file(path, "w").close(), "netCDF-3"),
        ("y.bin", lambda path: path.write_bytes(pickle.dumps(VALUES)), "a pickle"),
        ("y.bin", lambda path: soundfile.write(path, VALUES / 128, 8000, format="FLAC"), "sound"),
        ("y.dat", lambda path: path.write_bytes(b"TDSm" + bytes(60)), "an instrument"),
        ("y.wfm", lambda path: path.write_bytes(bytes(64)), "an instrument"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"dtype": "int8"}])
def test_other_containers_are_refused(read, tmp_path, name, save, kind, options):
    save(tmp_path / name)
    with pytest.raises(ValueError, match=f"is {kind}") as caught:
        read(tmp_path / name, **options)
    assert "--" not in str(caught.value)  # no option would make it right


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "float32"])
def test_bare_values_are_not_taken_for_a_container_or_for_text(read, tmp_path, dtype):
    rng = np.random.default_rng(1)
    for _ in range(50):
        values = rng.normal(rng.uniform(0, 100), rng.uniform(1, 30), 500).clip(0, 127).astype(dtype)
        values.tofile(tmp_path / "y.bin")
        assert_array_equal(read(tmp_path / "y.bin", dtype=dtype), values)
