"""Pairwise symmetrisation (the paper's Section 3), as a transform of a stream."""

import math
from collections.abc import Iterator
from typing import Unpack

import jax
import numpy as np

from jaxsparse.sources import Batch, ReadKeywords, ReadOptions, SourceLike, open_source

_BATCH_VALUES = 2**22


def symmetrise(
    source: SourceLike, **read_options: Unpack[ReadKeywords]
) -> Iterator[np.ndarray | jax.Array]:
    """Yield batches of (y₀ − y₁)/√2, (y₂ − y₃)/√2, ...; a last label without a partner is dropped.

    For independent labels these are labels of the same w, under `laws.symmetrised(x)` and
    `laws.symmetrised(noise)`. The default test needs no such step, which costs half the labels
    and all that the odd cumulants say.

    >>> [batch.round(3).tolist() for batch in symmetrise([3, 1, 5, 6, 9])]
    [[1.414, -0.707]]
    """
    return _differences(open_source(source, ReadOptions.of(read_options)).batches())


def _differences(batches: Iterator[Batch]) -> Iterator[Batch]:
    waiting = None
    for batch in batches:
        step = 2 * max(_BATCH_VALUES // math.prod(batch.shape[1:]), 1)
        if waiting is not None and len(batch):
            yield _difference(waiting, batch[:1])
            waiting, batch = None, batch[1:]
        paired = len(batch) // 2 * 2
        for start in range(0, paired, step):
            part = batch[start : min(start + step, paired)]
            yield _difference(part[0::2], part[1::2])
        if paired < len(batch):
            waiting = batch[paired:].copy()  # the source may reuse its buffer


def _difference(first: Batch, second: Batch) -> Batch:
    dtype = np.result_type(first.dtype, second.dtype, np.float32)
    if isinstance(first, jax.Array):
        dtype = jax.dtypes.canonicalize_dtype(dtype)
    return (first.astype(dtype) - second.astype(dtype)) / math.sqrt(2)
