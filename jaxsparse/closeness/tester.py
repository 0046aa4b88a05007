"""The closeness test: three p-values, a bound on total variation, and a verdict."""

from typing import Any

import numpy as np

from jaxsparse import checks
from jaxsparse.sources import ReadOptions

from . import buckets, dependence, fisher, monte_carlo, spread
from .bound import total_variation_bound
from .counting import count_pair
from .counts import shared_names
from .hypergeometric import Hypergeometric
from .result import ClosenessResult, ClosenessVerdict

DEFAULT_TOLERANCE = 0.1
MIN_ALPHA = 1e-5  # the resampling takes 100/alpha draws
_TOKEN_DRAWS = 199
_LEVEL_SHARES = {"sum": 0.7, "max": 0.2, "total": 0.1}


def closeness_test(
    a: Any,
    b: Any,
    *,
    tolerance: float | None = None,
    alpha: float = 0.05,
    independent: bool = False,
    correction: str = "bh",
    seed: int = 0,
    options: ReadOptions | None = None,
) -> ClosenessResult:
    """Test whether two streams of independent binary rows have the same product distribution.

    Args:
        a, b: Matrices of zeros and ones (dense or sparse), iterables of them, paths, or the
            `BitCounts` of `count_bits`. Their lengths may differ.
        tolerance: The total variation distance that does not matter to you: a bound within it
            gives "same" whatever the p-value. By default a significant difference gives
            "different" however small it is, and otherwise a bound within 0.1 gives "same".
        alpha: The chance of "different" for equal distributions. Divide it among repeated looks.
        independent: Vouch that the coordinates of a row are independent. The test then needs
            fewer rows and less memory, but raises false alarms if they are not.
        correction: How to pick the coordinates that differ: "bh" (Benjamini-Hochberg) holds the
            false discovery rate to `alpha`, and "holm" the chance of any false discovery.
        seed: Seeds the resampling.
        options: How to read files.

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
    limit = DEFAULT_TOLERANCE if tolerance is None else checks.fraction("tolerance", tolerance)
    if correction not in fisher.CORRECTIONS:
        raise ValueError(f"correction must be 'bh' or 'holm', got {correction!r}")
    rng = np.random.default_rng(checks.whole_number("seed", seed, 0))
    a, b = count_pair(a, b, independent=independent, options=options)

    ones, other_ones = a.ones.astype(float), b.ones.astype(float)
    null = Hypergeometric(a.count, b.count, ones + other_ones)
    each = fisher.fisher_pvalues(null, ones)
    findings = [] if independent else [dependence.examine(a), dependence.examine(b)]
    correlation = max((finding.correlation for finding in findings), default=0.0)
    sorted_rows = any(finding.sorted_rows for finding in findings)
    components = {"sum": 1.0, "max": fisher.extreme_pvalue(null, float(each.min())), "total": 1.0}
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
    bound = total_variation_bound(null, ones, correlation, rng)

    # A constant coordinate could not have been a discovery, so it does not dilute the others.
    ranked = np.flatnonzero(null.variance > 0)
    ranked = ranked[np.argsort(each[ranked], kind="stable")]
    adjusted = fisher.adjust(each[ranked], correction)
    found, names = ranked[adjusted <= alpha], shared_names(a, b)
    verdict, explanation = _decide(
        pvalue <= alpha, bound, limit, correlated=correlation > 0, forgive=tolerance is not None
    )
    if sorted_rows:
        explanation += (
            " The rows look sorted, so coordinates were only compared one at a time: "
            "shuffle the rows for a stronger test."
        )
    return ClosenessResult(
        verdict=verdict,
        pvalue=pvalue,
        tv_bound=bound,
        coordinates=found,
        names=None if names is None else tuple(names[index] for index in found),
        differences=ones[found] / a.count - other_ones[found] / b.count,
        adjusted_pvalues=adjusted[: len(found)],
        component_pvalues=components,
        correlated=None if independent else correlation > 0,
        counts=(a.count, b.count),
        width=a.width,
        alpha=alpha,
        tolerance=limit,
        explanation=explanation,
    )


def _decide(
    significant: bool, bound: float, tolerance: float, *, correlated: bool, forgive: bool
) -> tuple[ClosenessVerdict, str]:
    close = bound <= tolerance
    if close and not correlated and (forgive or not significant):
        finding = "The rates differ, but" if significant else "No difference shows, and"
        return ClosenessVerdict.SAME, (
            f"{finding} as product distributions the streams are within {tolerance:g} "
            "in total variation."
        )
    if significant:
        size = f" The gap is small: as product distributions they are within {tolerance:g}."
        return ClosenessVerdict.DIFFERENT, (
            "The streams' rates differ by more than chance allows." + (size if close else "")
        )
    if correlated:
        return ClosenessVerdict.UNDECIDED, (
            "No difference shows in the rates. The coordinates are correlated, so the streams "
            "could still differ in how their ones go together; the bound covers the rates alone."
        )
    return ClosenessVerdict.UNDECIDED, (
        f"No difference shows, but a distance above {tolerance:g} is not ruled out. "
        "More rows would narrow the bound."
    )
