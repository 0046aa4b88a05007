"""Two local searches, each on a whole batch of candidates at once.

`minimise` lowers the misfit by the Levenberg–Marquardt method, with the parameters kept
non-negative. Each step is solved a second time with the curvature that the first solution met, a
second-order correction in the spirit of Mark Transtrum and James Sethna, "Improvements to the
Levenberg-Marquardt algorithm for nonlinear least-squares minimization".

`maximise` finds an end of a profile interval: the greatest value of a goal at which the misfit is
within a limit. Like D. J. Venzon and S. H. Moolgavkar, "A method for computing
profile-likelihood-based confidence intervals", it steps to where a quadratic model of the misfit
meets the limit. Here the goal enters the same damped step as one more residual, whose target is
set to bring that about; what the step leaves of that residual gives the Lagrange multiplier.
"""

from dataclasses import dataclass

import numpy as np

from jaxsparse.sparsity.model import Candidates
from jaxsparse.sparsity.nonnegative import LeastSquares
from jaxsparse.sparsity.objective import Goals, Problems
from jaxsparse.sparsity.records import Records, matvec

_STEPS = 30  # of `maximise`, for every start
MOST_STEPS = 300  # for the start that has come furthest, if it is still moving by then
# The multiplier changes from step to step, so a search can circle. It is done once so many steps
# add less than this share to all that it has gained.
_PATIENCE, _STAGNANT = 15, 0.01

# Damping is in misfit per squared unit of energy. It starts at 100 + 30·|residuals|, which makes
# the first step a few hundredths long.
_FIRST_DAMPING, _DAMPING_PER_RESIDUAL, _LEAST_DAMPING = 100.0, 30.0, 0.1
_AFTER_GOOD_STEP, _AFTER_BAD_STEP = 0.25, 5.0  # factors of the damping
_LARGEST_PARAMETER = 10.0  # times the labels' variance: keeps a wild step from overflowing
# A start stops when a step gains less than the tolerance plus these shares of its misfit, and of
# its lag behind the best of its problem: only the best few matter.
_SHARE_OF_MISFIT, _SHARE_OF_LAG = 0.01, 0.05
_HIDDEN_GAIN = 30  # tolerances: the most that lifting the damping may be seen to gain at a stop

_FIRST_AIM, _LONGEST_AIM = 0.03, 0.15  # how far one step may ask the goal to advance
_FIRST_ERRORS = 3  # nor may the first ask for more standard errors than this
_SHORTER_AIM = 0.25  # a factor, after a step that failed
_TOLERANCE = 0.04  # in misfit, where the limit lies about 4 above the least
# Excesses of misfit at which a point is accurate, done, or infeasible.
_ON_LIMIT, _NEAR_LIMIT, _OVER_LIMIT = 0.1, 0.2, 1.0
_STRANDED = 0.03  # an infeasible start that sheds less than this share of its excess gives up
_NO_DRIFT = 1e-77  # keeps the aim finite where no residual depends on it
_LEAST_MULTIPLIER = 10.0  # below it the goal is not held by the misfit, but by a bound


@dataclass(frozen=True, eq=False)
class Found(Records):
    """Where a batch of candidates ended."""

    candidates: Candidates
    misfit: np.ndarray
    value: np.ndarray  # the goal, carried on to the misfit's limit; NaN if that is out of reach
    converged: np.ndarray


def minimise(problems: Problems, starts: Candidates, steps: int, tolerance: float) -> Found:
    """Lower each candidate's misfit until a step gains less than `tolerance`."""
    walk = _Walk(problems, starts)
    least = np.full(len(problems.white), np.inf)
    for _ in range(steps):
        before, owner = walk.misfits[walk.live], starts.owner[walk.live]
        np.minimum.at(least, owner, before)
        system = walk.system()
        first = system.solve(walk.targets(), walk.point)
        misfit, cost = walk.attempt(system.solve(walk.targets(first), first))
        gain = before - misfit
        enough = tolerance + _SHARE_OF_LAG * (before - least[owner]) + _SHARE_OF_MISFIT * before
        settled = (abs(gain) < enough) & walk.is_unhindered(cost, enough)
        if not walk.advance(gain > 0, gain > cost / 2, settled):
            break
    return walk.found(-walk.misfits)


def maximise(problems: Problems, starts: Candidates, goals: Goals, limits: np.ndarray) -> Found:
    """Raise each owner's goal, keeping the misfit within its limit.

    A start outside the limit first moves inside.
    """
    walk, goals, limits = _Walk(problems, starts), goals.take(starts.owner), limits[starts.owner]
    values, slopes = goals(starts.parameters, starts.signs)
    aims = np.minimum(_FIRST_ERRORS / walk.problems.scale, _FIRST_AIM)
    multipliers = np.zeros(len(values))  # the misfit that a unit of the goal costs
    first, record, earlier = values.copy(), *np.full((2, len(values)), -np.inf)
    for step in range(1, MOST_STEPS + 1):
        live, scale = walk.live, walk.problems.scale
        point, aim, unmet = _step_to_limit(walk, slopes[live], aims[live], limits[live])
        before = walk.misfits[live] - limits[live]
        misfit, cost = walk.attempt(point)
        value, slope = goals.take(live)(point, walk.signs)
        multiplier, excess = 2 * scale**2 * unmet, misfit - limits[live]
        gain = multiplier * (value - values[live]) + before - excess  # of the Lagrangian
        outside = before > _OVER_LIMIT
        better = np.where(outside, excess < before, (gain > 0) & (excess < _OVER_LIMIT))
        moved = live[better]
        values[moved], slopes[moved] = value[better], slope[better]
        multipliers[moved] = multiplier[better]
        aims[live] = np.where(better, unmet, aim * _SHORTER_AIM)

        on_limit = (abs(excess) < _NEAR_LIMIT) | (aim == _LONGEST_AIM)
        stranded = (excess > 0) & (abs(before - excess) < _STRANDED * excess)
        settled = (on_limit & (abs(gain) < _TOLERANCE)) | stranded
        settled &= walk.is_unhindered(cost, _TOLERANCE + _STRANDED * np.maximum(excess, 0))
        record[live] = np.where(excess < _NEAR_LIMIT, np.fmax(record[live], value), record[live])
        if step % _PATIENCE == 0:
            if step >= _STEPS:
                furthest = np.full(len(problems.white), -np.inf)
                np.maximum.at(furthest, starts.owner, record)
                reached = record[live]
                settled |= np.isinf(reached) | (reached < furthest[starts.owner[live]])
                gained = abs(np.where(settled, 0, reached) - first[live])
                settled |= reached <= earlier[live] + _STAGNANT * gained
            earlier = record.copy()
        if not walk.advance(better, (excess < _ON_LIMIT) | outside, settled):
            break
    # Spend what is left of the limit, and a little more, so that stopping short narrows nothing.
    excess = walk.misfits - limits
    held = (abs(excess) < _OVER_LIMIT) & (multipliers > _LEAST_MULTIPLIER)
    rest = np.divide(2 * _TOLERANCE - excess, multipliers, out=np.zeros_like(excess), where=held)
    circled = np.where(np.isfinite(earlier), record, np.nan)
    return walk.found(np.fmax(np.where(excess < _OVER_LIMIT, values + rest, np.nan), circled))


class _Walk:
    """A batch of candidates on their way. Methods take and return rows for the live ones."""

    def __init__(self, problems: Problems, starts: Candidates) -> None:
        self._starts, self._points = starts, starts.parameters.copy()
        self.live, self.problems = np.arange(len(starts)), problems.take(starts.owner)
        self.point, self.signs = starts.parameters, starts.signs
        self._residuals, self._jacobians = self.problems.linearise(self.point, self.signs)
        self.misfits = np.vecdot(self._residuals, self._residuals)
        self._damping = _FIRST_DAMPING + _DAMPING_PER_RESIDUAL * np.sqrt(self.misfits)

    def system(self, *more_rows: np.ndarray) -> LeastSquares:
        """Return the damped, linearised problem for the next point."""
        damping = np.sqrt(self._damping)[:, None, None] * np.eye(self.point.shape[1])
        rows = [self._jacobians, damping, *(row[:, None] for row in more_rows)]
        return LeastSquares(np.concatenate(rows, axis=1), self._damping)

    def targets(self, through: np.ndarray | None = None) -> np.ndarray:
        """Return the system's targets: exact here, or else at the point `through`."""
        point, residuals = self.point, self._residuals
        if through is not None:
            point = np.minimum(through, _LARGEST_PARAMETER)
            residuals, _ = self.problems.linearise(point, self.signs, slopes=False)
        anchor = np.sqrt(self._damping)[:, None] * self.point
        return np.concatenate([matvec(self._jacobians, point) - residuals, anchor], axis=1)

    def attempt(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the misfit at these points, and the damping's charge for the step there."""
        step, point = point - self.point, np.minimum(point, _LARGEST_PARAMETER)
        residuals, jacobians = self.problems.linearise(point, self.signs)
        self._attempt = point, residuals, jacobians
        return np.vecdot(residuals, residuals), self._damping * np.vecdot(step, step)

    def is_unhindered(self, cost: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
        """Say whether the damping cannot hide a gain: a small step alone proves little."""
        damping = np.maximum(self._damping, _FIRST_DAMPING)
        flat = cost * self._damping < _FIRST_DAMPING * tolerance**2
        return (cost * damping < _HIDDEN_GAIN * tolerance) | flat

    def advance(self, accept: np.ndarray, bolder: np.ndarray, settled: np.ndarray) -> bool:
        """Move to the accepted attempts, retire the settled, and say whether any remain."""
        point, residuals, jacobians = self._attempt
        stay = np.flatnonzero(~accept)
        point[stay], residuals[stay] = self.point[stay], self._residuals[stay]
        jacobians[stay] = self._jacobians[stay]
        self._points[self.live], self.misfits[self.live] = point, np.vecdot(residuals, residuals)
        factors = np.where(accept, np.where(bolder, _AFTER_GOOD_STEP, 1), _AFTER_BAD_STEP)
        damping = np.maximum(self._damping * factors, _LEAST_DAMPING)
        kept = np.flatnonzero(~settled) if settled.any() else np.s_[:]
        self.live, self.problems = self.live[kept], self.problems.take(kept)
        self.point, self.signs, self._damping = point[kept], self.signs[kept], damping[kept]
        self._residuals, self._jacobians = residuals[kept], jacobians[kept]
        return len(self.live) > 0

    def found(self, values: np.ndarray) -> Found:
        converged = np.ones(len(values), bool)
        converged[self.live] = False
        candidates = Candidates(self._points, self._starts.signs, self._starts.owner)
        return Found(candidates, self.misfits, values, converged)


def _step_to_limit(
    walk: _Walk, slopes: np.ndarray, aim: np.ndarray, limit: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the next point, the advance asked of the goal, and how much of it is unmet."""
    scale = walk.problems.scale
    system, here = walk.system(scale[:, None] * slopes), np.vecdot(slopes, walk.point)

    def solve(targets: np.ndarray, aim: np.ndarray, guess: np.ndarray) -> np.ndarray:
        return system.solve(np.concatenate([targets, (scale * (here + aim))[:, None]], 1), guess)

    targets = walk.targets()
    point = solve(targets, aim, walk.point)
    # While the same parameters stay free, the other residuals are linear in the aim. Take the aim
    # at which their squares add up to the limit, or else are least.
    spent = matvec(system.matrices[:, :-1], point) - targets
    response = system.response(point > 0) * scale[:, None]
    drift = matvec(system.matrices[:, :-1], response)
    a, b = np.vecdot(drift, drift) + _NO_DRIFT, np.vecdot(drift, spent)
    root = np.sqrt(np.maximum(b * b - a * (np.vecdot(spent, spent) - limit), 0))
    aim, asked = np.clip(aim + (root - b) / a, -_LONGEST_AIM, _LONGEST_AIM), aim
    if (point := point + (aim - asked)[:, None] * response).min() < 0:
        point = solve(targets, aim, np.maximum(point, 0))
    point = solve(walk.targets(point), aim, point)
    return point, aim, np.maximum(here + aim - np.vecdot(slopes, point), 0)
