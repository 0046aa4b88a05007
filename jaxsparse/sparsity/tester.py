"""`sparsity_test`: read the stream, and judge each channel."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Unpack

from jaxsparse.laws import Law
from jaxsparse.sources import Classed, SourceLike
from jaxsparse.sparsity.dispatch import for_channels
from jaxsparse.sparsity.question import Question, checked_noises, require_testable
from jaxsparse.sparsity.result import ChannelResults, SparsityResult, Verdict
from jaxsparse.sparsity.verdict import judge
from jaxsparse.stream.accumulate import accumulate, prefixes
from jaxsparse.stream.keywords import AccumulateKeywords
from jaxsparse.stream.labels import Labels
from jaxsparse.sums.state import PowerSums, unpack

FIRST_LOOK = 512  # labels; each later look has twice as many
_EARLY_LOOKS = 6  # that share half of the error level between them


def sparsity_test(
    source: SourceLike,
    k: int,
    *,
    x: Law,
    noise: Law | Sequence[Law | None] | None = None,
    epsilon: float = 0.3,
    near: float | None = None,
    confidence: float = 0.95,
    stop_early: bool = False,
    **options: Unpack[AccumulateKeywords],
) -> SparsityResult | ChannelResults:
    """Test whether w is close to k-sparse, from the labels y = b + w·x + noise alone.

    The distance is the share of ‖w‖ that lies outside its k largest entries. The verdict is
    "sparse" if its interval lies below `epsilon`, "far" if it lies above `near`, "misfit" if the
    labels contradict the model, and otherwise "undecided".

    Args:
        source: whatever `accumulate` takes: an array, batches, paths, or `PowerSums`.
        k: the number of weights, up to 10,000.
        x: the law of each coordinate of x. It must not be Gaussian.
        noise: the law of the noise, or one law for each channel. By default it is Gaussian, of
            unknown sd.
        epsilon: the distance below which w counts as sparse.
        near: the distance above which w counts as far; by default `epsilon`. A smaller value
            decides sooner, and either verdict may then be given between the two.
        confidence: the chance that the interval holds the true distance.
        stop_early: look at the stream each time that its length doubles, and stop reading at the
            first verdict. The confidence holds over all the looks together.
        **options: passed to `accumulate`, such as `bounds`, `order`, `precision` or `column`.

    Returns:
        A `SparsityResult`; for labels with channels, a `ChannelResults`.

    >>> labels = simulate.labels([0.8, 0.6], 100_000, noise=laws.normal(0.1))
    >>> print(sparsity_test(labels, 2, x=laws.rademacher()).verdict)
    sparse
    """
    require_testable(options.get("order"))
    question, noises = Question.checked(k, x, epsilon, near, confidence), checked_noises(noise)
    if stop_early:
        found, sums = _sequential_test(source, noises, question, options)
    else:
        sums = accumulate(source, **options)
        found = for_channels(sums, noises, question.k, partial(judge, question=question))
    results = [found[position] for position in range(len(found))]
    if sums.reading:
        results = [replace(each, reading=each.reading or sums.reading) for each in results]
    if not sums.shape:
        return results[0]
    by_class = options.get("by") is not None or _has_classes(source)
    return ChannelResults(tuple(results), sums.shape, sums.names, by_class)


def _has_classes(source: object) -> bool:
    stream = source.stream if isinstance(source, Labels) and not source.is_summed else source
    return isinstance(stream, Classed)


def look_share(count: int) -> float:
    """Return the part of the error level that is spent on a look at this many labels.

    Look j gets 6/(j+6) − 6/(j+7), and these add up to 1. A stream that ends between two looks
    takes the share of the look that it did not reach.
    """
    look = (max(count - 1, 0) // FIRST_LOOK).bit_length() + _EARLY_LOOKS
    return _EARLY_LOOKS / (look * (look + 1))


def _sequential_test(
    source: SourceLike, noises: list[Law], question: Question, options: AccumulateKeywords
) -> tuple[dict[int, SparsityResult], PowerSums]:
    decided: dict[int, SparsityResult] = {}

    def look(sums: PowerSums, final: bool) -> dict[int, SparsityResult]:
        share = look_share(int(unpack(sums).seen.max()))
        answer = partial(judge, question=question, share=share, final=final)
        return for_channels(sums, noises, question.k, answer, decided)

    looks = (FIRST_LOOK << doublings for doublings in itertools.count())
    for sums, is_last in prefixes(source, looks, **options):
        for position, result in look(sums, final=False).items():
            if result.verdict != Verdict.UNDECIDED:
                decided[position] = replace(result, stopped_early=not is_last, reading=sums.reading)
        if len(decided) == math.prod(sums.shape):
            return decided, sums
    return look(sums, final=True) | decided, sums
