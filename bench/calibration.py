"""Do the intervals hold the truth? `python -m bench.calibration`

Each run counts a miss of the distance, of each magnitude and of the noise sd, and any false misfit.
A cell is one truth at one number of labels. Cells whose first runs look doubtful get five times as
many more, and are judged on those fresh runs alone. The worst of a row is that of its truths, or
for random truths, of their laws of x.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.stats import binom

from bench.limits import closest_case
from bench.populations import Truth
from bench.replicates import BEST_SUMS, DEFAULT_SUMS, tested
from bench.studies import arguments, in_parallel
from bench.truths import LAWS, families, random_sparse_truths, random_truth

COUNTS = (100, 1000, 30_000, 10**6, 10**9)
RANDOM_TRUTHS, RUNS_OF_EACH = 2, 4  # for each of --runs
MISFIT_RATE = 0.01
KINDS = ("distance", "magnitude", "noise sd")


class Setting(NamedTuple):
    known_noise: bool = True
    confidence: float = 0.95
    sums: tuple = DEFAULT_SUMS


PLAIN = Setting()
RANDOM_ROWS = {
    "random, noise stated": PLAIN,
    "random, noise unknown": Setting(known_noise=False),
    "random, order 32": Setting(sums=BEST_SUMS),
    "random, at 0.999": Setting(confidence=0.999),
    "random, unknown, 0.999": Setting(known_noise=False, confidence=0.999),
}


def tally(truth: Truth, count: int, runs: range, seed: int = 0, setting=PLAIN) -> Counter:
    """Count the runs, and the intervals and misses of each kind. For w = 0, any verdict misses."""
    options = {"confidence": setting.confidence} | ({} if setting.known_noise else {"noise": None})
    results = tested(truth, count, runs, seed, setting.sums, **options)
    sizes = np.sort(np.abs(np.append(truth.weights, np.zeros(truth.k))))[::-1][: truth.k]
    decided = np.isin(results.verdict, ["sparse", "far"])
    missed = {
        "distance": _outside(results.interval, truth.distance) if any(truth.weights) else decided,
        "magnitude": _outside(results.magnitude_intervals, sizes),
    }
    if truth.noise_range or not setting.known_noise:
        missed["noise sd"] = _outside(results.noise_sd_interval, truth.noise.sd)
    wrong = "far" if truth.distance < 0.299 else "sparse" if truth.distance > 0.299 else None
    found = Counter(
        runs=len(results),
        misfit=int(np.sum(results.verdict == "misfit")),
        wrong=int(np.sum(results.verdict == wrong)),
        unconverged=int(np.sum(~results.converged)),
    )
    for kind, misses in missed.items():
        found.update({kind: int(misses.sum()), f"{kind} intervals": misses.size})
    return found


def exceeds(found: Counter, kind: str, rate: float, level: float) -> bool:
    """Test a rate, as if each run had one interval of the kind: those of one run are dependent."""
    failures = round(_rate(found, kind) * found["runs"])
    return bool(binom.sf(failures - 1, found["runs"], rate) < level)


def _outside(intervals: np.ndarray, truth: float | np.ndarray) -> np.ndarray:
    return (truth < intervals[..., 0]) | (intervals[..., 1] < truth)


def _rate(found: Counter, kind: str) -> float:
    return found[kind] / (found[f"{kind} intervals"] or found["runs"])


def _is_doubtful(found: Counter, setting: Setting, level: float) -> bool:
    rates = dict.fromkeys(KINDS, 1 - setting.confidence) | {"misfit": MISFIT_RATE}
    return any(exceeds(found, kind, rate, level) for kind, rate in rates.items())


def _cell(task: tuple[Truth, int, int, int, Setting]) -> tuple[Counter, Counter | None]:
    truth, count, runs, *rest = task
    first = tally(truth, count, range(runs), *rest)
    if not _is_doubtful(first, rest[-1], 0.05):
        return first, None
    return first, tally(truth, count, range(runs, runs + max(5 * runs, 50)), *rest)


def _rates(found: Counter) -> str:
    return " ".join(f"{100 * _rate(found, kind):.1f}" for kind in (*KINDS, "misfit"))


def _rows(runs: int, seed: int) -> Iterator[tuple[str, Callable[[], list[Truth]], int, Setting]]:
    """Yield each row's name, its truths, their runs at each count, and the setting."""
    drawn = [random_truth(number, seed) for number in range(RANDOM_TRUTHS * runs)]
    for name, setting in RANDOM_ROWS.items():
        yield name, drawn.copy, RUNS_OF_EACH, setting
    sparse = random_sparse_truths(seed)[: len(LAWS)]
    yield "exactly sparse", sparse.copy, runs, PLAIN
    yield "closest rivals", lambda: [closest_case(truth).rival for truth in sparse], runs, PLAIN
    for name, truths in families().items():
        yield name, truths.copy, runs, PLAIN


def main() -> None:
    options = arguments(__doc__, runs=40)
    print(f"% missed of the {', '.join(KINDS)}; % misfit")
    for name, truths, runs, setting in _rows(options.runs, options.seed):
        if options.only not in name:
            continue
        tasks = [(truth, n, runs, options.seed, setting) for truth in truths() for n in COUNTS]
        by_count, by_kind = defaultdict(Counter), defaultdict(Counter)
        for (truth, count, *_), (first, again) in zip(
            tasks, in_parallel(_cell, tasks, options.jobs), strict=True
        ):
            by_count[count].update(first)
            by_kind[truth.x.name if name in RANDOM_ROWS else truth.name].update(first)
            if again and _is_doubtful(again, setting, 0.025):
                print(f"TOO MANY: {truth.name} at {count:,}: {_rates(again)} of {again['runs']}")
        total = sum(by_count.values(), Counter())
        counts = ", ".join(f"{total[key]:,} {key}" for key in ("runs", "wrong", "unconverged"))
        print(f"{name:<24}{_rates(total)}   {counts}")
        print("   ", "   ".join(f"{n:.0e}: {_rates(found)}" for n, found in by_count.items()))
        for kind in KINDS[:2]:
            rate, worst = max((_rate(found, kind), key) for key, found in by_kind.items())
            print(f"    worst for the {kind}: {100 * rate:.1f}, {worst}", flush=True)


if __name__ == "__main__":
    main()
