"""Every function that reads takes the same keywords, and its result says what was read."""

import numpy as np
import pytest

import jaxsparse as js
from jaxsparse.sources import ReadOptions

BITS = np.random.default_rng(0).integers(2, size=(60, 2))
READERS = {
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
        assert "left out 't'" in " ".join(str(result).split())
    with pytest.raises(TypeError, match="unknown keyword 'colum'"):
        READERS[name](table, colum="a")
