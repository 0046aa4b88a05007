"""The closeness test: p-values, bounds on the difference, a verdict, and the coordinates."""

from typing import NamedTuple, Unpack

import numpy as np
from scipy import special

from jaxsparse import checks
from jaxsparse.sources import ReadKeywords, ReadOptions, SourceLike

from . import buckets, dependence, fisher, monte_carlo, rates, spread, verdicts
from .bound import total_variation_bound
from .counting import count_pair
from .counts import BitCounts
from .hypergeometric import Hypergeometric
from .result import ClosenessResult, ClosenessVerdict, RankedCoordinate

MIN_ALPHA = 1e-5  # the resampling takes 100/alpha draws
_TOKEN_DRAWS = 199
_LEVEL_SHARES = {"sum": 0.7, "max": 0.2, "total": 0.1}
_LIKELIEST = 10


class _Evidence(NamedTuple):
    """The test's `pvalue` and its `components`, with each coordinate's own p-value and score."""

    pvalue: float
    components: dict[str, float]
    each: np.ndarray
    scores: np.ndarray  # these order the p-values that underflow


def closeness_test(
    a: SourceLike | BitCounts,
    b: SourceLike | BitCounts,
    *,
    tolerance: float | None = None,
    rate_tolerance: float | None = None,
    alpha: float = 0.05,
    independent: bool = False,
    correction: str = "bh",
    seed: int = 0,
    **read_options: Unpack[ReadKeywords],
) -> ClosenessResult:
    """Test whether two streams of independent binary rows have the same product distribution.

    Args:
        a, b: Matrices of zeros and ones (dense or sparse), iterables of them, paths, or the
            `BitCounts` of `count_bits`. Their lengths may differ.
        tolerance: The total variation distance that does not matter to you: a bound within it
            gives "same" whatever the p-value. By default a significant difference gives
            "different" however small it is, and otherwise a bound within 0.1 gives "same".
            Correlated coordinates rule "same" out.
        rate_tolerance: Instead, the difference in any one coordinate's rate that does not matter.
            The verdict is "different" if some rate is shown to differ by more, and "same" if all
            are shown to differ by less. It holds however the coordinates are correlated.
        alpha: The chance of "different" for equal distributions. Divide it among repeated looks.
        independent: Vouch that the coordinates of a row are independent. The test then needs
            fewer rows and less memory, but raises false alarms if they are not.
        correction: How to pick the coordinates that differ: "bh" (Benjamini-Hochberg) holds the
            false discovery rate to `alpha`, and "holm" the chance of any false discovery.
        seed: Seeds the resampling.
        **read_options: How to read files, and which columns: see `jaxsparse.sources.ReadOptions`.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> a, b = rng.random((2, 2000, 100)) < 0.1
        >>> b[:, 7] = rng.random(2000) < 0.2
        >>> closeness_test(a, b).coordinates
        array([7])
    """
    alpha = checks.fraction("alpha", alpha)
    if alpha < MIN_ALPHA:
        raise ValueError(f"alpha must be at least {MIN_ALPHA:g}, got {alpha!r}")
    if tolerance is not None and rate_tolerance is not None:
        raise ValueError(
            f"give a tolerance or a rate tolerance, got both ({tolerance!r} and {rate_tolerance!r})"
        )
    if tolerance is not None:
        tolerance = checks.fraction("tolerance", tolerance)
    if rate_tolerance is not None:
        rate_tolerance = checks.fraction("rate_tolerance", rate_tolerance)
    if correction not in fisher.CORRECTIONS:
        raise ValueError(f"correction must be 'bh' or 'holm', got {correction!r}")
    rng = np.random.default_rng(checks.whole_number("seed", seed, 0))
    a, b = count_pair(a, b, independent=independent, options=ReadOptions.of(read_options))

    null = Hypergeometric(a.count, b.count, a.ones.astype(float) + b.ones)
    findings = [] if independent else [dependence.examine(a), dependence.examine(b)]
    correlation = max((finding.correlation for finding in findings), default=0.0)
    sorted_rows = any(finding.sorted_rows for finding in findings)
    if rate_tolerance is None:
        evidence = _against_equality(a, b, null, rng, alpha, independent, sorted_rows)
    else:
        evidence = _beyond_tolerance(a, b, null, rate_tolerance)
    significant = evidence.pvalue <= alpha
    tv_bound = total_variation_bound(null, a.ones.astype(float), correlation, rng)
    rate_bound = rates.rate_bound(a, b, alpha)
    if rate_tolerance is not None:
        verdict, story = verdicts.by_rates(significant, rate_bound, rate_tolerance)
    else:
        correlated = correlation > 0
        verdict, story = verdicts.by_distance(
            significant, tv_bound, tolerance, correlated=correlated
        )
        tolerance = tolerance or verdicts.DEFAULT_TOLERANCE
        if sorted_rows:
            story += (
                " The rows look sorted, so coordinates were only compared one at a time: "
                "shuffle the rows for a stronger test."
            )

    # Only an alarm names coordinates. A constant one could not have been a discovery, so it does
    # not dilute the others.
    ranked = np.flatnonzero((null.variance > 0) & (verdict == ClosenessVerdict.DIFFERENT))
    ranked = ranked[np.lexsort((-evidence.scores[ranked], evidence.each[ranked]))]
    adjusted = fisher.adjust(evidence.each[ranked], correction)
    found, names, differences = ranked[adjusted <= alpha], a.names or b.names, a.rates - b.rates
    if len(ranked) and not len(found):
        story += " No one coordinate is enough to show it."
    return ClosenessResult(
        verdict=verdict,
        pvalue=evidence.pvalue,
        tv_bound=tv_bound,
        rate_bound=rate_bound,
        coordinates=found,
        names=None if names is None else tuple(names[index] for index in found),
        differences=differences[found],
        adjusted_pvalues=adjusted[: len(found)],
        likeliest=tuple(
            RankedCoordinate(index, names[index] if names else None, float(differences[index]), p)
            for index, p in zip(ranked[:_LIKELIEST].tolist(), map(float, adjusted), strict=False)
        ),
        component_pvalues=evidence.components,
        correlated=None if independent else correlation > 0,
        counts=(a.count, b.count),
        width=a.width,
        alpha=alpha,
        tolerance=tolerance,
        rate_tolerance=rate_tolerance,
        reading=(a.reading, b.reading),
        explanation=story,
    )


def _against_equality(
    a: BitCounts,
    b: BitCounts,
    null: Hypergeometric,
    rng: np.random.Generator,
    alpha: float,
    independent: bool,
    sorted_rows: bool,
) -> _Evidence:
    ones = a.ones.astype(float)
    each = fisher.fisher_pvalues(null, ones)
    scores = np.abs(null.centred(ones)) / np.sqrt(np.maximum(null.variance, 1e-300))
    components = {"sum": 1.0, "max": fisher.extreme_pvalue(null, float(each.min())), "total": 1.0}
    if np.count_nonzero(null.variance) == 1:  # the three tests are one, and need not share alpha
        return _Evidence(
            float(each.min()), dict.fromkeys(components, float(each.min())), each, scores
        )
    if not sorted_rows:
        draws = monte_carlo.draws_for(alpha)
        if components["max"] / _LEVEL_SHARES["max"] < 1 / (draws + 1):
            draws = _TOKEN_DRAWS  # no resampled p-value could be smaller
        statistic = spread.statistic(null, ones)
        components["sum"] = spread.sum_pvalue(null[spread.active(null)], statistic, rng, draws)
        components["total"] = spread.total_pvalue(null, ones)
        if not independent:
            # Keeping the larger p-value means that a product law is calibrated by either argument.
            for_sum, for_total = buckets.bucket_pvalues(a, b, null, rng, draws)
            components["sum"] = max(components["sum"], for_sum)
            components["total"] = max(components["total"], for_total)
    pvalue = min(1.0, *(components[name] / share for name, share in _LEVEL_SHARES.items()))
    return _Evidence(pvalue, components, each, scores)


def _beyond_tolerance(
    a: BitCounts, b: BitCounts, null: Hypergeometric, tolerance: float
) -> _Evidence:
    scores = rates.excess_scores(a, b, tolerance)
    each = np.minimum(2 * special.ndtr(-scores), 1)
    # Bonferroni's bound holds under any correlation.
    pvalue = min(float(each.min()) * max(int(np.count_nonzero(null.variance)), 1), 1.0)
    scores = np.where(np.isfinite(scores), scores, np.abs(a.rates - b.rates) - 1)
    return _Evidence(pvalue, {"sum": 1.0, "max": pvalue, "total": 1.0}, each, scores)
