"""Handing the channels of sums, each with its noise, to whatever answers for them."""

import math
from collections.abc import Callable, Collection
from typing import TypeVar

import numpy as np

from jaxsparse import cores
from jaxsparse.laws import Law
from jaxsparse.sparsity.sample import Samples, samples_of
from jaxsparse.sums.state import PowerSums

_Answer = TypeVar("_Answer")
# More channels at once would outgrow the cache, and fewer pay for NumPy's calls. Each of the
# k weights brings searches of its own.
_FEWEST_AT_ONCE, _MOST_AT_ONCE, _WEIGHTS_AT_ONCE = 64, 256, 384
_MOST_THREADS = 4  # the search holds the interpreter's lock for part of its time


def for_channels(
    sums: PowerSums,
    noises: list[Law],
    k: int,
    answer: Callable[[Samples, list[Law]], dict[int, _Answer]],
    done: Collection[int] = (),
) -> dict[int, _Answer]:
    """Answer for every channel whose position is not among those `done`, a batch at a time."""
    channels = math.prod(sums.shape)
    if len(noises) not in (1, channels):
        raise ValueError(
            f"noise must be one law, or one for each of the {channels} channels, "
            f"got {len(noises)}. (If the noise is one of several laws and you do not know "
            "which, no test from labels exists.)"
        )

    def answered(samples: Samples) -> dict[int, _Answer]:
        if not len(samples := samples.take(~np.isin(samples.position, list(done)))):
            return {}
        return answer(samples, [noises[at % len(noises)] for at in samples.position])

    found: dict[int, _Answer] = {}
    at_once = min(max(_WEIGHTS_AT_ONCE // k, _FEWEST_AT_ONCE), _MOST_AT_ONCE)
    threads = min(cores.count(), _MOST_THREADS, -(-channels // at_once))
    batches = samples_of(sums, at_once)
    parts = cores.map_ahead(answered, batches, threads) if threads > 1 else map(answered, batches)
    for part in parts:
        found |= part
    return found
