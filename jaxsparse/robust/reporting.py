"""The default filter's answer: the mean, and how far it would move if the filter had misjudged."""

import numpy as np
from scipy.linalg import norm

from .averages import Average, averages
from .frame import Frame, largest_bad_group
from .result import Estimate
from .table import Table

# A doubt matters if it could move the mean by a sampling error, or else one column, whose units may
# be small, by this many of its standard errors.
_COLUMN_ERRORS = 4.0


def report(
    table: Table,
    frame: Frame,
    weights: np.ndarray,
    sterner: np.ndarray,
    contamination: float,
    risk: np.ndarray | None = None,
) -> Estimate:
    """Average by `weights`. `sterner` also leaves out the doubtful rows.

    `risk` is how far the mean was moved by removing rows that are not certain to be bad.
    """
    count, largest = table.usable, largest_bad_group(contamination, table.usable)
    everything = weights if table.total(weights) == count else table.usable_weights()
    kept, other, plain = averages(table, frame, weights, sterner, everything)
    errors = np.fmin(kept.standard_error, other.standard_error)

    def matters(step: np.ndarray) -> bool:
        return not (_norm(step) <= _norm(errors) and np.all(abs(step) <= _COLUMN_ERRORS * errors))

    story, converged = "No row was removed.", True
    if kept.total < count:
        story = (
            f"Removed {_percent(1 - kept.total / count)} of the weight, as unlike the other rows. "
            f"If those rows are real, the mean is off by {_length(plain.mean - kept.mean, kept)}."
        )
    if risk is not None and risk.any() and matters(risk):
        story += " That cannot be ruled out: real tables have odd groups too."
        converged = False
    if count - kept.total > largest:
        story += f" More was removed than contamination={contamination:g} explains."
        converged = False
    doubted, shift = kept.total - other.total, other.mean - kept.mean
    if doubted <= 0:
        return Estimate(kept.mean, f"{story} Nothing else stands out.", converged, weights)

    story += f" Kept {_percent(doubted / count)} that stand out, but "
    if doubted > largest:
        story += f"are more than contamination={contamination:g} allows to be bad."
    else:
        story += "cannot be told from a real cluster or tail."
    story += f" Without them the mean would move by {_length(shift, other)}: that step is `shift`."
    converged = converged and not matters(shift)
    return Estimate(kept.mean, story, converged, weights, doubtful=doubted / count, shift=shift)


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def _length(step: np.ndarray, of: Average) -> str:
    length, error = _norm(step), _norm(of.standard_error)
    errors = length / error if error > 0 else np.inf
    return f"{length:.3g}" + (f" ({errors:.2g} sampling errors)" if errors < np.inf else "")


def _norm(vector: np.ndarray) -> float:
    return float(norm(vector, check_finite=False))  # unlike NumPy's, it cannot overflow
