"""Do faulty streams, or early stopping, give confident wrong verdicts? `python -m bench.faults`"""

from collections import Counter

import numpy as np

import jaxsparse as js
from bench.populations import Truth
from bench.studies import arguments, in_parallel, rng_for
from bench.truths import LAWS, unit
from jaxsparse import laws, simulate

COUNTS = (200, 1000, 10_000, 200_000)
TRUTHS = [
    Truth("sparse", (1.0,), 1),
    Truth("sparse-uniform", (0.8, 0.6), 2, LAWS["uniform"], laws.normal(0.3)),
    Truth("sparse-laplace", (1.0,), 1, LAWS["laplace"], laws.normal(0.3)),
    Truth("just-far", (0.93,), 1, dust=0.13),
    Truth("far", unit([3, 2, 1.2, 1, 0.6]), 2),
    Truth("dense", unit([1] * 30), 3, noise=laws.normal(0.3)),
]
# Without a stated noise, only quiet labels can be called sparse.
_QUIET = laws.normal(0.15)
UNKNOWN_NOISE_TRUTHS = [
    Truth("quiet-sparse", unit([1, 0.1]), 1, noise=_QUIET),
    Truth("quiet-uniform", (0.8, 0.6), 2, LAWS["uniform"], _QUIET),
    Truth("quiet-just-far", unit([1, 0.25, 0.2, 0.1]), 1, noise=_QUIET),
    Truth("quiet-dense", unit([1] * 30), 3, noise=_QUIET),
    Truth("loud-sparse", (1.0,), 1),
]


def _glitches(share: float, size: float):
    def spoil(y, rng):
        places = rng.choice(len(y), max(1, int(share * len(y))), replace=False)
        y[places] = size * y.std() * rng.choice([-1, 1], len(places))

    return spoil


def _clipped(share: float, both: bool = True):
    def spoil(y, rng):
        y.clip(np.quantile(y, share / 2) if both else None, np.quantile(y, 1 - share / 2), out=y)

    return spoil


def _cut(size: float):
    def spoil(y, rng):
        return {"bounds": (-size * y.std(), size * y.std())}

    return spoil


def _added(shape, size: float):
    def spoil(y, rng):
        y += size * y.std() * shape(np.linspace(-1, 1, len(y)), rng)

    return spoil


def _gain(size: float):
    def spoil(y, rng):
        y *= 1 + size * np.linspace(-1, 1, len(y))

    return spoil


def _burst(y, rng):
    y[len(y) // 3 :][: len(y) // 100] *= 3


FAULTS = {
    "one label at 4 sd": _glitches(0, 4),
    "one label at 20 sd": _glitches(0, 20),
    "0.1% of labels at 5 sd": _glitches(0.001, 5),
    "1% of labels at 4 sd": _glitches(0.01, 4),
    "a burst of 1% at 3x": _burst,
    "5% jolted by 1 sd": _added(
        lambda t, rng: rng.normal(size=len(t)) * (rng.random(len(t)) < 0.05), 1
    ),
    "0.1% clipped": _clipped(0.001),
    "1% clipped": _clipped(0.01),
    "10% clipped": _clipped(0.1),
    "40% clipped": _clipped(0.4),
    "2% clipped, one side": _clipped(0.04, both=False),
    "bounds at ±1.7 sd": _cut(1.7),
    "ramp of ±0.1 sd": _added(lambda t, rng: t, 0.1),
    "ramp of ±0.6 sd": _added(lambda t, rng: t, 0.6),
    "step of ±0.7 sd": _added(lambda t, rng: np.sign(t), 0.7),
    "step of ±2 sd": _added(lambda t, rng: np.sign(t), 2),
    "12 waves of 0.5 sd": _added(lambda t, rng: np.sin(12 * np.pi * t), 0.5),
    "random walk of 1 sd": _added(
        lambda t, rng: rng.normal(size=len(t)).cumsum() / len(t) ** 0.5, 1
    ),
    "gain of ±10%": _gain(0.1),
    "gain of ±50%": _gain(0.5),
}


def faulty(fault: str, truth: Truth, count: int, runs: int, seed: int = 0) -> Counter:
    streams = []
    for run in range(runs):
        rng = rng_for(fault, truth.name, count, run, seed)
        streams.append(truth.labels(count, rng))
        options = FAULTS[fault](streams[-1], rng) or {}
    noise = None if truth in UNKNOWN_NOISE_TRUTHS else truth.noise
    results = js.sparsity_test(
        np.stack(streams, axis=1), truth.k, x=truth.x, noise=noise, **options
    )
    verdicts = Counter(results.verdict.tolist())
    wrong = verdicts["far" if truth.distance < 0.3 else "sparse"]
    return Counter(runs=runs, wrong=wrong, misfit=verdicts["misfit"])


def stopping_early(truth: Truth, count: int, runs: int, seed: int = 0) -> Counter:
    """At a distance of exactly epsilon, either verdict is an error."""
    found = Counter()
    for run in range(runs):
        rng = rng_for("early", truth.name, run, seed)
        stream = simulate.batches(
            truth.weights, count, x=truth.x, noise=truth.noise, dust=truth.dust, seed=rng
        )
        verdict = js.sparsity_test(
            stream, truth.k, x=truth.x, noise=truth.noise, epsilon=truth.distance, stop_early=True
        ).verdict
        found.update(
            runs=1, wrong=int(verdict in ("sparse", "far")), misfit=int(verdict == "misfit")
        )
    return found


def _call(task):
    return task[0](*task[1:])


def main() -> None:
    options = arguments(__doc__, runs=5)
    runs, seed = options.runs, options.seed
    print(f"{'':<24}wrong   worst cell  misfit, by count {COUNTS}")
    names = [name for name in FAULTS if options.only in name]
    truths = TRUTHS + UNKNOWN_NOISE_TRUTHS
    tasks = [(faulty, f, truth, n, runs, seed) for f in names for n in COUNTS for truth in truths]
    results = in_parallel(_call, tasks, options.jobs)
    for name in names:
        cells = {(truth.name, n): next(results) for n in COUNTS for truth in truths}
        worst, total = (
            max(cells, key=lambda cell: cells[cell]["wrong"]),
            sum(cells.values(), Counter()),
        )
        misfits = [np.mean([cells[t.name, n]["misfit"] for t in truths]) / runs for n in COUNTS]
        print(
            f"{name:<24}{total['wrong'] / total['runs']:<7.1%}",
            f"{cells[worst]['wrong'] / runs:<11.0%}",
            *(f"{share:<5.0%}" for share in misfits),
            worst if total["wrong"] else "",
            flush=True,
        )
    if options.only in "stopping early":
        edge = [Truth("one-and-dust", (0.95,), 1, dust=0.09), Truth("three", unit([3, 2, 1.1]), 2)]
        tasks = [(stopping_early, truth, 2**18, 8 * runs, seed) for truth in edge]
        for truth, found in zip(edge, in_parallel(_call, tasks, options.jobs), strict=True):
            print(f"stopping early at the threshold, ten looks, {truth.name}: {dict(found)}")


if __name__ == "__main__":
    main()
