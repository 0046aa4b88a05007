"""How often `estimate` holds the truth: within `interval()` / within 1.96 standard errors.

python -m bench.coverage_of_errors [--runs 1000] [--only gamma]
"""

import itertools

import numpy as np
from scipy import signal

import jaxsparse as js
from bench.studies import arguments, in_parallel, rng_for

SIZES = 1_000, 10_000, 100_000
VALUES_AT_ONCE = 10**7
LAWS = {  # how to draw, and the cumulants from order 0
    "normal": (lambda rng, shape: rng.standard_normal(shape), [0, 0, 1, 0, 0]),
    "uniform": (lambda rng, shape: rng.random(shape), [0, 1 / 2, 1 / 12, 0, -1 / 120]),
    "gamma(4)": (lambda rng, shape: rng.standard_gamma(4, shape), [0, 4, 4, 8, 24]),
    "Laplace": (lambda rng, shape: rng.laplace(size=shape), [0, 0, 2, 0, 12]),
}
FILTERS = {
    "independent": ([1], [1]),
    "5 taps": ([0.3, 1, 0.6, -0.2, 0.1], [1]),
    "AR(1) 0.9": ([1], [1, -0.9]),
}
SETTLING = 300  # labels, after which no filter remembers its start
FUNCTIONS = {
    "mean": lambda k: k[..., 1],
    "variance": lambda k: k[..., 2],
    "skewness": lambda k: k[..., 3] / k[..., 2] ** 1.5,
    "kurtosis": lambda k: k[..., 4] / k[..., 2] ** 2,
    "C4/C2": lambda k: k[..., 4] / k[..., 2],
}
BINS, EVENTS = 100, 200


def all_functions(k):
    return np.stack([function(k) for function in FUNCTIONS.values()], axis=-1)


def row(name, hits):
    cells = (f"{own:.1f} / {plain:.1f}" for own, plain in 100 * np.mean(hits, axis=0))
    return f"| {name} | {' | '.join(cells)} |"


def covered(found, truth):
    low, high = found.interval()
    plain = abs(found.value - truth) <= 1.96 * found.standard_error
    return np.stack([(low <= truth) & (truth <= high), plain], axis=-1)


def streams(law, taps, size, runs, seed):
    (draw, cumulants), rng = LAWS[law], rng_for(law, taps, size, seed)
    response = signal.lfilter(*FILTERS[taps], signal.unit_impulse(SETTLING))
    truth = all_functions(cumulants * np.sum(response[:, None] ** np.arange(5), axis=0))
    width, hits = min(VALUES_AT_ONCE // size, runs), []
    for _ in range(-(-runs // width)):
        labels = signal.lfilter(*FILTERS[taps], draw(rng, (width, SETTLING + size)))
        sums = js.accumulate(labels[:, SETTLING:].T, 4)
        hits.extend(covered(js.estimate(all_functions, sums), truth))
    return hits[:runs]


def bins(runs, seed):
    """The net count of two Poisson species, in bins of rising multiplicity: C4 = C2 in each."""
    rng, rates, hits = rng_for("bins", seed), np.linspace(5, 25, BINS), []
    for _ in range(-(-runs // 100)):
        net = rng.poisson(rates, (EVENTS, 100, BINS)) - rng.poisson(
            0.7 * rates, (EVENTS, 100, BINS)
        )
        found = js.estimate(
            lambda k: np.stack(
                [k[..., 4].sum(1) / k[..., 2].sum(1), FUNCTIONS["C4/C2"](k).mean(1)]
            ),
            js.accumulate(net, 4),
        )
        hits.extend(covered(found, 1).swapaxes(0, 1))
    return hits[:runs]


def cell(task):
    name, study, settings = task
    return row(name, study(*settings))


def main():
    given = arguments(__doc__, runs=1000)
    tasks = [
        (f"{law}, {taps}, {size:,}", streams, (law, taps, size, given.runs, given.seed))
        for law, taps, size in itertools.product(LAWS, FILTERS, SIZES)
    ]
    name = f"{BINS} bins of {EVENTS} events: ΣC4 / ΣC2, and the mean of C4/C2"
    tasks.append((name, bins, (given.runs, given.seed)))
    print("| Labels | " + " | ".join(FUNCTIONS) + " |")
    for line in in_parallel(cell, [task for task in tasks if given.only in task[0]], given.jobs):
        print(line, flush=True)


if __name__ == "__main__":
    main()
