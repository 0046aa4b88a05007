"""The default filter: peel off what stands out, remove what is clearly bad, report the rest."""

import numpy as np

from .frame import estimated_frame, most_removed
from .groups import Group
from .judging import Judged, Verdict, judge
from .passes import WeightedRows
from .peeling import Peeled, peel
from .reporting import report
from .result import Estimate
from .strays import find_strays
from .table import Table

_FEWEST_ROWS = 10
_OVERLAP = 1.25  # a cut may take this many times the weight that it took while peeling
# A group that is too large to be bad is the likeliest only if it adds this many times the variance.
_TOO_LARGE = 10.0
_NOTABLE = 0.1  # strays are named once they are this share of what was removed


def adaptive_filter(table: Table, contamination: float) -> Estimate:
    table.require_rows(_FEWEST_ROWS, "estimating the covariance")
    count, cap = table.usable, most_removed(contamination, table.usable)
    rows = WeightedRows(table, estimated_frame(table.sample, contamination))
    peeled = peel(rows, contamination)
    any_group = peeled.groups or peeled.large
    judged = judge(peeled, rows.excerpt(), rows.frame, contamination) if any_group else []
    gone, spared, removed = _remove(rows, judged, cap)
    if removed > cap:  # these rows lie too far to be examined, and are too many to be bad
        return report(table, rows.frame, table.usable_weights(), rows.weights(), contamination)

    weights = sterner = rows.weights()
    strays = find_strays(table, rows.frame, weights, np.diag(peeled.core.scatter))
    strayed = float(weights[strays.bad].sum(dtype=np.float64))
    if removed + strayed > cap:
        strayed = 0.0
    else:
        weights[strays.bad] = 0
    if spared or weights[strays.every].any():
        weights = table.per_row()
        for place in table.places():
            weights[place] = sterner[place]
        sterner[strays.every] = 0
        _thin(rows, _likeliest(spared, peeled.largest, removed + strayed))
    uncertain = [entry.group for entry in gone if entry.verdict is Verdict.BAD]
    risk = rows.frame.displacement(_pull(uncertain, peeled))
    found = report(table, rows.frame, weights, rows.weights(), contamination, risk)
    if strayed <= _NOTABLE * (removed + strayed):
        return found
    pinned = [table.names[c] if table.names else c for c in rows.frame.pinned]
    note = (
        f" {strayed / count:.1%} of the rows went only for rare values in the otherwise constant "
        f"columns {pinned}. If those are real, lower the contamination below half their share."
    )
    return found._replace(explanation=found.explanation + note, converged=False)


def _remove(
    rows: WeightedRows, judged: list[Judged], cap: float
) -> tuple[list[Judged], list[Judged], float]:
    """Leave only the bad groups off. Return them, the others, and the weight that is gone.

    A bad group is spared if it would pass the cap. It is also spared if it would take with it a
    spared group that adds more variance: it is then only the inner part of that one.
    """

    def lost() -> float:
        return rows.table.usable - rows.table.total(rows.weights())

    bad = [entry for entry in judged if entry.verdict is not Verdict.MAY_BE_REAL]
    spared = [entry for entry in judged if entry.verdict is Verdict.MAY_BE_REAL]
    if not spared and (removed := lost()) <= cap:
        return bad, [], removed
    rows.restart()
    gone: list[Judged] = []
    removed, most = lost(), max((entry.added for entry in spared), default=-np.inf)
    for entry in sorted(bad, key=lambda e: e.added <= most):
        _thin(rows, [entry.group])
        own = np.inf if entry.added > most else _OVERLAP * entry.group.weight + 1
        if (now := lost()) <= min(cap, removed + own):
            gone, removed = [*gone, entry], now
        else:
            spared.append(entry)
            rows.restart()
            _thin(rows, [entry.group for entry in gone])
    return gone, spared, removed


def _thin(rows: WeightedRows, groups: list[Group]) -> None:
    for scoring, features, keep in (group.cut for group in groups):
        if scoring is not None:
            rows.score(scoring)
        rows.thin(features, keep)


def _likeliest(spared: list[Judged], largest: float, removed: float) -> list[Group]:
    """The group that stands out most, and as many of the next as could be bad with it."""
    spared = sorted(
        spared, key=lambda e: -e.added / (_TOO_LARGE if e.group.weight > largest else 1)
    )
    fitting = np.cumsum([entry.group.weight for entry in spared]) <= largest - removed
    return [entry.group for entry in spared[: max(int(fitting.sum()), 1)]]


def _pull(groups: list[Group], peeled: Peeled) -> np.ndarray:
    """About how far these groups move the mean, in the frame."""
    start = np.zeros_like(peeled.core.mean)
    return sum((g.weight * (g.mean - peeled.core.mean) for g in groups), start) / peeled.usable
