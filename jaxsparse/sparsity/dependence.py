"""Allowing for serial dependence, by the method of batch means: the groups' own scatter."""

import numpy as np
from scipy.special import chdtri

from jaxsparse.sparsity.sample import Samples

_FEWEST_GROUPS = 4  # whose scatter says anything
_MEMORY_LAGS, _MEMORY_LEVEL = 8, 0.03  # of the tests for serial correlation
_VALUES_PER_LAG = 4
_GREATEST_CORRELATION = 0.9  # of neighbouring groups; 64 of them cannot show a higher one
_SUSPICION_LEVEL = 0.05  # of the test that the groups vary more, overall, than independence allows
_MARGIN_GROUPS = 3, 2  # a raised variance gets a margin of (3 + 2 for each such) / groups
_TINY = 1e-300


def widened(white: np.ndarray, samples: Samples, orders: np.ndarray, symmetric: bool) -> np.ndarray:
    """Widen whiteners wherever the groups vary more than independent labels would."""
    if samples.group_sizes.shape[1] < _FEWEST_GROUPS:
        return white
    deviations = samples.deviations(white.shape[-1]) @ white.swapaxes(1, 2)
    used = np.arange(white.shape[-1]) < orders[:, None]
    result, first = np.empty_like(white), np.nan_to_num(samples.head)
    suspect = _memory(first, np.isfinite(samples.head).sum(axis=1)) > 1
    # Under symmetry odd and even orders are uncorrelated, and two small blocks are less noisy.
    for block in (np.s_[0::2], np.s_[1::2]) if symmetric else (np.s_[:],):
        directions, variances = _long_run_variances(
            deviations[..., block], used[:, block].sum(1), suspect
        )
        result[:, block] = (directions / np.sqrt(variances)[:, None]).mT @ white[:, block]
    return result / np.sqrt(_memory(deviations[..., 0], samples.groups))[:, None, None]


def _long_run_variances(
    deviations: np.ndarray, size: np.ndarray, suspect: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the groups' principal directions, and a variance of at least 1 along each."""
    groups = deviations.shape[1]
    variances, directions = np.linalg.eigh(deviations.swapaxes(1, 2) @ deviations / (groups - 1))
    scores = deviations @ directions
    # Groups shorter than the stream's memory are correlated with their neighbours.
    lag = np.einsum("bgi,bgi->bi", scores[:, 1:], scores[:, :-1])
    lag /= np.einsum("bgi,bgi->bi", scores, scores) + _TINY
    corrected = np.minimum(lag + 2 / groups, _GREATEST_CORRELATION)
    lag = np.where(lag > 2 / np.sqrt(groups), corrected, 0)
    variances = variances * (1 + lag) / (1 - lag)
    # Independent labels spread the eigenvalues up to the Marchenko–Pastur edge. Those below it are
    # taken at their word only if their sum, or the first labels, suggest dependence.
    beyond = variances > (1 + np.sqrt(size / groups))[:, None] ** 2
    freedom = size * (groups - 1)
    suspect = suspect | (variances.sum(axis=1) * (groups - 1) > chdtri(freedom, _SUSPICION_LEVEL))
    margin = 1 + (_MARGIN_GROUPS[0] + _MARGIN_GROUPS[1] * beyond.sum(axis=1)) / groups
    variances = np.where(beyond, variances * margin[:, None], variances * suspect[:, None])
    return directions, np.maximum(variances, 1)


def _memory(values: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Return Σρ² over lags, where the Box–Pierce test finds `count` values correlated; else 1.

    A filter that rings for longer than a group makes the even orders wander too slowly for the
    groups to show it. For nearly Gaussian labels, the groups' means give the factor.
    """
    size = values.shape[1]
    lags = min(_MEMORY_LAGS, size // _VALUES_PER_LAG)
    products = np.array([np.vecdot(values[:, n:], values[:, : size - n]) for n in range(lags + 1)])
    squares = np.sum((products[1:] / (products[0] + _TINY)) ** 2, axis=0)
    shows = count * squares > chdtri(lags, _MEMORY_LEVEL)
    return np.where(shows, 1 + 2 * (squares - lags / size), 1)
