"""What the search minimises, the misfit, and what it maximises under a limit on that, a goal."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jaxsparse.sparsity import series
from jaxsparse.sparsity.model import SLACK, SPARE, TINY, Candidates, WeightModel
from jaxsparse.sparsity.records import Records, matvec
from jaxsparse.sparsity.sample import Channels

_SCALE = 3.0  # times √count: about the slope of a whitened moment in an energy
_PENALTY = 30.0  # times that, the weight of an equality: it then gives by far less than any error


@dataclass(frozen=True, eq=False)
class Problems(Records):
    """The misfit Q = |W·(a candidate's moments − the sample's)|², for each of several samples.

    Q is the objective of the generalised method of moments. Linear equalities on the parameters
    are further residuals, weighted far above the moments.
    """

    model: WeightModel
    white: np.ndarray  # W, for series and not moments
    observed: np.ndarray  # the sample's series, from order 1
    noise_log: np.ndarray  # the logarithm of the least noise's series
    scale: np.ndarray
    equalities: np.ndarray  # (problems, rows, parameters), weighted
    targets: np.ndarray

    @classmethod
    def of(
        cls,
        model: WeightModel,
        channels: Channels,
        white: np.ndarray,
        slack_range: np.ndarray,
        orthogonal_to: np.ndarray | None = None,
    ) -> Self:
        """Let the noise variance exceed its least by `slack_range`, under any further equality."""
        order, scale = white.shape[-1], _SCALE * np.sqrt(channels.count)
        rows = np.zeros((len(white), 1 + (orthogonal_to is not None), model.size))
        targets = np.zeros(rows.shape[:2])
        rows[:, 0, [SLACK, SPARE]], targets[:, 0] = 1, slack_range
        if orthogonal_to is not None:
            rows[:, 1] = orthogonal_to
        weight = _PENALTY * scale[:, None]
        return cls(
            model,
            white * series.factorials(order)[1:],
            series.of_moments(channels.moments[:, : order + 1])[:, 1:],
            series.of_moments(channels.noise_cumulants(order)),
            scale,
            weight[..., None] * rows,
            weight * targets,
        )

    def misfit(self, candidates: Candidates) -> np.ndarray:
        """Return each candidate's misfit in its owner's problem."""
        residuals, _ = self.take(candidates.owner).linearise(
            candidates.parameters, candidates.signs, False
        )
        return np.sum(residuals[:, : self.white.shape[-1]] ** 2, axis=1)

    def linearise(
        self, parameters: np.ndarray, signs: np.ndarray, slopes: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the residuals of one candidate for each problem, and their Jacobians if asked."""
        found, log_slopes = self.model.label_series(parameters, signs, self.noise_log, slopes)
        moments = matvec(self.white, found[:, 1:] - self.observed)
        residuals = np.concatenate([moments, matvec(self.equalities, parameters) - self.targets], 1)
        if not slopes:
            return residuals, log_slopes
        through = self.white @ series.product_matrix(found[:, :-1])
        jacobians = through @ log_slopes[..., 1:].swapaxes(1, 2)
        return residuals, np.concatenate([jacobians, self.equalities], axis=1)


@dataclass(frozen=True, eq=False)
class Goals(Records):
    """A quantity to maximise for each problem. The search expects slopes of about 1."""

    ceiling: np.ndarray  # no candidate exceeds it

    def __call__(self, parameters: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the value of each goal at one candidate, and its slopes."""
        raise NotImplementedError

    def at(self, candidates: Candidates) -> np.ndarray:
        """Return the value of each candidate's owner's goal."""
        return self.take(candidates.owner)(candidates.parameters, candidates.signs)[0]


@dataclass(frozen=True, eq=False)
class Energies(Goals):
    """Linear functions of the parameters; where `relative`, as a share of ‖w‖²."""

    model: WeightModel
    coefficients: np.ndarray
    relative: np.ndarray

    def __call__(self, parameters: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total = np.where(self.relative, parameters @ self.model.total + TINY, 1)
        value = np.vecdot(self.coefficients, parameters) / total
        slopes = self.coefficients - (value * self.relative)[:, None] * self.model.total
        return value, slopes / total[:, None]


@dataclass(frozen=True, eq=False)
class PowerSumGoals(Goals):
    """factor · Σ w^order; where `relative`, at ‖w‖ = 1."""

    model: WeightModel
    order: np.ndarray
    relative: np.ndarray
    factor: np.ndarray

    def __call__(self, parameters: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums, slopes = self.model.power_sums(parameters, signs, int(self.order.max(initial=2)))
        rows, total, degree = (
            np.arange(len(sums)),
            sums[:, 0] + TINY,
            self.relative * self.order / 2,
        )
        value, slope = sums[rows, self.order - 2], slopes[rows, :, self.order - 2]
        slope = slope - (degree * value / total)[:, None] * slopes[..., 0]
        factor = self.factor / total**degree
        return factor * value, factor[:, None] * slope
