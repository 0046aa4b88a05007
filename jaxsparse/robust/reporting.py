"""The default filter's answer: the mean, and how far it would move if the filter had misjudged."""

import numpy as np
from scipy.linalg import norm

from .averages import Average, average
from .frame import Frame, largest_bad_group
from .result import Estimate
from .table import Table

# A doubt matters if it could move the mean by a sampling error, or else one column, whose units may
# be small, by this many of its standard errors.
_COLUMN_ERRORS = 4.0


def report(
    table: Table, frame: Frame, weights: np.ndarray, sterner: np.ndarray, contamination: float
) -> Estimate:
    """Average by `weights`. `sterner` also leaves out the doubtful rows, or is the same array."""
    count, kept = table.usable, average(table, frame, weights)
    story = "No row was removed."
    if kept.total < count:
        moved = average(table, frame, table.usable_weights()).mean - kept.mean
        story = (
            f"Removed {1 - kept.total / count:.1%} of the weight, as unlike the other rows. "
            f"If those rows are real, the mean is off by {_length(moved, kept)}."
        )
    explained = bool(count - kept.total <= largest_bad_group(contamination, count))
    if not explained:
        story += f" That is more than contamination={contamination:g} explains."
    other = kept if sterner is weights else average(table, frame, sterner)
    doubted, shift = kept.total - other.total, other.mean - kept.mean
    if doubted <= 0:
        return Estimate(kept.mean, f"{story} Nothing else stands out.", explained, weights)

    story += f" Kept {doubted / count:.1%} that stand out, but "
    if doubted > largest_bad_group(contamination, count):
        story += f"are more than contamination={contamination:g} allows to be bad."
    else:
        story += "cannot be told from a real cluster or tail."
    story += f" Without them the mean would move by {_length(shift, other)}: that step is `shift`."
    errors = np.fmin(kept.standard_error, other.standard_error)
    settled = _norm(shift) <= _norm(errors) and np.all(np.abs(shift) <= _COLUMN_ERRORS * errors)
    return Estimate(
        kept.mean,
        story,
        explained and bool(settled),
        weights,
        doubtful=doubted / count,
        shift=shift,
    )


def _length(step: np.ndarray, of: Average) -> str:
    length, error = _norm(step), _norm(of.standard_error)
    errors = length / error if error > 0 else np.inf
    return f"{length:.3g}" + (f" ({errors:.2g} sampling errors)" if errors < np.inf else "")


def _norm(vector: np.ndarray) -> float:
    return float(norm(vector, check_finite=False))  # unlike NumPy's, it cannot overflow
