"""Means that a share of arbitrary rows cannot move far. See docs/robust-mean.md."""

from .aggregate import robust_aggregate
from .contamination import Contaminated, contaminated_sample
from .estimate import METHODS, robust_mean
from .result import RobustMean
from .tukey import tukey_depth

__all__ = [
    "METHODS",
    "Contaminated",
    "RobustMean",
    "contaminated_sample",
    "robust_aggregate",
    "robust_mean",
    "tukey_depth",
]
