"""Recognising the same rows by their counts, which are exact however they were made."""

import dataclasses
import hashlib

import numpy as np

from .counts import BitCounts

_TELLING_BITS = 48  # two other streams agree in so many by chance about once in 10¹⁴


def identified(counts: BitCounts) -> BitCounts:
    """Give counts that have no origins those of their own, if they could not recur by chance."""
    if counts.provenance.origins or not counts.count:
        return counts
    ones = counts.ones
    # Columns may repeat or negate one another, so equal totals tell only once.
    rare = np.unique(np.minimum(ones, counts.count - ones))
    variances = rare * (1 - rare / counts.count)
    tables = []
    if _bits(variances).sum() >= _TELLING_BITS:  # and so match counts without buckets too
        tables.append(ones)
    buckets = min(counts.buckets, counts.count)
    if buckets > 1 and buckets * _bits(variances.max() / buckets) >= _TELLING_BITS:
        tables.append(counts.bucket_ones)
    origins = tuple(_digest(counts.count, table) for table in tables)
    known = dataclasses.replace(counts.provenance, origins=origins)
    return dataclasses.replace(counts, provenance=known)


def _bits(variance: np.ndarray) -> np.ndarray:
    """Return about −log2 of the chance that two binomial counts of this variance are equal."""
    return np.log2(1 + 4 * np.pi * variance) / 2


def _digest(count: int, table: np.ndarray) -> str:
    digest = hashlib.sha256(str(count).encode())
    digest.update(np.ascontiguousarray(table, "<i8").data)
    return digest.hexdigest()[:16]
