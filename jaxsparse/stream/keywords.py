"""The keywords of `accumulate`, for the functions that pass theirs on to it.

Each class adds those that some function takes as arguments of its own.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from jaxsparse.sources.options import ReadKeywords
from jaxsparse.sources.protocols import By
from jaxsparse.store.output import PathLike

if TYPE_CHECKING:  # naming a law must not load JAX
    from jax.typing import ArrayLike

    from jaxsparse.sums.provenance import Bounds, Precision
    from jaxsparse.sums.screening import NanPolicy

Progress: TypeAlias = Callable[[int, int | None], object]


class PassKeywords(ReadKeywords, total=False):
    """Which labels a pass takes, and how it runs."""

    precision: "Precision"
    by: By | None
    classes: int | None
    where: "ArrayLike | None"
    bounds: "Bounds | None"
    checkpoint: PathLike | None
    checkpoint_seconds: float
    progress: Progress | None
    all_hosts: bool


class AccumulateKeywords(PassKeywords, total=False):
    """Every argument of `accumulate` but the source."""

    order: int | None
    groups: int
    nan_policy: "NanPolicy"
