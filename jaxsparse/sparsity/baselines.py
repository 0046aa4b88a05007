"""The paper's two testers, as it states them. They always answer, and have no error level."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from jaxsparse.kernels.greedy import greedy_magnitudes
from jaxsparse.laws import Law
from jaxsparse.printing import paragraph, reading_lines
from jaxsparse.sources import Reading, SourceLike
from jaxsparse.sparsity.question import Question, checked_noise
from jaxsparse.sparsity.result import Verdict
from jaxsparse.sparsity.sample import Channels, Samples, samples_of
from jaxsparse.stream.accumulate import accumulate
from jaxsparse.stream.keywords import AccumulateKeywords
from jaxsparse.sums.state import MAX_ORDER


@dataclass(frozen=True)
class BaselineResult:
    """The answer of one of the paper's testers."""

    verdict: Verdict
    """Either "sparse" or "far", however few the labels."""
    statistic: float
    threshold: float
    """The verdict is "far" if the statistic exceeds this."""
    orders: tuple[int, ...]
    magnitudes: np.ndarray | None
    """The peeled |w_i|; None for Newton's tester."""
    count: int
    explanation: str
    reading: Reading | None

    def __str__(self) -> str:
        finding = paragraph(f"{self.verdict}: {self.explanation}")
        return "\n".join([finding, *reading_lines(self.reading)])


def greedy_test(
    source: SourceLike,
    k: int,
    *,
    x: Law,
    noise: Law,
    epsilon: float = 0.3,
    near: float = 0.0,
    orders: Sequence[int] | None = None,
    **options: Unpack[AccumulateKeywords],
) -> BaselineResult:
    """Theorem 5.1: peel k magnitudes off k power sums, and see how much of ‖w‖² is left.

    The proof needs orders in the thousands, each far above the next. At the orders that can be
    estimated, weights of similar size are misread however many labels there are.

    Args:
        source, k, x, noise, epsilon, near, **options: as for `sparsity_test`, on one channel.
        orders: k descending even orders at which x's cumulant is not zero. By default the lowest
            such from 4 up, which have the least sampling error.
    """
    _check_question(k, x, noise, epsilon, near)
    usable = _usable_orders(x, noise)
    chosen = tuple(usable[1 : k + 1][::-1] if orders is None else orders)
    if len(chosen) != k or not set(chosen) <= set(usable):
        raise ValueError(
            f"the greedy tester needs k = {k} even orders at which the cumulant of {x} is not "
            f"zero, from among {usable}, got {chosen}"
        )
    sample, power_sums, reading = _power_sums(source, x, noise, max(chosen), options)
    magnitudes = greedy_magnitudes(power_sums, chosen)
    left, threshold = float(1 - np.sum(magnitudes**2)), (near**2 + epsilon**2) / 2
    norm = math.sqrt(sample.sd**2 - noise.variance) / x.sd
    name = "the share of ‖w‖² left by the peel"
    return _answer(left, threshold, chosen, magnitudes * norm, sample, name, reading)


def newton_test(
    source: SourceLike,
    k: int,
    *,
    x: Law,
    noise: Law,
    epsilon: float = 0.3,
    **options: Unpack[AccumulateKeywords],
) -> BaselineResult:
    """Theorem 7.1: the symmetric polynomial e_{k+1} of the w_i² is zero just if w is k-sparse.

    It needs x's even cumulants up to order 2k + 2 to be nonzero, w to be exactly sparse or else
    `epsilon`-far, and a number of labels that grows about a hundredfold with each step of k.
    The arguments are those of `sparsity_test`, on one channel.
    """
    _check_question(k, x, noise, epsilon, None)
    orders, usable = tuple(range(2, 2 * k + 3, 2)), _usable_orders(x, noise)
    if missing := [order for order in orders if order not in usable]:
        raise ValueError(
            f"Newton's tester with k = {k} needs a nonzero cumulant of {x} at every even order up "
            f"to {orders[-1]}, and orders end at {MAX_ORDER}; order {missing[0]} fails"
        )
    sample, power_sums, reading = _power_sums(source, x, noise, orders[-1], options)
    powers, elementary = np.minimum(power_sums[2::2], 1), [1.0]
    for j in range(1, k + 2):  # Newton's identities
        elementary.append(sum((-1) ** i * elementary[j - 1 - i] * powers[i] for i in range(j)) / j)
    threshold = epsilon ** (2 * k) / math.factorial(k + 1) / 2
    return _answer(float(elementary[-1]), threshold, orders, None, sample, f"e_{k + 1}", reading)


def _check_question(k: int, x: Law, noise: Law, epsilon: float, near: float | None) -> None:
    Question.checked(k, x, epsilon, near, confidence=0.95)  # which these testers do not have
    least, most = checked_noise(noise).sd_range
    if least != most:
        raise ValueError(f"the paper's testers need one noise sd and not a range, got {noise}")


def _usable_orders(x: Law, noise: Law) -> list[int]:
    top = min(MAX_ORDER, x.max_order, noise.max_order)
    return [order for order in range(2, top + 1, 2) if x.standard_cumulants(top)[order]]


def _power_sums(
    source: SourceLike, x: Law, noise: Law, order: int, options: AccumulateKeywords
) -> tuple[Samples, np.ndarray, Reading | None]:
    """Return the sample, its estimates of Σ w^l at ‖w‖ = 1 (Theorem 4.1), and what was read."""
    options = {"order": order, **options}
    sums = accumulate(source, **options)
    if sums.shape:
        raise ValueError(f"the paper's testers take one channel, got the shape {sums.shape}")
    if sums.order < order:
        raise ValueError(f"this tester needs sums of order {order}, got order {sums.order}")
    channels = Channels.of(next(samples_of(sums)), [noise])
    sample = channels.take(0)
    if sample.sd <= noise.sd:
        raise ValueError(
            f"the labels' sd ({sample.sd:.4g}) must exceed that of the noise ({noise.sd:.4g})"
        )
    power_sums = channels.power_sums(x, order)[0]
    return sample, power_sums / power_sums[2] ** (np.arange(order + 1) / 2), sums.reading


def _answer(
    statistic: float,
    threshold: float,
    orders: tuple[int, ...],
    magnitudes: np.ndarray | None,
    sample: Samples,
    name: str,
    reading: Reading | None,
) -> BaselineResult:
    far = statistic > threshold
    explanation = (
        f"{name} is {statistic:.3g}, {'above' if far else 'not above'} the threshold "
        f"{threshold:.3g}, from {sample.count:,} labels. This baseline has no error level."
    )
    verdict = Verdict.FAR if far else Verdict.SPARSE
    return BaselineResult(
        verdict, statistic, threshold, orders, magnitudes, int(sample.count), explanation, reading
    )
