"""What a guard reports."""

from typing import NamedTuple


class Alarm(NamedTuple):
    """Which guard fired, what it saw, and what to try."""

    guard: str
    message: str
    bounds: tuple[float, float] | None = None
