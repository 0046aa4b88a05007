"""What `accumulate` is given: labels to read, or sums that were made before."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Unpack

import numpy as np

from jaxsparse import sources
from jaxsparse.sources.protocols import By
from jaxsparse.store import archive, power_sums
from jaxsparse.stream.parts import listed_parts
from jaxsparse.sums import algebra, traits
from jaxsparse.sums.merge import merged
from jaxsparse.sums.provenance import Precision
from jaxsparse.sums.slabs import by_slabs
from jaxsparse.sums.state import PowerSums, described, mapped_axes, pack, unpack


class Labels:
    """A source with its reading options and any classes, opened on first use."""

    def __init__(
        self,
        source: sources.SourceLike,
        by: By | None = None,
        **read_options: Unpack[sources.ReadKeywords],
    ) -> None:
        self._source, self._by = source, by
        self._given = ["by"] * (by is not None) + list(read_options)
        self._options = sources.ReadOptions.of(read_options)

    @functools.cached_property
    def stream(self) -> sources.Source:
        """The labels, where `is_summed` is false."""
        if isinstance(self._source, list | tuple) and not self._source:
            return sources.open_source([])  # a host's share of no files has no columns to choose
        if self._by is not None:
            return sources.open_classed(self._source, self._options, self._by)
        return sources.open_source(self._source, self._options)

    @property
    def reading(self) -> sources.Reading | None:
        """What has been read so far; None of sums, which hold no labels to read."""
        return None if self.is_summed else self.stream.reading

    @property
    def is_summed(self) -> bool:
        """Whether the source is `PowerSums` or files of them, and not labels."""
        return bool(self._summed_parts)

    def merged(self, order: int | None, groups: int, precision: Precision) -> PowerSums:
        """Return the sums that the source holds, merged in order, with no more powers or groups."""
        if self._given:
            raise ValueError(
                f"{self._given[0]} says how to read labels, but the source is sums: "
                "give it when the labels are accumulated"
            )
        total = merged(self._read(order, groups))
        assert total is not None
        if precision and not total.provenance.precision:
            raise ValueError("these sums were not kept in float64: accumulate the labels again")
        return total

    def _read(self, order: int | None, groups: int) -> Iterator[tuple[str, PowerSums]]:
        for number, part in enumerate(self._summed_parts, 1):
            place = f"part {number}" if isinstance(part, PowerSums) else part
            yield place, _lowered(_loaded(part), order, groups, place)

    @functools.cached_property
    def _summed_parts(self) -> list[PowerSums | str]:
        parts = listed_parts(self._source, PowerSums)
        summed = [part for part, is_sums in parts if is_sums]
        for path in (part for part, is_sums in parts if summed and not is_sums):
            raise ValueError(
                f"{path} holds labels, and other parts of the source hold sums: "
                "accumulate the labels first, and then merge"
            )
        return summed


def _loaded(part: PowerSums | str) -> PowerSums:
    if isinstance(part, PowerSums):
        return part
    return power_sums.from_archive(archive.read(part, power_sums.KIND), part)


def _lowered(sums: PowerSums, order: int | None, groups: int, place: str) -> PowerSums:
    order = order or sums.order
    if order == sums.order and groups >= sums.groups:
        return sums
    if order > sums.order:
        raise ValueError(
            f"the sums ({place}) go up to order {sums.order}, and order {order} was asked for: "
            f"use order={sums.order} (--order {sums.order}), or accumulate the labels again"
        )
    if 1 < groups < sums.groups and mapped_axes(sums):
        raise ValueError(
            f"the sums ({place}) came out of vmap, so groups must be 1 or {sums.groups}"
        )

    def lowered(slab: PowerSums) -> PowerSums:
        state = unpack(slab)
        if groups < sums.groups:
            places = np.zeros(sums.groups, int)
            if groups > 1:
                places = algebra.group_starts(state) >> algebra.group_bits(state.seen, groups)
            state = algebra.regrouped(state, np.minimum(places, groups - 1), groups)
            state = state._replace(head=state.head[:0])
        return pack(state._replace(sums=state.sums[:order]))

    known = dataclasses.replace(sums.provenance, origins=traits.origins(sums))
    return described(by_slabs(lowered, sums), known)
