"""What a guard reports."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxsparse.sparsity.result import Guard
from jaxsparse.sparsity.sample import Channels


class Alarm(NamedTuple):
    """Which guard fired, what it saw, and what to try."""

    guard: Guard
    message: str
    bounds: tuple[float, float] | None = None


Alarms = dict[int, Alarm]  # by the channel's position


def alarms_where(
    channels: Channels, suspect: np.ndarray, examine: Callable[[Channels, int], Alarm | None]
) -> Alarms:
    """Guards screen all channels together. This looks at each suspect by itself, with its row."""
    found = {row: examine(channels.take(row), row) for row in np.flatnonzero(suspect).tolist()}
    return {int(channels.position[row]): alarm for row, alarm in found.items() if alarm}
