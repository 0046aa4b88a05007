"""Confidence intervals: the range of a quantity over the candidates that the labels allow.

A candidate is allowed if its misfit exceeds the best by at most a threshold. Each end is first
sought under the fit's covariance, and then again under the covariance of the candidate found
there, since an end must be judged as if it were the truth.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from jaxsparse.sparsity import starts, steadiness
from jaxsparse.sparsity.fit import Fit
from jaxsparse.sparsity.model import Candidates, Model
from jaxsparse.sparsity.search import Found, Goal, climb, descend

LOWER, UPPER = 0, 1
SIDES = np.array([-1.0, 1.0])
STEPS = 30
_LEVEL_STARTS = 4


class Interval(NamedTuple):
    """The ends of an interval, lower first, with the candidate, metric and limit at each."""

    ends: np.ndarray
    batch: Candidates
    whites: np.ndarray
    limits: np.ndarray
    unseen: float = 0.0  # energy of dust that the upper end counts, beyond its candidate's


def critical_value(error: float, count: float) -> float:
    """Return how many standard errors a two-sided interval that may miss this often must reach."""
    # The margin is because the excess is not quite chi-square where weights are equal or vanish,
    # and less so for few labels.
    return float(0.2 + 3 / np.sqrt(count) - ndtri(error / 2))


def tail_share(model: Model, k: int) -> Goal:
    """Return the squared distance from k-sparse as a goal."""
    tail = model.total - model.head(k)

    def goal(batch: Candidates) -> tuple[np.ndarray, np.ndarray]:
        total = batch.parameters @ model.total + 1e-12
        share = batch.parameters @ tail / total
        return share, (tail - share[:, None] * model.total) / total[:, None]

    return goal


def distance_interval(fit: Fit, k: int, error: float) -> Interval:
    """Return the interval for the squared distance from k-sparse."""
    move = min(0.2, 0.7 * fit.sample.count**-0.25)
    sparser = starts.sparser_rivals(fit.model, fit.best, k)
    denser = starts.denser_rivals(fit.model, fit.best, k, move)
    goal, levels = tail_share(fit.model, k), starts.two_levels(fit.model, fit.best)
    if len(levels.signs):
        misfits = fit.problem().misfit(levels)
        levels = levels.pick(np.argsort(misfits)[:_LEVEL_STARTS])
        denser_side = goal(levels)[0] > goal(fit.best)[0]
        sparser += levels.pick(np.flatnonzero(~denser_side))
        denser += levels.pick(np.flatnonzero(denser_side))
    found = interval(fit, goal, error, sparser, denser)
    lower, upper = np.where(found.ends < 1e-10, 0, np.minimum(found.ends, 1))
    unseen = steadiness.unseen_wander(fit.sample, error)
    total = fit.model.total @ found.batch.parameters[UPPER] + 1e-12
    ends = np.array([lower, (upper * total + unseen) / (total + unseen)])
    return found._replace(ends=ends, unseen=unseen)


def interval(fit: Fit, goal: Goal, error: float, lower: Candidates, upper: Candidates) -> Interval:
    """Return the interval for `goal`. Each side starts from the fit, and from its own guesses."""
    excess = critical_value(error, fit.sample.count) ** 2
    allowed = fit.found.batch.pick(np.flatnonzero(fit.found.misfit <= fit.misfit + excess))
    values = goal(allowed)[0]
    extremes = np.array([values.argmin(), values.argmax()])
    ends, batch = values[extremes], allowed.pick(extremes)

    def widen(
        sides: list[Candidates], whites: np.ndarray, limits: np.ndarray, known: np.ndarray
    ) -> tuple[np.ndarray, Candidates]:
        side = np.repeat([LOWER, UPPER], [len(each.signs) for each in sides])
        problem, guesses = fit.problem(whites[side]), sides[LOWER] + sides[UPPER]
        found = climb(problem, guesses, goal, SIDES[side], limits[side], STEPS)
        return _outermost(found, SIDES[side], known, batch)

    def around() -> list[Candidates]:
        return [starts.neighbours(fit.model, batch.pick(side)) for side in (LOWER, UPPER)]

    whites, limits = np.array([fit.white] * 2), np.full(2, fit.misfit + excess)
    ends, batch = widen(
        [batch.pick(LOWER) + lower, batch.pick(UPPER) + upper], whites, limits, ends
    )
    for _ in range(0 if fit.model.x.symmetric else 3):
        before = np.ptp(ends)
        ends, batch = widen(around(), whites, limits, ends)
        if np.ptp(ends) <= 1.03 * before:
            break

    for _ in range(3):
        before = ends
        whites = np.array([fit.whitener_at(batch.pick(side)) for side in (LOWER, UPPER)])
        problem = fit.problem(whites)
        refit = descend(problem, fit.best + fit.best, 8, 0.05)
        limits = np.minimum(refit.misfit, problem.misfit(batch)) + excess
        ends, batch = widen(around(), whites, limits, ends)
        if np.ptp(ends) <= 1.1 * np.ptp(before):
            break
    return Interval(ends, batch, whites, limits)


def _outermost(
    found: Found, directions: np.ndarray, ends: np.ndarray, batch: Candidates
) -> tuple[np.ndarray, Candidates]:
    """Return the furthest value on each side, and its candidate, of those found and those known."""
    values, directions = np.append(ends, found.value), np.append(SIDES, directions)
    reach = np.nan_to_num(values * directions, nan=-np.inf)
    members = [int(np.where(directions == side, reach, -np.inf).argmax()) for side in SIDES]
    return values[members], (batch + found.batch).pick(members)
