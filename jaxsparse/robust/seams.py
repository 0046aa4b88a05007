"""Telling a piece of a curve from rows that were added to the table.

Beyond a jump, a curve lies as far from its other rows as bad rows would. But along the column that
drives it nothing jumps: the piece has a stretch of that column to itself, and takes up where the
rest leaves off, as densely and as noisily. Added rows overlap the rest there, or leave a gap.
"""

import numpy as np

_FEWEST_ROWS = 8
_FRINGE = 0.05  # the share of a piece that may overlap the rest at each end, and within
# The log ratio of densities at a seam: at most the first, plus the second over the rows' root.
_UNEVEN, _BY_CHANCE = 0.3, 3.5
# One of many columns can show a seam by chance. There a piece must also have jumped: it lies so
# many times farther out in some column than in its driver.
_MANY_COLUMNS, _JUMP = 12, 1.6
_NOISIER = 3.3  # the most by which the noise differs between a piece and the rest
_NOISELESS = 0.005  # in robust standard deviations


def has_seam(piece: np.ndarray, rest: np.ndarray) -> bool:
    """Whether in some column the rows of a `piece` continue those of the `rest`."""
    count = len(piece)
    if min(count, len(rest)) < _FEWEST_ROWS:
        return False
    ordered, fringe = np.sort(piece, axis=0), int(_FRINGE * count)
    low, high = ordered[fringe], ordered[-1 - fringe]
    alone = ((rest >= low) & (rest <= high)).sum(axis=0) <= _FRINGE * count
    steps = np.abs(piece.mean(axis=0) - rest.mean(axis=0)) / (rest.std(axis=0) + _NOISELESS)
    drives = (_JUMP * steps < steps.max()) | (len(steps) < _MANY_COLUMNS)
    return any(
        _is_as_dense(ordered[:, driver], rest[:, driver]) and _is_as_noisy(piece, rest, driver)
        for driver in np.flatnonzero(alone & drives & (low < high)).tolist()
    )


def _is_as_dense(ordered: np.ndarray, rest: np.ndarray) -> bool:
    """Compare three stretches of equally many rows: within an end, across it, and beyond it."""
    count, values = len(ordered), np.sort(np.concatenate([ordered, rest]))
    middle = np.searchsorted(values, ordered[count // 2])
    allowed = _UNEVEN + _BY_CHANCE / np.sqrt(count)
    for side in (-1, 1):
        ranks = middle + side * (np.arange(4) * count // 3)
        if 0 <= ranks[-1] < len(values) and (lengths := np.abs(np.diff(values[ranks]))).all():
            within, across, beyond = np.log(lengths)
            if max(abs(across - (within + beyond) / 2), abs(within - beyond) / 2) < allowed:
                return True
    return False


def _is_as_noisy(piece: np.ndarray, rest: np.ndarray, driver: int) -> bool:
    """By the usual step in the other columns, from one row to the next along the `driver`."""
    if piece.shape[1] == 1:
        return True
    own, theirs = (np.delete(x, driver, axis=1)[np.argsort(x[:, driver])] for x in (piece, rest))
    own_step, their_step = (np.median(np.abs(np.diff(x, axis=0))) for x in (own, theirs))
    slope = np.median(own.std(axis=0)) / _NOISIER  # steps so small for their range are not noise
    quiet = _NOISIER * (own_step + _NOISELESS) < their_step
    return bool(not quiet and own_step < max(_NOISIER * their_step, slope))
