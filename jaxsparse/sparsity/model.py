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

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from jaxsparse.laws import Law
from jaxsparse.sparsity import series
from jaxsparse.sparsity.records import Records

DUST, SLACK, SPARE, LOCATION = -4, -3, -2, -1
SINGLE_WEIGHTS = 12  # past these, weights are fitted in blocks of equal ones
TINY = 1e-12  # of the labels' variance: keeps a share of no energy at all finite
_LEAST_LAST = 1e-9  # added to the last energy, at whose 0 a skewed cloud's slope is infinite
_TAIL_SINGLES = 2  # weights past the head that are free; the smaller ones are clouds
_BLOCK_GROWTH = 1.5
# The head, and the clouds' fractions, of the model that is fitted whatever k is asked about. The
# coarse one matches any w to within what 16 moments of ten million labels show.
_COARSE, _FINE = (4, (1.0, 0.3)), (10, (1.0, 0.55, 0.2))
_RARE_EVENTS = 10  # a kurtosis of x above this means that it comes in events
_GAUSSIAN_COPIES = 30  # so many equal terms, times x's kurtosis, have a Gaussian's covariance


@dataclass(frozen=True, eq=False)
class Candidates(Records):
    """Several candidates, of any channels."""

    parameters: np.ndarray  # (batch, parameters)
    signs: np.ndarray  # (batch, slots); they matter only for a skewed x
    owner: np.ndarray  # the problem that each belongs to: a channel, or an end of an interval

    def __len__(self) -> int:
        return len(self.owner)

    def owned_by(self, owner: np.ndarray) -> Self:
        return replace(self, owner=owner)

    def renumbered(self) -> Self:
        """Give each candidate a problem of its own."""
        return self.owned_by(np.arange(len(self)))


class WeightModel:
    """The candidates for one law of x, in which at least the k largest weights are free.

    Args:
        fine: whether the sums resolve enough to need more weights and clouds.
    """

    def __init__(self, x: Law, fine: bool, k: int = 1) -> None:
        head, fractions = _FINE if fine else _COARSE
        self.x, self.fine, self.head_size = x, fine, max(head, k)
        self.rare_events = kurtosis(x) > _RARE_EVENTS
        self.edges = _edges(self.head_size)  # how many weights lie in the slots up to each
        self.copies = np.diff(self.edges, prepend=0)
        self.slots = len(self.edges)
        signs = [1.0] if x.symmetric else [1.0, -1.0]
        self.cloud_fractions = np.repeat(fractions, len(signs))
        self._cloud_signs = np.tile(signs, len(fractions))
        self.clouds = slice(self.slots, self.slots + len(self._cloud_signs))
        self.size = self.clouds.stop - DUST
        self.stairs = np.tril(np.ones((self.size, self.slots)))  # from parameters to energies
        self.stairs[self.slots :] = 0
        self.total = self.head(self.edges[-1])  # total @ parameters is ‖w‖²
        self.total[self.slots : SLACK] = 1
        self.gaussian = np.zeros(self.size)  # the variance that could be dust or noise
        self.gaussian[[DUST, SLACK]] = 1
        self._known_tables: dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def head(self, k: int) -> np.ndarray:
        """Return the vector whose product with the parameters is the k largest weights' energy."""
        return np.concatenate([np.minimum(self.edges, k), np.zeros(self.size - self.slots)])

    def head_slots(self, k: int) -> int:
        """Return the number of slots that the k largest weights fill."""
        return int(np.searchsorted(self.edges, k)) + 1

    def energies(self, parameters: np.ndarray) -> np.ndarray:
        """Return the energy of one weight in each slot."""
        return parameters @ self.stairs

    def ranked_weights(self, candidates: Candidates, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the energies and signs of the `count` largest weights, the clouds' included."""
        energies, masses = (
            self.energies(candidates.parameters),
            candidates.parameters[:, self.clouds],
        )
        small = energies[:, -1:] * self.cloud_fractions
        sizes = np.c_[energies, small]
        copies = np.c_[np.tile(self.copies, (len(candidates), 1)), masses / np.maximum(small, TINY)]
        signs = np.c_[candidates.signs, np.tile(self._cloud_signs, (len(candidates), 1))]
        found, leaning = np.zeros((2, len(candidates), count))
        stops, ranks = np.cumsum(copies, axis=1), np.arange(count)
        for size, sign, start, stop in zip(
            sizes.T, signs.T, (stops - copies).T, stops.T, strict=True
        ):
            # A cloud may hold a fraction of a weight, which shares its rank with the next cloud.
            overlap = np.clip(stop[:, None] - ranks, 0, 1) - np.clip(start[:, None] - ranks, 0, 1)
            found += overlap * size[:, None]
            leaning += overlap * sign[:, None]
        return found, np.where(leaning < 0, -1.0, 1.0)

    def candidates(
        self, energies: np.ndarray, signs: np.ndarray, total: np.ndarray, slack_range: np.ndarray
    ) -> Candidates:
        """Build candidates from slot energies of the shape (owners, variants, slots).

        What is left of each owner's `total` becomes dust.
        """
        owner = np.arange(len(energies)).repeat(energies.shape[1])
        signs = np.broadcast_to(signs, energies.shape).reshape(-1, self.slots)
        energies, total = energies.reshape(-1, self.slots), total[owner]
        ranked = np.arange(len(owner))[:, None], np.argsort(-energies, axis=-1, kind="stable")
        used = energies[ranked] @ self.copies
        energies = energies[ranked] * np.minimum(total / np.maximum(used, TINY), 1)[:, None]
        parameters = np.zeros((len(owner), self.size))
        parameters[:, : self.slots] = energies
        parameters[:, : self.slots - 1] -= energies[:, 1:]
        parameters[:, DUST] = np.maximum(total - used, 0)
        parameters[:, SPARE], parameters[:, LOCATION] = slack_range[owner], 1
        return Candidates(parameters, signs[ranked], owner)

    def power_sums(
        self, parameters: np.ndarray, signs: np.ndarray, order: int, slopes: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return Σ w^l for l = 2 to `order`, (batch, l), and its slopes, (batch, parameters, l)."""
        halves, cloud_powers, _ = self._tables(order)
        energies, masses = self.energies(parameters), parameters[:, self.clouds]
        roots = np.sqrt(energies)
        # For each slot w^(l−2), and in the last row the same for the clouds' common factor.
        powers = series.powers(np.concatenate([roots * signs, roots[:, -1:]], axis=1), order - 2)
        from_clouds = (masses @ cloud_powers) * powers[:, -1]
        sums = ((energies * self.copies)[:, None] @ powers[:, :-1])[:, 0] + from_clouds
        sums[:, 0] += parameters[:, DUST]
        if not slopes:
            return sums, sums[:, None][:, :0]
        found = (self.stairs * self.copies) @ powers[:, :-1]
        found *= halves
        found[:, self.slots - 1] += from_clouds * (halves - 1) / (energies[:, -1:] + _LEAST_LAST)
        found[:, self.clouds] = powers[:, -1:] * cloud_powers
        found[:, DUST, 0] = 1
        return sums, found

    def label_series(
        self, parameters: np.ndarray, signs: np.ndarray, noise_log: np.ndarray, slopes: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels' series, and the slopes of its logarithm, (batch, parameters, l).

        `noise_log` is the logarithm of the least noise's series, and sets the order.
        """
        order = noise_log.shape[-1] - 1
        x_log = self._tables(order)[2]
        sums, sum_slopes = self.power_sums(parameters, signs, order, slopes)
        log = noise_log.copy()
        log[:, 2:] += sums * x_log
        log[:, 2] += parameters[:, SLACK] / 2
        log[:, 1] = parameters[:, LOCATION] - 1
        log_slopes = np.zeros((len(log), self.size * slopes, order + 1))
        if slopes:
            np.multiply(sum_slopes, x_log, out=log_slopes[..., 2:])
            log_slopes[:, SLACK, 2], log_slopes[:, LOCATION, 1] = 0.5, 1
        return series.exp(log), log_slopes

    def signal_series(
        self, candidates: Candidates, order: int, dtype: type[np.floating] = np.float64
    ) -> np.ndarray:
        """Return the series of all but the least noise, for a real law close to each candidate.

        It multiplies the terms' series, since going through cumulants cancels at high orders.
        """
        energies, masses = (
            self.energies(candidates.parameters),
            candidates.parameters[:, self.clouds],
        )
        small = energies[:, -1:] * self.cloud_fractions
        fine = masses >= _GAUSSIAN_COPIES * kurtosis(self.x) * small
        copies, rest = np.divmod(masses * ~fine, np.where(fine, 1, small))
        weights = np.sqrt(np.concatenate([energies, small, rest], axis=1)) * np.concatenate(
            [candidates.signs, np.tile(self._cloud_signs, (len(candidates), 2))], axis=1
        )
        counts = np.ones(weights.shape, int)
        counts[:, : self.slots], counts[:, self.clouds] = self.copies, copies
        gaussian = candidates.parameters @ self.gaussian + np.sum(masses * fine, axis=1)
        terms = sum_series(self.x, weights.astype(dtype), counts, order)
        return series.times(terms, series.gaussian(gaussian.astype(dtype), order))

    def _tables(self, order: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if order not in self._known_tables:
            roots = self._cloud_signs * np.sqrt(self.cloud_fractions)
            self._known_tables[order] = (
                np.arange(2, order + 1) / 2,
                series.powers(roots, order - 2),
                series.of_moments(self.x.standard_cumulants(order))[2:],
            )
        return self._known_tables[order]


def sum_series(x: Law, weights: np.ndarray, copies: np.ndarray, order: int) -> np.ndarray:
    """Return the series of w·x for standardised x, with so many copies of each weight."""
    one = series.of_moments(x.standard_moments(order, weights.dtype.type))
    return series.product(series.power(one * series.powers(weights, order), copies))


@functools.lru_cache(maxsize=64)
def kurtosis(law: Law) -> float:
    """Return the fourth standard moment. A law of rare events has about one event in this many."""
    return float(law.standard_moments(4)[4])


def _edges(k: int) -> np.ndarray:
    """List the last weight of each slot: singles, then growing blocks up to k, then singles."""
    edges = list(range(1, min(k, SINGLE_WEIGHTS) + 1))
    while edges[-1] < k:
        edges.append(min(k, int(edges[-1] * _BLOCK_GROWTH)))
    return np.array([*edges, *range(k + 1, k + 1 + _TAIL_SINGLES)])
