"""Why a result is undecided, and what would decide it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxsparse.laws.recorded import Recorded
from jaxsparse.printing import outward
from jaxsparse.sparsity import covariance, power, sensitivity, series
from jaxsparse.sparsity.estimates import LOWER, UPPER, Estimates, turned
from jaxsparse.sparsity.evidence import rounding_variance
from jaxsparse.sparsity.model import DUST, SINGLE_WEIGHTS, TINY
from jaxsparse.sparsity.question import Question
from jaxsparse.sparsity.records import matvec
from jaxsparse.sparsity.result import Cause
from jaxsparse.sparsity.sample import summing_bias
from jaxsparse.sums.state import MAX_ORDER

_POWER = 0.9  # the chance of a verdict at the count that is advised
_LEAST_INCREASE = 1.5  # labels that did not decide this time would need at least this many more
_NARROW = 0.25  # times epsilon: such an interval fails only by lying across the threshold
_WORTH_SUMMING_AGAIN = 0.6  # better sums are advised if they need at most this share of the labels
_ROUNDING_RULES = 3  # rounding is the cause if, without it, so many times the labels would decide
_BETTER_SUMS = f'sums of order {MAX_ORDER} in float64 (order={MAX_ORDER}, precision="float64")'
# What may leave even exact moments undecided: its cause, and the reason given.
_DOUBTS: dict[str, tuple[Cause, str]] = {
    "noise": ("noise", "The noise is too loosely known, and the labels are few."),
    "rounding": ("rounding", "The labels are too coarsely rounded: record them more finely."),
    "wander": ("noise", "Slow wander of the level or the gain adds noise of uncertain size."),
}


class Advice(NamedTuple):
    cause: Cause
    message: str
    labels_needed: int | None = None
    sparse_if_noise_above: float | None = None
    far_if_noise_below: float | None = None


class _Obstacles(NamedTuple):
    """What stands between one channel and a verdict. Counts may be infinite, or NaN if unknown."""

    labels: int
    needed: float
    needed_with_better_sums: float
    distance: float
    width: float
    sparse_above: float | None  # noise sds, of those that the labels allow
    far_below: float | None
    doubt: str | None  # what lets the best fit itself lie on either side of the threshold
    recorded: bool


def advise(estimates: Estimates, question: Question, error: float) -> list[Advice]:
    """Return advice for channels that are all undecided."""
    fit, channels = estimates.fit, estimates.fit.channels
    sparse_above, far_below = np.full(len(fit), np.inf), np.zeros(len(fit))
    if (loose := channels.stated_slack > 0).any():
        sparse_above[loose] = sensitivity.least_noise_for_sparse(estimates.take(loose), question)
        far_below[loose] = sensitivity.most_noise_for_far(estimates.take(loose), question)
    least, most = estimates.noise_sd_interval.T
    sparse_above[estimates.may_be_noise] = np.inf  # more noise would leave no w to call sparse

    rounding = rounding_variance(channels, question.x)
    doubts = {
        "noise": (channels.stated_slack, np.zeros(len(fit))),
        "rounding": (channels.stated_slack + rounding, estimates.tilt),
        "wander": (fit.weighting.slack_range, estimates.tilt),
    }
    straddles = {name: _straddles(estimates, question, *doubt) for name, doubt in doubts.items()}
    # A count is worked out from the best fit, which for many unresolved weights is a mere guess.
    credible = ~np.isnan(estimates.distance) | (question.k <= SINGLE_WEIGHTS)
    needed = np.where(straddles["wander"], np.inf, np.full((2, len(fit)), np.nan))
    if (rows := credible & ~straddles["wander"]).any():
        needed[:, rows] = _labels_needed(estimates.take(rows), question, error)
    obstacles = (
        _Obstacles(
            labels=int(channels.count[row]),
            needed=needed[0, row],
            needed_with_better_sums=needed[1, row],
            distance=estimates.distance[row],
            width=estimates.interval[row, UPPER] - estimates.interval[row, LOWER],
            sparse_above=float(sparse_above[row]) if sparse_above[row] < most[row] else None,
            far_below=float(far_below[row]) if far_below[row] > least[row] else None,
            doubt=next((name for name in doubts if straddles[name][row]), None),
            recorded=isinstance(channels.noise, Recorded),
        )
        for row in range(len(fit))
    )
    return [_advice(each, question) for each in obstacles]


def _advice(found: _Obstacles, question: Question) -> Advice:
    total = power.rounded_count(max(found.needed, _LEAST_INCREASE * found.labels))
    cause, reason = _cause(found, question, total)
    sentences = [reason]
    if found.sparse_above is not None:
        level = outward(found.sparse_above, up=True)
        sentences.append(f"If the noise sd is at least {level}, w is sparse.")
    if found.far_below is not None:
        sentences.append(
            f"If the noise sd is at most {outward(found.far_below, up=False)}, w is far."
        )
    premise = "If the best fit is true" if np.isnan(found.distance) else "If the estimate is true"
    if total:
        sentences.append(f"{premise}, about {total:,} labels in all would decide.")
    better = found.needed_with_better_sums
    if better <= found.labels:
        sentences.append(f"These very labels would probably decide, as {_BETTER_SUMS}.")
    elif better <= _WORTH_SUMMING_AGAIN * (total or power.MOST_LABELS):
        sentences.append(
            f"As {_BETTER_SUMS}, about {power.rounded_count(better):,} labels would decide."
        )
    return Advice(cause, " ".join(sentences), total, found.sparse_above, found.far_below)


def _cause(found: _Obstacles, question: Question, total: int | None) -> tuple[Cause, str]:
    narrow = found.width < _NARROW * question.epsilon
    if total is None:
        if found.sparse_above is not None or found.far_below is not None:
            return "noise", "The noise is too loosely known: it looks just like small weights."
        if found.doubt and not np.isnan(found.distance):
            return _DOUBTS[found.doubt]
        if found.recorded and np.isinf(found.needed):
            return "noise", "The recording of the noise is too short: more labels would not help."
        if found.needed_with_better_sums <= _ROUNDING_RULES * found.labels:
            return "rounding", "Rounding in the sums hides the rest: more labels would not help."
    if narrow:
        hope = " for any practical number of labels in such sums" * (total is None)
        return "threshold", f"The distance is too near the threshold{hope}."
    also = " The noise level may have to be better known too." * (found.doubt == "noise")
    return "labels", f"There are too few labels for this k.{also}"


def _straddles(
    estimates: Estimates, question: Question, slack_range: np.ndarray, tilt: np.ndarray
) -> np.ndarray:
    """Say whether so much unknown noise and tilt let the fit's own moments give neither verdict."""
    model, parameters = estimates.fit.model, estimates.fit.best.parameters
    head, gaussian = parameters @ model.head(question.k), parameters @ model.gaussian
    most = parameters @ model.total - parameters[:, DUST] + gaussian + TINY
    least = most - np.minimum(gaussian, slack_range)
    both = 1 - head / most >= turned(question.epsilon, -tilt) ** 2
    both &= 1 - head / least <= turned(question.near, tilt) ** 2
    return both | estimates.may_be_noise


def _labels_needed(estimates: Estimates, question: Question, error: float) -> np.ndarray:
    """Return the counts that would decide if the fits were true: by these sums, and by the best."""
    fit, best = estimates.fit, estimates.fit.best
    model, weighting, channels = fit.model, fit.weighting, fit.channels
    top = covariance.highest_order(model.x, channels.noise, MAX_ORDER)
    noise_log = series.of_moments(channels.noise_cumulants(top))
    moments = series.to_moments(
        model.label_series(best.parameters, best.signs, noise_log, False)[0]
    )
    share = 1 - best.parameters @ model.head(question.k) / (best.parameters @ model.total + TINY)
    distance, inflation = np.sqrt(np.maximum(share, 0)), _inflation(estimates)

    def needed(top: int, bias: np.ndarray) -> np.ndarray:
        ideal = replace(weighting, channels=replace(channels, moments=moments, bias=bias), top=top)
        found = power.labels_for_verdict(ideal, best, distance, question, error, _POWER, inflation)
        return found[0]

    now, finest = needed(weighting.top, channels.bias), summing_bias("float64", channels.bias > 0)
    if top == weighting.top and np.all(channels.bias <= finest):
        return np.array([now, np.full(len(now), np.nan)])
    return np.array([now, needed(top, finest)])


def _inflation(estimates: Estimates) -> np.ndarray:
    """Return how far serial dependence raises the variance along the interval."""
    fit, problems = estimates.fit, estimates.fit.problems()
    lower, upper = (
        fit.model.label_series(candidates.parameters, candidates.signs, problems.noise_log, False)[
            0
        ]
        for candidates in (estimates.lower.found.candidates, estimates.upper.found.candidates)
    )
    across = series.to_moments(upper - lower)[:, 1:]
    independent, dependent = (
        np.sum(matvec(white, across) ** 2, axis=1)
        for white in (fit.weighting.independent_at(fit.best), fit.weighting.whitener_at(fit.best))
    )
    return np.maximum(independent / (dependent + TINY), 1)
