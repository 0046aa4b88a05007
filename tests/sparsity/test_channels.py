"""Channels and classes are solved together, and each gets the result that it would get alone."""

import numpy as np

import jaxsparse as js
from jaxsparse import laws, simulate

SIGNS, NOISE = laws.rademacher(), laws.normal(0.3)


def test_a_batch_gives_each_channel_its_own_result():
    rng = np.random.default_rng(0)
    sds = rng.uniform(0.05, 0.6, 40)
    noises = [laws.normal(sd) for sd in sds]
    table = np.stack(
        [simulate.labels(rng.random(3), 3000, noise=each, seed=rng) for each in noises], axis=1
    )
    table[7, 3], table[:, 5], noises[6], noises[8] = 99, 1, None, laws.laplace(sds[8] / 2**0.5)
    sums = js.accumulate(table)
    together = js.sparsity_test(sums, 2, x=SIGNS, noise=noises)
    assert set(together.verdict) == set(js.Verdict)
    assert together.magnitude_intervals.shape == (40, 2, 2)
    for channel in (0, 1, 3, 5, 6, 8):
        alone = js.sparsity_test(sums.channel(channel), 2, x=SIGNS, noise=noises[channel])
        for name in "interval", "magnitude_intervals", "noise_sd_interval":
            found, expected = getattr(together[channel], name), getattr(alone, name)
            np.testing.assert_allclose(found, expected, atol=1e-3)
        np.testing.assert_allclose(together[channel].distance, alone.distance, atol=5e-3)
        assert together[channel].verdict == alone.verdict
        assert together[channel].cause == alone.cause


def test_every_class_gets_a_verdict_however_few_its_labels():
    sizes = [6000, 3000, 400, 120, 99, 2, 1, 0]
    labels = simulate.labels([1, 0.1], sum(sizes), noise=NOISE)
    in_order = np.repeat(np.arange(len(sizes)), sizes)
    for ids in in_order, np.random.default_rng(0).permutation(in_order):
        results = js.sparsity_test(labels, 1, x=SIGNS, noise=NOISE, by=ids, classes=len(sizes))
        assert results.count.tolist() == sizes
        assert results.verdict[:3].tolist() == ["sparse"] * 3
        assert str(results).startswith("class  verdict")
        assert set(results.guard) == {None}
        assert results.cause[4:].tolist() == ["labels"] * 4
        assert "need 100 labels, got 0" in results[-1].explanation
