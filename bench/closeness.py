"""The closeness test's power, false alarms, bound and speed.

    python -m bench.closeness [power] [baselines] [alarms] [bound] [speed] [--runs FACTOR]

The studies draw counts directly, which has exactly the law of counting drawn rows. The command
fails if a figure misses its gate.
"""

import argparse
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from scipy import optimize, sparse, special, stats

import jaxsparse as js
from bench import timing
from jaxsparse.closeness import fisher
from jaxsparse.closeness.counts import BUCKETS, dealt
from jaxsparse.closeness.hypergeometric import Hypergeometric

ALPHA = 0.05
# A law of rows: given a generator and the buckets' sizes, it draws the buckets' counts of ones.
Law = Callable[[np.random.Generator, np.ndarray], np.ndarray]


def product(rates) -> Law:
    return lambda rng, sizes: rng.binomial(sizes[:, None], rates)


def mixture(shares, rates) -> Law:
    """Each row picks a class, and then its coordinates independently at that class's rates."""

    def draw(rng, sizes):
        return rng.binomial(rng.multinomial(sizes, shares)[:, :, None], rates).sum(axis=1)

    return draw


def copies(law: Law, times: int) -> Law:
    return lambda rng, sizes: np.tile(law(rng, sizes), times)


def one_hot(shares) -> Law:
    return lambda rng, sizes: rng.multinomial(sizes, shares)


def draw(law: Law, rows: int, rng, independent: bool = False) -> js.BitCounts:
    return js.BitCounts(rows, law(rng, dealt(rows, 1 if independent else BUCKETS)))


def run_test(rng, first: Law, second: Law, rows, independent=False, **settings):
    a, b = draw(first, rows[0], rng, independent), draw(second, rows[1], rng, independent)
    seed = int(rng.integers(2**31))
    return js.closeness_test(a, b, independent=independent, seed=seed, **settings)


def signs(width: int) -> np.ndarray:
    return (-1.0) ** np.arange(width)


class Instance(NamedTuple):
    """Two product laws, and the rows (of the second stream) that should give 90% power."""

    first: np.ndarray
    second: np.ndarray
    rows: int
    light_heavy_rows: int
    bonferroni_rows: int
    ratio: int = 1


def _instances() -> dict[str, Instance]:
    half, tenth, shared = np.full(1000, 0.5), np.full(1000, 0.1), np.full(2000, 1 / 2000)
    light = [np.r_[shared, (1 + side * signs(8000) / 2) / 10_000] for side in (1, -1)]
    zipf = 0.5 / np.arange(1, 2001)
    bent = zipf * (1 + signs(2000) / 2 * (np.arange(2000) >= 100))
    return {
        "dense": Instance(half, half + signs(1000) / 4 / math.sqrt(1000), 1160, 4400, 12_100),
        "light": Instance(*light, 2030, 3700, 67_000),
        "Zipf, 10:1": Instance(zipf, bent, 580, 2200, 5500, ratio=10),
        "one coordinate": Instance(tenth, np.r_[0.2, tenth[1:]], 800, 8300, 730),
        "all higher": Instance(np.full(1000, 0.002), np.full(1000, 0.0024), 470, 7800, 45_000),
    }


INSTANCES = _instances()


def rejects(method: str, instance: Instance, rng, rows: int) -> bool:
    laws, sizes = (product(instance.first), product(instance.second)), (instance.ratio * rows, rows)
    if method in ("default", "independent"):
        return run_test(rng, *laws, sizes, method == "independent").pvalue <= ALPHA
    a, b = (draw(law, size, rng, True) for law, size in zip(laws, sizes, strict=True))
    if method == "light/heavy":
        return js.light_heavy_test(a, b, draws=399, seed=int(rng.integers(2**31))).pvalue <= ALPHA
    null = Hypergeometric(*sizes, (a.ones + b.ones).astype(float))
    return fisher.fisher_pvalues(null, a.ones.astype(float)).min() <= ALPHA / a.width


def rows_for_90_percent(succeeds, guess: int, runs: int) -> int:
    """Fit a probit curve in √rows to trials near the guess, then to more near the first fit."""
    rng, roots, wins, estimate = np.random.default_rng(0), [], [], 1.0
    for share, low, high in ((0.3, 0.45, 1.6), (0.7, 0.65, 1.25)):
        for scale in estimate * np.geomspace(low, high, round(share * runs)):
            roots.append(math.sqrt(scale))
            wins.append(1 if succeeds(rng, round(scale * guess)) else -1)

        def loss(line):
            return -special.log_ndtr(np.multiply(wins, np.polyval(line, roots))).sum()

        slope, intercept = optimize.minimize(loss, [3, -2], method="Nelder-Mead").x
        estimate = np.clip((special.ndtri(0.9) - intercept) / slope, 0.5, 2) ** 2
    return round(estimate * guess)


def gate(passed: bool) -> str:
    gate.missed |= not passed
    return "ok" if passed else "MISSED"


gate.missed = False


def power(runs: float) -> None:
    print("Rows for 90% power at 5%: independent=True (its gate), and the default")
    for name, instance in INSTANCES.items():
        vouched, default = (
            rows_for_90_percent(
                functools.partial(rejects, method, instance), instance.rows, round(count * runs)
            )
            for method, count in (("independent", 800), ("default", 400))
        )
        limit = 1.15 * instance.rows
        print(f"  {name:16}{vouched:7,} (≤ {limit:,.0f} {gate(vouched <= limit)}) {default:7,}")


def baselines(runs: float) -> None:
    print("Rows for 90% power at 5%: light/heavy and Bonferroni-Fisher (and their gates)")
    for name, instance in INSTANCES.items():
        line = f"  {name:16}"
        guesses = {"light/heavy": instance.light_heavy_rows, "Fisher": instance.bonferroni_rows}
        for method, guess in guesses.items():
            trial = functools.partial(rejects, method, instance)
            rows = rows_for_90_percent(trial, guess, round(400 * runs))
            line += f"{rows:8,} (≤ {1.15 * guess:,.0f} {gate(rows <= 1.15 * guess)})"
        print(line)


_ZIPF = 0.5 / np.arange(1, 301)
_TOPICS = np.random.default_rng(0).beta(0.5, 2, (4, 100))
PRODUCT_NULLS = {
    "dense": (product(np.full(300, 0.5)), (500, 500)),
    "dense, 100:1": (product(np.full(300, 0.3)), (5000, 50)),
    "sparse": (product(np.full(2000, 0.001)), (500, 500)),
    "sparse, 100:1": (product(np.full(1000, 0.0005)), (10_000, 100)),
    "mixed": (product(np.r_[_ZIPF, 1 - _ZIPF[:50]]), (400, 400)),
    "mixed, 1:100": (product(_ZIPF), (100, 10_000)),
    "five coordinates": (product([0.5, 0.2, 0.05, 0.01, 0.9]), (300, 100)),
    "six rows": (product(np.full(200, 0.3)), (6, 6)),
    "10^12 rows": (product(_ZIPF[:150]), (10**12, 10**11)),
}
_TWO_CLASSES = mixture([0.5, 0.5], [[0.3] * 100, [0.7] * 100])
_BURSTS = mixture([0.99, 0.01], [[0.001] * 100, [0.8] * 100])
CORRELATED_NULLS = {
    "one factor": (_TWO_CLASSES, (1000, 1000)),
    "one factor, 100:1": (_TWO_CLASSES, (10_000, 100)),
    "one factor, 12 rows": (_TWO_CLASSES, (12, 200)),
    "four topics, 10:1": (mixture([0.4, 0.3, 0.2, 0.1], _TOPICS), (3000, 300)),
    "duplicated columns": (copies(product(_ZIPF[:10]), 20), (700, 900)),
    "one-hot": (one_hot(_ZIPF / _ZIPF.sum()), (2000, 500)),
    "rare bursts": (_BURSTS, (300, 300)),
    "rare bursts, 100:1": (_BURSTS, (10_000, 100)),
    "rare bursts, 30:1": (_BURSTS, (10_000, 330)),
}


def false_alarm_rate(law: Law, rows, independent: bool, runs: int) -> float:
    rng = np.random.default_rng(0)
    return np.mean(
        [run_test(rng, law, law, rows, independent).pvalue <= ALPHA for _ in range(runs)]
    )


def alarms(runs: float) -> None:
    print("False alarms at 5%: the default, and independent=True (gate: 6%)")
    for nulls in (PRODUCT_NULLS, CORRELATED_NULLS):
        for name, (law, rows) in nulls.items():
            default = false_alarm_rate(law, rows, False, round(1000 * runs))
            applies = nulls is PRODUCT_NULLS
            vouched = false_alarm_rate(law, rows, True, round((2000 if applies else 200) * runs))
            note = gate(vouched <= 0.06) if applies else "(wrongly vouched for)"
            print(f"  {name:22}{default:6.1%} {gate(default <= 0.06):7}{vouched:6.1%} {note}")


def total_variation(first: np.ndarray, second: np.ndarray, rng) -> float:
    """The distance between two product laws, as E[max(1 - Q/P, 0)] over 20,000 draws from P."""
    pairs, sizes = np.unique(np.c_[first, second], axis=0, return_counts=True)
    ones = rng.binomial(sizes, pairs[:, 0], (20_000, len(sizes)))
    under_p, under_q = (stats.binom.logpmf(ones, sizes, rates).sum(axis=1) for rates in pairs.T)
    return float(np.mean(-np.expm1(np.minimum(under_q - under_p, 0))))


def _bound_cases() -> dict[str, tuple[np.ndarray, np.ndarray, Law, Law, tuple[int, int]]]:
    rare, few = np.full(2000, 1e-4), np.array([0.5, 0.1])
    pairs = {name: (case.first, case.second, (6000, 6000)) for name, case in INSTANCES.items()}
    del pairs["Zipf, 10:1"]  # its 2,000 distinct rates make the true distance slow to find
    pairs["disjoint supports"] = rare * (1 + signs(2000)), rare * (1 - signs(2000)), (5000, 1000)
    pairs["two coordinates"] = few, few + 0.05, (400, 40_000)
    pairs["one coordinate, 1:10^6"] = *pairs["one coordinate"][:2], (6000, 6 * 10**9)
    pairs["rare, 1:100"] = rare * 2, rare * 0, (3000, 300_000)
    cases = {name: (p, q, product(p), product(q), rows) for name, (p, q, rows) in pairs.items()}
    p, q = np.full(400, 0.5), np.full(400, 0.51)
    laws = (copies(product(rates[:1]), 400) for rates in (p, q))
    return cases | {"400 equal columns": (p, q, *laws, (20_000, 20_000))}


BOUND_CASES = _bound_cases()


def coverage(name: str, runs: int) -> tuple[float, float, float]:
    """The true distance, the median bound, and how often the bound holds."""
    rng, (p, q, first, second, rows) = np.random.default_rng(0), BOUND_CASES[name]
    truth, independent = total_variation(p, q, rng), name != "400 equal columns"
    bounds = [run_test(rng, first, second, rows, independent).tv_bound for _ in range(runs)]
    return truth, float(np.median(bounds)), float(np.mean(np.greater_equal(bounds, truth)))


def says_same(rng, rows: int) -> bool:
    law = product(np.full(1000, 0.5))
    return run_test(rng, law, law, (rows, rows), tolerance=0.2).verdict == "same"


def bound(runs: float) -> None:
    print("Total variation: the truth, the median bound, and its coverage (gate: 95%)")
    for name in BOUND_CASES:
        truth, median, covered = coverage(name, round(300 * runs))
        print(f"  {name:24}{truth:6.3f}{median:7.3f}{covered:8.1%} {gate(covered >= 0.95)}")
    rows = rows_for_90_percent(says_same, 8100, round(400 * runs))
    print(
        f"Rows for 'same' 90% of the time, tolerance 0.2: {rows:,} (≤ 9,500 {gate(rows <= 9500)})"
    )


def speed(runs: float) -> None:
    print(f"Counting 256 MiB, against numpy.sum(axis=0), on {timing.hardware()}")
    rng = np.random.default_rng(0)
    for dtype, width in (("bool", 1000), ("uint8", 16), ("float32", 1000), ("int64", 1000)):
        block = (rng.random((2**20 // width, width)) < 0.5).astype(dtype)
        rows = np.tile(block, (256 // block.itemsize, 1))
        counted = js.count_bits(rows).ones
        assert np.array_equal(counted, block.sum(axis=0) * (len(rows) // len(block)))
        calls = {"numpy": functools.partial(rows.sum, 0), "ours": lambda x=rows: js.count_bits(x)}
        calls["read"] = jax.device_put(rows.reshape(-1).view(np.float32)).sum  # checks nothing
        taken = timing.race(calls, rounds=max(round(5 * runs), 1))
        ratio = taken["numpy"] / taken["ours"]
        # NumPy sums wider types so fast that a bare read of the memory is barely twice as fast.
        note = f"(≥ 2 {gate(ratio >= 2)})" if block.itemsize == 1 else ""
        ceiling = f"bare read {taken['numpy'] / taken['read']:.1f}x"
        rate = rows.nbytes / taken["ours"] / 1e9
        print(f"  {dtype:8} x {width:<6}{rate:5.1f} GB/s{ratio:6.1f}x {note:12}{ceiling}")
    matrix = sparse.random_array((100_000, 100_000), density=3e-4, format="csr", rng=rng) > 0
    counts = js.count_bits(matrix[:50_000]), js.count_bits(matrix[50_000:])
    calls = {"count": lambda: js.count_bits(matrix), "test": lambda: js.closeness_test(*counts)}
    taken = timing.race(calls, rounds=3)
    print(f"  sparse, 100,000 columns: {matrix.nnz / taken['count'] / 1e6:.0f} M ones/s")
    print(f"  one verdict from those counts: {taken['test']:.2f} s")


def main() -> None:
    studies = {study.__name__: study for study in (power, baselines, alarms, bound, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=", ".join(studies))
    parser.add_argument("--runs", type=float, default=1, help="multiplies the numbers of runs")
    arguments = parser.parse_args()
    for name in arguments.studies or studies:
        if name not in studies:
            parser.error(f"no study is called {name!r}")
        studies[name](arguments.runs)
    raise SystemExit(gate.missed)


if __name__ == "__main__":
    main()
