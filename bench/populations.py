"""Streams with a known truth, of any length, for the statistical studies.

Short streams are simulated label by label and pass through `accumulate`. Long ones are drawn as
value counts for each group, from a table of the labels' exact law.
"""

import functools
from dataclasses import dataclass

import numpy as np

import jaxsparse as js
from jaxsparse import laws, simulate
from jaxsparse.sums.algebra import group_bits
from jaxsparse.sums.state import GROUPS, KEPT, blank, pack

LONGEST_SIMULATED = 20_000
LONGEST_SIMULATED_CHANNEL = 300_000
ORDER = 16
_SIGNS, _NOISE = laws.rademacher(), laws.normal(0.5)
_POWERS = np.arange(1, ORDER + 1)


@dataclass(frozen=True)
class Truth:
    """y = w·x + noise. With `channel`, w filters one symbol stream; `rounded` gives int8."""

    name: str
    weights: tuple[float, ...]
    k: int
    x: laws.Law = _SIGNS
    noise: laws.Law = _NOISE
    dust: float = 0.0
    channel: bool = False
    rounded: bool = False
    recording: int = 0  # if not 0, the test is given this many samples of the noise, not its law
    noise_range: tuple[float, float] | None = None  # or this range for its sd

    @property
    def distance(self) -> float:
        return simulate.distance(self.weights, self.k, self.dust) if any(self.weights) else np.nan

    def labels(self, count: int, rng: np.random.Generator) -> np.ndarray:
        draw = simulate.channel if self.channel else simulate.labels
        y = draw(self.weights, count, x=self.x, noise=self.noise, dust=self.dust, seed=rng)
        return np.rint(y).astype(np.int8) if self.rounded else y.astype(np.float32)

    def test(
        self, source: object, rng: np.random.Generator, **options: object
    ) -> js.SparsityResult:
        noise = laws.normal(self.noise_range) if self.noise_range else self.noise
        if self.recording:
            noise = laws.from_samples(self.noise.sample(rng, self.recording))
        return js.sparsity_test(source, self.k, x=self.x, noise=noise, **options)

    def sums(self, count: int, rng: np.random.Generator) -> js.PowerSums:
        if count <= (LONGEST_SIMULATED_CHANNEL if self.channel else LONGEST_SIMULATED):
            return js.accumulate(self.labels(count, rng))
        return _from_counts(self, count, rng)


def _from_counts(truth: Truth, count: int, rng: np.random.Generator) -> js.PowerSums:
    values, chances = _table(truth)
    length = 1 << group_bits(count, GROUPS)
    sizes = np.diff(np.append(np.arange(0, count, length), count))
    counts = rng.multinomial(sizes, chances)
    centre, scale = np.float32(chances @ values), 2.0 ** np.ceil(np.log2(np.ptp(values)))
    powers = ((values - centre) / scale)[:, None] ** _POWERS
    sums = counts @ powers
    if truth.channel:  # exact means, plus Gaussian errors with the channel's long-run covariance
        root = _long_run_root(truth, float(centre), scale)
        errors = rng.standard_normal((len(sizes), ORDER)) @ root * np.sqrt(sizes)[:, None]
        sums = sizes[:, None] * (chances @ powers) + errors

    state, groups = blank(ORDER, ()), len(sizes)
    assert groups <= GROUPS
    state.sums[:, :groups] = sums.T
    state.tallies[KEPT, :groups] = sizes
    peaks = np.where((counts > 0)[..., None], values[:, None] * [-1, 1], -np.inf).max(1)
    exact = truth.rounded or not (truth.x.continuous or truth.noise.continuous or truth.dust)
    if not exact:  # spread each extreme over its bin of the table, or groups would tie
        peaks += rng.uniform(-0.5, 0.5, (groups, 2)) * np.median(np.diff(np.sort(values)))
    state.peaks[:2, :groups] = peaks.T
    state = state._replace(
        centre=np.float64(centre),
        scale=np.float64(scale),
        rounding=np.array([1.0, 0] if truth.rounded else [0, 2.0**-23]),
        seen=np.int64(count),
    )
    return pack(state.with_totals())


@functools.cache
def _table(truth: Truth) -> tuple[np.ndarray, np.ndarray]:
    """Return values and chances whose moments are those of the labels, to about 1e-6."""
    if not (truth.x.continuous or truth.noise.continuous or truth.dust):
        values, chances = np.zeros(1), np.ones(1)
        for weight in truth.weights:
            values = np.add.outer(values, weight * np.array(truth.x.atoms[0])).ravel()
            chances = np.outer(chances, truth.x.atoms[1]).ravel()
        return values, chances

    sd = np.sqrt(
        (np.sum(np.square(truth.weights)) + truth.dust) * truth.x.variance + truth.noise.variance
    )
    size, step = 2**17, 2.0 ** np.ceil(np.log2(sd)) / 2**11
    t = 2 * np.pi * np.fft.rfftfreq(size, step)
    # The last term smooths over a few steps, so that a density with corners does not ring.
    wave = characteristic(truth, t) * np.exp(-((2 * step * t) ** 2) * (not truth.noise.gaussian))
    density = np.fft.fftshift(np.fft.irfft(np.conj(wave), size))
    density = np.where(density > 1e-14 * density.max(), density, 0)
    values = (np.arange(size) - size // 2) * step
    if truth.rounded:
        cumulative = np.cumsum(density) - density / 2
        whole = np.arange(-127.0, 128)
        chances = np.diff(np.interp(np.arange(-127.5, 128), values, cumulative))
        return whole[chances > 0], chances[chances > 0] / chances.sum()

    # Two points in each bin keep its mass and its first three moments.
    density, values = density.reshape(-1, 128), values.reshape(-1, 128)
    filled = (density > 0).sum(axis=1) > 1
    density, values = density[filled], values[filled]
    mass = density.sum(axis=1)
    mean = (density * values).sum(axis=1) / mass
    second, third = ((density * (values - mean[:, None]) ** n).sum(axis=1) / mass for n in (2, 3))
    lean = third / second / 2
    low, high = lean - np.sqrt(lean**2 + second), lean + np.sqrt(lean**2 + second)
    chances = np.concatenate([mass * high, -mass * low]) / np.tile(high - low, 2)
    return np.concatenate([mean + low, mean + high]), chances / chances.sum()


def characteristic(truth: Truth, t: np.ndarray) -> np.ndarray:
    """Return the characteristic function of the labels less their mean."""
    wave = _wave(truth.noise, t) * np.exp(-truth.dust * truth.x.variance * t**2 / 2)
    for weight in truth.weights:
        wave = wave * _wave(truth.x, weight * t)
    return wave


def _wave(law: laws.Law, t: np.ndarray) -> np.ndarray:
    """Return the characteristic function of the law less its mean, from textbook formulas."""
    family, s = law.name.split("(")[0], law.sd * t
    if law.atoms is not None:
        return np.exp(1j * np.outer(t, np.array(law.atoms[0]) - law.mean)) @ np.array(law.atoms[1])
    formulas = {
        "normal": lambda: np.exp(-(s**2) / 2),
        "zero": lambda: np.ones_like(s),
        "uniform": lambda: np.sinc(s * np.sqrt(3) / np.pi),
        "laplace": lambda: 1 / (1 + s**2 / 2),
        "exponential": lambda: np.exp(-1j * s) / (1 - 1j * s),
        "poisson": lambda: np.exp(law.mean * (np.exp(1j * t) - 1 - 1j * t)),
    }
    return formulas[family]()


@functools.cache
def _long_run_root(truth: Truth, centre: float, scale: float) -> np.ndarray:
    """Return R with RᵀR the covariance per label of long sums of powers, from simulated blocks."""
    blocks, length = 2000, 2048
    z = (truth.labels(blocks * length, np.random.default_rng(0)).astype(float) - centre) / scale
    sums, power = np.empty((blocks, ORDER)), np.ones_like(z)
    for order in range(ORDER):
        power *= z
        sums[:, order] = power.reshape(blocks, length).sum(axis=1)
    return np.linalg.qr((sums - sums.mean(axis=0)) / np.sqrt(blocks * length), mode="r")
