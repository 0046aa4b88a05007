"""What would sums of cosines gain over power sums? `python -m bench.cosines`

For each case this gives the labels that a linear test of the truth against its closest rival needs,
over those of the best test. The statistics are taken to be normal and their covariance known, so
the figures are lower than a real test's, and lowest for powers that few labels carry.
"""

import numpy as np

from bench.limits import Case, closest_case
from bench.populations import Truth, on_grid
from bench.studies import arguments, in_parallel
from bench.truths import random_sparse_truths

_SIZE, _STEP, _HARMONICS = 2048, 1 / 32, 32


def costs(case: Case) -> list[float]:
    """Return the cost of 16 powers, of 32, and of 32 cosines and sines of period 8 sd and less."""
    (y, own), (_, other) = (on_grid(truth, _SIZE, _STEP) for truth in (case.truth, case.rival))
    root = np.sqrt((own + other) / 2)
    score = np.divide(own - other, root, out=np.zeros(_SIZE), where=root > 0)
    polynomials = root[:, None]
    for _ in range(32):  # orthonormal under the labels' law, by Arnoldi's iteration
        polynomials = np.linalg.qr(np.c_[polynomials, y * polynomials[:, -1]])[0]
    angles = np.outer(y, np.arange(_HARMONICS + 1)) * 2 * np.pi / (8 * np.sqrt(own @ y**2))
    waves = np.c_[np.cos(angles), np.sin(angles)] * root[:, None]
    fits = (
        each @ np.linalg.lstsq(each, score)[0] for each in (polynomials[:, :17], polynomials, waves)
    )
    return [score @ score / (fit @ fit) for fit in fits]


def _row(truth: Truth) -> list[float]:
    return costs(closest_case(truth))


def main() -> None:
    options = arguments(__doc__, runs=1)
    truths = [truth for truth in random_sparse_truths(options.seed) if options.only in truth.name]
    print(f"{'':<22}16 powers  32 powers  32 cosines")
    rows = list(in_parallel(_row, truths, options.jobs))
    names = [*(truth.name for truth in truths), "median", "worst"]
    for name, row in zip(names, [*rows, np.median(rows, 0), np.max(rows, 0)], strict=True):
        print(f"{name:<21}", *(f"{cost:<10.2f}" for cost in row))


if __name__ == "__main__":
    main()
