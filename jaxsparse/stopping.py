"""Ending the command line on Ctrl-C and SIGTERM.

An exception raised by a signal handler is swallowed if it lands in a destructor or a callback of
the garbage collector, and can crash a library that is still loading. So nothing is unwound: the
handler runs what was registered with `on_stop`, and ends the process.
"""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator

SIGNALS = signal.SIGINT, signal.SIGTERM
_GRACE_SECONDS = 5
_duties: list[Callable[[], object]] = []


def exit_on_signals() -> None:
    """Install the handler. Only the command line does so."""
    for number in SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as in a shell's background job
            signal.signal(number, _stop)


@contextlib.contextmanager
def on_stop(duty: Callable[[], object]) -> Iterator[None]:
    """Have `duty` called if the command line is stopped inside this block."""
    _duties.append(duty)
    try:
        yield
    finally:
        _duties.remove(duty)


def _stop(number: int, frame: object) -> None:
    status = 128 + number  # as a shell reports a signal
    try:
        if _duties:  # of which one may wait for another host
            threading.Timer(_GRACE_SECONDS, os._exit, [status]).start()
        with contextlib.ExitStack() as stack:  # runs them all, the latest first
            for duty in _duties:
                stack.callback(duty)
    finally:
        os._exit(status)
