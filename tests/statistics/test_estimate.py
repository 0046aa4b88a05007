import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal, stats

import jaxsparse as js

LABELS = np.random.default_rng(0).gamma(3.0, size=(640, 2))


def mean(k):
    return k[..., 1]


def ratio(k):
    return k[..., 4] / k[..., 2]


def test_with_a_label_in_each_group_the_mean_has_students_interval_but_for_its_long_tail():
    found = js.estimate(mean, js.accumulate(LABELS[:20], 2))
    assert found.degrees_of_freedom.tolist() == [19, 19]
    np.testing.assert_allclose(found.standard_error, stats.sem(LABELS[:20]))
    np.testing.assert_allclose(found.error_skewness, stats.skew(LABELS[:20]) / 20**0.5)
    low, high = stats.ttest_1samp(LABELS[:20], 0).confidence_interval(0.9)
    np.testing.assert_allclose(found.interval(0.9)[0], low)
    assert np.all(found.interval(0.9)[1] > high)
    mirrored = js.estimate(mean, js.accumulate(-LABELS[:20], 2))
    np.testing.assert_allclose(mirrored.interval(0.9), np.negative(found.interval(0.9))[::-1])


def test_the_interval_of_a_skewed_statistic_reaches_into_its_tail():
    labels = np.random.default_rng(6).laplace(size=(1000, 600))
    found = js.estimate(lambda k: k[..., 4] / k[..., 2] ** 2, js.accumulate(labels, 4))
    low, high = found.interval()
    assert np.mean(abs(found.value - 3) < 2 * found.standard_error) < 0.84
    assert np.mean((low < 3) & (high > 3)) > 0.87


@pytest.mark.parametrize("glitch", [0, 1e5])
def test_it_is_the_jackknife_over_groups(glitch):
    labels = LABELS[:, 0] + glitch * (np.arange(640) == 99)
    found = js.estimate(lambda k: k[3], js.accumulate(labels, 4))
    rests = [stats.kstat(np.delete(labels, np.s_[at : at + 16]), 3) for at in range(0, 640, 16)]
    assert found.value == pytest.approx(stats.kstat(labels, 3))
    squares = np.sum((np.array(rests) - found.value) ** 2)
    assert found.standard_error == pytest.approx(np.sqrt(squares * 39 / 40))
    plain = js.estimate(lambda k: k[3], js.accumulate(labels, 4), unbiased=False)
    assert plain.value == pytest.approx(stats.moment(labels, 3))


@pytest.mark.parametrize("memory", [0, 0.8])
def test_intervals_cover_for_independent_and_filtered_labels(memory):
    noise = np.random.default_rng(1).uniform(-1, 1, (4200, 1500)).astype(np.float32)
    labels = signal.lfilter([1], [1, -memory], noise, axis=0)[104:]
    found = js.estimate(lambda k: k[:, 1:3], js.accumulate(labels, 2))
    truth = [0, 1 / 3 / (1 - memory**2)]
    covered = np.mean(abs(found.value - truth) < 1.96 * found.standard_error, axis=0)
    assert covered == pytest.approx([0.95, 0.95], abs=0.02)


def test_a_memory_longer_than_a_group_widens_the_error():
    noise = np.random.default_rng(4).normal(size=(1200, 1500))
    found = js.estimate(mean, js.accumulate(signal.lfilter([1], [1, -0.95], noise, 0)[176:], 2))
    low, high = found.interval()
    assert np.mean((low < 0) & (high > 0)) == pytest.approx(0.95, abs=0.03)
    assert np.median(found.degrees_of_freedom) < 10


def test_a_function_may_combine_classes():
    labels, ids = LABELS[:, 0], (LABELS[:, 1] > 4).astype(int)
    found = js.estimate(lambda k: k[0, 1] - k[1, 1], js.accumulate(labels, 2, by=ids))
    sides = labels[ids == 0], labels[ids == 1]
    assert found.value == pytest.approx(sides[0].mean() - sides[1].mean())
    assert found.standard_error == pytest.approx(np.hypot(*map(stats.sem, sides)), 0.25)


def test_unequal_and_empty_groups_give_an_unbiased_variance_and_fewer_degrees():
    labels = np.random.default_rng(2).normal(size=(256, 4000))
    kept = np.arange(256) % 32 < np.repeat([32, 0, 8, 8, 0, 4, 1, 2], 32)
    found = js.estimate(mean, js.accumulate(labels, 2, groups=8, where=kept))
    assert np.mean(found.standard_error**2) * kept.sum() == pytest.approx(1, 0.05)
    low, high = found.interval()
    assert set(found.degrees_of_freedom) == {2} and 0.95 < np.mean((low < 0) & (high > 0)) < 0.99


def test_a_function_may_combine_dependent_channels():
    labels = np.stack([LABELS[:64, 0], LABELS[:64, 0] + LABELS[:64, 1] / 100], axis=1)
    found = js.estimate(lambda k: k[1, 1] - k[0, 1], js.accumulate(labels, 2))
    assert found.standard_error == pytest.approx(stats.sem(LABELS[:64, 1] / 100))


def test_each_value_has_the_degrees_of_freedom_of_the_channels_that_it_uses():
    where = np.arange(640)[:, None] < np.array([640, 64, 64, 0])
    sums = js.accumulate(np.tile(LABELS, 2), 2, where=where)
    assert js.estimate(mean, sums).degrees_of_freedom.tolist() == [39, 3, 3, 0]
    contrasts = js.estimate(lambda k: [k[1, 1] - k[2, 1], k[0, 1], np.nanmean(k[:, 1])], sums)
    assert contrasts.degrees_of_freedom.tolist() == [3, 39, 3]


def test_a_channel_inside_one_group_has_no_error_and_says_why():
    sums = js.accumulate(LABELS, 2, where=np.arange(640)[:, None] < np.array([640, 10]))
    with pytest.warns(UserWarning, match="no standard error for 1 of 2 values"):
        found = js.estimate(mean, sums)
    assert np.isnan(found.standard_error).tolist() == [False, True]


def test_the_mean_ratio_over_bins_of_200_events_is_right():
    rng = np.random.default_rng(3)
    net = rng.poisson(20, (200, 4000)) - rng.poisson(15, (200, 4000))  # κ4 = κ2 = 35
    sums = js.accumulate(net, 4)
    found = js.estimate(lambda k: k[:, 4].mean() / k[:, 2].mean(), sums)
    assert abs(found.value - 1) < 3 * found.standard_error < 0.7
    assert ratio(js.cumulants(sums)).mean() < 0.3


def test_a_function_in_jax_is_not_rounded_to_float32():
    sums = js.accumulate(LABELS + 1e9, 2)
    in_jax = js.estimate(lambda k: jnp.abs(k[..., 1]), sums)
    expected = js.estimate(mean, js.accumulate(LABELS, 2)).standard_error
    np.testing.assert_allclose(in_jax.standard_error, expected, 1e-4)


def test_sums_from_vmap_and_constant_labels():
    labels = np.stack([LABELS[:, 0], np.full(640, 0.1)]).astype(np.float32)
    found = js.estimate(lambda k: k[..., 1:3], jax.vmap(js.update, (None, 0))(js.init(2), labels))
    expected = js.estimate(lambda k: k[1:3], js.accumulate(labels[0], 2)).standard_error
    np.testing.assert_allclose(found.standard_error, [expected, [0, 0]], 1e-4)


def test_high_orders_of_many_channels_have_the_errors_of_each_alone():
    sums = js.accumulate(np.random.default_rng(5).normal(size=(640, 100)).astype(np.float32))
    together, alone = (js.estimate(lambda k: k[..., 2:], own) for own in (sums, sums.channel(99)))
    assert np.isfinite(together.standard_error).all()
    np.testing.assert_allclose(together.standard_error[99], alone.standard_error, 1e-6)


def test_it_prints_the_digits_that_the_error_needs():
    assert str(js.estimate(mean, js.accumulate([1e6 + 0.01, 1e6 + 0.04], 2))) == (
        "1000000.025 ± 0.015 (1 d.f.)"
    )


def test_refusals():
    sums = js.accumulate(LABELS, 3)
    with pytest.raises(ValueError, match=r"spread between groups.*groups=1"):
        js.estimate(mean, js.accumulate(LABELS, 4, groups=1))
    with pytest.raises(IndexError, match="goes up to order 3"):
        js.estimate(ratio, sums)
    with pytest.raises(TypeError, match="a function and then the sums"):
        js.estimate(sums, mean)
    with pytest.raises(TypeError, match="expected PowerSums"):
        js.estimate(mean, LABELS)
    with pytest.raises(TypeError, match=r"float64 numbers.*got float32"):
        js.estimate(lambda k: k.astype(np.float32), sums)
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(lambda own: js.estimate(mean, own))(sums)
    with pytest.raises(ValueError, match="NaN or infinite"):
        js.estimate(mean, js.update(sums, np.array([np.nan, 1])))
