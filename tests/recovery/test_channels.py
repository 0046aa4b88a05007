import copy

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import jaxsparse as js
from jaxsparse.recovery import products
from jaxsparse.sources import ReadOptions, open_source

FIELDS = "weights", "standard_errors", "intercept", "residual_sd", "count", "dimension"


def problem(count=300, dimension=100, channels=3, noise=0.5, seed=0):
    """Channel c has its weights on columns c, c + 10 and c + 20."""
    rng = np.random.default_rng(seed)
    x, first = rng.standard_normal((count, dimension)), np.arange(channels)
    y = 0.7 * x[:, first] - 0.5 * x[:, first + 10] + 0.4 * x[:, first + 20]
    return x, y + noise * rng.standard_normal(y.shape) + first


def split(values, size):
    return [values[start : start + size] for start in range(0, values.shape[0], size)]


def assert_as_alone(found, x, y, k, rtol=1e-9):
    for together, column in zip(found, y.T, strict=True):
        alone = js.recover(x, column, k=k)
        assert together.support.tolist() == alone.support.tolist()
        for field in FIELDS:
            np.testing.assert_allclose(getattr(together, field), getattr(alone, field), rtol=rtol)


@pytest.mark.parametrize("form", [np.float32, sparse.csr_array, lambda x: split(x, 25)])
@pytest.mark.parametrize("shape", [(60, 40), (60, 300), (60, 2500), (1100, 300)])
def test_each_channel_equals_a_call_with_it_alone(shape, form):
    # Few rows, correlated columns and a k that is too large: searches take different rounds.
    x, y = problem(*shape, channels=6, seed=shape[1])
    x = form(x + 2 * np.roll(x, 1, axis=1))
    y *= [1, 1e-30, 1e30, -1, 1, 1]
    assert_as_alone(js.recover(x, y, k=5), x, y, 5)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_rounding_does_not_decide_a_shortlist(offset):
    # Whole numbers tie for its last place, and an offset leaves float32 products few digits.
    rng = np.random.default_rng(0)
    x, y = rng.choice(np.float32([-1, 1]), (30, 400)) + offset, rng.integers(-2, 3, (30, 60))
    found = js.recover(x, y, k=8)
    assert found.support.tolist() == [js.recover(x, c, k=8).support.tolist() for c in y.T]


@pytest.mark.parametrize("dimension", [400, 2100])
def test_outliers_and_a_perfect_fit_in_one_channel_leave_the_others_alone(dimension):
    x, y = problem(1200, dimension, channels=10)
    x[5, 100:] = 1e4 * np.random.default_rng(1).standard_normal(dimension - 100)
    y[:, 0] = 3 * x[:, 50] + 1
    found = js.recover(x, y, k=3)
    assert [each.tolist() for each in found.support[:2]] == [[50], [1, 11, 21]]
    assert_as_alone(found[1:], x, y[:, 1:], 3)


@pytest.mark.parametrize(("dimension", "passes"), [(50, 1), (300, 1), (2500, 4)])
def test_the_channels_share_their_passes(dimension, passes):
    x, y = problem(400, dimension, channels=10)

    class Counted:
        passes = 0

        def __iter__(self):
            self.passes += 1
            return zip(split(x, 200), split(y, 200), strict=True)

    found = js.recover(stream := Counted(), k=3)
    assert found.support.tolist() == [[c, c + 10, c + 20] for c in range(10)]
    assert stream.passes == passes and set(found.passes) == {passes}


def test_more_channels_than_memory_allows_go_in_groups(monkeypatch):
    monkeypatch.setattr(products, "_GROUP_VALUES", 25_000)  # room for two
    x, y = problem(400, 2500, channels=5)
    found = js.recover(x, y, k=3)
    assert found[0].passes == 3 * 2
    assert_as_alone(found, x, y, 3)


@pytest.mark.parametrize(
    "form", [np.asfortranarray, jnp.asarray, np.ndarray.tolist, lambda y: iter(split(y, 7))]
)
def test_every_form_of_y(form):
    x, y = problem()
    assert_as_alone(js.recover(split(x, 100), form(y), k=3), x, y, 3, rtol=1e-4)


def test_tables_and_files_give_named_channels(tmp_path):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    x, y = problem()
    frame = pandas.DataFrame(y, columns=["a", "b", "c"])
    frame.to_csv(tmp_path / "y.csv")
    frame.to_parquet(tmp_path / "y.parquet")
    np.savez(tmp_path / "y.npz", **frame)
    for source in frame, split(frame, 70), *tmp_path.iterdir():
        found = js.recover(x, source, k=3, y_column="*")
        assert found.names == ("a", "b", "c") and found["b"] is found[1]
        assert_as_alone(found, x, y, 3)
        assert js.recover(x, source, k=3, y_column=["c", "a"]).support[:, 0].tolist() == [2, 0]
        with pytest.raises(ValueError, match=r"'a', 'b', 'c'.*y_column='\*'"):
            js.recover(x, source, k=3)
    pairs = list(zip(split(x, 70), split(frame, 70), strict=True))
    assert js.recover(pairs, k=3, y_column="*")["c"].support.tolist() == [2, 12, 22]


def test_bare_files(tmp_path):
    x, y = problem()
    np.save(tmp_path / "y.npy", y)
    y.tofile(tmp_path / "y.bin")
    raw = open_source(tmp_path / "y.bin", ReadOptions(dtype="float64", channels=3))
    for source in tmp_path / "y.npy", raw:
        assert_as_alone(js.recover(x, source, k=3), x, y, 3)


def test_the_result_has_the_shape_of_the_channels():
    x, y = problem(channels=6)
    found = copy.deepcopy(js.recover(x, y.reshape(-1, 2, 3), k=3))
    assert (len(found), found.shape, found.weights.shape) == (6, (2, 3), (2, 3, 3))
    assert found[1, 2] is found[-1] and found.count.tolist() == [[300] * 3] * 2
    assert "channel 1,2\n  column 5 " in str(found)
    with pytest.raises(KeyError, match="0 channels are named 'a'"):
        found["a"]
    with pytest.raises(AttributeError, match="'weight'"):
        _ = found.weight


def test_a_lone_column_is_one_result_unless_a_pattern_chose_it():
    x, y = problem(channels=1)
    assert isinstance(js.recover(x, y, k=3), js.Recovery)
    assert js.recover(x, {"a": y[:, 0]}, k=3, y_column="*").support.tolist() == [[0, 10, 20]]


def test_printing_is_short_and_names_stay_text():
    x, y = problem(channels=25)
    text = str(js.recover(x, {f"\x1b{c}": y[:, c] for c in range(25)}, k=1, y_column="*"))
    assert text.startswith("25 channels of y; 100 columns, from 300 rows in 1 pass\nchannel \\x1b0")
    assert "... and 5 more\nread 300 rows" in text and "\x1b" not in text


def with_column(y, values):
    return np.column_stack([y[:, 0], np.broadcast_to(values, len(y))])


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (lambda x, y: (x, y.T), r"y has shape \(3, 300\).*a row for each row of x"),
        (lambda x, y: (x, y[:-1]), r"y has shape \(299, 3\)"),
        (lambda x, y: (x, list(y.T)), "read as batches.*column_stack"),
        (lambda x, y: (x, y[:, :0]), "y has no columns"),
        (lambda x, y: (x, [y[:9], y[9:, :2]]), r"rows of shape \(2,\)"),
        (lambda x, y: ([(x, y), (x, y[:, 0])],), r"rows of shape \(\), but the first had \(3,\)"),
        (lambda x, y: (x, with_column(y, np.inf)), "300 NaN or infinite labels in channel 1"),
        (lambda x, y: (x, with_column(y, 0.1)), "labels in channel 1 are constant"),
        (lambda x, y: (x, sparse.csr_array(y)), "must be dense"),
    ],
)
def test_bad_input(form, message):
    with pytest.raises((ValueError, TypeError), match=message):
        js.recover(*form(*problem()), k=3)
