"""What `recover` and `recover_exact` return."""

import textwrap
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from jaxsparse.channels import PerChannel
from jaxsparse.printing import reading_lines
from jaxsparse.sources import Reading

_CHANNELS_SHOWN = 20


@dataclass(frozen=True, eq=False)
class Recovery:
    """The k columns that fit y best, with y ≈ intercept + x[:, support] @ weights."""

    support: np.ndarray
    """Column numbers, from 0, in ascending order. Fewer than k if fewer fit y exactly."""
    weights: np.ndarray
    """The signed least-squares weight of each column of the support."""
    standard_errors: np.ndarray
    """As if the support had been fixed in advance. A column chosen by chance among d of them has
    a weight of about sqrt(2·ln d) standard errors."""
    intercept: float
    residual_sd: float
    """What is left of y. If it is above the noise's sd, w has further weights."""
    count: int
    dimension: int
    passes: int
    """How many times the call read all of x, for all the channels of y together."""
    reading: tuple[Reading, ...] = ()
    """What was read of x and of y."""

    def __str__(self) -> str:
        title = f"{len(self.support)} of {self._scope()}"
        return "\n".join([title, _indented(self._finding()), *reading_lines(*self.reading)])

    def _scope(self) -> str:
        return (
            f"{self.dimension:,} columns, from {self.count:,} rows "
            f"in {self.passes} pass{'es' * (self.passes > 1)}"
        )

    def _finding(self) -> str:
        table = zip(self.support, self.weights, self.standard_errors, strict=True)
        lines = [f"column {i:<8} {weight:>10.4g} ± {error:.2g}" for i, weight, error in table]
        return "\n".join(
            [*lines, f"intercept {self.intercept:.4g}, residual sd {self.residual_sd:.4g}"]
        )


@dataclass(frozen=True, eq=False)
class ExactRecovery:
    """The sparsest w with y = x @ w, if it has at most k weights."""

    support: np.ndarray | None
    """Column numbers, from 0, in ascending order; None if there is no such w."""
    weights: np.ndarray | None
    k: int
    tolerance: float
    """The relative error that was allowed in the labels."""
    reading: tuple[Reading, ...] = ()
    """What was read of x and of y."""

    @property
    def found(self) -> bool:
        return self.support is not None

    def __str__(self) -> str:
        return "\n".join([self._finding(), *reading_lines(*self.reading)])

    def _scope(self) -> str:
        return f"at most {self.k} weight{'s' * (self.k > 1)}"

    def _finding(self) -> str:
        if self.support is None or self.weights is None:
            return (
                f"No {self.k}-sparse w gives these labels to within {self.tolerance:.1e}. "
                "If they were rounded, raise tolerance; if they are noisy, use recover."
            )
        terms = [f"{w:+.6g} x[{i}]" for i, w in zip(self.support, self.weights, strict=True)]
        return f"y = {' '.join(terms) or 0}"


AnyRecovery = TypeVar("AnyRecovery", Recovery, ExactRecovery)


class ChannelRecoveries(PerChannel[AnyRecovery]):
    """One result for each channel of y, such as each column of a matrix of labels."""

    @property
    def reading(self) -> tuple[Reading, ...]:
        """What was read of x and of y."""
        return self[0].reading

    def __str__(self) -> str:
        lines: list[str] = [
            f"{len(self):,} channel{'s' * (len(self) > 1)} of y; {self[0]._scope()}"
        ]
        for title, result in zip(self.titles(), self[:_CHANNELS_SHOWN], strict=False):
            lines += [f"channel {title}", _indented(result._finding())]
        if len(self) > _CHANNELS_SHOWN:
            lines.append(f"... and {len(self) - _CHANNELS_SHOWN:,} more")
        return "\n".join([*lines, *reading_lines(*self.reading)])


def _indented(text: str) -> str:
    return textwrap.indent(text, "  ")
