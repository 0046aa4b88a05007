"""The light/heavy tester, kept as a baseline.

It is the tester of Daniel Kane's lecture "Closeness Testing for Product Distributions" (2017),
which needs the optimal order of max(√n/ε², n^¾/ε) rows. `closeness_test` needs several times
fewer, because it spends none on a pilot sample or on making the counts Poisson.
"""

import dataclasses
import math
from typing import Unpack

import numpy as np

from jaxsparse import checks
from jaxsparse.sources import Reading, ReadKeywords, ReadOptions, SourceLike

from . import monte_carlo
from .counting import count_pair
from .counts import BitCounts
from .hypergeometric import NUMPY_POPULATION_LIMIT


@dataclasses.dataclass(frozen=True)
class LightHeavyResult:
    """What `light_heavy_test` found.

    Attributes:
        pvalue: The smaller of the two p-values below, doubled if both kinds of coordinate occur.
        light_pvalue: That of the coordinates that the pilot sample never saw.
        heavy_pvalue: That of the others.
        heavy: The number of heavy coordinates.
        reading: What was read of each stream; None of saved counts.
    """

    pvalue: float
    light_pvalue: float
    heavy_pvalue: float
    heavy: int
    reading: tuple[Reading | None, Reading | None] = dataclasses.field(compare=False)


def light_heavy_test(
    a: SourceLike | BitCounts,
    b: SourceLike | BitCounts,
    *,
    draws: int = 999,
    seed: int = 0,
    **read_options: Unpack[ReadKeywords],
) -> LightHeavyResult:
    """Test two streams, given as to `closeness_test`, whose coordinates are independent.

    Each stream gives a pilot and a main sample of about half the shorter stream's length.
    Coordinates that are mostly ones in the pilot are flipped, which leaves pooled pilot counts c.
    The statistics add up (X - Y)² - X - Y over the light coordinates (c = 0), and the same terms
    divided by c over the heavy ones. Both thresholds come from `draws` simulations.
    """
    draws = checks.whole_number("draws", draws, 1)
    rng = np.random.default_rng(checks.whole_number("seed", seed, 0))
    a, b = count_pair(a, b, independent=True, options=ReadOptions.of(read_options))
    rows = min(a.count, b.count)
    (pilot_a, main_a), (pilot_b, main_b) = _split(a, rows, rng), _split(b, rows, rng)

    pilot = pilot_a + pilot_b
    rarer = (pilot[1] < pilot[0]).astype(int), np.arange(a.width)
    seen, x, y = pilot[rarer], main_a[rarer], main_b[rarer]
    heavy = seen > 0
    light_pvalue = _pvalue(x[~heavy], y[~heavy], np.ones(np.sum(~heavy)), rng, draws)
    heavy_pvalue = _pvalue(x[heavy], y[heavy], 1 / seen[heavy], rng, draws)
    tests = 2 if len(np.unique(heavy[x + y > 1])) == 2 else 1  # an empty side cannot reject
    pvalue = min(1.0, tests * min(light_pvalue, heavy_pvalue))
    reading = a.reading, b.reading
    return LightHeavyResult(pvalue, light_pvalue, heavy_pvalue, int(heavy.sum()), reading)


def _split(counts: BitCounts, rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw two disjoint samples of Poisson size, afresh for each coordinate, as (zeros, ones).

    Rows are exchangeable, so drawing from the counts is the same as drawing from the rows.
    """
    if counts.count >= NUMPY_POPULATION_LIMIT:
        raise ValueError(
            f"the light/heavy test takes fewer than {NUMPY_POPULATION_LIMIT:,} rows a stream, "
            f"got {counts.count:,}: use closeness_test"
        )
    # Running out of rows biases every coordinate downwards, so more of them need more to spare.
    spare = (0.5 + math.sqrt(math.log(counts.width))) * math.sqrt(rows)
    mean = max(rows - spare, 1) / 2
    left, room = np.stack([counts.count - counts.ones, counts.ones]), np.full(counts.width, rows)
    samples = []
    for _ in range(2):
        size = np.minimum(rng.poisson(mean, counts.width), room)
        zeros = rng.hypergeometric(left[0], left[1], size)
        samples.append(np.stack([zeros, size - zeros]))
        left, room = left - samples[-1], room - size
    return samples[0], samples[1]


def _pvalue(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator, draws: int
) -> float:
    # Under equality, Poisson counts split their total like fair coins. A total of 1 adds nothing.
    varying = x + y > 1
    x, totals, weights = x[varying], (x + y)[varying], weights[varying]

    def statistic(x: np.ndarray) -> np.ndarray:
        return ((2.0 * x - totals) ** 2 - totals) @ weights

    def simulate(count: int) -> np.ndarray:
        return statistic(rng.binomial(totals, 0.5, (count, len(totals))))

    return monte_carlo.upper_tail(float(statistic(x)), simulate, draws, len(totals) + 1)
