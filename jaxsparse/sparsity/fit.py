"""The best-fitting candidate, by iterated generalised least squares."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from jaxsparse.sparsity import metric, starts
from jaxsparse.sparsity.model import Candidates, Model
from jaxsparse.sparsity.sample import Sample
from jaxsparse.sparsity.search import Found, Problem, descend

# Detail in the labels' law that is finer than one of these, in sds, is not relied on.
BLURS = (0.15, 0.3, 0.5)


@dataclass(frozen=True)
class Fit:
    """The ends of the searches for the best fit, best first, and the metric that ranks them."""

    model: Model
    sample: Sample
    slack_range: float
    blur: float
    found: Found
    white: np.ndarray

    @property
    def best(self) -> Candidates:
        return self.found.batch.pick(0)

    @property
    def misfit(self) -> float:
        return float(self.found.misfit[0])

    @property
    def order(self) -> int:
        return len(self.white)

    @property
    def freedom(self) -> int:
        """The degrees of freedom of the misfit, at most: the mean and variance always fit."""
        return self.order - 2

    def magnitudes(self, k: int) -> np.ndarray:
        """Return the k largest |w_i| of the best fit, in the user's units."""
        model = self.model
        energies = model.energies(self.best.parameters[0]).repeat(model.copies.astype(int))
        return np.sqrt(energies[:k]) * model.sd / model.x.sd

    def whitener_at(self, reference: Candidates) -> np.ndarray:
        """Return the metric that holds if `reference` is the truth."""
        return _whitener(self.model, self.sample, reference, self.order, self.blur)

    def problem(self, white: np.ndarray | None = None) -> Problem:
        white = self.white if white is None else white
        return Problem(self.model, self.sample, white, self.slack_range)


def fit(model: Model, sample: Sample, slack_range: float, blur: float = BLURS[0]) -> Fit:
    """Fit the model to the sample, with noise variance up to `slack_range` above the least."""

    def improve(batch: Candidates, white: np.ndarray, steps: int, tolerance: float) -> Found:
        found = descend(Problem(model, sample, white, slack_range), batch, steps, tolerance)
        ranks = np.argsort(found.misfit)
        return Found(found.batch.pick(ranks), found.misfit[ranks], found.value[ranks])

    # First low orders, blurred: that misfit is smooth, and its metric needs no good reference.
    order = min(metric.highest_order(model, sample), 8)
    batch = starts.first_guesses(model, sample, order, slack_range)
    order = min(order, metric.usable_order(model, sample, batch.pick(2)))
    white = metric.whitener(model, sample, batch.pick(2), order, blur=0.45)
    batch = improve(batch, white * min(1, 300 / sample.count**0.5), 5, 0.5).batch

    order = metric.usable_order(model, sample, batch.pick(0))
    white = _whitener(model, sample, batch.pick(0), order, blur)
    batch += starts.relaxed_guess(model, sample, batch.pick(0), white, slack_range)
    found = improve(batch, white, 12, 0.1)
    for _ in range(0 if model.x.symmetric else 3):
        flips = starts.neighbours(model, found.batch.pick(0))
        before, found = found, improve(found.batch.pick([1, 2]) + flips, white, 12, 0.1)
        if found.misfit[0] > before.misfit[0] - 1:
            break

    for _ in range(4):
        before, white = found, _whitener(model, sample, found.batch.pick(0), order, blur)
        close = np.flatnonzero(found.misfit < 3 * found.misfit[0] + 10)[:4]
        found = improve(found.batch.pick(close), white, 15, 0.03)
        if abs(found.misfit[0] - before.misfit[0]) < 1 + 0.1 * found.misfit[0]:
            break
    return Fit(model, sample, slack_range, blur, found, white)


def trusted_fit(model: Model, sample: Sample, slack_range: float) -> Fit:
    """Fit at the finest blur at which the model holds comfortably; failing that, at the finest.

    Real instruments are never quite linear. With little noise the labels show it, and an interval
    that leant on such detail would be narrow and wrong.
    """
    finest = fit(model, sample, slack_range)
    if finest.misfit <= chdtri(finest.freedom, 0.1):
        return finest
    for blur in BLURS[1:]:
        if blur > 1.25 * model.own_blur:
            coarser = fit(model, sample, slack_range, blur)
            if coarser.misfit <= coarser.freedom * 2 / 3:
                return coarser
    return finest


def _whitener(
    model: Model, sample: Sample, reference: Candidates, order: int, blur: float
) -> np.ndarray:
    white = metric.whitener(model, sample, reference, order, blur)
    return metric.with_dependence(white, sample, model.symmetric)
