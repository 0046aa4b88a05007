"""The k-sparse w from k + 1 noiseless rows (Appendix B of the paper).

y lies in the span of k columns exactly when they and y have a zero determinant. The search
projects out y and all but two of the columns; one matrix product then tries every last pair.
"""

import bisect
import itertools
import math
from collections.abc import Iterator
from typing import Unpack

import numpy as np

from jaxsparse import checks
from jaxsparse.recovery.results import ChannelRecoveries, ExactRecovery
from jaxsparse.recovery.rows import Rows, YColumn, dense, require_finite
from jaxsparse.sources import ReadKeywords, ReadOptions, SourceLike

MAX_WORK = 3 * 10**9  # supports to try, with `_STEM_WORK` more for each choice of all but two
MAX_K = 16
_STEM_WORK = 30_000
_MAX_VALUES = 10**7  # of x, which is held dense
_MAX_NEAR_FITS = 200_000
_CHANCE = 0.01  # most expected supports that fit by coincidence
_BLOCK = 2**16  # values that are worked on at a time
_ROUNDINGS = 16  # of its float type, by which a label may be off
_MOST_CANCELLED = 100  # times the labels' size: the terms of a fit may be no larger
_SCREEN = 4  # tolerances for each column, within which a determinant may be that of a fit
_DISTINCT = 0.9  # an x with a smaller share of distinct values is not continuous
_LIKELIEST_SLIP = 0.999  # keeps the rows needed for a nearly constant x finite


def recover_exact(
    x: SourceLike,
    y: SourceLike | None = None,
    *,
    k: int,
    tolerance: float | None = None,
    y_column: YColumn = None,
    **read_options: Unpack[ReadKeywords],
) -> ExactRecovery | ChannelRecoveries[ExactRecovery]:
    """Return the w with at most k weights for which y = x @ w, or the answer that there is none.

    There is no intercept and no noise. For a continuous law in float64, k + 1 rows are enough.
    A search past the size limit is refused, and so are rows too few to rule out a coincidence.

    Args:
        x, y, y_column, **read_options: As for `recover`. Each channel of y takes its own search.
        k: The most weights to allow.
        tolerance: The relative error of a label. By default, 16 roundings of x's or y's float type.
    """
    k = checks.whole_number("k", k, 1, MAX_K)
    rows = Rows(x, y, y_column, ReadOptions.of(read_options))
    design, labels, roundings = _load(rows, k)
    tolerances = _ROUNDINGS * roundings
    if tolerance is not None:
        tolerances[:] = checks.fraction("tolerance", tolerance)
    used = np.flatnonzero(design.any(0))
    design = design[:, used]
    _require_rows(design, k, tolerances.max())
    found, reading = [], rows.reading
    for channel, allowed in enumerate(tolerances.tolist()):
        fits = _sparsest(design, labels[:, channel], k, allowed)
        if len(fits) > 1:
            raise ValueError(
                f"columns {used[fits[0][0]].tolist()} and {used[fits[1][0]].tolist()} both fit "
                f"the labels{rows.in_channel(channel)}: add rows, or remove columns that repeat "
                "others"
            )
        support, weights = (used[fits[0][0]], fits[0][1]) if fits else (None, None)
        found.append(ExactRecovery(support, weights, k, allowed, reading))
    return rows.results(found)


def _sparsest(
    x: np.ndarray, y: np.ndarray, k: int, tolerance: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return up to two of the smallest supports that fit, each with its weights."""
    if not y.any():
        return [(np.empty(0, int), np.empty(0))]
    scales, label_scale = abs(x).max(0), abs(y).max()
    for size in range(1, min(k, x.shape[1]) + 1):
        if fits := list(itertools.islice(_fits(x / scales, y / label_scale, size, tolerance), 2)):
            return [(support, weights * label_scale / scales[support]) for support, weights in fits]
    return []


def max_columns(k: int) -> int:
    """Return the largest dimension that `recover_exact` searches for this k."""

    def too_large(width: int) -> bool:
        stems = sum(math.comb(width, size) for size in range(k - 1))
        return _supports(width, k) + _STEM_WORK * stems > MAX_WORK

    return bisect.bisect(range(_MAX_VALUES // (k + 1) + 1), False, key=too_large) - 1


def _supports(width: int, k: int) -> int:
    return sum(math.comb(width, size) for size in range(1, k + 1))


def _load(rows: Rows, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return x and y in float64, and for each channel the coarser rounding of it and of x."""
    xs, ys, count, rounding, limit = [], [], 0, math.ulp(1), max_columns(k)
    for x, y in rows:
        count += len(y)
        if x.shape[1] > limit:
            raise ValueError(
                f"for k={k}, recover_exact searches at most {limit:,} columns, "
                f"got {x.shape[1]:,}: use recover, with more rows"
            )
        if count * x.shape[1] > _MAX_VALUES:
            raise ValueError(
                f"recover_exact takes at most {_MAX_VALUES:,} values of x, got {count:,} rows "
                f"of {x.shape[1]:,}: pass fewer rows, or use recover"
            )
        for part in (x, y):
            if part.dtype.kind not in "biu":
                rounding = max(rounding, float(np.spacing(part.dtype.type(1))))
        xs.append(dense(x).astype(float))
        ys.append(y.astype(float))
    design = np.vstack(xs)
    require_finite(abs(design).max(0))
    labels, roundings = np.concatenate(ys), np.full(rows.channels, rounding)
    if rows.names and rows.channels > 1:
        # A table's columns come in one type, so a float32 one shows only in its values.
        with np.errstate(over="ignore"):
            narrow = (labels.astype(np.float32) == labels).all(0) & (labels % 1).any(0)
        roundings[narrow] = max(rounding, float(np.finfo(np.float32).eps))
    return design, labels, roundings


def _require_rows(x: np.ndarray, k: int, tolerance: float) -> None:
    """Refuse rows so few that some support would fit by coincidence."""
    # A row beyond the k-th fits a wrong support with about this probability.
    slip, cause = tolerance, f"a tolerance of {tolerance:.1e}"
    counts = np.unique(x, return_counts=True)[1]
    if len(counts) < _DISTINCT * x.size and counts.max() / x.size > slip:
        slip, cause = min(counts.max() / x.size, _LIKELIEST_SLIP), "values that repeat in x"
    spare = math.log(_CHANCE / max(_supports(x.shape[1], k), 1)) / math.log(slip)
    if len(x) < (needed := k + math.ceil(spare)):
        raise ValueError(
            f"with k={k}, {x.shape[1]:,} columns and {cause}, it takes {needed:,} rows "
            f"to rule out a fit by coincidence, got {len(x):,}"
        )


def _fits(
    x: np.ndarray, y: np.ndarray, size: int, tolerance: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each support of this size that fits every row, with its weights."""
    # Random mixtures of the rows are in general position even if the rows are not.
    mixer = np.linalg.qr(np.random.default_rng(0).standard_normal((len(y), size + 1))).Q.T
    mixed = mixer @ np.column_stack([y, x])
    mixed /= np.linalg.norm(mixed, axis=0)
    volumes = _project_out(mixed[:, 0], mixed[:, 1:])
    step, tried = max(1, _BLOCK // len(y)), 0
    for near in _flat_sets(volumes, [], 0, _SCREEN * size * tolerance):
        for start in range(0, len(near), step):
            supports = near[start : start + step]
            if (tried := tried + len(supports)) > _MAX_NEAR_FITS:
                raise ValueError(
                    f"over {_MAX_NEAR_FITS:,} supports come within the tolerance of "
                    f"{tolerance:.1e} on {size + 1} rows: use recover, with more rows"
                )
            chosen = np.moveaxis(x[:, supports], 0, 1)
            inverse = np.linalg.pinv(chosen)
            weights = inverse @ y[:, None]
            weights += inverse @ (y[:, None] - chosen @ weights)  # refined once
            error = np.linalg.norm(chosen @ weights - y[:, None], axis=(1, 2))
            allowed = tolerance * np.linalg.norm(abs(chosen) @ abs(weights), axis=(1, 2))
            # Nearly equal columns reach anything with huge weights that cancel. That is no fit.
            fit = error <= np.minimum(allowed, _MOST_CANCELLED * tolerance * np.linalg.norm(y))
            yield from zip(supports[fit], weights[fit, :, 0], strict=True)


def _flat_sets(
    vectors: np.ndarray, stem: list[int], first: int, limit: float
) -> Iterator[np.ndarray]:
    """Yield `stem` plus each set of len(vectors) columns whose determinant is within `limit`.

    `vectors` holds the columns from number `first` on.
    """
    size, width = vectors.shape
    if size == 1:
        yield np.flatnonzero(abs(vectors[0]) <= limit)[:, None]
    elif size == 2:
        turned, step = np.column_stack([-vectors[1], vectors[0]]), max(1, _BLOCK // width)
        for start in range(0, width - 1, step):
            areas = turned[start : start + step] @ vectors[:, start:]
            left, right = np.divmod(
                np.flatnonzero(np.abs(areas, out=areas) <= limit), width - start
            )
            if len(pairs := np.column_stack([left, right])[left < right] + start + first):
                yield np.column_stack([np.tile(np.array(stem, int), (len(pairs), 1)), pairs])
    else:
        for i in range(width - size + 1):
            if vectors[:, i].any():
                rest = _project_out(vectors[:, i], vectors[:, i + 1 :])
                yield from _flat_sets(rest, [*stem, first + i], first + i + 1, limit)


def _project_out(direction: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Drop `direction` by a Householder reflection, keeping determinants up to their sign."""
    length, mirror = math.sqrt(direction @ direction), direction.copy()
    mirror[0] += math.copysign(length, mirror[0])
    rest = vectors[1:] - np.outer(mirror[1:], mirror @ vectors * (2 / (mirror @ mirror)))
    rest[0] *= length
    return rest
