"""Pictures of statistics across channels. Needs the `plot` extra."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from jaxsparse import drawing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def of_description(
    fields: Mapping[str, np.ndarray], names: Sequence[str] | None, by_class: bool
) -> "Figure":
    """Draw the mean within the extremes, the sd, the skewness and the kurtosis.

    Of several axes, the first gets a line for each entry.
    """
    shape = np.shape(fields["mean"])
    lines, noun = shape[0] if len(shape) > 1 else 1, "class" if by_class else "axis 0 at"
    rows = {name: np.reshape(values, (lines, -1)) for name, values in fields.items()}
    width = rows["mean"].shape[1]
    figure, panels = _panels(4, width, names)
    if by_class and len(shape) == 1:
        panels[-1].set_xlabel("class")
    colours = _colours(figure, lines, noun)
    for axes, name in zip(panels, ("mean", "sd", "skewness", "kurtosis"), strict=True):
        for line, (values, colour) in enumerate(zip(rows[name], colours, strict=True)):
            _across(axes, values, colour, f"{noun} {line}")
        axes.set_ylabel(name)
    for axes in panels[2:]:
        axes.axhline(0, color="black", ls=":", lw=1)  # a normal law's
    if lines == 1:
        ends = np.arange(width), rows["minimum"][0], rows["maximum"][0]
        band = panels[0].vlines if width <= drawing.MOST_NAMED else panels[0].fill_between
        band(*ends, color=drawing.BLUE, alpha=0.25)
        panels[0].set_ylabel("mean and range")
    elif lines <= drawing.MOST_IN_LEGEND:
        figure.legend(handles=panels[0].lines, loc="outside right center", frameon=False)
    return figure


def of_ttest(
    statistic: np.ndarray,
    order: int | tuple[int, ...],
    names: Sequence[str] | None,
    threshold: float,
) -> "Figure":
    """Draw a panel for each order. An infinite t is marked at the edge."""
    orders = order if isinstance(order, tuple) else (order,)
    rows = np.reshape(statistic, (len(orders), -1))
    figure, panels = _panels(len(orders), rows.shape[1], names)
    for axes, each, values in zip(panels, orders, rows, strict=True):
        edge = 1.1 * np.max(abs(values), where=np.isfinite(values), initial=threshold)
        values, beyond = values.clip(-edge, edge), np.flatnonzero(abs(values) > threshold)
        _across(axes, values, drawing.BLUE)
        axes.plot(beyond, values[beyond], ".", color=drawing.RED, clip_on=False)
        for height in -threshold, threshold:
            axes.axhline(height, color="black", ls="--", lw=1)
        axes.set(ylabel=f"t at order {each}", ylim=(-edge, edge))
        undefined = np.count_nonzero(np.isnan(values))
        title = f"{len(beyond):,} of {len(values):,} beyond ±{threshold:g}"
        axes.set_title(title + f"; {undefined:,} undefined" * bool(undefined), size=10, loc="right")
    return figure


def _panels(
    rows: int, width: int, names: Sequence[str] | None
) -> tuple["Figure", Sequence["Axes"]]:
    figure = drawing.new_figure(1.5 + 1.6 * rows)
    panels = list(figure.subplots(rows, sharex=True, squeeze=False)[:, 0])
    for axes in panels:
        drawing.open_frame(axes)
    margin = max(0.5, width / 100)
    panels[-1].set(xlabel="channel", xlim=(-margin, width - 1 + margin))
    drawing.channel_ticks(panels[-1], width, names)
    return figure, panels


def _colours(figure: "Figure", classes: int, noun: str) -> list:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    if classes <= drawing.MOST_IN_LEGEND:
        return [drawing.BLUE, drawing.RED, *(f"C{number}" for number in (2, 4, 5, 6, 7, 8, 9, 3))][
            :classes
        ]
    scale = ScalarMappable(Normalize(0, classes - 1), "viridis")
    figure.colorbar(scale, ax=figure.axes, label=noun, aspect=40)
    return [*scale.to_rgba(np.arange(classes))]


def _across(axes: "Axes", values: np.ndarray, colour: object, label: str | None = None) -> None:
    form = "o" if len(values) <= drawing.MOST_NAMED else "-"
    axes.plot(values, form, color=colour, lw=0.8, markersize=4, label=label)
