"""Sharing NumPy work and single-threaded programs among the processor's cores."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@functools.cache
def count() -> int:
    return os.cpu_count() or 1


def on_each(
    function: Callable[[Item], Result], items: Sequence[Item], most: int | None = None
) -> Iterator[Result]:
    """Like `map`, with a thread for each core, or `most` threads if that is fewer."""
    if len(items) < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(min(count(), most or count()), "jaxsparse") as pool:
        yield from pool.map(function, items)
