"""What all pictures share. Matplotlib is loaded only to draw."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from jaxsparse import checks
from jaxsparse.printing import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLUE, RED = "#0072B2", "#D55E00"  # which stay apart with any colour vision
MOST_NAMED = 40  # more channels than this are numbered on the axis
MOST_IN_LEGEND = 10
_WIDTH = 10  # inches


def new_figure(height: float) -> "Figure":
    pyplot = checks.import_extra("matplotlib.pyplot", "plot")
    return pyplot.figure(figsize=(_WIDTH, height), layout="constrained")


def open_frame(axes: "Axes") -> None:
    axes.spines[["top", "right"]].set_visible(False)


def channel_ticks(axes: "Axes", count: int, names: Sequence[str] | None) -> None:
    """Name the channels along the axis if they are few; else number them."""
    if names and len(names) == count <= MOST_NAMED:
        labels = [literal(name) for name in names]
        axes.set_xticks(range(count), labels, rotation=45, ha="right", rotation_mode="anchor")
    else:
        whole_ticks(axes, 0, count - 1)


def whole_ticks(axes: "Axes", first: int, last: int) -> None:
    from matplotlib.ticker import MaxNLocator

    ticks = MaxNLocator(integer=True, min_n_ticks=1).tick_values(first - 0.5, last + 0.5)
    axes.set_xticks([tick for tick in ticks if first <= tick <= last])


def literal(name: str) -> str:
    """Keep a user's name from being read as a formula, or hidden for its leading underscore."""
    return "\N{ZERO WIDTH SPACE}" * name.startswith("_") + printable(name).replace("$", r"\$")
