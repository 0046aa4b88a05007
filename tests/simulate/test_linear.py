import numpy as np
import pytest
from scipy import stats

from jaxsparse import laws, simulate

WEIGHTS = np.array([0.7, 0, -0.5, 0.4] + [0.1] * 12)  # more than one look-up table


@pytest.mark.parametrize("draw", [simulate.labels, simulate.channel])
@pytest.mark.parametrize("x", ["rademacher", "bernoulli:0.2", "uniform:0,2", "poisson:1"])
@pytest.mark.parametrize("noise", ["normal:0.5", "exponential:0.3"])
def test_labels_have_the_cumulants_of_the_model(draw, x, noise):
    x, noise = laws.parse(x), laws.parse(noise)
    y = draw(WEIGHTS, 200_000, x=x, noise=noise, dust=0.2, offset=5).reshape(50, -1)
    for n in range(1, 5):
        power_sum = np.sum(WEIGHTS**n) + 0.2 * (n == 2)
        expected = x.cumulants(4)[n] * power_sum + noise.cumulants(4)[n] + 5 * (n == 1)
        assert stats.ttest_1samp(stats.kstat(y, n, axis=1), expected).pvalue > 1e-4


def test_a_channel_is_one_convolution_across_batches():
    y = np.concatenate(list(simulate.batches([1, 10], 500, batch_size=7, channel=True)))
    older = np.sign(y)
    np.testing.assert_array_equal((y - 10 * older)[:-1], older[1:])


@pytest.mark.parametrize("channel", [False, True])
def test_batches_are_the_same_labels(channel):
    model = {"noise": laws.normal(0.5), "seed": 3, "dtype": np.float32}
    parts = list(simulate.batches(WEIGHTS, 70_000, batch_size=2**15, channel=channel, **model))
    whole = (simulate.channel if channel else simulate.labels)(WEIGHTS, 70_000, **model)
    assert [len(part) for part in parts] == [32_768, 32_768, 4464]
    np.testing.assert_array_equal(np.concatenate(parts), whole, strict=True)


def test_labels_are_independent_and_follow_the_seed():
    y = simulate.labels([1, 1], 10_000, seed=1)
    assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < 0.04
    assert (y != simulate.labels([1, 1], 10_000, seed=2)).any()


def test_rows_carry_their_labels():
    x, y = simulate.rows(WEIGHTS, 5000, x=laws.uniform(), noise=laws.normal(0.1), offset=2)
    assert stats.kstest(y - x @ WEIGHTS, stats.norm(2, 0.1).cdf).pvalue > 1e-3


def test_distance():
    assert simulate.distance([3, -4], 1) == pytest.approx(0.6)
    assert simulate.distance([3e-200, -4e-200], 1) == pytest.approx(0.6)
    assert simulate.distance([3, -4], 5) == 0
    assert simulate.distance([0.8], 1, dust=0.36) == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simulate.labels([], 5), "non-empty"),
        (lambda: simulate.labels([1, np.nan], 5), "finite"),
        (lambda: simulate.batches([1], -5), "count"),
        (lambda: simulate.labels([1], 5, dust=-1), "dust"),
        (lambda: simulate.labels([1], 5, dtype=np.int8), "float type"),
        (lambda: simulate.labels([1], 5, noise=laws.normal((1, 2))), "not a range"),
        (lambda: simulate.distance([0], 1), "every weight is zero"),
        (lambda: simulate.two_poisson_rates(dimension=100), "spread"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
