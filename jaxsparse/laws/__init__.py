"""The laws of x and of the noise: their moments, their cumulants, and samples."""

from jaxsparse.laws.analysis import Analysis, analyse
from jaxsparse.laws.families import (
    bernoulli,
    discrete,
    exponential,
    laplace,
    nearly_gaussian,
    normal,
    poisson,
    rademacher,
    uniform,
    zero,
)
from jaxsparse.laws.law import Law, from_standard_moments
from jaxsparse.laws.recorded import from_samples
from jaxsparse.laws.scipy_laws import from_scipy
from jaxsparse.laws.spelling import SPELLINGS, parse
from jaxsparse.laws.symmetrised import symmetrised

__all__ = [
    "SPELLINGS",
    "Analysis",
    "Law",
    "analyse",
    "bernoulli",
    "discrete",
    "exponential",
    "from_samples",
    "from_scipy",
    "from_standard_moments",
    "laplace",
    "nearly_gaussian",
    "normal",
    "parse",
    "poisson",
    "rademacher",
    "symmetrised",
    "uniform",
    "zero",
]
