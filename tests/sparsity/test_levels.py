"""A quick, seeded part of the studies in bench/."""

from collections import Counter

import numpy as np
import pytest

import jaxsparse as js
from bench import calibration, faults, labels_needed, replicates
from bench.limits import closest_case
from bench.populations import Truth
from bench.replicates import BEST_SUMS, replicated_sums
from bench.truths import LAWS, families, random_truth, unit
from jaxsparse import laws


@pytest.mark.parametrize("count", [200, 30_000, 10**9])
def test_intervals_hold_their_level(count):
    truths = [truth for family in families().values() for truth in family[:2]]
    truths = [truth for truth in truths if not (truth.channel and count > 10**6)]  # slow to set up
    found = sum((calibration.tally(truth, count, range(5), seed=1) for truth in truths), Counter())
    assert not calibration.exceeds(found, "distance", 0.05, level=0.05)
    assert not calibration.exceeds(found, "magnitude", 0.05, level=0.05)
    assert not calibration.exceeds(found, "misfit", 0.01, level=0.05)


@pytest.mark.parametrize("setting", calibration.RANDOM_ROWS)
def test_intervals_hold_their_level_on_random_truths(setting):
    setting = calibration.RANDOM_ROWS[setting]
    cells = [(random_truth(n, seed=1), count) for n, count in enumerate([10**5, 10**7, 10**9] * 2)]
    found = sum((calibration.tally(*cell, range(4), 1, setting) for cell in cells), Counter())
    assert (found["runs"], found["wrong"], found["misfit"]) == (24, 0, 0)
    for kind in calibration.KINDS:
        assert not calibration.exceeds(found, kind, 1 - setting.confidence, level=0.05)


@pytest.mark.parametrize(
    ("truth", "count"),
    [
        (Truth("mixed", unit([1] * 5 + [-1] * 3), 1, LAWS["bernoulli"], laws.normal(0.14)), 1000),
        (random_truth(45), 100),
    ],
)
def test_few_labels_near_a_lattice_are_not_overfitted(truth, count):
    assert calibration.tally(truth, count, range(40))["distance"] <= 4


def test_magnitudes_hold_where_weights_of_either_sign_may_change_places():
    truth = Truth("close", (0.6, 0.59, -0.54), 3, LAWS["exponential"], laws.normal(0.04))
    assert calibration.tally(truth, 30_000, range(24))["magnitude"] <= 6  # of 72


def test_drawing_from_value_counts_gives_the_right_law():
    truth = Truth("check", (0.8, -0.5), 1, LAWS["exponential"], laws.uniform(-1, 1), dust=0.1)
    found = js.cumulants(replicated_sums(truth, 10**12, [np.random.default_rng(0)]))[0, 2:5]
    power_sums = np.array([0.8**n + (-0.5) ** n for n in (2, 3, 4)])
    expected = power_sums * [1, 2, 6] + [0.1 + 1 / 3, 0, -2 / 15]
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize(
    "truth",
    [Truth("one", (1.0,), 1), Truth("two", unit([4, 3]), 2, LAWS["uniform"])],
    ids=lambda truth: truth.name,
)
def test_plan_is_within_2x_of_the_need_and_5x_of_the_limit(truth):
    planned = js.plan(truth.k, x=truth.x, noise=truth.noise, weights=truth.weights).labels
    assert labels_needed.successes(truth, 2 * planned, 20) >= 18
    assert labels_needed.successes(truth, planned // 2, 20) < 18
    assert 1 < planned / closest_case(truth, starts=3).limit < 5


@pytest.mark.parametrize("fault", faults.FAULTS)
def test_faults_give_no_confident_wrong_verdict(fault):
    found = sum((faults.faulty(fault, truth, 10_000, 1) for truth in faults.TRUTHS), Counter())
    assert (found["runs"], found["wrong"]) == (len(faults.TRUTHS), 0)


@pytest.mark.parametrize("count", [100, 10**6])
def test_quiet_lattices_keep_their_level_at_order_32(count):
    truth = Truth("three", unit([1, 1, 1]), 2, noise=laws.normal(0.04))
    intervals = replicates.tested(truth, count, range(12), 3, BEST_SUMS).interval
    assert np.all((intervals[:, 0] < truth.distance) & (truth.distance < intervals[:, 1]))
