"""Errors and times of the robust means.

python -m bench.robust [errors] [clean] [depth] [speed] [peers] [large] [widths] [bit_widths]

With no name, every study runs. The status is 1 if a figure misses its gate.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bench.timing import hardware, installed, race, seconds
from jaxsparse import count_bits
from jaxsparse.robust import contaminated_sample, robust_mean, tukey_depth
from jaxsparse.sources import ReadOptions
from tests.robust.columns import CLEAN, shift_in_errors
from tests.robust.oracles import exact_depth

ROWS = 10_000
WIDTHS = (2, 16, 128, 512)
SEEDS = (101, 102, 103)
# Target mean Euclidean errors, for a filter that knows the covariance. 15% plus 0.02 is allowed.
GOALS = {
    "clean": (0.014, 0.035, 0.11, 0.22),
    "cluster": (0.02, 0.04, 0.11, 0.24),
    "tukey": (0.21, 0.25, 0.33, 0.42),
    "moved": (0.41, 0.40, 0.44, 0.50),
}
OFFSETS = (1.8, 2.1, 2.4, 2.7, 3.0, 3.3, 3.6, 4.2)
FILTERS = {"default": {}, "known covariance": {"covariance": 1.0}}
misses = []


def report(name, value, gate=None, digits=3):
    missed = gate is not None and value > gate
    verdict = "" if gate is None else f"  gate {gate:.3g}{'  MISSED' * int(missed)}"
    print(f"  {name:52}{value:9.{digits}f}{verdict}", flush=True)
    if missed:
        misses.append(name)


def error(samples, **settings):
    return np.mean([np.linalg.norm(robust_mean(rows, **settings).mean) for rows in samples])


def draw(width, contamination=0.1, seeds=SEEDS, **adversary):
    return [
        contaminated_sample(ROWS, width, contamination, seed=seed, **adversary).rows
        for seed in seeds
    ]


def errors(widths=WIDTHS):
    """Mean Euclidean error at 10,000 rows, a tenth of them bad."""
    for width in widths:
        gate = {case: 1.15 * goal[WIDTHS.index(width)] + 0.02 for case, goal in GOALS.items()}
        clean, cluster = draw(width, 0), draw(width)
        wide = draw(width, distance=3, spread=1)
        worst = dict.fromkeys(FILTERS, 0.0)
        for offset in OFFSETS:
            moved = draw(width, seeds=SEEDS[:2], model="adaptive", distance=offset, spread=0)
            worst = {name: max(worst[name], error(moved, **FILTERS[name])) for name in FILTERS}
        for name, settings in FILTERS.items():
            report(f"d={width}, {name}, clean", error(clean, **settings), gate["clean"])
            report(f"d={width}, {name}, cluster", error(cluster, **settings), gate["cluster"])
            report(f"d={width}, {name}, wide cluster at 3", error(wide, **settings))
            report(f"d={width}, {name}, lowest tenth moved", worst[name], gate["moved"])
        report(f"d={width}, tukey, cluster", error(cluster, method="tukey"), gate["tukey"])
        for method in ("geometric-median", "median", "mean"):
            report(f"d={width}, {method}, cluster", error(cluster, method=method))


def clean():
    """What the default does to clean rows: the most removed, and the most that a mean moves."""
    for shape in ((ROWS, 32), (ROWS, 4), (1000, 8), (100, 4), (300, 100)):
        runs = []
        for name, law in CLEAN.items():
            for seed in SEEDS:
                rows = law(np.random.default_rng(seed), shape)
                result = robust_mean(rows)
                runs.append((result.removed, shift_in_errors(result.mean, rows), name))
        removed, _, name = max(runs)
        untouched = sum(run[0] == 0 for run in runs)
        print(f"  {shape}: {untouched} of {len(runs)} samples untouched")
        report(f"  most removed ({name})", removed, 0.2 if shape[0] < ROWS else 0.01)
        report("  largest shift, in standard errors", max(run[1] for run in runs), digits=1)


def depth():
    """Exact depth against brute force, and the cover learner."""
    rng, wrong = np.random.default_rng(SEEDS[0]), 0
    for case in range(200):
        shape = (rng.integers(2, 30), 2)
        rows = rng.integers(-3, 4, shape) if case % 2 else rng.standard_normal(shape)
        point = rows[0] if case % 3 else rng.integers(-4, 5, 2) / 2
        wrong += tukey_depth(point, rows) != exact_depth(point.tolist(), rows.tolist())
    report("wrong 2-D depths of 200", wrong, 0, digits=0)
    for name, settings in FILTERS.items():
        report(f"cover, d=3, {name}, cluster", error(draw(3), method="cover", **settings), 0.4)


def speed():
    """Seconds on the cluster; the first call includes compiling, unless another study has run."""
    for width in WIDTHS:
        (rows,) = draw(width, seeds=SEEDS[:1])
        calls = {n: lambda r=rows, s=s: robust_mean(r, **s).mean for n, s in FILTERS.items()}
        report(f"d={width}, default, first call", seconds(calls["default"]))
        for name, taken in race(calls, rounds=3).items():
            report(f"d={width}, {name}", taken)
    for shape, settings in (((32, 10**6), {}), ((2000, 3072), {}), ((20, 8192), {"covariance": 1})):
        rows = np.random.default_rng(SEEDS[0]).standard_normal(shape)
        report(f"{shape}, first call", seconds(lambda r=rows, s=settings: robust_mean(r, **s).mean))
    rows = contaminated_sample(100_000, 2, seed=SEEDS[0]).rows
    taken = race({"tukey": lambda: robust_mean(rows, method="tukey").mean}, rounds=3)
    report("2-D Tukey median of 100,000 rows", taken["tukey"], 0.4)


def peers():
    """The default against scikit-learn's MinCovDet at 10,000 x 128, on the cluster."""
    if not installed("sklearn"):
        return
    from sklearn.covariance import MinCovDet

    (rows,) = draw(128, seeds=SEEDS[:1])

    def cost(estimate):
        start = time.process_time()  # all threads together, however busy the machine is
        return np.linalg.norm(estimate()), time.process_time() - start

    _, first = cost(lambda: robust_mean(rows).mean)
    our_error, ours = cost(lambda: robust_mean(rows).mean)
    their_error, theirs = cost(lambda: MinCovDet(random_state=0).fit(rows).location_)
    report("default, error", our_error)
    report("default, CPU seconds of the first call", first, digits=2)
    report("default, CPU seconds", ours, digits=2)
    report("MinCovDet, error", their_error)
    report("MinCovDet, CPU seconds", theirs, digits=1)
    report("our share of its error", our_error / their_error, 1 / 3)
    report("our share of its time", ours / theirs, 1 / 20, digits=4)


def large(count=2**22, width=32):
    """A 512 MiB file of float32 with a cluster, by repeated passes with memory=32 MiB."""
    block = contaminated_sample(count // 64, width, seed=SEEDS[0])
    rng = np.random.default_rng(SEEDS[1])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.f32")
        with path.open("wb") as file:
            for _ in range(64):
                rows = rng.standard_normal(block.rows.shape, np.float32)
                rows[block.bad] = block.rows[block.bad]
                file.write(rows.data)
        start = time.perf_counter()
        result = robust_mean(path, options=ReadOptions("float32", channels=width), memory=2**25)
        report("seconds", time.perf_counter() - start, digits=1)
        report("error", np.linalg.norm(result.mean), 0.01, digits=4)


def _growth(call, count):
    peaks = []
    for width in range(100, 100 + count):
        call(width)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    half = count // 2
    report(f"MiB after {half} widths", peaks[half - 1], digits=0)
    report(f"MiB for each of {half} more", (peaks[-1] - peaks[half - 1]) / half, 0.5, digits=2)


def widths():
    """Peak memory over many widths of `robust_mean`."""
    rng = np.random.default_rng(SEEDS[0])
    _growth(lambda width: robust_mean(rng.standard_normal((700, width))), 300)


def bit_widths():
    """The same for `count_bits`, on streams long enough to compile for."""
    bits = np.zeros(2**25, bool)
    _growth(lambda width: count_bits(bits[: len(bits) // width * width].reshape(-1, width)), 300)


def run(*studies):
    """Run the studies that the command line names, or all of them."""
    named = {study.__name__: study for study in studies}
    print(hardware())
    for name in sys.argv[1:] or named:
        print(named[name].__doc__)
        named[name]()
    sys.exit(bool(misses))


if __name__ == "__main__":
    run(bit_widths, widths, speed, errors, clean, depth, peers, large)
