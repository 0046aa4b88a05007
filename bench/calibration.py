"""Does the 95% interval hold the true distance? `python -m bench.calibration`

A cell is one truth at one number of labels. Cells whose first runs look doubtful get five times as
many more, and are judged on those fresh runs alone.
"""

from collections import Counter

from scipy.stats import binom

from bench.populations import Truth
from bench.studies import arguments, in_parallel, rng_for
from bench.truths import families

COUNTS = (100, 1000, 30_000, 10**6, 10**9)


def tally(truth: Truth, count: int, runs: range, seed: int = 0) -> Counter:
    """Count the runs, the missed intervals and the misfits. For w = 0, any verdict is a miss."""
    found = Counter()
    for run in runs:
        rng = rng_for(truth.name, count, run, seed)
        result = truth.test(truth.sums(count, rng), rng)
        lower, upper = result.interval
        missed = not lower <= truth.distance <= upper
        if not any(truth.weights):
            missed = result.verdict in ("sparse", "far")
        found.update(runs=1, misses=int(missed), misfits=int(result.verdict == "misfit"))
    return found


def exceeds(found: Counter, kind: str, rate: float, level: float) -> bool:
    return bool(binom.sf(found[kind] - 1, found["runs"], rate) < level)


def _cell(task: tuple[Truth, int, int, int]) -> tuple[Counter, Counter | None]:
    truth, count, runs, seed = task
    first = tally(truth, count, range(runs), seed)
    doubtful = exceeds(first, "misses", 0.05, 0.15) or exceeds(first, "misfits", 0.01, 0.15)
    return first, tally(truth, count, range(runs, 6 * runs), seed) if doubtful else None


def _rates(found: Counter) -> str:
    return f"{found['misses'] / found['runs']:.1%} / {found['misfits'] / found['runs']:.1%}"


def main() -> None:
    options = arguments(__doc__, runs=60)
    rows = {name: truths for name, truths in families().items() if options.only in name and truths}
    cells = [(name, truth, count) for name in rows for truth in rows[name] for count in COUNTS]
    tasks = [(truth, count, options.runs, options.seed) for _, truth, count in cells]
    totals = {(name, count): Counter() for name in rows for count in COUNTS}
    for (name, truth, count), (first, again) in zip(
        cells, in_parallel(_cell, tasks, options.jobs), strict=True
    ):
        totals[name, count].update(first)
        if again:
            failed = exceeds(again, "misses", 0.05, 0.025) or exceeds(again, "misfits", 0.01, 0.025)
            print(
                f"{truth.name} at {count:,}: {_rates(first)}, then {_rates(again)} "
                f"in {again['runs']} more runs{': TOO MANY' * failed}",
                flush=True,
            )
    print("\nmissed / misfit".ljust(25), *(f"{count:<14.0e}" for count in COUNTS))
    for name in rows:
        print(
            f"{name:<21}{len(rows[name]):>3}", *(f"{_rates(totals[name, n]):<14}" for n in COUNTS)
        )
    overall = sum(totals.values(), Counter())
    print(f"all: {_rates(overall)} of {overall['runs']:,} runs in {len(cells)} cells")


if __name__ == "__main__":
    main()
