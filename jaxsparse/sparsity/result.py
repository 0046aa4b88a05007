"""What `sparsity_test` and `sparsity_profile` return."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from jaxsparse.channels import PerChannel
from jaxsparse.printing import figures_of, paragraph, printable, reading_lines, span, with_interval
from jaxsparse.sources import Reading
from jaxsparse.sparsity import pictures

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Cause = Literal["labels", "noise", "rounding", "threshold", "no signal", "search"]
Guard = Literal["outliers", "clipping", "rounding", "drift", "line code", "noise", "fit"]

MAX_PROFILE_K = 64
_PROFILE_K = 8
_ROWS_SHOWN, _MAGNITUDES_SHOWN = 20, 8
_DISTANCE_DECIMALS, _NAME_WIDTH = 3, 12


class Verdict(enum.StrEnum):
    SPARSE = "sparse"
    FAR = "far"
    UNDECIDED = "undecided"
    MISFIT = "misfit"


@dataclass(frozen=True, kw_only=True, eq=False)
class SparsityProfile:
    """What the labels say of w as a whole. Each interval holds its level by itself."""

    ks: np.ndarray
    distances: np.ndarray
    """The distance from k-sparse for each of `ks`, at the best fit; NaN if unsupported."""
    intervals: np.ndarray
    """(len(ks), 2)."""
    smallest_k: int | None = None
    """The smallest k whose interval lies below `epsilon`, if any does."""
    effective_sparsity: float = np.nan
    """p2² / p4, where p_l = Σ w_i^l: this is k for k equal weights."""
    effective_sparsity_interval: tuple[float, float] = (1.0, np.inf)
    norm: float = np.nan
    norm_interval: tuple[float, float] = (0.0, np.inf)
    magnitudes: np.ndarray
    magnitude_intervals: np.ndarray
    noise_sd_interval: tuple[float, float] = (0.0, np.inf)
    power_sums: dict[int, float]
    """p_l for l = 2, 4, 6 and 8."""
    power_sum_intervals: dict[int, tuple[float, float]]
    count: int
    epsilon: float
    confidence: float
    guard: Guard | None = None
    """The guard that fired, if the labels contradict the model."""
    converged: bool = True
    explanation: str
    reading: Reading | None = None
    name: str | None = field(default=None, repr=False)
    """Of its channel, where the labels had names."""

    def plot(self) -> "Figure":
        """Draw the distance against k, and the magnitudes. Needs the `plot` extra."""
        return pictures.of_stream("misfit" if self.guard else "profile", self, self)

    def __str__(self) -> str:
        lines = []
        if pictures.has_estimates(self):
            level = f"{self.confidence * 100:g}% interval"
            lines = [f"  k  {f'distance  {level}':<32}  k-th magnitude"]
            rows = self.distances, self.intervals, self.magnitudes, self.magnitude_intervals
            for k, distance, ends, size, size_ends in zip(self.ks, *rows, strict=True):
                finding = _distance_cells(distance, ends)
                lines.append(f"{k:>3}  {finding:<32}  {with_interval(size, size_ends)}")
            effective = with_interval(self.effective_sparsity, self.effective_sparsity_interval)
            lines += [
                f"effective sparsity {effective}",
                f"norm {with_interval(self.norm, self.norm_interval)}",
            ]
            if self.noise_sd_interval[0] < self.noise_sd_interval[1]:
                lines.append(f"noise sd {span(self.noise_sd_interval)}")
        explanation = paragraph(self.explanation)
        return "\n".join([*lines, explanation, *reading_lines(self.reading)])


@dataclass(frozen=True, kw_only=True, eq=False)
class SparsityResult:
    """The verdict on one stream. Estimates that the labels do not support are NaN."""

    verdict: Verdict
    distance: float = np.nan
    """The share of ‖w‖ outside its k largest entries, at the best fit."""
    interval: tuple[float, float] = (0.0, 1.0)
    """Holds the true distance with probability `confidence`."""
    magnitudes: np.ndarray
    """The k largest |w_i| at the best fit."""
    magnitude_intervals: np.ndarray
    """(k, 2). Each holds its |w_i| with probability `confidence`."""
    norm: float = np.nan
    norm_interval: tuple[float, float] = (0.0, np.inf)
    noise_sd_interval: tuple[float, float] = (0.0, np.inf)
    """The noise sds that the labels allow, of those that were stated."""
    count: int
    dropped: int
    """Labels outside `bounds`, which are not in `count`."""
    cause: Cause | None = None
    """If undecided: why."""
    labels_needed: int | None = None
    """If undecided: about how many labels in all would decide, were the best fit the truth."""
    sparse_if_noise_above: float | None = None
    """If undecided: w is sparse if the noise sd is known to be at least this."""
    far_if_noise_below: float | None = None
    """If undecided: w is far if the noise sd is known to be at most this."""
    noise_range: tuple[float, float] | None = None
    """If sparse or far: the verdict holds wherever in this range the noise sd truly lies."""
    guard: Guard | None = None
    """If misfit: the guard that fired."""
    bounds: tuple[float, float] | None = None
    """If a label was too extreme: bounds that would drop it."""
    converged: bool = True
    """False if the search for an end of an interval failed, so that the end is left open."""
    explanation: str
    k: int
    epsilon: float
    near: float
    confidence: float
    stopped_early: bool = False
    reading: Reading | None = None
    """What was read of the source; None of saved sums."""
    _profile: Callable[[int], SparsityProfile] = field(repr=False)

    def profile(self, max_k: int = _PROFILE_K) -> SparsityProfile:
        """Return the distance for every k up to `max_k`, from the same sums."""
        return replace(self._profile(max_k), reading=self.reading)

    def plot(self) -> "Figure":
        """Draw the distance against k, and the magnitudes. Needs the `plot` extra."""
        profile = None
        if self.k <= MAX_PROFILE_K and pictures.has_estimates(self):
            profile = self.profile(min(max(self.k + 2, _PROFILE_K), MAX_PROFILE_K))
        return pictures.of_stream(f"{self.verdict} at k = {self.k}", self, profile, self)

    def __eq__(self, other: object) -> bool:
        """Results of the same labels are equal, wherever those were read from."""
        if not isinstance(other, SparsityResult):
            return False
        return repr(replace(self, reading=other.reading)) == repr(other)

    def __str__(self) -> str:
        facts = {
            "labels": f"{self.count:,}" + (f" ({self.dropped:,} dropped)" * bool(self.dropped))
        }
        if pictures.has_estimates(self):
            distance, lower, upper = figures_of(self.distance, self.interval, _DISTANCE_DECIMALS)
            pairs = zip(self.magnitudes[:_MAGNITUDES_SHOWN], self.magnitude_intervals, strict=False)
            sizes = [with_interval(*pair) for pair in pairs]
            sizes += ["..."] * (self.k > _MAGNITUDES_SHOWN)
            level = f"{self.confidence * 100:g}%"
            facts |= {
                "distance": f"{distance}  ({level} interval {lower} to {upper})",
                "magnitudes": ("\n  " + " " * _NAME_WIDTH).join(sizes),
                "norm": with_interval(self.norm, self.norm_interval),
            }
            if self.noise_sd_interval[0] < self.noise_sd_interval[1]:
                facts["noise sd"] = span(self.noise_sd_interval)
        lines = [f"  {name:<{_NAME_WIDTH}}{value}" for name, value in facts.items()]
        title = f"{self.verdict}  (k = {self.k}, epsilon = {self.epsilon:g})"
        explanation = paragraph(self.explanation)
        return "\n".join([title, *lines, explanation, *reading_lines(self.reading)])


class ChannelResults(PerChannel[SparsityResult]):
    """One result for each channel. Each interval holds its level by itself, not jointly."""

    def plot(self) -> "Figure":
        """Draw the channels' distances side by side. Needs the `plot` extra."""
        return pictures.of_channels(self.results, self.names, self.noun)

    @property
    def reading(self) -> Reading | None:
        """What was read, for the channel that took the most labels."""
        return max((each.reading for each in self), key=lambda each: each.rows if each else 0)

    def __str__(self) -> str:
        return self.table(most_rows=_ROWS_SHOWN)

    def table(self, names: Sequence[str] | None = None, most_rows: int | None = None) -> str:
        """Return a line for each channel, under its name or its index, and a count of verdicts."""
        names = list(map(printable, names)) if names else self.titles()
        width = max(len(self.noun), *map(len, names))
        lines = [f"{self.noun:<{width}}  verdict    distance  interval        labels"]
        for name, result in list(zip(names, self.results, strict=True))[:most_rows]:
            finding = _distance_cells(result.distance, result.interval)
            if not pictures.has_estimates(result):
                finding = f"({result.guard or 'no evidence'})"
            lines.append(f"{name:<{width}}  {result.verdict:<11}{finding:<25} {result.count:,}")
        if hidden := len(self) + 1 - len(lines):
            lines.append(f"... and {hidden:,} more")
        counts = {each: sum(r.verdict == each for r in self.results) for each in Verdict}
        lines.append(", ".join(f"{n:,} {name}" for name, n in counts.items() if n))
        return "\n".join([*lines, *reading_lines(self.reading)])


def _distance_cells(distance: float, ends: Sequence[float]) -> str:
    value, lower, upper = figures_of(distance, ends, _DISTANCE_DECIMALS)
    return f"{value:<9} {lower} to {upper}"
