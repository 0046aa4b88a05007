"""Results with one entry for each channel of the labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar, overload

import numpy as np

from jaxsparse.names import listing
from jaxsparse.printing import printable

Result = TypeVar("Result")


@dataclass(frozen=True)
class PerChannel(Sequence[Result]):
    """A sequence of results, indexed by position or name, that gives any field as an array."""

    results: tuple[Result, ...]
    shape: tuple[int, ...]
    names: tuple[str, ...] | None = None
    """The channels' names, if the source has any."""
    by_class: bool = False
    """Whether the first axis is known to be of classes."""

    def __len__(self) -> int:
        return len(self.results)

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    @overload
    def __getitem__(self, index: int | str | tuple[int, ...]) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Result]: ...
    def __getitem__(self, index: int | str | tuple[int, ...] | slice) -> Result | Sequence[Result]:
        if isinstance(index, str):
            names = self.names or ()
            if (matches := names.count(index)) != 1:
                raise KeyError(f"{matches} channels are named {index!r} among [{listing(names)}]")
            return self.results[names.index(index)]
        if isinstance(index, tuple):
            return self.results[np.arange(len(self)).reshape(self.shape)[index].item()]
        return self.results[index]

    @property
    def count(self) -> np.ndarray:  # type: ignore[override]
        """The labels in each channel; this hides the `count` method of sequences."""
        return self.__getattr__("count")

    def __getattr__(self, name: str) -> np.ndarray:
        """Any field of the results, as an array of the channels' shape.

        Fields that differ in length, or may be None, give an array of objects.
        """
        # An object that is being copied has no `results` yet.
        first = next(iter(vars(self).get("results", ())), None)
        if name.startswith("_") or not hasattr(first, name) or callable(getattr(first, name)):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        values = [getattr(result, name) for result in self.results]
        ragged = any(value is None for value in values) or len(set(map(np.shape, values))) > 1
        array = np.fromiter(values, object, len(values)) if ragged else np.array(values)
        return array.reshape(self.shape + array.shape[1:])

    @property
    def noun(self) -> str:
        """What to call the entries, as a heading of their `titles`."""
        if not self.by_class:
            return "channel"
        return "class" if len(self.shape) == 1 else "class,channel"

    def titles(self) -> list[str]:
        """Return each channel's name, or else its index, ready to print."""
        indices = (",".join(map(str, index)) for index in np.ndindex(self.shape))
        return list(map(printable, self.names or indices))
