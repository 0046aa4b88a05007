"""The verdict on each channel, and its explanation."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from jaxsparse.laws import Law
from jaxsparse.printing import outward, span
from jaxsparse.sparsity import guards, sensitivity
from jaxsparse.sparsity.advice import Advice, advise
from jaxsparse.sparsity.alarm import Alarm
from jaxsparse.sparsity.covariance import USUAL_ORDER
from jaxsparse.sparsity.estimates import LOWER, UPPER, Estimates, estimates_for
from jaxsparse.sparsity.evidence import alike_channels, weigh
from jaxsparse.sparsity.fit import BLURS
from jaxsparse.sparsity.profile import profile_of_row
from jaxsparse.sparsity.question import Question
from jaxsparse.sparsity.result import SparsityResult, Verdict
from jaxsparse.sparsity.sample import Samples

_COARSE = " The labels fit the model less well in fine detail, so only their broad shape was used."
_UNCONVERGED = "The search for an end of an interval did not converge, so that end is left open."


def judge(
    samples: Samples,
    noises: Sequence[Law],
    question: Question,
    share: float = 1,
    final: bool = True,
) -> dict[int, SparsityResult]:
    """Answer the question for each sample, under its noise. The results are keyed by position.

    Args:
        share: the part of each error level that this look at the stream may spend.
        final: False if more labels follow, so that an undecided result needs no advice.
    """
    k, error = question.k, (1 - question.confidence) * share
    findings: dict[int, dict] = {}
    for channels in alike_channels(samples, noises, question.x):
        evidence, refusals = weigh(channels, question.x, error, share)
        if evidence:
            estimates = estimates_for(evidence, k, error)
            findings.update(_findings(estimates, question, error, final))
            refusals |= guards.beyond_candidates(
                estimates.fit, estimates.ends(), guards.LEVEL * share
            )
        for position, refusal in refusals.items():
            fields = refusal._asdict()
            findings[position] = {
                "verdict": Verdict.MISFIT if isinstance(refusal, Alarm) else Verdict.UNDECIDED,
                "explanation": fields.pop("message"),
                "magnitudes": np.full(k, np.nan),
                "magnitude_intervals": np.tile([0, np.inf], (k, 1)),
                **fields,
            }
    return {
        position: SparsityResult(
            **findings[position],
            count=int(samples.count[row]),
            dropped=int(samples.dropped[row]),
            k=k,
            epsilon=question.epsilon,
            near=question.near,
            confidence=question.confidence,
            _profile=functools.partial(profile_of_row, samples, row, noises[row], question),
        )
        for row, position in enumerate(samples.position.tolist())
    }


def _findings(
    estimates: Estimates, question: Question, error: float, final: bool
) -> Iterator[tuple[int, dict]]:
    """Yield each channel's position, and the fields of its result that come from the fit."""
    weighting, channels = estimates.fit.weighting, estimates.fit.channels
    sparse = estimates.interval[:, UPPER] < question.epsilon
    far = ~sparse & (estimates.interval[:, LOWER] > question.near)
    noise_ranges = _noise_ranges(estimates, question, sparse, far)
    advice: Iterator[Advice] = iter(())
    if final and not np.all(sparse | far):
        advice = iter(advise(estimates.take(~sparse & ~far), question, error))

    level, k = f"at {question.confidence * 100:g}% confidence", question.k
    for row, position in enumerate(channels.position.tolist()):
        lower, upper = estimates.interval[row].tolist()
        norm, *norm_interval = estimates.norm[row].tolist()
        fields = {
            "distance": float(estimates.distance[row]),
            "interval": (lower, upper),
            "magnitudes": estimates.magnitudes[row],
            "magnitude_intervals": estimates.magnitude_intervals[row],
            "norm": norm,
            "norm_interval": tuple(norm_interval),
            "noise_sd_interval": tuple(estimates.noise_sd_interval[row].tolist()),
            "converged": bool(estimates.converged[row]),
        }
        if sparse[row] or far[row]:
            noise_range = tuple(noise_ranges[row].tolist())
            fields |= {"verdict": Verdict.SPARSE if sparse[row] else Verdict.FAR}
            fields |= {"noise_range": noise_range}
            text = (
                f"w is within {outward(upper, up=True)} of a {k}-sparse vector {level}, "
                f"so closer than {question.epsilon:g}."
                if sparse[row]
                else f"w is at least {outward(lower, up=False)} from every {k}-sparse vector "
                f"{level}, so beyond {question.near:g}."
            )
            text += f" This holds for any noise sd from {span(noise_range)}."
        else:
            own = next(advice, Advice("labels", ""))
            if not estimates.distance_converged[row]:
                own = Advice("search", "")
            threshold = f"which is neither below {question.epsilon:g} nor above {question.near:g}"
            if question.near == question.epsilon:
                threshold = f"an interval that holds {question.epsilon:g}"
            text = f"The distance lies between {span((lower, upper), 'and')} {level}, {threshold}."
            text = f"{text} {own.message}".rstrip()
            if estimates.may_be_noise[row]:
                text = f"No signal stands out: the labels could be all noise. {text}"
            fields |= {"verdict": Verdict.UNDECIDED, **own._asdict()}
            del fields["message"]
        text += _COARSE * bool(weighting.blur[row] > BLURS[0])
        if weighting.trusted_orders[row] == channels.order < USUAL_ORDER:
            text += (
                f" Sums of order {USUAL_ORDER}, not {channels.order}, would narrow the interval."
            )
        if not estimates.converged[row]:
            text += f" {_UNCONVERGED}"
        yield position, fields | {"explanation": text}


def _noise_ranges(
    estimates: Estimates, question: Question, sparse: np.ndarray, far: np.ndarray
) -> np.ndarray:
    """Return the noise sds, among those that the labels allow, over which each verdict holds.

    Less noise would leave more of the variance to small weights, and more would explain them away.
    """
    channels, (least, most) = estimates.fit.channels, estimates.noise_sd_interval.T
    allowed = np.sqrt(channels.noise_variance + estimates.most_gaussian) * channels.sd
    ranges = np.c_[np.zeros(len(least)), np.maximum(allowed, most)]
    if (rows := sparse & (least > 0)).any():
        lowest = sensitivity.least_noise_for_sparse(estimates.take(rows), question)
        ranges[rows, 0] = np.minimum(lowest, least[rows])
    if (rows := far & (most < allowed)).any():
        highest = sensitivity.most_noise_for_far(estimates.take(rows), question)
        ranges[rows, 1] = np.clip(highest, most[rows], allowed[rows])
    return ranges
