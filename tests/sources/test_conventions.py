"""Every function that reads takes the same keywords, and its result says what was read."""

import numpy as np
import pytest

import jaxsparse as js
from jaxsparse.sources import ReadOptions

BITS = np.random.default_rng(0).integers(2, size=(60, 2))
READERS = {
    "robust_mean": lambda x, **how: js.robust_mean(x, method="mean", **how),
    "closeness_test": lambda x, **how: js.closeness_test(x, x, **how),
    "light_heavy_test": lambda x, **how: js.light_heavy_test(x, x, draws=9, **how),
    "count_bits": js.count_bits,
    "check_design": lambda x, **how: js.check_design(x, js.laws.bernoulli(0.5), **how),
    "recover": lambda x, **how: js.recover(x, x, k=1, y_column="a", **how),
    "recover_exact": lambda x, **how: js.recover_exact(x, x, k=1, y_column="a", **how),
}


@pytest.fixture
def table(write):
    rows = "".join(f"{i},5;{a},0;{b},0\n" for i, (a, b) in enumerate(BITS))
    return write(f"Title\nt;a;b\n{rows}\n")


@pytest.mark.parametrize("name", READERS)
def test_one_convention(table, name):
    how = {"column": "!t", "decimal": ","}
    for result in (READERS[name](table, **how), READERS[name](table, options=ReadOptions(**how))):
        first = result.reading[0] if isinstance(result.reading, tuple) else result.reading
        assert (first.columns, first.rows, first.skipped) == (("a", "b"), 60, 1)
        if name not in ("count_bits", "light_heavy_test"):  # these have no printed form
            assert "left out 't'" in " ".join(str(result).split())
    with pytest.raises(TypeError, match="unknown keyword 'colum'"):
        READERS[name](table, colum="a")


def test_functions_that_return_bare_numbers_take_the_keywords(table):
    how = {"column": "a", "decimal": ","}
    assert js.tukey_depth([1], table, **how) == BITS[:, 0].sum()
    assert js.accumulate(table, 2, **how).count == 60
    assert len(next(js.symmetrise(table, **how))) == 30


def test_merged_counts_say_what_was_read_of_them_all(table):
    part = js.count_bits(table, column="a", decimal=",")
    whole = js.count_bits([part, part])
    assert (whole.reading.rows, whole.reading.skipped, whole.reading.left_out) == (
        120,
        2,
        ("t", "b"),
    )
