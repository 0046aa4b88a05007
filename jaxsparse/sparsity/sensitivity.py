"""The noise levels at which the labels give each verdict, since no test can see the noise sd.

Let a candidate have the energy H in its k largest weights, and R in all else: smaller weights and
noise alike. With a noise variance of v, its distance exceeds d just when v < R − H·d²/(1 − d²).
That bound is linear in the parameters, and its range over the allowed candidates is one search.
"""

from dataclasses import replace

import numpy as np

from jaxsparse.sparsity import starts
from jaxsparse.sparsity.estimates import Estimates, turned
from jaxsparse.sparsity.model import DUST, SLACK, TINY, Candidates
from jaxsparse.sparsity.objective import Energies
from jaxsparse.sparsity.question import Question
from jaxsparse.sparsity.records import least_of_each
from jaxsparse.sparsity.search import maximise

_CAUTION = 0.06  # of the threshold's squared distance: a test at the very bound must still decide


def least_noise_for_sparse(estimates: Estimates, question: Question) -> np.ndarray:
    """Return the noise sds above which w is sparse: infinite if there are none."""
    edge = turned(question.epsilon, -estimates.tilt) ** 2 * (1 - _CAUTION)
    variance = _bound(estimates, question.k, edge, 1) + estimates.unseen
    return np.where(edge > 0, np.sqrt(np.maximum(variance, 0)) * estimates.fit.channels.sd, np.inf)


def most_noise_for_far(estimates: Estimates, question: Question) -> np.ndarray:
    """Return the noise sds below which w is far: 0 if there are none."""
    fit, edge = estimates.fit, turned(question.near, estimates.tilt) ** 2
    edge = np.minimum(edge * (1 + _CAUTION), (1 - TINY + edge) / 2)
    unstated = fit.weighting.slack_range - fit.channels.stated_slack  # rounding and wander
    variance = -_bound(estimates, question.k, edge, -1) - unstated
    return np.sqrt(np.maximum(variance, 0)) * fit.channels.sd


def _bound(estimates: Estimates, k: int, edge: np.ndarray, sign: int) -> np.ndarray:
    """Return the greatest value of ±(R − H·d²/(1 − d²)), for d² = `edge`, whatever the noise."""
    fit, ends = estimates.fit, estimates.upper if sign > 0 else estimates.lower
    model, stated = fit.model, fit.channels.noise_variance
    candidates: Candidates = ends.found.candidates.renumbered()
    if sign < 0:  # the lower end may have been reached by noise alone, with no search
        candidates += starts.sparser_rivals(model, fit.best, k)
    # The stated noise turns into dust, so that the search may do with less.
    problems = fit.weighting.problems(ends.white)
    problems.noise_log[:, 2] -= stated / 2
    parameters = candidates.parameters.copy()
    parameters[:, DUST] += stated[candidates.owner]
    coefficients = model.total - model.head(k) / (1 - edge[:, None])
    coefficients[:, SLACK] = 1
    unbounded, relative = np.full(len(fit), np.inf), np.zeros(len(fit), bool)
    goals = Energies(unbounded, model, sign * coefficients, relative)
    found = maximise(problems, replace(candidates, parameters=parameters), goals, ends.limit)
    found = found.take(least_of_each(-found.value, candidates.owner)[:, 0])
    return np.where(found.converged & ~np.isnan(found.value), found.value, np.inf)
