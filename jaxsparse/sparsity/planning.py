"""`plan`: how many labels a verdict will take, and how to sum them, before any is collected."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from jaxsparse import checks, laws, simulate
from jaxsparse.laws import Law
from jaxsparse.printing import paragraph
from jaxsparse.sparsity import covariance, series
from jaxsparse.sparsity.covariance import USUAL_ORDER
from jaxsparse.sparsity.fit import fit_moments
from jaxsparse.sparsity.model import WeightModel, sum_series
from jaxsparse.sparsity.power import labels_for_verdict, rounded_count
from jaxsparse.sparsity.question import Question, checked_noise
from jaxsparse.sparsity.result import Verdict
from jaxsparse.sparsity.sample import Channels, Samples, summing_bias
from jaxsparse.sums.provenance import Precision
from jaxsparse.sums.state import MAX_ORDER

_DECAY = 0.75  # of the default weights
_FIRST_COUNT = 1e5  # where the search for the count starts
# Ways to sum the labels, cheapest first. A dearer one must save this share of the labels.
_SUMS: tuple[tuple[int, Precision], ...] = (
    (USUAL_ORDER, None),
    (USUAL_ORDER, "float64"),
    (MAX_ORDER, "float64"),
)
_SAVING = 0.25


@dataclass(frozen=True)
class Plan:
    """The cost of a test, before any label is collected."""

    labels: int | None
    """About how many labels give the verdict with probability `power`; None if no number does.

    That is with the default sums of 32-bit labels.
    """
    verdict: Verdict
    """The verdict that these weights deserve: "sparse" or "far"."""
    distance: float
    weights: np.ndarray
    """The weights that were assumed."""
    power: float
    explanation: str
    order: int = USUAL_ORDER
    """The order of the sums to collect."""
    precision: Precision = None
    """Their precision: "float64" if that is worth its cost."""
    fewest_labels: int | None = None
    """The labels needed with sums of that order and precision."""

    def __str__(self) -> str:
        return paragraph(self.explanation)


def plan(
    k: int,
    *,
    x: Law,
    noise: Law | None = None,
    epsilon: float = 0.3,
    near: float | None = None,
    weights: ArrayLike | None = None,
    norm: float = 1.0,
    confidence: float = 0.95,
    power: float = 0.9,
    noise_sd: float | None = None,
) -> Plan:
    """Estimate how many independent labels `sparsity_test` will need, and which sums to keep.

    Args:
        k, x, noise, epsilon, near, confidence: as for `sparsity_test`.
        weights: the w that you expect, sparse or not. The cost depends strongly on its shape. By
            default, the costlier of k equal weights and k weights that each are 3/4 of the last.
        norm: ‖w‖ for those default weights.
        power: the chance of reaching the verdict.
        noise_sd: the sd that you expect, where the test will not be told it. By default the middle
            of a range, and 0 if the noise is left out.

    >>> 200 < plan(1, x=laws.rademacher(), noise=laws.normal(0.5)).labels < 1000
    True
    """
    question, noise = Question.checked(k, x, epsilon, near, confidence), checked_noise(noise)
    power, (least, most) = checks.fraction("power", power), noise.sd_range
    if noise_sd is None:
        noise_sd = (least + most) / 2 if most < math.inf else least
    if not (least <= noise_sd <= most and noise_sd < math.inf):
        raise ValueError(f"noise_sd must be an sd that {noise} allows, got {noise_sd!r}")
    if weights is not None:
        return _plan_for(question, noise, noise_sd, np.asarray(weights), "these weights", power)
    if not 0 < norm < math.inf:
        raise ValueError(f"norm must be a positive number, got {norm!r}")
    shapes = {f"{k} equal weights": np.ones(k), f"{k} decaying weights": _DECAY ** np.arange(k)}
    plans = [
        _plan_for(
            question,
            noise,
            noise_sd,
            norm * w / np.linalg.norm(w),
            f"{name} of norm {norm:g}",
            power,
        )
        for name, w in (shapes if k > 1 else {"one weight": np.ones(1)}).items()
    ]
    return max(plans, key=lambda each: (each.labels or math.inf, each.fewest_labels or math.inf))


def _plan_for(
    question: Question, noise: Law, noise_sd: float, weights: np.ndarray, name: str, power: float
) -> Plan:
    x, distance = question.x, simulate.distance(weights, question.k)
    channels = _ideal_labels(x, noise, noise_sd, weights)
    usual = replace(channels, moments=channels.moments[:, : USUAL_ORDER + 1])
    fit = fit_moments(WeightModel(x, False, question.k), usual, channels.stated_slack)
    varied = np.array([noise_sd > 0 or x.continuous])
    counts, verdicts = [], []
    for order, precision in _SUMS:
        summed = replace(channels, bias=summing_bias(precision, varied))
        ideal = replace(fit.weighting, channels=summed, top=order)
        (count,), (sparse,) = labels_for_verdict(
            ideal,
            fit.best,
            np.array([distance]),
            question,
            1 - question.confidence,
            power,
            np.ones(1),
        )
        counts.append(count)
        verdicts.append(Verdict.SPARSE if sparse else Verdict.FAR)
    chosen = next(i for i, count in enumerate(counts) if count * (1 - _SAVING) <= min(counts))
    (order, precision), verdict = _SUMS[chosen], verdicts[chosen]
    total, fewest = rounded_count(counts[0]), rounded_count(counts[chosen])
    if fewest is None:
        order, precision = _SUMS[0]

    setting = f"{name} (distance {distance:.3g}), x = {x} and noise = {noise}"
    setting += f" (truly {noise_sd:g})" * (noise.sd_range[0] < noise.sd_range[1])
    sums = f'order={order}, precision="{precision}"'
    reach = f"give the verdict '{verdict}' {power:.0%} of the time for {setting}."
    if fewest is None:
        text = (
            f"No practical number of labels gives the verdict '{verdict}' for {setting}: weights "
            "on the other side of the threshold give labels too much alike. A wider gap between "
            "the distance and epsilon, a smaller k, or better knowledge of the noise would help."
        )
    elif total is None:
        text = (
            f"Sum with {sums}: the default sums cannot decide. About {fewest:,} labels then {reach}"
        )
    elif chosen:
        text = f"About {total:,} labels {reach} Sum them with {sums}, and about {fewest:,} do."
    else:
        text = f"About {total:,} labels {reach} The default sums are enough."
    if (analysis := laws.analyse(x)).nearly_gaussian:
        text += f" {analysis.explanation}"
    return Plan(total, verdict, distance, weights, power, text, order, precision, fewest)


def _ideal_labels(x: Law, noise: Law, noise_sd: float, weights: np.ndarray) -> Channels:
    """Return one channel that has exactly the moments of these labels."""
    order = covariance.highest_order(x, noise, MAX_ORDER)
    sd = np.array([math.sqrt(np.sum(weights**2.0) * x.variance + noise_sd**2)])
    sizes, copies = np.unique(weights * x.sd / sd, return_counts=True)
    blank = Samples.ideal(np.zeros((1, order + 1)), sd, np.array([_FIRST_COUNT]))
    channels = Channels.of(blank, [noise])
    unstated = series.gaussian((noise_sd**2 - noise.variance) / sd**2, order)
    rest = series.times(channels.noise_series(order), unstated)
    labels = series.times(rest, sum_series(x, sizes, copies, order))
    return replace(channels, moments=series.to_moments(labels))
