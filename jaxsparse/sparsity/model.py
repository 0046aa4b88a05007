"""Candidate weight vectors, and the moments of the labels that each would give.

Everything is in units of the labels' sd, with x standardised, so a weight's energy u = w² is its
share of the labels' variance. A candidate is a vector of non-negative parameters:

    steps     u_j − u_{j+1} for the largest weights, which are therefore sorted and whole in number
    clouds    the total energy of any number of weights at a fixed fraction of the last of those
    dust      the energy of very many tiny weights, which add up to a Gaussian
    slack     noise variance above the least stated; and the rest of its allowed range
    location  the labels' mean, plus 1

Energies are linear in these, so "the distance is d" is a linear constraint.
"""

from typing import NamedTuple

import numpy as np

from jaxsparse.laws import Law
from jaxsparse.sparsity import series
from jaxsparse.sparsity.series import FACTORIALS

SINGLE_WEIGHTS = 12  # past these, weights are fitted in blocks of equal ones
DUST, SLACK, SPARE, LOCATION = -4, -3, -2, -1
_SYMMETRIC_CLOUDS = ((1.0, 1), (0.3, 1))  # (fraction of the energy, sign)
_SKEWED_CLOUDS = ((1.0, 1), (0.2, 1), (1.0, -1), (0.2, -1))


class Candidates(NamedTuple):
    """A batch of candidates."""

    parameters: np.ndarray  # (batch, parameters)
    signs: np.ndarray  # (batch, slots); they matter only for a skewed x

    def pick(self, index: int | np.ndarray | list[int]) -> "Candidates":
        index = np.atleast_1d(index)
        return Candidates(self.parameters[index], self.signs[index])

    def __add__(self, other: "Candidates") -> "Candidates":  # type: ignore[override]
        return Candidates(*map(np.concatenate, zip(self, other, strict=True)))


class Model:
    """The candidates for one law of x, one noise, and every k up to a limit.

    Args:
        x, noise: the laws.
        sd: the labels' sd.
        k: the largest number of head weights that will be asked about.
    """

    def __init__(self, x: Law, noise: Law, sd: float, k: int) -> None:
        self.x, self.noise, self.sd = x, noise, sd
        self.noise_variance = (noise.sd / sd) ** 2
        self.own_blur = noise.sd / sd * noise.gaussian
        self.noise_shift = 0.0  # Gaussian variance added to the noise; it may be negative
        self.symmetric = x.symmetric and noise.symmetric
        self.smooth = x.continuous or noise.continuous  # then labels on a grid were rounded
        self.rare_events = kurtosis(x) > 10
        self.edges = _edges(k)  # how many weights lie in the slots up to each
        self.copies = np.diff(self.edges, prepend=0).astype(float)
        self.slots = len(self.edges)
        clouds = np.array(_SYMMETRIC_CLOUDS if x.symmetric else _SKEWED_CLOUDS)
        self._cloud_fractions, self._cloud_roots = clouds[:, 0], clouds[:, 1] * clouds[:, 0] ** 0.5
        self.clouds = slice(self.slots, self.slots + len(clouds))
        self.size = self.clouds.stop + 4
        self._stairs = np.tril(np.ones((self.slots, self.slots)))
        self.total = self.head(self.edges[-1])  # total @ parameters is ‖w‖²
        self.total[self.slots : SLACK] = 1
        self._tables: dict[int, tuple[np.ndarray, ...]] = {}

    def head(self, k: int) -> np.ndarray:
        """Return the vector whose product with the parameters is the k largest weights' energy."""
        return np.concatenate([np.minimum(self.edges, k), np.zeros(self.size - self.slots)])

    def head_slots(self, k: int) -> int:
        """Return the number of slots that the k largest weights fill."""
        return int(np.searchsorted(self.edges, k)) + 1

    def energies(self, parameters: np.ndarray) -> np.ndarray:
        """Return the energy of one weight in each slot."""
        return parameters[..., : self.slots] @ self._stairs

    def candidates(
        self, energies: np.ndarray, signs: np.ndarray, total: float, slack_range: float
    ) -> Candidates:
        """Build candidates from a batch of slot energies. What is left of `total` becomes dust."""
        order = np.argsort(-energies, axis=-1, kind="stable")
        energies, signs = (np.take_along_axis(a, order, -1) for a in (energies, signs))
        used = energies @ self.copies
        energies = energies * np.minimum(total / np.maximum(used, 1e-300), 1)[:, None]
        parameters = np.zeros((len(energies), self.size))
        parameters[:, : self.slots] = -np.diff(energies, append=0)
        parameters[:, DUST] = np.maximum(total - used, 0)
        parameters[:, SPARE], parameters[:, LOCATION] = slack_range, 1
        return Candidates(parameters, signs)

    def power_sums(self, batch: Candidates, order: int) -> tuple[np.ndarray, np.ndarray]:
        """Return Σ w^l for l = 2 to `order`, (batch, l), and its slopes, (batch, l, parameters)."""
        halves, cloud_powers, *_ = self._table(order)
        energies, masses = self.energies(batch.parameters), batch.parameters[:, self.clouds]
        roots = np.sqrt(energies)
        # For each slot w^(l−2), and in the last row the same for the clouds' common factor.
        powers = np.empty((len(roots), self.slots + 1, order - 1))
        powers[..., 0] = 1
        powers[:, :-1, 1:] = (roots * batch.signs)[..., None]
        powers[:, -1, 1:] = roots[:, -1:]
        np.multiply.accumulate(powers, axis=-1, out=powers)
        slots, clouds = powers[:, :-1] * self.copies[:, None], powers[:, -1:] * cloud_powers
        from_clouds = (masses[:, None] @ clouds)[:, 0]
        sums = (energies[:, None] @ slots)[:, 0] + from_clouds
        sums[:, 0] += batch.parameters[:, DUST]
        slopes = np.zeros((len(roots), self.size, order - 1))
        slopes[:, : self.slots] = self._stairs @ (slots * halves)
        slopes[:, self.slots - 1] += from_clouds * (halves - 1) / (energies[:, -1:] + 1e-9)
        slopes[:, self.clouds] = clouds
        slopes[:, DUST, 0] = 1
        return sums, slopes.swapaxes(1, 2)

    def moments(self, batch: Candidates, order: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the series of the labels' moments, and the slopes of its logarithm."""
        *_, x_cumulants, noise_cumulants = self._table(order)
        sums, slopes = self.power_sums(batch, order)
        log = np.zeros((len(sums), order + 1))
        log[:, 2:] = sums * x_cumulants + noise_cumulants
        log[:, 2] += (batch.parameters[:, SLACK] + self.noise_shift) / 2
        log[:, 1] = batch.parameters[:, LOCATION] - 1
        log_slopes = np.zeros((len(sums), order + 1, self.size))
        log_slopes[:, 2:] = slopes * x_cumulants[:, None]
        log_slopes[:, 2, SLACK], log_slopes[:, 1, LOCATION] = 0.5, 1
        return series.exp(log), log_slopes

    def signal_series(self, one: Candidates, order: int) -> np.ndarray:
        """Return the series of all but the stated noise, for a real law close to one candidate.

        It multiplies the terms' series, since going through cumulants cancels at high orders.
        """
        parameters, orders = one.parameters[0], np.arange(order + 1)
        energies = self.energies(parameters)
        terms = list(zip(np.sqrt(energies) * one.signs[0], self.copies, strict=True))
        gaussian = parameters[DUST] + parameters[SLACK]
        clouds = zip(parameters[self.clouds], self._cloud_fractions, self._cloud_roots, strict=True)
        for mass, fraction, root in clouds:
            energy = fraction * energies[-1]
            if mass >= 1e6 * energy:
                gaussian += mass
            elif mass > 0:
                copies, rest = divmod(mass, energy)
                terms += [(root * energies[-1] ** 0.5, copies), (np.sign(root) * rest**0.5, 1)]
        x_series = self.x.standard_moments(order) / FACTORIALS[: order + 1]
        result = series.gaussian(gaussian, order)
        for weight, copies in terms:
            if weight and copies:
                result = series.times(result, series.power(x_series * weight**orders, int(copies)))
        return result

    def noise_series(self, order: int) -> np.ndarray:
        sizes = np.sqrt(self.noise_variance) ** np.arange(order + 1)
        return self.noise.standard_moments(order) * sizes / FACTORIALS[: order + 1]

    def _table(self, order: int) -> tuple[np.ndarray, ...]:
        if order not in self._tables:
            orders, factorials = np.arange(2, order + 1), FACTORIALS[2 : order + 1]
            noise = self.noise.standard_cumulants(order)[2:] * self.noise_variance ** (orders / 2)
            self._tables[order] = (
                orders / 2,
                self._cloud_roots[:, None] ** (orders - 2),
                self.x.standard_cumulants(order)[2:] / factorials,
                noise / factorials,
            )
        return self._tables[order]


def kurtosis(law: Law) -> float:
    """Return the fourth standard moment. A law of rare events has about one event in this many."""
    return float(law.standard_moments(4)[4])


def _edges(k: int) -> np.ndarray:
    """List the last weight of each slot: singles, then growing blocks up to k, then two more."""
    edges = list(range(1, min(max(k, 4), SINGLE_WEIGHTS) + 1))
    while edges[-1] < k:
        edges.append(min(k, edges[-1] * 3 // 2))
    return np.array([*edges, edges[-1] + 1, edges[-1] + 2])
