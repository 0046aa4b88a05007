"""How many labels give `sparse` nine times in ten? `python -m bench.labels_needed`

Beside the test, on the default sums and on those of order 32 in float64, stand the two-point limit,
`plan`, and the paper's testers. Those have no error level, so they must also call the rival `far`
nine times in ten. They give nan if they need a cumulant that vanishes, and inf past 1e13 labels.
"""

import math

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtri

import jaxsparse as js
from bench.limits import Case, closest_case
from bench.populations import Truth
from bench.replicates import BEST_SUMS, DEFAULT_SUMS, replicated_sums, tested
from bench.studies import arguments, in_parallel, rng_for
from bench.truths import random_sparse_truths

MOST_BASELINE_LABELS = 10**13
BASELINE_RUNS = 20


def successes(truth: Truth, count: int, runs: int, seed: int = 0, kind=DEFAULT_SUMS) -> int:
    return int(np.sum(tested(truth, count, range(runs), seed, kind).verdict == "sparse"))


def measured_need(truth: Truth, guess: float, runs: int, seed: int, kind=DEFAULT_SUMS) -> float:
    """Bracket 90% in steps of 1.4, and read it off a probit curve through all the counts tried."""
    tried = {}

    def rate(step: int) -> float:
        if step not in tried:
            tried[step] = successes(truth, int(guess * 1.4**step), runs, seed, kind)
        return tried[step] / runs

    low, high = -1, 1
    rate(0)
    while rate(low) > 0.8 and low > -12:
        low -= 1
    while rate(high) < 0.94 and high < 12:
        high += 1
    steps, wins = np.array(list(tried.items())).T

    def loss(point: np.ndarray) -> float:
        probit = ndtri(0.9) + np.exp(point[1]) * (steps - point[0])
        return -np.sum(wins * log_ndtr(probit) + (runs - wins) * log_ndtr(-probit))

    return guess * 1.4 ** minimize(loss, [(low + high) / 2, 0], method="Nelder-Mead").x[0]


def baseline_need(tester, case: Case, seed: int) -> float:
    """Return the first count, in steps of 2, at which both sides are right nine times in ten."""

    def mostly(verdict: str, truth: Truth, count: int) -> bool:
        wrong = 0
        for run in range(BASELINE_RUNS):
            sums = replicated_sums(truth, count, [rng_for(truth.name, count, run, seed)]).channel(0)
            wrong += tester(sums, truth.k, x=truth.x, noise=truth.noise).verdict != verdict
            if wrong > BASELINE_RUNS / 10:
                return False
        return True

    count = int(case.limit)
    try:
        while not (mostly("sparse", case.truth, count) and mostly("far", case.rival, count)):
            count *= 2
            if count > MOST_BASELINE_LABELS:
                return math.inf
    except ValueError:  # it needs a cumulant that vanishes, or one past order 16
        return math.nan
    return count


def _row(task: tuple[Truth, int, int]) -> tuple[float, ...]:
    truth, runs, seed = task
    case = closest_case(truth)
    plan = js.plan(truth.k, x=truth.x, noise=truth.noise, weights=truth.weights)
    need = measured_need(truth, plan.labels, runs, seed)
    best = measured_need(truth, plan.fewest_labels, runs, seed, BEST_SUMS)
    baselines = [baseline_need(tester, case, seed) for tester in (js.greedy_test, js.newton_test)]
    return case.limit, need, best, plan.labels, *baselines


def main() -> None:
    options = arguments(__doc__, runs=60)
    truths = [truth for truth in random_sparse_truths(options.seed) if options.only in truth.name]
    tasks = [(truth, options.runs, options.seed) for truth in truths]
    columns = "default", "order 32", "plan", "greedy", "Newton", "plan ÷ default"
    print(f"{'':<22}{'limit':<10}", *(f"{name:<9}" for name in columns), "(times the limit)")
    rows = []
    for truth, (limit, *counts) in zip(truths, in_parallel(_row, tasks, options.jobs), strict=True):
        rows.append([*np.divide(counts, limit), counts[2] / counts[0]])
        print(
            f"{truth.name:<22}{limit:<10.2g}", *(f"{cell:<9.3g}" for cell in rows[-1]), flush=True
        )
    for name, summary in ("best", np.nanmin), ("median", np.nanmedian), ("worst", np.nanmax):
        print(f"{name:<32}", *(f"{cell:<9.3g}" for cell in summary(rows, axis=0)))


if __name__ == "__main__":
    main()
