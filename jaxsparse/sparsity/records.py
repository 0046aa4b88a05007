"""Records whose arrays share a leading axis, so that many channels are solved at once."""

import dataclasses
from typing import Self

import numpy as np

Index = int | np.integer | slice | np.ndarray | list[int]


@dataclasses.dataclass(frozen=True, eq=False)
class Records:
    """Every array field, and every field that is `Records`, has one entry for each member."""

    def take(self, index: Index) -> Self:
        """Return some members. An integer gives one member, without the leading axis."""
        taken = object.__new__(type(self))
        for name in self.__dataclass_fields__:
            field = getattr(self, name)
            if isinstance(field, np.ndarray):
                field = field[index]
            elif isinstance(field, Records):
                field = field.take(index)
            taken.__dict__[name] = field
        return taken

    def put(self, index: np.ndarray, members: Self) -> Self:
        """Return a copy in which `members` stand at `index`."""
        changed: dict = {}
        for name in self.__dataclass_fields__:
            field = getattr(self, name)
            if isinstance(field, np.ndarray):
                changed[name] = field.copy()
                changed[name][index] = getattr(members, name)
            elif isinstance(field, Records):
                changed[name] = field.put(index, getattr(members, name))
        return dataclasses.replace(self, **changed)

    def __add__(self, other: Self) -> Self:
        """Return these members, followed by the other's."""
        joined = {}
        for name in self.__dataclass_fields__:
            own, more = getattr(self, name), getattr(other, name)
            if isinstance(own, np.ndarray):
                joined[name] = np.concatenate([own, more])
            elif isinstance(own, Records):
                joined[name] = own + more
        return dataclasses.replace(self, **joined)


def least_of_each(scores: np.ndarray, owners: np.ndarray, count: int = 1) -> np.ndarray:
    """Return the places of each owner's `count` least scores, as (owners present, count).

    An owner that has fewer repeats its last. NaN counts as the greatest score.
    """
    ranked = np.lexsort((scores, owners))
    _, first, sizes = np.unique(owners[ranked], return_index=True, return_counts=True)
    return ranked[first[:, None] + np.minimum(np.arange(count), sizes[:, None] - 1)]


def matvec(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]
