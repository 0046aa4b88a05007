"""What a law allows a test from labels (Section 6 of the paper).

Weights reach the labels only through κ_l(X) · Σ w_i^l, so the nonzero cumulants are all there is.
"""

import itertools
import math
import textwrap
from dataclasses import dataclass

import numpy as np

from jaxsparse import checks
from jaxsparse.laws.law import MAX_ORDER, Law, require

NEARLY_GAUSSIAN = 1000  # labels_to_detect from which a law counts as nearly Gaussian
_STANDARD_ERRORS = 3  # from zero, at which a cumulant is detected
_ROUNDING = 1e-10  # of integrated moments, relative to the largest so far
_LISTED = 5  # cumulants
# The search for a zero: the fewest terms; the singular values and the ratios that are mere
# rounding; how nearly whole a residue must be; and a real part that is taken for 0.
_FEWEST_TERMS, _LEAST_SIZE, _LEAST_RATIO, _WHOLE, _IMAGINARY = 6, 1e-11, 0.1, 1e-3, 1e-9


@dataclass(frozen=True)
class Analysis:
    """The cumulants of a law, up to `order`, and what they mean for a test."""

    law: Law
    order: int
    cumulants: dict[int, float]
    """The nonzero cumulants of (X − mean) / sd, by order, from order 2."""
    gaps: tuple[tuple[int, int], ...]
    """Each pair of neighbouring nonzero orders that has vanishing cumulants between them."""
    exact: bool
    """False if the moments are floats, so that a cumulant within their rounding counts as zero."""
    mgf_zero: complex | None
    """The zero of E exp(z·(X − mean) / sd) nearest the origin, in the upper half plane.

    High cumulants are about (l−1)! / |z|^l. None if no zero shows by `order`.
    """
    labels_to_detect: float
    """About how many noiseless labels of one weight show that the law is not Gaussian."""
    explanation: str
    """One sentence on the cost of testing under this law."""

    @property
    def nonzero_orders(self) -> tuple[int, ...]:
        return tuple(self.cumulants)

    @property
    def largest_gap(self) -> int:
        """The longest run of vanishing cumulants, up to `order`."""
        orders = [*self.cumulants, self.order + 1]
        return max(after - before - 1 for before, after in itertools.pairwise(orders))

    @property
    def nearly_gaussian(self) -> bool:
        return self.labels_to_detect >= NEARLY_GAUSSIAN

    def __str__(self) -> str:
        terms = [f"κ{n} = {value:.4g}" for n, value in self.cumulants.items()]
        zero = self.mgf_zero
        facts = {
            "nonzero cumulants": ", ".join(terms[:_LISTED]) + ", ..." * (len(terms) > _LISTED),
            "longest gap": f"{self.largest_gap} vanishing in a row, up to order {self.order}",
            "nearest MGF zero": f"{zero:.4g}, at distance {abs(zero):.4g}"
            if zero
            else "none found",
        }
        lines = [f"  {label:<19}{value}" for label, value in facts.items()]
        return "\n".join([f"{self.law}, standardised", *lines, textwrap.fill(self.explanation, 90)])


def analyse(law: Law, order: int = 64) -> Analysis:
    """Return the nonzero cumulants of `law`, their gaps, and the nearest zero of its MGF.

    `order` is lowered to the law's `max_order`, and to what float64 can hold.

    >>> analyse(laws.rademacher()).nonzero_orders[:3]
    (2, 4, 6)
    """
    order = min(checks.whole_number("order", order, 4, MAX_ORDER), require("law", law).max_order)
    moments, cumulants = law.standard_moments(order), law.standard_cumulants(order)
    order = int(np.logical_and.accumulate(np.isfinite(moments) & np.isfinite(cumulants)).sum()) - 1
    rounding = 0 if law.exact else _ROUNDING * np.maximum.accumulate(abs(moments[: order + 1]))
    cumulants = cumulants[: order + 1] * (abs(cumulants[: order + 1]) > rounding)
    nonzero = {int(n): float(cumulants[n]) for n in np.flatnonzero(cumulants)}
    labels, explanation = _cost(law, nonzero, order)
    return Analysis(
        law=law,
        order=order,
        cumulants=nonzero,
        gaps=tuple((a, b) for a, b in itertools.pairwise(nonzero) if b > a + 1),
        exact=law.exact,
        mgf_zero=_nearest_zero(cumulants),
        labels_to_detect=labels,
        explanation=explanation,
    )


def _cost(law: Law, nonzero: dict[int, float], order: int) -> tuple[float, str]:
    # On Gaussian labels, the sample cumulant of order l has variance l! / N. Later orders are
    # left out: on other labels their variance is far larger than that.
    costs = {
        n: _STANDARD_ERRORS**2 * math.factorial(n) / nonzero[n] / nonzero[n]
        for n in list(nonzero)[1:3]
    }
    if not costs:
        likeness = "is Gaussian" if law.gaussian else f"matches a Gaussian up to order {order}"
        return math.inf, (
            f"{law} {likeness}: its cumulants above the second are zero, so they show the norm "
            "of w and nothing else, however many labels there are."
        )
    best = min(costs, key=costs.__getitem__)
    labels, size = max(costs[best], 1), f"{nonzero[best]:.3g} at order {best}"
    if labels < NEARLY_GAUSSIAN:
        return labels, (
            f"{law} is well away from Gaussian (its standard cumulant is {size}), "
            "so large weights leave a clear trace in the labels."
        )
    return labels, (
        f"{law} is nearly Gaussian, which is costly: weights show only through cumulants above "
        f"the second, and its leading one is just {size}, so it takes about {labels:.1e} "
        "noiseless labels to see even a single weight."
    )


def _nearest_zero(cumulants: np.ndarray) -> complex | None:
    """Find the MGF's nearest zero as a pole of M'/M, whose Taylor terms are κ_{n+1} / n!.

    Each pole z with residue r adds −r / z^(n+1) to term n, so the late terms are a sum of a few
    geometric series, which a matrix pencil separates. A zero of M has its multiplicity as residue;
    a pole of M has a negative one. Roots of M's own series would lose many more digits.
    """
    n = np.arange(len(cumulants) // 2, len(cumulants) - 1)
    terms = cumulants[n + 1] / [float(math.factorial(i)) for i in n]
    if len(n) < _FEWEST_TERMS or not terms.any():
        return None
    radius = np.min(abs(terms[terms != 0]) ** (-1 / (n[terms != 0] + 1)))
    terms = terms * radius ** (n + 1.0)
    hankel = np.lib.stride_tricks.sliding_window_view(terms, len(n) // 2 + 1)
    _, sizes, rows = np.linalg.svd(hankel)
    basis = rows[: min(int((sizes > _LEAST_SIZE * sizes[0]).sum()), len(n) // 2)].T
    ratios = np.linalg.eigvals(np.linalg.lstsq(basis[:-1], basis[1:])[0]).astype(complex)
    ratios = ratios[abs(ratios) > _LEAST_RATIO]
    weights = np.linalg.lstsq(ratios ** (n - n[0])[:, None], -terms)[0]
    residues = weights / ratios ** (n[0] + 1)
    whole = (residues.real > 0.5) & (abs(residues - residues.real.round()) < _WHOLE)
    # Any zero nearer than the one reported would have a larger ratio, and be resolved better.
    for ratio, is_zero, residue in sorted(
        zip(ratios, whole, residues, strict=True), key=lambda pole: -abs(pole[0])
    ):
        if is_zero:
            zero = radius / ratio
            real = zero.real if abs(zero.real) > _IMAGINARY * abs(zero) else 0
            return complex(real, abs(zero.imag))
        if residue.real > 0.5:
            break
    return None
