"""The answer of the closeness test."""

import dataclasses
import enum

import numpy as np

_SHOWN = 10


class ClosenessVerdict(enum.StrEnum):
    SAME = "same"
    DIFFERENT = "different"
    UNDECIDED = "undecided"


@dataclasses.dataclass(frozen=True, eq=False)
class ClosenessResult:
    """What `closeness_test` found.

    Attributes:
        verdict: "same", "different" or "undecided".
        pvalue: The evidence against equal distributions.
        tv_bound: An approximate 95% upper bound on the total variation distance between the
            product distributions that have the streams' rates.
        coordinates: The coordinates that differ, counted from 0, the clearest first.
        names: Their names, where the streams have them.
        differences: Their rates in the first stream less those in the second.
        adjusted_pvalues: Their p-values, corrected for the number of coordinates.
        component_pvalues: The three tests behind `pvalue`: "sum" (many small differences),
            "max" (one large difference) and "total" (more ones overall).
        correlated: Whether the coordinates were found to be correlated; None if not examined.
        counts: The numbers of rows in the two streams.
        width: The number of coordinates.
        alpha: The level of the test.
        tolerance: The distance up to which the streams count as the same.
        explanation: The reason for the verdict, in words.
    """

    verdict: ClosenessVerdict
    pvalue: float
    tv_bound: float
    coordinates: np.ndarray
    names: tuple[str, ...] | None
    differences: np.ndarray
    adjusted_pvalues: np.ndarray
    component_pvalues: dict[str, float]
    correlated: bool | None
    counts: tuple[int, int]
    width: int
    alpha: float
    tolerance: float
    explanation: str

    def __str__(self) -> str:
        lines = [
            f"verdict          {self.verdict}",
            f"p-value          {self.pvalue:.3g}",
            f"total variation  at most {self.tv_bound:.3g}",
            f"rows             {self.counts[0]:,} and {self.counts[1]:,}, of width {self.width:,}",
            self.explanation,
        ]
        if len(self.coordinates):
            lines.append(f"Coordinates that differ: {len(self.coordinates):,} (first - second)")
        for rank, coordinate in enumerate(self.coordinates[:_SHOWN]):
            name = f" {self.names[rank]!r}" if self.names else ""
            lines.append(
                f"  {coordinate}{name}: {self.differences[rank]:+.3g}, "
                f"adjusted p-value {self.adjusted_pvalues[rank]:.2g}"
            )
        if len(self.coordinates) > _SHOWN:
            lines.append(f"  and {len(self.coordinates) - _SHOWN:,} more")
        return "\n".join(lines)
