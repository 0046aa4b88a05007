"""Sharing work among the processor's cores."""

import collections
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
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
        return map(function, items)
    return map_ahead(function, items, min(count(), most or count()))


def map_ahead(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    workers: int,
    has_paused: Callable[[], bool] = lambda: False,
) -> Iterator[Result]:
    """`map` on several threads, in order. Unlike `Executor.map` it holds few items at a time.

    It holds none back when `has_paused` says that the next may be long in coming.
    """
    pending: collections.deque[Future[Result]] = collections.deque()
    with ThreadPoolExecutor(workers, "jaxsparse-worker") as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            held = 0 if has_paused() else 2 * workers
            while len(pending) > held:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
