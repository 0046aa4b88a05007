"""Many independent streams of one truth, as channels, so that one batched search tests them all.

Short streams are simulated label by label and pass through `accumulate`. Long ones are drawn as
value counts for each group, from a table of the labels' exact law.
"""

import functools

import numpy as np

import jaxsparse as js
from bench.populations import Truth, table
from bench.studies import rng_for
from jaxsparse.sums import algebra, state
from jaxsparse.sums.provenance import Provenance

DEFAULT_SUMS, BEST_SUMS = (16, None), (32, "float64")
LONGEST_SIMULATED, LONGEST_SIMULATED_CHANNEL = 20_000, 300_000


def replicated_sums(truth: Truth, count: int, rngs: list, kind=DEFAULT_SUMS) -> js.PowerSums:
    """Return sums with a channel for each generator, of this order and precision."""
    order, precision = kind
    if count > (LONGEST_SIMULATED_CHANNEL if truth.channel else LONGEST_SIMULATED):
        return state.pack(_from_counts(truth, count, rngs, order), Provenance(precision=precision))
    labels = np.stack([truth.labels(count, rng) for rng in rngs], axis=1)
    return js.accumulate(labels, order, precision=precision)


def tested(
    truth: Truth, count: int, runs: range, seed: int, kind=DEFAULT_SUMS, **options
) -> js.ChannelResults:
    """Test fresh streams. `noise=None` withholds the noise."""
    rngs = [rng_for(truth.name, count, run, seed) for run in runs]
    sums = replicated_sums(truth, count, rngs, kind)
    noises = [truth.stated_noise(rng) for rng in rngs[: None if truth.recording else 1]]
    return js.sparsity_test(sums, truth.k, **{"x": truth.x, "noise": noises, **options})


def _from_counts(truth: Truth, count: int, rngs: list, order: int) -> state.Unpacked:
    """Draw each group's counts. The sums are exact, whatever precision they claim."""
    values, chances = table(truth)
    length = 1 << algebra.group_bits(count, state.GROUPS)
    sizes = np.diff(np.append(np.arange(0, count, length), count))
    scale, filled = 2.0 ** np.ceil(np.log2(np.ptp(values))), np.s_[: len(sizes)]
    powers = np.vander(values / scale, order + 1, increasing=True)[:, 1:]
    # Each extreme is spread over its cell of the table, or the groups would tie.
    smooth = (truth.x.continuous or truth.noise.continuous or truth.dust) and not truth.rounded
    cell = np.median(np.diff(np.sort(values))) * bool(smooth)

    drawn = state.blank(order, len(rngs))
    drawn.tallies[state.KEPT, filled], drawn.scale[:] = sizes[:, None], scale
    drawn.rounding[0] = truth.rounded
    for run, rng in enumerate(rngs):
        counts = rng.multinomial(sizes, chances)
        sums = counts @ powers
        if truth.channel:  # exact means, plus Gaussian errors with the long-run covariance
            errors = rng.standard_normal(sums.shape) @ _long_run_root(truth, scale, order)
            sums = sizes[:, None] * (chances @ powers) + np.sqrt(sizes)[:, None] * errors
        drawn.sums[:, filled, run] = sums.T
        for side, sign in enumerate((-1, 1)):
            peaks = np.where(counts > 0, sign * values, -np.inf).max(axis=1)
            drawn.peaks[side, filled, run] = peaks + cell * rng.uniform(-0.5, 0.5, len(peaks))
    return drawn._replace(seen=np.int64(count)).with_totals()


@functools.cache
def _long_run_root(truth: Truth, scale: float, order: int) -> np.ndarray:
    """Return R with RᵀR the covariance per label of long sums of powers, from simulated blocks."""
    blocks, length = 2000, 2048
    labels = truth.labels(blocks * length, np.random.default_rng(0)).astype(float)
    z = (labels - labels.mean()) / scale
    sums, power = np.empty((blocks, order)), np.ones_like(z)
    for place in range(order):
        power *= z
        sums[:, place] = power.reshape(blocks, length).sum(axis=1)
    return np.linalg.qr((sums - sums.mean(axis=0)) / np.sqrt(blocks * length), mode="r")
