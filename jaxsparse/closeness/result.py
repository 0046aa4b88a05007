"""The answer of the closeness test."""

import dataclasses
import enum
from typing import NamedTuple

import numpy as np

from jaxsparse.printing import reading_lines
from jaxsparse.sources import Reading


class ClosenessVerdict(enum.StrEnum):
    SAME = "same"
    DIFFERENT = "different"
    UNDECIDED = "undecided"


class RankedCoordinate(NamedTuple):
    """A coordinate, with its rate in the first stream less that in the second."""

    coordinate: int
    name: str | None
    difference: float
    adjusted_pvalue: float


@dataclasses.dataclass(frozen=True, eq=False)
class ClosenessResult:
    """What `closeness_test` found.

    Attributes:
        verdict: "same", "different" or "undecided".
        pvalue: The evidence against equal distributions, or against rates within `rate_tolerance`.
        tv_bound: An approximate 95% upper bound on the total variation distance between the
            product distributions that have the streams' rates.
            It says nothing of streams whose coordinates are `correlated`.
        rate_bound: An upper bound, at the level `alpha`, on the largest difference in any one
            coordinate's rate. It holds under correlation.
        coordinates: The coordinates shown to differ (by more than `rate_tolerance`, if that is
            set), counted from 0, the clearest first. Empty unless the verdict is "different".
        names: Their names, where the streams have them.
        differences: Their rates in the first stream less those in the second.
        adjusted_pvalues: Their p-values, corrected for the number of coordinates.
        likeliest: For "different", the ten coordinates with the most evidence, in order, whether
            or not that is enough to put them among `coordinates`.
        component_pvalues: The three tests behind `pvalue`: "sum" (many small differences),
            "max" (one large difference) and "total" (more ones overall).
        correlated: Whether the coordinates were found to be correlated; None if not examined.
        counts: The numbers of rows in the two streams.
        width: The number of coordinates.
        alpha: The level of the test.
        tolerance: The distance up to which the streams count as the same; None with the next.
        rate_tolerance: The difference in rates up to which they do, if one was given.
        explanation: The reason for the verdict, in words.
        reading: What was read of each stream; None of saved counts.
    """

    verdict: ClosenessVerdict
    pvalue: float
    tv_bound: float
    rate_bound: float
    coordinates: np.ndarray
    names: tuple[str, ...] | None
    differences: np.ndarray
    adjusted_pvalues: np.ndarray
    likeliest: tuple[RankedCoordinate, ...]
    component_pvalues: dict[str, float]
    correlated: bool | None
    counts: tuple[int, int]
    width: int
    alpha: float
    tolerance: float | None
    rate_tolerance: float | None
    explanation: str
    reading: tuple[Reading | None, Reading | None]

    def __str__(self) -> str:
        distance = "not bounded" if self.correlated else f"at most {self.tv_bound:.3g}"
        lines = [
            f"verdict          {self.verdict}",
            f"p-value          {self.pvalue:.3g}",
            f"total variation  {distance}",
            f"rates differ by  at most {self.rate_bound:.3g}",
            f"rows             {self.counts[0]:,} and {self.counts[1]:,}, of width {self.width:,}",
            self.explanation,
        ]
        shown, found = self.likeliest, len(self.coordinates)
        if found:
            shown = shown[:found]
            lines.append(f"Coordinates that differ: {found:,} (first - second)")
        elif shown:
            lines.append("Likeliest coordinates (first - second)")
        for index, name, difference, pvalue in shown:
            label = f"{index}" if name is None else f"{index} {name!r}"
            lines.append(f"  {label}: {difference:+.3g}, adjusted p-value {pvalue:.2g}")
        if found > len(shown):
            lines.append(f"  and {found - len(shown):,} more")
        return "\n".join([*lines, *reading_lines(*self.reading)])
