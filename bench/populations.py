"""Streams with a known truth, and the exact law of their labels, for the statistical studies."""

import functools
from dataclasses import dataclass

import numpy as np

from jaxsparse import laws, simulate

_SIGNS, _NOISE = laws.rademacher(), laws.normal(0.5)
_REACH = 48  # of a grid on each side, for labels of sd about 1
_ROUNDING = 1e-15  # of a chance that comes from a Fourier transform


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

    def stated_noise(self, rng: np.random.Generator) -> laws.Law:
        """Return what the test is told of the noise."""
        if self.recording:
            return laws.from_samples(self.noise.sample(rng, self.recording))
        return laws.normal(self.noise_range) if self.noise_range else self.noise


def characteristic(truth: Truth, t: np.ndarray) -> np.ndarray:
    """Return the characteristic function of the labels less their mean."""
    wave = _wave(truth.noise, t) * np.exp(-truth.dust * truth.x.variance * t**2 / 2)
    for weight in truth.weights:
        wave = wave * _wave(truth.x, weight * t)
    return wave


def on_grid(truth: Truth, size: int, step: float, blur: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return a grid about the labels' mean, and their chance at each point. `blur` is an sd."""
    t = 2 * np.pi * np.fft.rfftfreq(size, step)
    wave = characteristic(truth, t) * np.exp(-((blur * t) ** 2) / 2)
    chances = np.fft.fftshift(np.fft.irfft(np.conj(wave), size))
    return (np.arange(size) - size // 2) * step, np.where(chances > _ROUNDING, chances, 0)


@functools.lru_cache(maxsize=4)
def table(truth: Truth) -> tuple[np.ndarray, np.ndarray]:
    """Return values and chances that have the labels' moments: exactly, under Gaussian noise."""
    if not (truth.x.continuous or truth.noise.continuous or truth.dust):
        values, chances = np.zeros(1), np.ones(1)
        for weight in truth.weights:
            values = np.add.outer(values, weight * np.array(truth.x.atoms[0])).ravel()
            chances = np.outer(chances, truth.x.atoms[1]).ravel()
    elif truth.rounded:
        values, chances = on_grid(truth, 2**16, 2.0**-8)
        edges = np.interp(np.arange(-127.5, 128), values, np.cumsum(chances) - chances / 2)
        values, chances = np.arange(-127.0, 128), np.diff(edges)
    elif truth.noise.gaussian and truth.noise.sd:  # a third of its sd leaves only rounding
        step = min(truth.noise.sd / 3, 1 / 24)
        values, chances = on_grid(truth, 2 * round(_REACH / step), step)
    else:  # the blur keeps a density with corners from ringing, and costs 2e-6 of the variance
        values, chances = _thinned(*on_grid(truth, 2**18, 2.0**-11, blur=3 * 2.0**-11))
    return values[chances > 0], chances[chances > 0] / chances.sum()


def _thinned(values: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Replace each bin of 128 points by two that keep its mass and its first three moments."""
    chances, values = chances.reshape(-1, 128), values.reshape(-1, 128)
    filled = (chances > 0).sum(axis=1) > 1
    chances, values = chances[filled], values[filled]
    mass = chances.sum(axis=1)
    mean = (chances * values).sum(axis=1) / mass
    second, third = ((chances * (values - mean[:, None]) ** n).sum(axis=1) / mass for n in (2, 3))
    lean = third / second / 2
    low, high = lean - np.sqrt(lean**2 + second), lean + np.sqrt(lean**2 + second)
    chances = np.concatenate([mass * high, -mass * low]) / np.tile(high - low, 2)
    return np.concatenate([mean + low, mean + high]), chances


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
