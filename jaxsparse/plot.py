"""Pictures of results. Needs the `plot` extra."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxsparse import checks
from jaxsparse.printing import printable
from jaxsparse.sparsity.profile import MAX_PROFILE_K, SparsityProfile
from jaxsparse.sparsity.result import ChannelResults, SparsityResult, Verdict

# Colours that stay apart with any colour vision, and a marker for each in case they do not.
_STYLES = {
    Verdict.SPARSE: {"color": "#009E73", "marker": "o"},
    Verdict.FAR: {"color": "#D55E00", "marker": "s"},
    Verdict.UNDECIDED: {"color": "#777777", "marker": "D"},
    Verdict.MISFIT: {"color": "#CC79A7", "marker": "x"},
}
_BLUE = "#0072B2"
_NO_ESTIMATE = 1.1  # the height, above every distance, of channels that have none
_MOST_NAMED = 40  # more channels than this are numbered on the axis
_MOST_IN_LEGEND = 10


def draw(
    result: SparsityResult | SparsityProfile | ChannelResults | Sequence[SparsityProfile],
    names: Sequence[str] | None = None,
) -> Any:
    """Return a Matplotlib figure of a result.

    One stream gets its distance against k, beside its magnitudes. Channels get their distances
    side by side, under `names` if those are given.
    """
    pyplot = checks.import_extra("matplotlib.pyplot", "plot")
    figure = pyplot.figure(figsize=(10, 4), layout="constrained")
    if isinstance(result, ChannelResults):
        _channels(figure, result, names or channel_names(result))
    elif isinstance(result, SparsityResult | SparsityProfile):
        _stream(figure, result)
    else:
        _profiles(figure, result, names or channel_names(result))
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def channel_names(results: ChannelResults | Sequence[SparsityProfile]) -> Sequence[str] | None:
    """Return the names that the labels gave their channels, if any."""
    if isinstance(results, ChannelResults):
        return results.names
    return [each.name for each in results if each.name is not None] or None


def _stream(figure: Any, result: SparsityResult | SparsityProfile) -> None:
    if isinstance(result, SparsityResult):
        heading = f"{result.verdict} at k = {result.k}"
    else:
        heading = "misfit" if result.guard else "profile"
    figure.suptitle(f"{heading}, from {result.count:,} labels")
    if np.isnan(result.magnitudes).all():  # there is no estimate, and the reason is the result
        reason = textwrap.fill(result.explanation, 90)
        figure.text(0.5, 0.5, reason, ha="center", va="center", parse_math=False)
        return
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    if isinstance(result, SparsityProfile):
        _band(left, result, _BLUE, "best fit")
    else:
        if result.k <= MAX_PROFILE_K:
            last_k = min(max(result.k + 2, 8), MAX_PROFILE_K)
            _band(left, result.profile(last_k), _BLUE, "best fit")
        _marks(left, [result.k], [result], size=8)
    _distance_axes(left, result, "k")
    left.legend(frameon=False)
    right.bar(np.arange(len(result.magnitudes)) + 1, result.magnitudes, color=_BLUE)
    right.set(xlabel="rank", ylabel="|w| at the best fit", xlim=(0, len(result.magnitudes) + 1))
    _whole_ticks(right, 1, len(result.magnitudes))


def _profiles(
    figure: Any, profiles: Sequence[SparsityProfile], names: Sequence[str] | None
) -> None:
    axes = figure.subplots()
    for number, profile in enumerate(profiles):
        name = _literal(names[number]) if names else f"channel {number}"
        _band(
            axes, profile, f"C{number}", name if len(profiles) <= _MOST_IN_LEGEND else None, False
        )
    _distance_axes(axes, profiles[0], "k")
    figure.suptitle(f"profiles of {len(profiles):,} channels")
    figure.legend(loc="outside right center", frameon=False)


def _channels(figure: Any, results: ChannelResults, names: Sequence[str] | None) -> None:
    axes, first = figure.subplots(), results[0]
    for verdict in Verdict:
        if places := [place for place, each in enumerate(results) if each.verdict == verdict]:
            chosen = [results[place] for place in places]
            _marks(axes, places, chosen, size=5 if len(results) <= 100 else 2, counted=True)
    _distance_axes(axes, first, "channel")
    if np.isnan(results.distance).any():
        ticks = np.linspace(0, 1, 6)
        axes.set_yticks([*ticks, _NO_ESTIMATE], [*(f"{tick:.1f}" for tick in ticks), "none"])
        axes.set_ylim(0, _NO_ESTIMATE + 0.05)
    if names and len(names) <= _MOST_NAMED:
        labels = [_literal(name) for name in names]
        axes.set_xticks(range(len(names)), labels, rotation=45, ha="right", rotation_mode="anchor")
    else:
        _whole_ticks(axes, 0, len(results) - 1)
    figure.suptitle(f"distance from {first.k}-sparse, with {first.confidence * 100:g}% intervals")
    figure.legend(loc="outside right center", frameon=False)


def _band(
    axes: Any, profile: SparsityProfile, colour: str, name: str | None, explained: bool = True
) -> None:
    if np.isnan(profile.distances).all():
        return
    level = f"{profile.confidence * 100:g}% interval" if explained else None
    axes.plot(profile.ks, profile.distances, color=colour, marker=".", label=name)
    axes.fill_between(profile.ks, *profile.intervals.T, color=colour, alpha=0.2, lw=0, label=level)
    _whole_ticks(axes, 1, profile.ks[-1])


def _marks(
    axes: Any, places: list[int], results: list[SparsityResult], size: int, counted: bool = False
) -> None:
    """Draw results of one verdict."""
    verdict = results[0].verdict
    distances = np.array([each.distance for each in results])
    known = ~np.isnan(distances)
    ends = np.array([each.interval for each in results])[known].T
    style = _STYLES[verdict]
    axes.vlines(np.array(places)[known], *ends, color=style["color"], lw=size / 4)
    label = f"{len(results):,} {verdict}" if counted else str(verdict)
    heights = np.where(known, distances, _NO_ESTIMATE)
    axes.plot(places, heights, ls="", markersize=size, label=label, clip_on=False, **style)


def _distance_axes(axes: Any, result: SparsityResult | SparsityProfile, across: str) -> None:
    axes.axhline(result.epsilon, color="black", ls="--", lw=1, label=f"ε = {result.epsilon:g}")
    if isinstance(result, SparsityResult) and result.near < result.epsilon:
        axes.axhline(result.near, color="black", ls=":", lw=1, label=f"near = {result.near:g}")
    axes.set(xlabel=across, ylabel="distance from k-sparse", ylim=(0, 1))


def _whole_ticks(axes: Any, first: int, last: int) -> None:
    from matplotlib.ticker import MaxNLocator

    ticks = MaxNLocator(integer=True, min_n_ticks=1).tick_values(first - 0.5, last + 0.5)
    axes.set_xticks([tick for tick in ticks if first <= tick <= last])


def _literal(name: str) -> str:
    """Keep a user's name from being read as a formula, or hidden for its leading underscore."""
    return "\N{ZERO WIDTH SPACE}" * name.startswith("_") + printable(name).replace("$", r"\$")
