"""Pictures of results. They need the `plot` extra, which is loaded only to draw."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from jaxsparse import drawing
from jaxsparse.printing import paragraph

if TYPE_CHECKING:  # the results draw themselves by these functions, which only read their fields
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from jaxsparse.sparsity.result import SparsityProfile as Profile
    from jaxsparse.sparsity.result import SparsityResult as Finding

# Colours that stay apart with any colour vision, and a marker for each in case they do not.
_STYLES: dict[str, dict] = {
    "sparse": {"color": "#009E73", "marker": "o"},
    "far": {"color": drawing.RED, "marker": "s"},
    "undecided": {"color": "#777777", "marker": "D"},
    "misfit": {"color": "#CC79A7", "marker": "x"},
}
_NO_ESTIMATE = 1.1  # the height, above every distance, of channels that have none
_HEIGHT = 4  # inches


def has_estimates(result: Finding | Profile) -> bool:
    """Say whether the labels got as far as intervals."""
    return bool(np.isfinite(result.noise_sd_interval[1]))


def of_stream(
    heading: str, result: Finding | Profile, profile: Profile | None, marked: Finding | None = None
) -> Figure:
    """Draw one stream's distance against k, with any one k marked, beside its magnitudes."""
    figure = _figure(f"{heading}, from {result.count:,} labels")
    if not has_estimates(result):  # the reason is the result
        reason = paragraph(result.explanation)
        figure.text(0.5, 0.5, reason, ha="center", va="center", parse_math=False)
        return figure
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    if profile:
        _band(left, profile, drawing.BLUE, "best fit")
    if marked:
        _marks(left, [marked.k], [marked], size=8)
    _distance_axes(left, result.epsilon, marked.near if marked else result.epsilon, "k")
    left.legend(frameon=False)

    ranks = np.arange(len(result.magnitudes)) + 1
    lows, highs = result.magnitude_intervals.T
    highs = np.minimum(highs, np.where(np.isinf(highs), result.norm_interval[1], np.inf))
    right.bar(ranks, np.nan_to_num(result.magnitudes), color=drawing.BLUE, alpha=0.6)
    right.vlines(
        ranks, lows, highs, color="black", lw=1.5 if len(ranks) <= drawing.MOST_NAMED else 0.3
    )
    level = f"{result.confidence * 100:g}%"
    right.set(xlabel="rank", ylabel=f"|w|, with {level} intervals", xlim=(0, len(ranks) + 1))
    drawing.open_frame(right)
    drawing.whole_ticks(right, 1, len(ranks))
    return figure


def of_profiles(profiles: Sequence[Profile], names: Sequence[str] | None) -> Figure:
    """Draw the profiles of several channels in one picture."""
    figure = _figure(f"profiles of {len(profiles):,} channels")
    axes = figure.subplots()
    for number, profile in enumerate(profiles):
        name = drawing.literal(names[number]) if names else f"channel {number}"
        _band(
            axes,
            profile,
            f"C{number}",
            name if len(profiles) <= drawing.MOST_IN_LEGEND else None,
            False,
        )
    _distance_axes(axes, profiles[0].epsilon, profiles[0].epsilon, "k")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def of_channels(results: Sequence[Finding], names: Sequence[str] | None, noun: str) -> Figure:
    """Draw the channels' distances side by side."""
    first = results[0]
    figure = _figure(f"distance from {first.k}-sparse, with {first.confidence * 100:g}% intervals")
    axes = figure.subplots()
    for verdict in _STYLES:
        if places := [place for place, each in enumerate(results) if each.verdict == verdict]:
            chosen = [results[place] for place in places]
            _marks(axes, places, chosen, size=5 if len(results) <= 100 else 2, counted=True)
    _distance_axes(axes, first.epsilon, first.near, noun)
    drawing.channel_ticks(axes, len(results), names)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _figure(title: str) -> Figure:
    figure = drawing.new_figure(_HEIGHT)
    figure.suptitle(title)
    return figure


def _band(
    axes: Axes, profile: Profile, colour: str, name: str | None, explained: bool = True
) -> None:
    if not has_estimates(profile):
        return
    level = f"{profile.confidence * 100:g}% interval" if explained else None
    axes.plot(profile.ks, profile.distances, color=colour, marker=".", label=name)
    axes.fill_between(profile.ks, *profile.intervals.T, color=colour, alpha=0.2, lw=0, label=level)
    drawing.whole_ticks(axes, 1, profile.ks[-1])


def _marks(
    axes: Axes, places: list[int], results: list[Finding], size: int, counted: bool = False
) -> None:
    """Draw results of one verdict."""
    verdict = results[0].verdict
    distances = np.array([each.distance for each in results])
    known = np.array([has_estimates(each) for each in results])
    ends = np.array([each.interval for each in results])[known].T
    style = _STYLES[verdict]
    axes.vlines(np.array(places)[known], *ends, color=style["color"], lw=size / 4)
    label = f"{len(results):,} {verdict}" if counted else str(verdict)
    heights = np.where(np.isfinite(distances), distances, _NO_ESTIMATE)
    axes.plot(places, heights, ls="", markersize=size, label=label, clip_on=False, **style)


def _distance_axes(axes: Axes, epsilon: float, near: float, across: str) -> None:
    axes.axhline(epsilon, color="black", ls="--", lw=1, label=f"ε = {epsilon:g}")
    if near < epsilon:
        axes.axhline(near, color="black", ls=":", lw=1, label=f"near = {near:g}")
    axes.set(xlabel=across, ylabel="distance from k-sparse", ylim=(0, 1))
    drawing.open_frame(axes)
    if any(_NO_ESTIMATE in np.asarray(line.get_ydata()) for line in axes.lines):
        ticks = np.linspace(0, 1, 6)
        axes.set_yticks([*ticks, _NO_ESTIMATE], [*(f"{tick:.1f}" for tick in ticks), "none"])
        axes.set_ylim(0, _NO_ESTIMATE + 0.05)
