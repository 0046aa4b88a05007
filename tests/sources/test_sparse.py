import numpy as np
import pytest
from scipy import sparse

import jaxsparse as js
from jaxsparse.sources import ReadOptions, open_source

BITS = np.random.default_rng(0).random((90, 7)) < 0.2


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia"])
def test_saved_matrices_count_like_their_rows(tmp_path, kind, form):
    for number, part in enumerate(np.split(BITS, [50])):
        sparse.save_npz(tmp_path / f"{number}.npz", kind(part).asformat(form))
    counts = js.count_bits(tmp_path / "*.npz")
    assert counts.count == len(BITS)
    assert np.array_equal(counts.bucket_ones, js.count_bits(BITS).bucket_ones)


def test_rows_and_columns_can_be_chosen(tmp_path):
    sparse.save_npz(tmp_path / "x.npz", sparse.csr_array(BITS))
    source = open_source(tmp_path / "x.npz", ReadOptions(column=[3, 1]), rows=True)
    assert (source.length, source.channel_names) == (90, ("3", "1"))
    assert np.array_equal(next(source.batches(80)).toarray(), BITS[80:, [2, 0]])
    with pytest.raises(TypeError, match=r"x\.npz.*must be dense"):
        js.accumulate(tmp_path / "x.npz")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"indices": [0, 7]}, "indices must be < 3"),
        ({"indices": [0, -1]}, "indices must be >= 0"),
        ({"data": np.array([1, 1], object)}, "allow_pickle=False"),
        ({"format": "other"}, "other"),
    ],
)
def test_a_damaged_or_pickled_matrix_is_refused(tmp_path, change, message):
    members = {"format": "csr", "shape": (2, 3), "data": [1, 1], "indices": [0, 2]}
    np.savez(tmp_path / "x.npz", indptr=[0, 1, 2], **members | change)
    with pytest.raises(ValueError, match=rf"x\.npz.*{message}"):
        js.count_bits(tmp_path / "x.npz")
