"""The law of a pairwise difference, for labels that went through `jaxsparse.symmetrise`."""

import math
from dataclasses import replace

import numpy as np

from jaxsparse.laws import exact
from jaxsparse.laws.law import Law, Size, require
from jaxsparse.laws.recorded import Recorded


def symmetrised(law: Law) -> Law:
    """The law of (X − X′)/√2 for two independent draws: symmetric, with the same variance."""
    if isinstance(require("law", law), Recorded):
        raise ValueError(
            f"{law} would lose its sampling error: use from_samples(symmetrise(recording))"
        )
    reach = (law.support[1] - law.support[0]) / math.sqrt(2)

    def draw(rng: np.random.Generator, shape: Size) -> np.ndarray:
        return (law.sample(rng, shape) - law.sample(rng, shape)) / math.sqrt(2)

    return replace(
        law,
        name=f"symmetrised({law})",
        mean=0.0,
        shape=exact.Shape(_difference_moments, (law.shape,)),
        symmetric=True,
        support=(-reach, reach),
        atoms=None,
        sampler=draw,
    )


def _difference_moments(order: int, shape: exact.Shape) -> exact.Series:
    cumulants = exact.cumulants(shape, order)
    return exact.from_cumulants([2 * term * (1 - n % 2) for n, term in enumerate(cumulants)])
