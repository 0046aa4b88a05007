"""The distance for every k from one pass, and the power sums of w with their intervals."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np

from jaxsparse import checks
from jaxsparse.laws import Law
from jaxsparse.sources import SourceLike
from jaxsparse.sparsity import guards, intervals, starts
from jaxsparse.sparsity.alarm import Alarm
from jaxsparse.sparsity.dispatch import for_channels
from jaxsparse.sparsity.estimates import LOWER, UPPER, Estimates, estimates_for
from jaxsparse.sparsity.evidence import Evidence, Shortfall, alike_channels, weigh
from jaxsparse.sparsity.fit import MomentFit
from jaxsparse.sparsity.objective import PowerSumGoals
from jaxsparse.sparsity.question import Question, checked_noises, require_testable
from jaxsparse.sparsity.result import MAX_PROFILE_K, SparsityProfile
from jaxsparse.sparsity.sample import Samples
from jaxsparse.stream.accumulate import accumulate
from jaxsparse.stream.keywords import AccumulateKeywords

POWER_SUM_ORDERS = (2, 4, 6, 8)
_MOVED = 0.05  # of the energy, by the rivals from which the power sums' searches start
_LEAST_SLOPE = 1e-6


def sparsity_profile(
    source: SourceLike,
    *,
    x: Law,
    noise: Law | Sequence[Law | None] | None = None,
    max_k: int = 8,
    epsilon: float = 0.3,
    confidence: float = 0.95,
    **options: Unpack[AccumulateKeywords],
) -> SparsityProfile | list[SparsityProfile]:
    """Estimate the distance from k-sparse for k = 1 to `max_k` (at most 64), in one pass.

    The other arguments are those of `sparsity_test`. Returns a `SparsityProfile`; for labels with
    channels, a list of them.
    """
    checks.whole_number("max_k", max_k, 1, MAX_PROFILE_K)
    require_testable(options.get("order"))
    question, noises = Question.checked(max_k, x, epsilon, None, confidence), checked_noises(noise)
    sums = accumulate(source, **options)
    found = for_channels(sums, noises, question.k, partial(profiles_of, question=question))
    profiles = [
        replace(found[position], reading=sums.reading, name=name)
        for position, name in enumerate(sums.names or [None] * len(found))
    ]
    return profiles if sums.shape else profiles[0]


def profiles_of(
    samples: Samples, noises: Sequence[Law], question: Question
) -> dict[int, SparsityProfile]:
    """Return each sample's profile up to the question's k, keyed by position."""
    error, ks = 1 - question.confidence, range(1, question.k + 1)
    counts = dict(zip(samples.position.tolist(), samples.count.tolist(), strict=True))
    profiles: dict[int, SparsityProfile] = {}
    for channels in alike_channels(samples, noises, question.x):
        evidence, refusals = weigh(channels, question.x, error)
        if evidence:
            found = [estimates_for(evidence, k, error, magnitudes=k == ks[-1]) for k in ks]
            profiles.update(_fitted(evidence, found, question))
            refusals |= guards.beyond_candidates(found[0].fit, found[0].ends(), guards.LEVEL)
        for position, refusal in refusals.items():
            profiles[position] = _refused(refusal, question, counts[position])
    return profiles


def profile_of_row(
    samples: Samples, row: int, noise: Law, question: Question, max_k: int
) -> SparsityProfile:
    question = replace(question, k=checks.whole_number("max_k", max_k, 1, MAX_PROFILE_K))
    (profile,) = profiles_of(samples.take([row]), [noise], question).values()
    return profile


def _refused(refusal: Alarm | Shortfall, question: Question, count: int) -> SparsityProfile:
    profile = SparsityProfile(
        ks=np.arange(1, question.k + 1),
        distances=np.full(question.k, np.nan),
        intervals=np.tile([0.0, 1.0], (question.k, 1)),
        magnitudes=np.full(question.k, np.nan),
        magnitude_intervals=np.tile([0.0, np.inf], (question.k, 1)),
        power_sums=dict.fromkeys(POWER_SUM_ORDERS, np.nan),
        power_sum_intervals=dict.fromkeys(POWER_SUM_ORDERS, (0.0, np.inf)),
        count=count,
        epsilon=question.epsilon,
        confidence=question.confidence,
        explanation=refusal.message,
    )
    if isinstance(refusal, Alarm):
        return replace(profile, guard=refusal.guard)
    return replace(profile, norm=refusal.norm, norm_interval=refusal.norm_interval)


def _fitted(
    evidence: Evidence, found: list[Estimates], question: Question
) -> Iterator[tuple[int, SparsityProfile]]:
    fit, last, ks = evidence.fit, found[-1], np.arange(1, question.k + 1)
    # The distance cannot rise with k, so a candidate found for one k also serves its neighbours.
    ends = np.stack([each.interval for each in found], axis=1)
    ends[..., LOWER] = np.minimum.accumulate(ends[..., LOWER], axis=1)
    ends[:, ::-1, UPPER] = np.maximum.accumulate(ends[:, ::-1, UPPER], axis=1)
    distances = np.stack([each.distance for each in found], axis=1)
    sums, converged = _power_sums(fit, 1 - question.confidence)
    converged &= np.all([each.converged for each in found], axis=0)
    sums[evidence.may_be_noise, :, 1], sums[evidence.may_be_noise, -1, 2] = 0, 1
    with np.errstate(divide="ignore"):
        effective = np.maximum(1 / sums[:, -1], 1)
    effective[np.isinf(effective[:, 1]), 0] = np.nan  # the labels may be Gaussian
    sums = sums[:, :-1] * (fit.unit[:, None] ** POWER_SUM_ORDERS)[..., None]

    for row, position in enumerate(fit.channels.position.tolist()):
        count, (norm, *norm_interval) = int(fit.channels.count[row]), found[0].norm[row].tolist()
        smallest = next(iter(ks[ends[row, :, UPPER] < question.epsilon].tolist()), None)
        finding = f"k = {smallest} is the smallest that is"
        finding = finding if smallest else f"No k up to {question.k} is"
        text = f"{finding} certified within {question.epsilon:g} of sparse ({count:,} labels)."
        if np.isnan(distances[row]).any():
            text += " Where no distance is given, there are too few labels for that k"
            text += (
                ", or the noise is too loosely known" * bool(fit.channels.stated_slack[row]) + "."
            )
        if not converged[row]:
            text += " A search did not converge, so an end of an interval is left open."
        by_order = dict(zip(POWER_SUM_ORDERS, sums[row].tolist(), strict=True))
        yield (
            position,
            SparsityProfile(
                ks=ks,
                distances=distances[row],
                intervals=ends[row],
                smallest_k=smallest,
                effective_sparsity=float(effective[row, 0]),
                effective_sparsity_interval=(float(effective[row, 2]), float(effective[row, 1])),
                norm=norm,
                norm_interval=tuple(norm_interval),
                magnitudes=last.magnitudes[row],
                magnitude_intervals=last.magnitude_intervals[row],
                noise_sd_interval=tuple(found[0].noise_sd_interval[row].tolist()),
                power_sums={n: value for n, (value, _, _) in by_order.items()},
                power_sum_intervals={n: (low, high) for n, (_, low, high) in by_order.items()},
                count=count,
                epsilon=question.epsilon,
                confidence=question.confidence,
                converged=bool(converged[row]),
                explanation=text,
            ),
        )


def _power_sums(fit: MomentFit, error: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each p_l and then p4 / p2², at the fit and at its ends, and whether all converged."""
    model, best, each = fit.model, fit.best, 2 * (len(POWER_SUM_ORDERS) + 1)
    orders = np.tile(np.repeat([*POWER_SUM_ORDERS, 4], 2), len(fit))
    relative = np.tile(np.arange(each) >= each - 2, len(fit))
    signs, at_fit = np.tile([-1.0, 1.0], len(orders) // 2), best.take(best.owner.repeat(each))
    goals = PowerSumGoals(signs, model, orders, relative, np.ones(len(orders)))
    values, slopes = goals(at_fit.parameters, at_fit.signs)
    sizes = np.maximum(abs(slopes).max(axis=1), _LEAST_SLOPE)
    ceilings = np.where(signs < 0, 0, np.where(relative, 1 / sizes, np.inf))
    goals = replace(goals, ceiling=ceilings, factor=signs / sizes)

    rivals = starts.sparser_rivals(model, best, 1)
    rivals += starts.denser_rivals(model, best, 1, np.full(len(fit), _MOVED))
    owners = (rivals.owner[:, None] * each + np.arange(each)).ravel()
    rivals = rivals.take(np.arange(len(rivals)).repeat(each)).owned_by(owners)
    found = intervals.find_ends(fit, goals, error, rivals, thorough=each).found
    ends = (abs(found.value) * sizes).reshape(len(fit), -1, 2)
    estimates = np.concatenate([values[::2].reshape(len(fit), -1, 1), ends], axis=-1)
    return estimates, np.logical_and.reduce(found.converged.reshape(-1, each), axis=1)
