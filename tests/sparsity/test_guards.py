import re

import jax
import numpy as np
import pytest

import jaxsparse as js
from bench.populations import Truth
from bench.replicates import replicated_sums
from jaxsparse import laws, simulate
from jaxsparse.sums.state import unpack
from tests.reference import SHARED_DATA, needs_outside_data
from tests.sparsity import line_code

SIGNS, NOISE = laws.rademacher(), laws.normal(0.5)
CLEAN = simulate.labels([0.8, 0.6], 30_000, noise=NOISE, seed=7)
RAMP = np.linspace(-1, 1, len(CLEAN))


def run(labels, noise=NOISE, k=2, **options):
    return js.sparsity_test(labels, k, x=SIGNS, noise=noise, **options)


@pytest.mark.parametrize(
    ("guard", "labels"),
    [
        ("clipping", CLEAN.clip(None, np.quantile(CLEAN, 0.995))),
        ("clipping", CLEAN[abs(CLEAN) < 2.2]),
        ("drift", CLEAN + 0.2 * RAMP),
        ("drift", CLEAN * (1 + 0.15 * RAMP)),
        ("rounding", np.rint(CLEAN).astype(np.int8)),
        ("rounding", (CLEAN + 3e7).astype(np.float32)),
        ("noise", CLEAN * 0.4),
        ("noise", CLEAN * 1e-9),
        ("fit", simulate.labels([1.7, 1.3], 30_000, x=laws.bernoulli(0.4), noise=NOISE)),
    ],
)
def test_each_fault_names_its_guard(guard, labels):
    result = run(labels)
    assert (result.verdict, result.guard, result.interval) == ("misfit", guard, (0, 1))
    assert np.isnan(result.distance)


@pytest.mark.parametrize("glitch", [9.0, -25.0, 1e4, 1e30])
def test_a_glitch_is_located_and_its_bounds_rescue_the_answer(glitch):
    labels = CLEAN.copy()
    labels[12_345] = glitch
    result = run(labels)
    assert (result.verdict, result.guard) == ("misfit", "outliers")
    places = re.search(r"positions ([\d,]+) and ([\d,]+),", result.explanation).groups()
    assert int(places[0].replace(",", "")) <= 12_345 < int(places[1].replace(",", ""))
    assert f"bounds={result.bounds}" in result.explanation
    rescued = run(labels, bounds=result.bounds)
    assert (rescued.verdict, rescued.dropped, rescued.count) == ("sparse", 1, 29_999)


def test_integer_labels_with_a_fine_step_are_no_fault():
    labels = np.rint(CLEAN * 8)
    for form in labels.astype(np.int8), labels * 0.125:
        result = run(form, laws.normal(4 if form.dtype == np.int8 else 0.5))
        assert (result.verdict, result.interval[0]) == ("sparse", 0)


def test_dependence_widens_the_interval():
    repeated = np.repeat(CLEAN[:1500], 20)
    honest, naive = run(repeated, k=1), run(np.random.default_rng(0).permutation(repeated), k=1)
    assert honest.verdict == "far"
    assert np.ptp(honest.interval) > 3 * np.ptp(run(CLEAN, k=1).interval)
    assert naive.verdict == "misfit" or np.ptp(naive.interval) < np.ptp(honest.interval) / 2


@needs_outside_data
@pytest.mark.parametrize("noise", [laws.zero(), laws.normal(0.05), laws.normal((0, 0.3))])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_nonlinear_protein_landscape_is_a_misfit(noise, shuffled):
    labels = np.loadtxt(SHARED_DATA / "avgfp" / "Phenotypes.txt")
    labels = np.random.default_rng(0).permutation(labels) if shuffled else labels
    assert run(labels, noise, k=3).verdict == "misfit"


@pytest.mark.parametrize("glitch", [7.0, 1e5])
def test_one_glitch_in_a_billion_labels_gets_bounds(glitch):
    clean = replicated_sums(Truth("pair", (0.8, 0.6), 2), 10**9, [np.random.default_rng(0)])
    clean = clean.channel(0)
    low, high = run(js.update(clean, [glitch])).bounds
    least, most = unpack(clean).peaks[:2].max(axis=1) * [-1, 1]
    assert low < least and most < high < glitch


def test_glitches_in_many_groups_get_bounds():
    labels = CLEAN.copy()
    labels[::1500] = 3e38
    assert run(labels, bounds=run(labels).bounds).verdict == "sparse"


def test_a_long_weak_tail_is_not_taken_for_sparse():
    tail = np.exp(-np.arange(800) / 200)
    taps = np.append(0.93, 0.36 * tail / np.linalg.norm(tail))
    quiet = laws.normal(0.2)
    streams = [simulate.channel(taps, 3000, noise=quiet, seed=seed) for seed in range(30)]
    assert np.sum(run(np.transpose(streams), quiet, k=1).verdict == "sparse") <= 1


def test_rare_events_and_recorded_tails_are_no_outliers():
    rare, quiet, heavy = laws.bernoulli(0.005), laws.normal(0.02), laws.laplace(0.4)
    for seed in range(4):
        stream = simulate.batches([1], 10**5, x=rare, noise=quiet, seed=seed)
        assert js.sparsity_test(stream, 1, x=rare, noise=quiet, stop_early=True).verdict == "sparse"
        recorded = laws.from_samples(heavy.sample(seed + 10, 300))
        result = run(simulate.labels([1], 300_000, noise=heavy, seed=seed), recorded, k=1)
        assert (result.guard, result.interval[0]) == (None, 0)


@pytest.mark.parametrize("noise", [None, laws.normal((0, 0.1))])
def test_an_oversampled_waveform_is_told_to_take_one_sample_per_symbol(noise):
    rng, pulse = np.random.default_rng(0), np.exp(-(np.arange(-16, 17) ** 2) / 12)
    waveform = np.convolve(SIGNS.sample(rng, 5000).repeat(8), pulse / pulse.sum(), "valid")
    waveform += rng.normal(0, 0.03, len(waveform))
    result = run(waveform, noise, k=1)
    assert (result.verdict, result.guard) == ("misfit", "fit")
    assert "one sample per symbol" in result.explanation and "range" not in result.explanation
    assert run(waveform[4::8], noise, k=1).verdict == "sparse"


def test_a_misfit_does_not_advise_a_range_that_was_given():
    labels = simulate.labels([1.7, 1.3], 30_000, x=laws.bernoulli(0.3), noise=NOISE)
    assert "range" in run(labels).explanation
    ranged = run(labels, laws.normal((0.4, 0.6)))
    assert ranged.guard == "fit" and "range" not in ranged.explanation


def test_8b10b_is_a_misfit_but_a_filter_that_blocks_dc_is_not():
    rng, taps = np.random.default_rng(0), [1, 0.15, 0.1, 0.07]
    noise, blocking = rng.normal(0, 0.05, 30_000), np.append(1, -0.02 * 0.98 ** np.arange(400))
    coded, scrambled = line_code.symbols(31_000, rng), SIGNS.sample(rng, 31_000)
    preamble = np.append([1, -1] * 300, scrambled)
    for symbols, weights, guard in (
        (coded, taps, "line code"),
        (scrambled, blocking, None),
        (preamble[400:], taps, None),
    ):
        labels = np.convolve(symbols, weights, "valid")[:30_000] + noise
        assert run(labels, None, k=1).guard == guard


@pytest.mark.parametrize("share", [0.1, 0.4])
@pytest.mark.parametrize("gain", [None, 35])
def test_clipping_is_seen_without_a_stated_noise(share, gain):
    labels = simulate.labels([1], 30_000, noise=NOISE)
    labels = labels.clip(*np.quantile(labels, [share / 2, 1 - share / 2]))
    assert run(np.rint(labels * gain).astype(np.int8) if gain else labels, None).guard == "clipping"


@pytest.mark.parametrize("weights", [[1], [4, 3, 1.5], [1] * 12, 0.75 ** np.arange(11)])
def test_labels_with_no_noise_need_not_say_so(weights):
    result = run(simulate.labels(weights, 30_000), None)
    assert result.guard is None
    assert result.interval[0] <= simulate.distance(weights, 2) <= result.interval[1]


@pytest.mark.parametrize(
    ("weights", "x", "bound"),
    [([30**-0.5] * 30, SIGNS, 1.7), ([0.9, 0.3, 0.2, 0.2], laws.uniform(-1.7, 1.7), 2.0)],
)
def test_bounds_that_cut_into_the_labels_are_a_misfit(weights, x, bound):
    labels = simulate.labels(weights, 30_000, x=x, noise=laws.normal(0.1))
    sums = js.accumulate(labels, bounds=(-bound, bound))
    forgetful = jax.tree.map(lambda leaf: leaf, sums)
    assert forgetful.provenance.bounds is None
    for each in sums, forgetful:
        result = js.sparsity_test(each, 3, x=x)
        assert result.guard == "clipping" and f"dropped {sums.dropped:,}" in result.explanation


def test_bounds_that_drop_a_cluster_are_a_misfit_but_not_those_that_drop_glitches():
    labels = simulate.labels([0.5] * 4, 1000, noise=laws.normal(0.05))
    assert run(labels, None, k=3, bounds=(-1.6, 1.6)).guard == "clipping"
    glitchy = np.where(np.arange(len(CLEAN)) % 20, CLEAN, 99)
    sums = js.accumulate(glitchy, bounds=(-6, 6))
    for each in sums, jax.tree.map(lambda leaf: leaf, sums):
        assert run(each).verdict == "sparse"


@pytest.mark.parametrize("noise", [laws.normal(0.05), None])
@pytest.mark.parametrize("weights", [[6, 0.4], [6, 1.6]])
def test_rounding_that_no_noise_hides_widens_every_interval(weights, noise):
    labels = np.rint(simulate.labels(weights, 30_000, noise=laws.normal(0.05))).astype(np.int8)
    truth = simulate.distance(weights, 1)
    result = run(labels, noise, k=1, epsilon=truth)
    assert (result.verdict, result.cause) == ("undecided", "rounding")
    low, high = result.norm_interval
    assert low < np.linalg.norm(weights) < high
    low, high = run(labels, noise).magnitude_intervals[1]
    assert low < weights[1] < high
