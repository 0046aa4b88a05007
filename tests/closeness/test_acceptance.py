"""A quick, seeded part of `python -m bench.closeness`. Margins are about 2.5 standard errors."""

import numpy as np
import pytest

import jaxsparse as js
from bench import closeness as study


def power(method, name, rows, runs):
    rng = np.random.default_rng(0)
    return np.mean([study.rejects(method, study.INSTANCES[name], rng, rows) for _ in range(runs)])


@pytest.mark.parametrize("name", study.INSTANCES)
def test_power_at_the_stated_rows(name):
    assert power("independent", name, round(1.15 * study.INSTANCES[name].rows), 60) >= 0.83


def test_the_buckets_cost_little_power():
    assert power("default", "dense", 1500, 40) >= 0.83


@pytest.mark.parametrize("name", ["dense", "light"])
def test_the_baseline_works_but_needs_more_rows(name):
    instance = study.INSTANCES[name]
    assert power("light/heavy", name, round(1.3 * instance.light_heavy_rows), 12) >= 0.8
    assert power("light/heavy", name, instance.rows, 20) <= 0.65


def test_the_baseline_is_calibrated_and_flips_frequent_coordinates():
    rng, law = np.random.default_rng(0), study.product(np.r_[[0.5] * 10, [0.01, 0.99] * 30])
    results = [
        js.light_heavy_test(*(study.draw(law, n, rng) for n in (200, 900)), draws=199, seed=seed)
        for seed in range(400)
    ]
    assert 0.005 < np.mean([result.pvalue <= 0.05 for result in results]) <= 0.075
    assert np.mean([result.heavy for result in results]) < 63  # 66 or more without the flip


@pytest.mark.parametrize("name", ["dense", "mixed, 1:100", "five coordinates"])
def test_false_alarms_on_product_laws(name):
    assert 0.01 <= study.false_alarm_rate(*study.PRODUCT_NULLS[name], True, 300) <= 0.08


@pytest.mark.parametrize("name", ["one factor", "duplicated columns", "rare bursts, 100:1"])
def test_only_the_default_survives_correlation(name):
    assert study.false_alarm_rate(*study.CORRELATED_NULLS[name], False, 200) <= 0.08
    assert study.false_alarm_rate(*study.CORRELATED_NULLS[name], True, 30) >= 0.3


@pytest.mark.parametrize("name", ["one coordinate, 1:10^6", "two coordinates", "400 equal columns"])
def test_the_bound_covers_the_truth_and_says_something(name):
    _, median, covered = study.coverage(name, 30)
    assert covered >= 0.95
    assert median < 1


def test_same_within_the_stated_rows():
    rng = np.random.default_rng(0)
    assert np.mean([study.says_same(rng, 9500) for _ in range(20)]) >= 0.9
