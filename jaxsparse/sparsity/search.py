"""Moving a batch of candidates to the best fit, or to the edge of the confidence region.

A candidate's misfit is Q = |W·(its moments − the sample's)|². Each step linearises the moments and
solves a damped, non-negative least-squares problem, then solves it again with the curvature that
the first solution met. To reach the edge, the step also pulls on a goal, just hard enough to keep
Q at its limit.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from jaxsparse.sparsity import series
from jaxsparse.sparsity.model import SLACK, SPARE, Candidates, Model
from jaxsparse.sparsity.sample import Sample

Goal = Callable[[Candidates], tuple[np.ndarray, np.ndarray]]  # values and their slopes

_LONGEST_AIM = 0.15


class Found(NamedTuple):
    """Where a batch of candidates ended."""

    batch: Candidates
    misfit: np.ndarray
    value: np.ndarray  # the goal, carried on to the limit of the misfit


class Problem:
    """The misfit of candidates to one sample.

    Args:
        white: a whitener, or one for each candidate of the batches to come.
        slack_range: how far the noise variance may exceed its least value.
        pinned: a vector that the parameters must be orthogonal to.
    """

    def __init__(
        self,
        model: Model,
        sample: Sample,
        white: np.ndarray,
        slack_range: float,
        pinned: np.ndarray | None = None,
    ) -> None:
        self.model, self.order = model, white.shape[-1]
        factorials = series.FACTORIALS[1 : self.order + 1]
        self._white = np.reshape(white * factorials, (-1, self.order, self.order))
        self._observed = sample.moments[1 : self.order + 1] / factorials
        # Equalities are rows of the least-squares problem, weighted far above the moments.
        self.stiffness = 3 * np.sqrt(sample.count)
        weight = 300 * self.stiffness
        slack = np.zeros(model.size)
        slack[[SLACK, SPARE]] = 1
        self._rows = weight * np.array([slack] if pinned is None else [slack, pinned])
        self._targets = weight * np.array([slack_range, 0])[: len(self._rows)]

    def misfit(self, batch: Candidates) -> np.ndarray:
        residuals, _ = self.linearise(batch, np.arange(len(batch.signs)), slopes=False)
        return np.sum(residuals[:, : self.order] ** 2, axis=1)

    def linearise(
        self, batch: Candidates, members: np.ndarray, *, slopes: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the residuals of these members of the batch, and their Jacobians if asked."""
        white = self._white[members] if len(self._white) > 1 else self._white
        moments, log_slopes = self.model.moments(batch, self.order)
        residuals = np.concatenate(
            [
                (white @ (moments[:, 1:] - self._observed)[..., None])[..., 0],
                batch.parameters @ self._rows.T - self._targets,
            ],
            axis=1,
        )
        jacobians = np.empty((len(moments), residuals.shape[1], self.model.size * slopes))
        if slopes:
            jacobians[:, : self.order] = white @ series.product_matrix(moments)[:, 1:] @ log_slopes
            jacobians[:, self.order :] = self._rows
        return residuals, jacobians


def descend(problem: Problem, starts: Candidates, steps: int, tolerance: float) -> Found:
    """Lower each candidate's misfit until a step gains less than `tolerance`."""
    walk = _Walk(problem, starts)
    for _ in range(steps):
        point, residual, jacobian, system, anchor = walk.here()
        first = _solve(system, _apply(jacobian, point) - residual, anchor)
        second = _solve(system, _apply(jacobian, first) - walk.residual_at(first), anchor)
        before = walk.misfits[walk.live]
        misfit, cost = walk.attempt(second)
        gain = before - misfit
        # Only the best few matter, so one that trails far behind need not be polished.
        slack = tolerance + 0.05 * (before - walk.misfits.min()) + 0.01 * before
        settled = (abs(gain) < slack) & walk.unhindered(cost, slack)
        if not walk.decide(gain > 0, gain > cost / 2, settled):
            break
    return Found(Candidates(walk.points, starts.signs), walk.misfits, np.zeros(len(walk.misfits)))


def climb(
    problem: Problem,
    starts: Candidates,
    goal: Goal,
    directions: np.ndarray,
    limits: np.ndarray,
    steps: int,
    tolerance: float = 0.04,
) -> Found:
    """Raise (direction 1) or lower (−1) the goal, keeping each misfit within its limit.

    A start outside the limit first moves inside. One that cannot has the value NaN.
    """
    walk, stiffness = _Walk(problem, starts), problem.stiffness
    values, slopes = goal(starts)
    aims = np.full(len(values), min(3 / stiffness, 0.03))  # how much further each asks to go
    prices = np.zeros(len(values))  # of a unit of the goal, in misfit
    for _ in range(steps):
        live = walk.live
        point, residual, jacobian, system, anchor = walk.here()
        direction, limit, aim = directions[live], limits[live], aims[live]
        # The aim is one more row, which asks the goal to advance by that much.
        row = stiffness * direction[:, None] * slopes[live]
        system, height = np.concatenate([system, row[:, None]], axis=1), np.vecdot(row, point)

        level = _apply(jacobian, point) - residual
        first = _solve(system, level, anchor, (height + stiffness * aim)[:, None])
        spent = _apply(system[:, :-1], first) - np.concatenate([level, anchor], axis=1)
        aim = aim + _further(system, first > 0, spent, limit) / stiffness
        aim = np.clip(aim, -_LONGEST_AIM, _LONGEST_AIM)
        target = height + stiffness * aim
        second = _solve(system, level, anchor, target[:, None])
        bent = _apply(jacobian, second) - walk.residual_at(second)
        second = _solve(system, bent, anchor, target[:, None])
        unmet = np.maximum(target - np.vecdot(row, second), 0)
        price = 2 * stiffness * unmet

        before = walk.misfits[live] - limit
        misfit, cost = walk.attempt(second)
        value, slope = goal(Candidates(second, starts.signs[live]))
        excess, advance = misfit - limit, direction * (value - values[live])
        gain = price * advance + before - excess
        better = np.where(before > 1, excess < before, (gain > 0) & (excess < 1))
        kept = live[better]
        values[kept], slopes[kept], prices[kept] = value[better], slope[better], price[better]
        aims[live] = np.where(better, unmet / stiffness, aim / 4)
        at_edge = (abs(gain) < tolerance) & ((abs(excess) < 0.2) | (aim == _LONGEST_AIM))
        stranded = (excess > 0) & (abs(before - excess) < 0.03 * excess)
        settled = (at_edge | stranded) & walk.unhindered(
            cost, tolerance + 0.03 * np.maximum(excess, 0)
        )
        if not walk.decide(better, (excess < 0.1) | (before > 1), settled):
            break
    # Spend what is left of the limit, and a little more, so that stopping short narrows nothing.
    excess = walk.misfits - limits
    rest = np.divide(
        2 * tolerance - excess,
        prices,
        out=np.zeros_like(excess),
        where=(abs(excess) < 1) & (prices > 10),
    )
    ends = np.where(excess < 1, values + directions * rest, np.nan)
    return Found(Candidates(walk.points, starts.signs), walk.misfits, ends)


class _Walk:
    """A batch of candidates on their way. Methods take and return rows for the live ones."""

    def __init__(self, problem: Problem, starts: Candidates) -> None:
        self._problem, self._signs = problem, starts.signs
        self.points, self.live = starts.parameters.copy(), np.arange(len(starts.signs))
        self._residuals, self._jacobians = problem.linearise(starts, self.live)
        self.misfits = np.vecdot(self._residuals, self._residuals)
        self.damping = 100 + 30 * np.linalg.norm(self._residuals[:, : problem.order], axis=1)
        self._identity = np.eye(self.points.shape[1])

    def here(self) -> tuple[np.ndarray, ...]:
        """Return the points, residuals, Jacobians, damped systems and the damping's targets."""
        point, jacobian = self.points[self.live], self._jacobians[self.live]
        root = np.sqrt(self.damping[self.live])[:, None]
        system = np.concatenate([jacobian, root[..., None] * self._identity], axis=1)
        return point, self._residuals[self.live], jacobian, system, root * point

    def residual_at(self, points: np.ndarray) -> np.ndarray:
        batch = Candidates(np.minimum(points, 10), self._signs[self.live])
        return self._problem.linearise(batch, self.live, slopes=False)[0]

    def attempt(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the misfit at these points, and the damping's charge for the step there."""
        batch = Candidates(np.minimum(points, 10), self._signs[self.live])
        residuals, jacobians = self._problem.linearise(batch, self.live)
        misfits, step = np.vecdot(residuals, residuals), points - self.points[self.live]
        self._attempt = batch.parameters, residuals, jacobians, misfits
        return misfits, self.damping[self.live] * np.vecdot(step, step)

    def unhindered(self, cost: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
        """Say whether the damping cannot hide a gain: a small step alone proves little."""
        damping = self.damping[self.live]
        return (cost * np.maximum(damping, 100) < 30 * tolerance) | (
            cost * damping * 0.01 < tolerance**2
        )

    def decide(self, accept: np.ndarray, bolder: np.ndarray, settled: np.ndarray) -> bool:
        """Move to the accepted attempts, retire the settled, and say whether any remain."""
        stores = self.points, self._residuals, self._jacobians, self.misfits
        moved = self.live[accept]
        for store, attempted in zip(stores, self._attempt, strict=True):
            store[moved] = attempted[accept]
        factors = np.where(accept, np.where(bolder, 0.25, 1), 5)
        self.damping[self.live] = np.maximum(self.damping[self.live] * factors, 0.1)
        self.live = self.live[~settled]
        return len(self.live) > 0


def _solve(systems: np.ndarray, *target_parts: np.ndarray) -> np.ndarray:
    targets = np.concatenate(target_parts, axis=1)
    return np.array([nnls(a, b, maxiter=500)[0] for a, b in zip(systems, targets, strict=True)])


def _further(
    system: np.ndarray, free: np.ndarray, spent: np.ndarray, limit: np.ndarray
) -> np.ndarray:
    """Return the change in the last row's target that brings the other rows' misfit to its limit.

    This holds while the same parameters stay free. If nothing does, it gives the least misfit.
    """
    columns = system * free[:, None]
    normal = columns.swapaxes(1, 2) @ columns
    diagonal = np.einsum("bii->bi", normal)
    diagonal += 1e-15 * diagonal + ~free
    response = np.linalg.solve(normal, columns[:, -1, :, None])[..., 0]
    drift = _apply(system[:, :-1], response)
    a, b = np.vecdot(drift, drift) + 1e-100, np.vecdot(drift, spent)
    discriminant = b * b - a * (np.vecdot(spent, spent) - limit)
    return (np.sqrt(np.maximum(discriminant, 0)) - b) / a


def _apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]
