from pathlib import Path

import numpy as np
import pytest

import jaxsparse as js

MODEL = "simulate --weights 0.8,0.3x2 --noise normal:0.5 --seed 3"
SETTINGS = {"noise": js.laws.normal(0.5), "seed": 3, "dtype": np.float32}


def test_every_form_holds_the_librarys_labels(shell):
    expected = js.simulate.labels([0.8, 0.3, 0.3], 1000, **SETTINGS)
    for name in ("y.npy", "y.csv", "y.bin"):
        shell.text(f"{MODEL} -n 1e3 -o {name}")
    assert np.array_equal(np.load("y.npy"), expected)
    assert np.array_equal(np.loadtxt("y.csv", np.float32), expected)
    assert np.array_equal(np.fromfile("y.bin", np.float32), expected)
    assert shell.text(f"{MODEL} -n 1000") == Path("y.csv").read_text()
    assert shell.run(f"{MODEL} -n 1000 --dtype float32").stdout_bytes == expected.tobytes()


def test_a_long_channel_continues_across_batches(shell):
    shell.text(f"{MODEL} -n 200_000 --channel --dust 0.1 -o y.npy")
    expected = js.simulate.channel([0.8, 0.3, 0.3], 200_000, dust=0.1, **SETTINGS)
    assert np.array_equal(np.load("y.npy"), expected)


@pytest.mark.parametrize("dtype", ["int8", ">i2"])
def test_integer_types_round_to_the_nearest(shell, dtype):
    shell.text(f"simulate --weights 20.7,3 -n 100 --dtype '{dtype}' -o y.npy")
    assert np.load("y.npy").dtype == dtype
    assert set(np.load("y.npy")) == {-24, -18, 18, 24}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--weights 200 --dtype int8 -o y.bin", "does not fit in int8"),
        ("--weights 1e9 --dtype float16 -o y.bin", "does not fit in float16"),
        ("--weights 1 -n 1.5", "1.5"),
        ("--weights 1 -n nan", "nan"),
        ("--weights 1 -n many", "many"),
        ("--weights 1 --dtype complex64", "complex64"),
        ("--weights 1 -o y.parquet", "y.parquet"),
        ("--weights 1 --noise normal:0.1,0.2", "range"),
    ],
)
def test_refusals_leave_no_file(shell, options, cause):
    assert cause in shell.error(f"simulate {options}")
    assert not list(Path().iterdir())
