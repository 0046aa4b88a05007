import errno
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

import jaxsparse as js
from jaxsparse.closeness.counts import BitCounts
from jaxsparse.store import archive, power_sums
from jaxsparse.sums.state import unpack

LABELS = np.random.default_rng(0).normal(1e6, 3, (500, 2))


def same_sums(a, b):
    pairs = zip(*(unpack(s)._replace(totals=np.zeros(0)) for s in (a, b)), strict=True)
    return all(x.dtype == y.dtype and np.array_equal(x, y) for x, y in pairs)


@pytest.fixture
def path(tmp_path):
    js.save(tmp_path / "a.sums", js.accumulate(LABELS[:, 0], order=2))
    return tmp_path / "a.sums"


@pytest.mark.parametrize("labels", [LABELS, LABELS[:, 0], LABELS.reshape(50, 4, 5), [1.1] * 7])
def test_sums_come_back_exactly(tmp_path, labels):
    sums = js.accumulate(labels)
    js.save(tmp_path / "state", sums)
    assert same_sums(js.load(tmp_path / "state"), sums)
    assert list(tmp_path.iterdir()) == [tmp_path / "state"]


def test_empty_and_huge_counts_survive(path):
    js.save(path, js.init(4, (3,)))
    assert js.load(path).count.tolist() == [0, 0, 0]
    sums = js.accumulate([1.5])
    for _ in range(40):
        sums = js.merge(sums, sums)
    js.save(path, sums)
    assert js.load(path).count == 2**40


def test_bit_counts_come_back(path):
    js.save(path, BitCounts(2**40, np.array([[3, 2**39]]), ("left", "right")), force=True)
    counts = js.load(path)
    assert (counts.count, counts.ones.tolist()) == (2**40, [3, 2**39])
    assert counts.names == ("left", "right")
    with pytest.raises(ValueError, match="1 names for 2 coordinates"):
        js.save(path, counts, names=["left"])


def test_numpy_alone_reads_the_documented_fields(path):
    with np.load(path, allow_pickle=False) as file:
        count = file["tallies"][:, 0].sum()
        mean = file["centre"] + file["scale"] * file["sums"][:, 0].sum() / count
        assert json.loads(file["jaxsparse.json"])["version"] == 2
    assert count == 500
    assert mean == pytest.approx(LABELS[:, 0].mean(), abs=1e-8)


def test_no_flipped_byte_changes_the_sums_silently(path):
    good, sums, refused = path.read_bytes(), js.load(path), 0
    places = [*range(0, len(good) - 900, 23), *range(len(good) - 900, len(good))]
    for place in places:
        path.write_bytes(good[:place] + bytes([good[place] ^ 0x09]) + good[place + 1 :])
        try:
            assert same_sums(js.load(path), sums)  # a date, say, is not checked
        except ValueError as error:
            assert "damaged" in str(error)
            refused += 1
    assert refused > len(places) / 2


def test_every_truncation_is_refused(path):
    good = path.read_bytes()
    for length in [*range(0, len(good), 97), len(good) - 1]:
        path.write_bytes(good[:length])
        with pytest.raises(ValueError, match="damaged"):
            js.accumulate(path)


def test_a_newer_version_is_refused(path):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("jaxsparse.json", json.dumps({"version": 3}))
    with pytest.raises(ValueError, match=r"format version 3.*upgrade"):
        js.load(path)


def test_arrays_that_make_no_state_are_refused(path):
    contents = archive.read(path)
    archive.write(path, contents._replace(arrays={**contents.arrays, "peaks": np.zeros(3)}))
    with pytest.raises(ValueError, match=r"peaks is float64 of shape \(3,\)"):
        js.load(path)


def test_pickled_members_are_refused(path):
    header = {"version": 2, "kind": power_sums.KIND, "arrays": ["sums"], "details": {}}
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("jaxsparse.json", json.dumps(header))
        with file.open("sums.npy", "w") as member:
            np.save(member, np.array([{}], object))
    with pytest.raises(ValueError, match="allow_pickle"):
        js.load(path)


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*a\.sums'"):
        js.save(path, js.init())
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links and named pipes")
def test_a_link_is_written_through_and_a_pipe_is_not_replaced(path):
    link, pipe = path.with_name("link"), path.with_name("pipe")
    link.symlink_to(path)
    js.save(link, js.init())
    assert link.is_symlink()
    assert js.load(path).count == 0
    os.mkfifo(pipe)
    with pytest.raises(ValueError, match="ordinary file"):
        js.save(pipe, js.init())


def test_wrong_arguments(path):
    with pytest.raises(TypeError, match=r"save\(path, state\)"):
        js.save(js.init(), path)
    with pytest.raises(ValueError, match="2 names for channels of shape"):
        js.save(path, js.init(), names=["a", "b"])
    np.savez(path.with_suffix(".npz"), y=LABELS)
    with pytest.raises(ValueError, match="not saved by jaxsparse"):
        js.load(path.with_suffix(".npz"))


def test_files_of_version_1_still_open():
    folder = Path(__file__).parent / "data"
    sums, counts = js.load(folder / "version1.sums"), js.load(folder / "version1.counts")
    np.testing.assert_allclose(js.cumulants(sums)[1:], [1e9 + 4, 10, 36, -21.2], rtol=1e-11)
    assert (sums.count, counts.count, counts.ones.tolist()) == (5, 3, [3, 1, 1])
