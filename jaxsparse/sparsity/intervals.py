"""Profile intervals: the range of a quantity over the candidates that the labels allow.

A candidate is allowed if its misfit exceeds the least by at most a critical value, as in a
likelihood-ratio interval. Each end is first sought under the fit's covariance, and then again under
the covariance of the candidate found there, since an end must be judged as if it were the truth.

Every end is the maximum of a goal, so a lower end is that of the quantity's negative. Each channel
has the same number of ends, and end j of channel c is problem c · ends + j.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from jaxsparse.laws.recorded import Recorded
from jaxsparse.sparsity import starts
from jaxsparse.sparsity.fit import MomentFit
from jaxsparse.sparsity.model import Candidates
from jaxsparse.sparsity.objective import Goals
from jaxsparse.sparsity.records import Records, least_of_each
from jaxsparse.sparsity.sample import Channels
from jaxsparse.sparsity.search import Found, maximise, minimise

# Standard errors added to the normal quantile, as 0.12 + 4/√count: the excess of misfit is not
# quite chi-square where weights are equal or vanish, and less so for few labels.
_MARGIN, _SMALL_SAMPLE_MARGIN = 0.12, 4.0
_RECORDING_MARGIN = 0.2  # more, where a recording's heavy-tailed error is part of the covariance
_ROUNDS = 3  # at most, of new signs and of new covariances
# A round is the last if it moves an end by less than this share of its distance from the fit.
_SIGN_GAIN, _COVARIANCE_GAIN = 0.05, 0.15
_REFIT = 8, 0.05  # the steps and the tolerance for the least misfit under an end's covariance
_AT_CEILING = 1e-10


@dataclass(frozen=True, eq=False)
class Ends(Records):
    """The ends of intervals, with the candidate, the whitener and the limit of misfit at each."""

    found: Found
    white: np.ndarray
    limit: np.ndarray


def critical_value(error: float, channels: Channels) -> np.ndarray:
    """Return how many standard errors a two-sided interval that may miss this often must reach."""
    margin = _MARGIN + _RECORDING_MARGIN * isinstance(channels.noise, Recorded)
    return margin + _SMALL_SAMPLE_MARGIN / np.sqrt(channels.count) - ndtri(error / 2)


def find_ends(
    fit: MomentFit, goals: Goals, error: float, guesses: Candidates, thorough: int
) -> Ends:
    """Return the greatest allowed value of each goal.

    Args:
        guesses: starts besides the fit, each owned by an end.
        thorough: so many of each channel's first ends also start from their neighbours. What they
            find serves every end, while they owe nothing to the others.
    """
    model, each = fit.model, len(goals.ceiling) // len(fit)
    channel, place = np.divmod(np.arange(len(goals.ceiling)), each)
    excess = critical_value(error, fit.channels) ** 2
    problems, limits = fit.problems().take(channel), (fit.misfit + excess)[channel]

    def offered(candidates: Candidates, misfit: np.ndarray, channels: np.ndarray) -> Found:
        """Offer allowed candidates to every end of their channels."""
        rows = np.arange(len(candidates)).repeat(each)
        candidates = candidates.take(rows).owned_by(
            (channels[:, None] * each + np.arange(each)).ravel()
        )
        return Found(candidates, misfit[rows], goals.at(candidates), np.ones(len(rows), bool))

    def shared(known: Found, found: Found) -> Found:
        owner = found.candidates.owner
        pool = found.take((place[owner] < thorough) & (found.misfit <= limits[owner]))
        others = offered(pool.candidates, pool.misfit, channel[pool.candidates.owner])
        return _outermost(known + found + others)

    converged = np.ones(len(channel), bool)

    def search(candidates: Candidates) -> Found:
        """An end has converged if its latest search has."""
        found = maximise(problems, candidates, goals, limits)
        converged[candidates.owner], converged[candidates.owner[~found.converged]] = True, False
        return found

    def around(candidates: Candidates) -> Candidates:
        first = place[candidates.owner] < thorough
        return starts.neighbours(model, candidates.take(first)) + candidates.take(~first)

    def unfinished(found: Found) -> np.ndarray:
        return found.value < goals.ceiling - _AT_CEILING

    allowed = fit.optima(fit.misfits <= (fit.misfit + excess)[:, None])
    ends = _outermost(offered(allowed, fit.misfit[allowed.owner], allowed.owner))
    centre, candidates = goals.at(fit.best.take(channel).renumbered()), ends.candidates + guesses
    if len(candidates := candidates.take(unfinished(ends)[candidates.owner])):
        ends = shared(ends, search(candidates))

    live = unfinished(ends) & (place < thorough) & (not model.x.symmetric)
    for _ in range(_ROUNDS):
        if not live.any():
            break
        before = ends.value
        ends = shared(ends, search(around(ends.candidates.take(live))))
        live &= unfinished(ends) & (ends.value - before > _SIGN_GAIN * (ends.value - centre))

    white, live = fit.white[channel], unfinished(ends)
    for _ in range(_ROUNDS):
        if not live.any():
            break
        rows, before = np.flatnonzero(live), ends.value
        weighting, candidates = fit.weighting.take(channel[rows]), ends.candidates.take(rows)
        white[rows] = weighting.whitener_at(candidates)
        own = weighting.problems(white[rows])
        least = minimise(own, fit.best.take(channel[rows]).renumbered(), *_REFIT).misfit
        limits[rows] = (
            np.minimum(least, own.misfit(candidates.renumbered())) + excess[channel[rows]]
        )
        problems = problems.put(rows, own)
        ends = _outermost(ends + search(around(candidates)))
        live &= unfinished(ends) & (ends.value - before > _COVARIANCE_GAIN * (ends.value - centre))
    # An end whose search was still moving could lie anywhere.
    converged |= ~unfinished(ends)
    value = np.where(converged & unfinished(ends), ends.value, goals.ceiling)
    return Ends(replace(ends, value=value, converged=converged), white, limits)


def _outermost(found: Found) -> Found:
    return found.take(least_of_each(-found.value, found.candidates.owner)[:, 0])
