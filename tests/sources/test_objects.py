import decimal

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from jaxsparse.sources import ReadOptions, open_source

NAN = float("nan")
TABLE = {"id": ["a", "b", "c"], "Y": [1, None, 3], "z": [0.5, 1.5, 2.5]}


@pytest.mark.parametrize(
    "make", [np.array, jnp.array, np.ma.masked_array, lambda v: jnp.array(v, jnp.bfloat16)]
)
def test_an_array_is_yielded_as_it_is(make):
    array = make([1.0, 2.0, 3.0])
    (batch,) = open_source(array).batches()
    assert batch is array


def test_lists_and_iterables(read):
    assert read([1, 2.5]).tolist() == [1, 2.5]
    assert read([[1, 2], [3, 4]]).shape == (2, 2)
    assert read([np.array([1, 2]), np.array([3])], start=1).tolist() == [2, 3]
    assert read(iter([[1, 2], [], 3, 4, jnp.array(5), pd.Series([6])])).tolist() == [*range(1, 7)]
    assert len(list(open_source(range(1000)).batches())) == 1
    assert open_source([]).length == 0


def test_an_iterator_is_read_once_and_not_before_it_is_needed(read):
    def reusing():
        buffer = np.zeros(2)
        for i in range(3):
            buffer[:] = i
            yield buffer

    source = open_source(reusing())
    assert (source.repeatable, source.fingerprint()) == (False, None)
    assert read(source).tolist() == [0, 0, 1, 1, 2, 2]
    with pytest.raises(ValueError, match="only once"):
        read(source)


def test_paths_from_a_generator(read, tmp_path):
    np.save(tmp_path / "y.npy", [1, 2])
    assert read(tmp_path.glob("*.npy")).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([1j, 2], "1j.*complex"),
        (np.array(["a"]), "'a'.*strings"),
        ([1, None], "Python objects"),
        (iter(["1.5"]), "batch 1.*strings"),
        (None, "got None"),
        (b"12", "got b'12'"),
        ({1, 2}, "got {1, 2}"),
        ([[1, 2], [3]], "different lengths"),
        ([np.ones((2, 2)), np.ones((2, 3))], r"batch 2.*\(3,\).*\(2,\)"),
        (iter([(np.ones(2), np.ones(2))]), "tuple of 2 arrays"),
        (scipy.sparse.eye_array(2), "sparse"),
        (pd.Series(["a"]), "real numbers"),
        (pl.Series(["a"]), "real numbers"),
        (np.array(["2024-01-01"], "datetime64[D]"), "datetime64"),
    ],
)
def test_what_is_not_labels_is_refused(read, source, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read(source)


def test_sparse_rows_pass_through():
    matrix = scipy.sparse.eye_array(3, format="coo")
    (batch,) = open_source([matrix], rows=True).batches(start=1)
    assert_array_equal(batch.toarray(), np.eye(3)[1:])


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        lambda t: pd.DataFrame(t).convert_dtypes(),
        lambda t: pd.DataFrame(t).convert_dtypes(dtype_backend="pyarrow"),
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        pa.record_batch,
        lambda t: pa.table(t).to_reader(max_chunksize=2),
        lambda t: pyarrow.dataset.dataset(pa.table(t)),
        lambda t: iter([pd.DataFrame(t)[:1], pd.DataFrame(t)[1:]]),
        lambda t: {**t, "Y": np.array([1, NAN, 3])},
    ],
)
def test_tables(read, make):
    assert_array_equal(read(make(TABLE), column="y"), [1, NAN, 3])
    assert_array_equal(read(make(TABLE), rows=True, start=1), [[NAN, 1.5], [3, 2.5]])
    with pytest.raises(ValueError, match="2 columns"):
        read(make(TABLE))
    with pytest.raises(TypeError, match="'id'"):
        read(make(TABLE), column="id")


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([1, None, 0], dtype="Int8"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([1, None, 0], dtype="category"),
        pl.Series([True, None, False]),
        pl.Series([decimal.Decimal(1), None, decimal.Decimal(0)]),
        pa.array([True, None, False]),
        pa.array([decimal.Decimal(1), None, decimal.Decimal(0)]),
        pa.array([1, None, 0]).dictionary_encode(),
        pa.chunked_array([[5, 1, None], [0]]).slice(1),
    ],
)
def test_nulls_become_nan(read, column):
    assert_array_equal(read(column), [1, NAN, 0])


def test_columns_that_are_not_chosen_may_be_anything(read):
    gaps = pd.Series([1, None], dtype="Int64")
    mixed = {"y": gaps, "image": np.ones((5, 2)), "rate": 5.0, "x": jnp.arange(2)}
    assert_array_equal(read(mixed, column=["y", "x"]), [[1, 0], [NAN, 1]])
    odd = pl.DataFrame({"y": [1, 2], "wide": pl.Series([1, 2], dtype=pl.Int128)})
    assert read(odd, column="y").tolist() == [1, 2]
    times = {"month": pd.period_range("2020", periods=2), "bin": pd.cut([1, 2], 2)}
    assert read(pd.DataFrame({"y": [1, 2], **times})).tolist() == [1, 2]


def test_an_arrow_stream_is_read_whole_and_only_once(read):
    source = open_source(pa.table({"name": list("abc"), "y": [1, 2, 3]}).to_reader(1))
    assert read(source).tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="only once"):
        read(source)


def test_pytorch_tensors(read):
    torch = pytest.importorskip("torch")
    assert read(torch.tensor([1.0, 2.0], requires_grad=True)).tolist() == [1, 2]
    assert read([torch.ones(2, dtype=torch.bfloat16), torch.arange(2)]).tolist() == [1, 1, 0, 1]


def test_fingerprints_of_memory_follow_every_value():
    zeros, changed = np.zeros(10_000), np.zeros(10_000)
    changed[4321] = 1
    sources = [zeros, changed, zeros.reshape(-1, 2), np.ma.masked_array(zeros, changed)]
    prints = [open_source(source).fingerprint() for source in sources]
    assert len(set(prints)) == 4
    assert open_source(zeros.copy()).fingerprint() == prints[0]
    frame = pd.DataFrame({"a": zeros, "b": changed})
    assert open_source(frame, ReadOptions(column="b")).fingerprint() == prints[1]


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, dict])
@pytest.mark.parametrize(
    "dtypes", [("f4", "f4", "f4"), ("f4", "f8", "f4"), ("i2", "i2", "i2"), ("?", "i8", "f4")]
)
def test_columns_of_any_types_make_one_matrix_in_the_order_asked(read, make, dtypes):
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(0, 9, 100).astype(dtype) for dtype in dtypes)
    table = make({"a": a, "name": np.array(["x"] * 100), "b": b, "c": c})
    found = read(table, column=["c", "a", 3], start=7)
    assert found.dtype == np.result_type(*dtypes)
    assert_array_equal(found, np.column_stack([c, a, b])[7:])


def test_thousands_of_columns_are_chosen_by_position_or_name(read):
    values = np.arange(8000.0).reshape(2, -1)
    assert_array_equal(read(values, column=range(4000, 0, -1)), values[:, ::-1])
    frame = pd.DataFrame(values).add_prefix("Ch")
    assert_array_equal(read(frame, column=[f"ch{i}" for i in range(1, 4000, 2)]), values[:, 1::2])
