import numpy as np
import pytest
from scipy import sparse, stats

import jaxsparse as js
from jaxsparse import laws, simulate
from jaxsparse.recovery.design import table_sigmas


@pytest.mark.parametrize("total", [5, 30, 1000, 10**6])
def test_the_normal_tail_bounds_fishers_exact_tail(total):
    margins = np.unique(np.geomspace(1, min(total - 1, 900), 12).astype(int))
    for first in margins:
        for second in [*margins, total // 2]:
            both = np.arange(first * second // total + 2, min(first, second) + 1)
            exact = stats.hypergeom.sf(both - 1, total, first, second)
            bound = stats.norm.sf(table_sigmas(both, first, second, total))
            assert (exact <= bound + 1e-300).all()


@pytest.mark.parametrize(
    "text", ["rademacher", "uniform:0.1,0.7", "poisson:0.05", "exponential", "discrete:0.1,0.2,7"]
)
def test_a_true_design_passes(text):
    law = laws.parse(text)
    for seed, shape in enumerate([(1, 1), (5, 300), (100, 100), (3000, 20)] * 2):
        assert js.check_design(law.sample(seed, shape).astype(np.float32), law).passed


def test_faulty_columns_are_named():
    law, rng = laws.uniform(-1, 1), np.random.default_rng(0)
    x = law.sample(rng, (3000, 200))
    x[:, 3] *= 0.8
    x[:, 10] = np.sign(x[:, 10]) * law.sd  # the right mean and variance
    x[7, 20], x[8, 21] = 1.01, np.nan
    x[:, 190] = np.where(rng.random(3000) < 0.25, -x[:, 50], x[:, 190])
    check = js.check_design(iter(np.array_split(x, 7)), law)
    assert check.wrong_law.tolist() == [3, 10, 20, 21]
    assert check.pairs.tolist() == [[50, 190]]
    assert check.failed.tolist() == [3, 10, 20, 21, 50, 190] and not check.passed
    assert "50 with 190" in str(check)


def test_a_small_fault_that_all_columns_share_is_seen_in_the_pool():
    check = js.check_design(laws.bernoulli(0.52).sample(0, (200, 300)), laws.bernoulli(0.5))
    assert check.pooled_wrong_law and not len(check.failed) and not check.passed


def test_a_value_between_the_laws_values_fails():
    x = laws.rademacher().sample(0, (50, 4))
    x[9, 2] = 0
    assert js.check_design(x, laws.rademacher()).wrong_law.tolist() == [2]


def test_a_wide_sparse_design_says_how_far_it_looked():
    law = laws.bernoulli(0.1)
    x = law.sample(0, (300, 5000))
    x[:, 4001] = x[:, 4000]
    check = js.check_design(sparse.csr_array(x), law)
    assert check.failed.tolist() == [4000, 4001]
    assert "more than 838 apart were not compared" in str(check)


def test_it_exposes_the_two_poisson_rates():
    x, _ = simulate.two_poisson_rates(spread=10, dimension=40).far.rows(100)
    assert js.check_design(x, laws.poisson(1)).failed.tolist() == list(range(20, 40))


def test_a_tables_columns_go_by_name():
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame({"good": [1, -1] * 50, "stuck": [1] * 100})
    assert "wrong law (1): stuck" in str(js.check_design(table, laws.rademacher()))


def test_bad_input():
    with pytest.raises(ValueError, match="no rows"):
        js.check_design(np.empty((0, 3)), laws.rademacher())
    with pytest.raises(TypeError, match="must be a law"):
        js.check_design(np.ones((3, 3)), "rademacher")
