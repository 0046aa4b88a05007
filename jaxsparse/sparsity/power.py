"""How many labels a verdict takes: the count at which the closest rival's misfit is decisive."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from jaxsparse.sparsity import intervals, starts
from jaxsparse.sparsity.fit import POLISH, Weighting
from jaxsparse.sparsity.model import Candidates
from jaxsparse.sparsity.question import Question, fewest_labels
from jaxsparse.sparsity.records import least_of_each
from jaxsparse.sparsity.search import minimise

MOST_LABELS = 1e13  # more are not practical, and their sums' rounding would outweigh their errors
_OVERHEAD = 1.15  # for the groups' check of dependence, and for rivals besides the closest
_ROOM = 1.2  # above the fewest labels that get any interval
_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 8
_LONGEST_JUMP = 1e4  # of the count, from one round to the next
_SETTLED = 1.2  # a smaller jump is the last
_LEAST_GROWTH = 0.2  # of the misfit with the count, as a power; it is 1 until rounding stops it


def labels_for_verdict(
    ideal: Weighting,
    truth: Candidates,
    distance: np.ndarray,
    question: Question,
    error: float,
    power: float,
    inflation: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels that each channel needs, perhaps infinite, and whether for `sparse`.

    Args:
        ideal: of samples that have exactly the moments of the truth.
        truth: a candidate near it for each channel.
        inflation: the factor by which serial dependence raises the variances.
    """
    # Between `near` and `epsilon` either verdict is right, and the cheaper one comes first.
    right = distance < question.epsilon, (distance >= question.near) & (distance > 0)
    needed = np.full((2, len(distance)), np.inf)
    for sparse, rows, counts in zip((True, False), right, needed, strict=True):
        if rows.any():
            model, best, k = ideal.model, truth.take(rows).renumbered(), question.k
            edge, share = (question.epsilon if sparse else question.near) ** 2, distance[rows] ** 2
            rivals = best + (
                starts.denser_rivals(model, best, k, (edge - share) / (1 - share))
                if sparse
                else starts.sparser_rivals(model, best, k)
            )
            on_edge = (1 - edge) * model.total - model.head(k)
            counts[rows] = _decisive_count(
                ideal.take(rows), best, rivals, on_edge, error, power, inflation[rows]
            )
    return needed.min(axis=0), right[0] & (needed[0] <= needed[1])


def rounded_count(labels: float) -> int | None:
    return int(float(f"{labels:.2g}")) if labels <= MOST_LABELS else None


def _decisive_count(
    ideal: Weighting,
    truth: Candidates,
    rivals: Candidates,
    on_edge: np.ndarray,
    error: float,
    power: float,
    inflation: np.ndarray,
) -> np.ndarray:
    """Seek a fixed point: more labels bring more orders into use, and rounding to the fore.

    A rival is judged by its own covariance. Its parameters are orthogonal to `on_edge`.
    """
    model, fewest = ideal.model, _ROOM * fewest_labels(ideal.model.x, ideal.channels.noise)
    counts, rows, reference = ideal.channels.count.astype(float), np.arange(len(truth)), truth
    jump = before = np.ones(len(truth))
    for round_ in range(1, _MOST_ROUNDS + 1):
        part = ideal.take(rows)
        channels = replace(part.channels, count=counts[rows] / inflation[rows])
        part = Weighting.of(
            model, channels, part.slack_range, part.blur, truth.take(rows), ideal.top
        )
        found = minimise(part.problems(part.independent_at(reference), on_edge), rivals, *POLISH)
        closest = least_of_each(found.misfit, rivals.owner, 2)
        misfit = found.misfit[closest[:, 0]]
        decisive = _OVERHEAD * (intervals.critical_value(error, channels) + ndtri(power)) ** 2
        judged = round_ > _FEWEST_ROUNDS  # by the same covariance in this round and the last
        stalled = judged & (jump > _SETTLED) & (misfit < before * jump**_LEAST_GROWTH)
        jump = decisive / np.maximum(misfit, decisive / _LONGEST_JUMP)
        jump = np.maximum(jump, np.maximum(fewest / counts[rows], 1 / _LONGEST_JUMP))
        hopeless = (stalled | (counts[rows] > MOST_LABELS)) & (jump > 1)
        counts[rows] = np.where(hopeless, np.inf, counts[rows] * jump)
        settled = (round_ >= _FEWEST_ROUNDS) & (abs(np.log(jump)) < np.log(_SETTLED))
        going = ~(hopeless | settled)
        if not going.any():
            break
        rows, jump, before = rows[going], jump[going], misfit[going]
        reference, second = (found.candidates.take(each).renumbered() for each in closest[going].T)
        rivals = second + (starts.neighbours(model, reference) if round_ == 1 else reference)
    return counts
