"""Many small non-negative least-squares problems at once.

A large batch goes by block principal pivoting (Jingu Kim and Haesun Park, "Fast nonnegative matrix
factorization: An active-set-like method and comparisons"), warm-started. What is left after a few
rounds, and any small batch, goes to SciPy one by one. Both give the problem's one solution.
"""

import numpy as np
from scipy.optimize import nnls

from jaxsparse.sparsity.records import matvec

_FEW = 16  # problems that SciPy solves in the time of a few rounds of pivoting
_ROUNDS = 8  # full exchanges can cycle
_WORST_CONDITION = 1e14  # of the normal equations, which pivoting solves and SciPy avoids
_MOST_ITERATIONS = 500


class LeastSquares:
    """The problems min |A·x − b| over x ≥ 0, for fixed matrices A and any targets b.

    Args:
        least_eigenvalue: a lower bound on that of each AᵀA.
    """

    def __init__(self, matrices: np.ndarray, least_eigenvalue: np.ndarray) -> None:
        self.matrices, self._gram = matrices, matrices.swapaxes(1, 2) @ matrices
        self._sound = np.einsum("bii->b", self._gram) < _WORST_CONDITION * least_eigenvalue

    def solve(self, targets: np.ndarray, guess: np.ndarray) -> np.ndarray:
        solution, left = guess.copy(), np.ones(len(guess), bool)
        if len(guess) > _FEW:
            self._pivot(targets, solution, left)
        for row in np.flatnonzero(left):
            solution[row] = nnls(self.matrices[row], targets[row], maxiter=_MOST_ITERATIONS)[0]
        return solution

    def response(self, free: np.ndarray) -> np.ndarray:
        """Return the change of x for a unit change of the last target, with only these x free."""
        return _solve_free(self._gram, free, self.matrices[:, -1])

    def _pivot(self, targets: np.ndarray, solution: np.ndarray, left: np.ndarray) -> None:
        """Solve what a few exchanges can, in place. Solving for the change keeps errors small."""
        residuals = matvec(self.matrices, solution) - targets
        rows = np.flatnonzero(self._sound)
        gradient = (residuals[:, None] @ self.matrices)[rows, 0]
        gram, point = self._gram[rows], solution[rows]
        free = point > 0
        for _ in range(_ROUNDS):
            if len(rows) <= _FEW // 2:
                break
            step = -point * ~free
            step += _solve_free(gram, free, -gradient - matvec(gram, step))
            point, gradient = point + step, gradient + matvec(gram, step)
            wrong = np.where(free, point, gradient) < 0
            more = wrong.any(axis=1)
            solution[rows[~more]], left[rows[~more]] = point[~more], False
            rows, gram, point, gradient, free = (
                each[more] for each in (rows, gram, point, gradient, free ^ wrong)
            )


def _solve_free(gram: np.ndarray, free: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve the normal equations in the free variables; the others come out as 0."""
    system = gram * (free[:, None] & free[..., None])
    diagonal = np.einsum("bii->bi", system)
    diagonal += 4 * np.finfo(float).eps * diagonal + ~free  # never singular
    return np.linalg.solve(system, (right * free)[..., None])[..., 0]
