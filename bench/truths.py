"""The truths that the statistical studies are run on."""

import math

import numpy as np

from bench.populations import Truth
from bench.studies import rng_for
from jaxsparse import laws

LAWS = {
    "rademacher": laws.rademacher(),
    "uniform": laws.uniform(-math.sqrt(3), math.sqrt(3)),
    "laplace": laws.laplace(math.sqrt(0.5)),
    "poisson": laws.poisson(1),
    "three_point": laws.discrete([-math.sqrt(3), 0, math.sqrt(3)], [1 / 6, 2 / 3, 1 / 6]),
    "exponential": laws.exponential(1),
    "bernoulli": laws.discrete([0, 2.5], [0.8, 0.2]),
    "pam4": laws.discrete(np.array([-3, -1, 1, 3]) / math.sqrt(5)),
}


def unit(weights) -> tuple[float, ...]:
    return tuple(np.asarray(weights, float) / np.linalg.norm(weights))


def families() -> dict[str, list[Truth]]:
    places = np.arange(1.0, 51)
    three, taps = unit([4, 3, 1.5]), unit([0.1, 1, 0.35, -0.15, 0.08, -0.03])
    return {
        "equal weights": [
            Truth(f"equal-{n}", unit([1] * n), k) for n, k in ((2, 1), (4, 3), (10, 3), (100, 5))
        ],
        "power laws": [
            Truth("power-1", unit(1 / places), 3),
            Truth("power-0.6", unit(places**-0.6), 1),
            Truth("power-2-uniform", unit(places**-2), 1, LAWS["uniform"]),
        ],
        "w = 0": [
            Truth("zero", (0.0,), 2),
            Truth("zero-laplace", (0.0,), 1, LAWS["poisson"], laws.laplace(1)),
        ],
        "skewed x": [
            Truth("exponential-mixed", unit([4, -3, 1.5]), 2, LAWS["exponential"]),
            Truth("bernoulli-mixed", unit([-5, 3, -2, 1, 1]), 2, LAWS["bernoulli"]),
            Truth("poisson-dust", (-0.9,), 1, LAWS["poisson"], dust=0.1),
        ],
        "non-Gaussian noise": [
            Truth("laplace-noise", three, 2, noise=laws.laplace(0.35)),
            Truth("uniform-noise", three, 2, noise=laws.uniform(-0.8, 0.8)),
            Truth("exponential-noise", (1.0,), 1, noise=laws.exponential(0.4), dust=0.1),
        ],
        "loosely known noise": [
            Truth("noise-range", three, 2, noise=laws.normal(0.45), noise_range=(0.45, 0.55)),
            Truth("recorded-normal", (1.0,), 1, dust=0.1, recording=1000),
            Truth("recorded-laplace", three, 2, noise=laws.laplace(0.35), recording=10_000),
        ],
        "two-valued and int8": [
            Truth("two-valued", (0.7,), 1, noise=laws.zero()),
            Truth("noiseless", three, 2, noise=laws.zero()),
            Truth("int8-sparse", (16.0, 12.0), 2, noise=laws.normal(6), rounded=True),
            Truth("int8-coarse", (6.0, 2.0), 1, noise=laws.normal(1.5), rounded=True),
        ],
        "dependent labels": [
            Truth("link", taps, 1, noise=laws.normal(0.1), channel=True),
            Truth("low-pass", unit(0.8**places), 2, noise=laws.normal(0.3), channel=True),
        ],
        "ringing channels": [_ringing(number, k) for number, k in enumerate((1, 2, 4, 2))],
    }


def _ringing(number: int, k: int) -> Truth:
    """Draw 96 taps that ring at three frequencies and die away, as a telephone line's echo does."""
    rng, delays = rng_for("ringing", number), np.arange(96)[:, None]
    waves = np.cos(rng.uniform(0.2, 2.5, 3) * delays + rng.uniform(0, np.pi, 3))
    taps = (waves * np.exp(-delays / rng.uniform(1, 4 * 2**number, 3))).sum(axis=1)
    return Truth(f"ringing-{number}", unit(taps), k, noise=laws.normal(0.1), channel=True)


def random_truth(number: int, seed: int = 0) -> Truth:
    """Draw a law of x, a shape of w, a k and a noise sd from 0.03 to 1, with ‖w‖ = 1."""
    rng = rng_for("truth", number, seed)
    law, size = rng.choice(list(LAWS)), int(rng.choice([1, 2, 3, 4, 6, 8, 12, 30]))
    places = np.arange(1.0, size + 1)
    shapes = {
        "flat": np.ones(size),
        "geometric": rng.uniform(0.3, 0.9) ** places,
        "power": places ** -rng.uniform(0.5, 2),
        "normal": rng.normal(size=size),
        "echoes": np.append(rng.uniform(0.4, 1, rng.integers(1, 4)), rng.normal(0, 0.06, size)),
    }
    shape, dust = rng.choice(list(shapes)), rng.uniform(0, 0.3) * (rng.random() < 0.25)
    weights = np.array(unit(shapes[shape] * rng.choice([-1, 1], len(shapes[shape]))))
    noise = laws.normal(round(float(np.exp(rng.uniform(np.log(0.03), 0))), 3))
    k, name = int(rng.choice([1, 1, 2, 2, 3, 4, 6, 8])), f"{law}-{shape}-{number}"
    return Truth(name, tuple(weights * math.sqrt(1 - dust)), k, LAWS[law], noise, dust)


def random_sparse_truths(seed: int = 0) -> list[Truth]:
    """Return three for each law of x."""
    return [_random_sparse_truth(number, seed) for number in range(3 * len(LAWS))]


def _random_sparse_truth(number: int, seed: int) -> Truth:
    """Draw a law of x, one to six weights within a factor of 3, and a noise sd from 0.25 to 1."""
    rng = rng_for("sparse truth", number, seed)
    law = list(LAWS)[number % len(LAWS)]
    k = int(rng.integers(1, 7 if law == "rademacher" else 4))
    weights = unit(np.sort(rng.uniform(1, 3, k))[::-1] * rng.choice([-1, 1], k))
    noise = laws.normal(round(float(np.exp(rng.uniform(np.log(0.25), 0))), 2))
    return Truth(f"{law}-k{k}-{number}", weights, k, LAWS[law], noise)
