"""Labels and rows with a known truth, for trying, planning and calibrating a test."""

from jaxsparse.simulate.constructions import (
    Construction,
    Model,
    gaussian_x,
    nearly_gaussian_x,
    two_poisson_rates,
    unknown_poisson_noise,
)
from jaxsparse.simulate.linear import batches, channel, distance, labels, rows

__all__ = [
    "Construction",
    "Model",
    "batches",
    "channel",
    "distance",
    "gaussian_x",
    "labels",
    "nearly_gaussian_x",
    "rows",
    "two_poisson_rates",
    "unknown_poisson_noise",
]
