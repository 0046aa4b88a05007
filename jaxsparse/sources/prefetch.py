"""Read the next batch on a thread while the caller computes on this one."""

import atexit
import itertools
import math
import queue
import threading
from collections.abc import Generator, Iterator
from typing import TypeVar, cast

import numpy as np

from jaxsparse import alignment

T = TypeVar("T")

BATCH_VALUES = 2**22
_AHEAD = 1
_END = object()


def batch_rows(row_shape: tuple[int, ...], itemsize: int = 8) -> int:
    """A power of two of rows that hold up to `BATCH_VALUES` values; fewer of wide records."""
    rows = BATCH_VALUES // max(1, math.prod(row_shape) * math.ceil(itemsize / 8))
    return 1 << max(0, rows.bit_length() - 1)


def reused_buffers(shape: tuple[int, ...], dtype: np.dtype) -> Iterator[np.ndarray]:
    """Aligned arrays in rotation: one for the caller of `read_ahead`, the rest for its thread."""
    return itertools.cycle(alignment.aligned_empty(shape, dtype) for _ in range(_AHEAD + 1))


def read_ahead(items: Generator[T, None, None]) -> Generator[T, None, None]:
    """Yield `items`, running them one step ahead on a thread. Errors arrive in their place."""
    ready: queue.SimpleQueue[tuple[object, BaseException | None]] = queue.SimpleQueue()
    wanted = threading.Semaphore(_AHEAD)
    stopped = threading.Event()

    def produce() -> None:
        try:
            while wanted.acquire() and not stopped.is_set():
                ready.put((next(items, _END), None))
        except BaseException as error:
            ready.put((None, error))
        finally:
            items.close()

    def stop() -> None:
        stopped.set()
        wanted.release()
        if thread is not threading.current_thread():  # the collector may run on any thread
            thread.join(timeout=1)  # a silent pipe must not hold up Ctrl-C

    thread = threading.Thread(target=produce, name="jaxsparse-reader", daemon=True)
    thread.start()
    atexit.register(stop)  # native code can abort if the interpreter ends under it
    try:
        while True:
            wanted.release()  # the caller has finished with its last batch
            item, error = ready.get()
            if error is not None:
                raise error
            if item is _END:
                return
            yield cast(T, item)
    finally:
        atexit.unregister(stop)
        stop()
