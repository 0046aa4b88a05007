"""Reading moments and cumulants out of a state, in float64 on the host."""

import numpy as np

from jaxsparse.kernels.bell import moments_to_cumulants
from jaxsparse.stream import algebra
from jaxsparse.stream.screening import NanPolicy, apply_nan_policy
from jaxsparse.stream.state import KEPT, PowerSums, unpack


def moments(sums: PowerSums, *, nan_policy: NanPolicy = "raise") -> np.ndarray:
    """Return the sample's central moments: shape (*channels, order + 1), [..., 2] the variance.

    They divide by the count. A channel with no labels gives NaN.
    """
    _, scaled, powers = _scaled_moments(sums, nan_policy)
    return _unscale(scaled, powers)


def cumulants(sums: PowerSums, *, nan_policy: NanPolicy = "raise") -> np.ndarray:
    """Return the sample's cumulants: [..., 1] is the mean, [..., 2] the variance, and so on."""
    mean, scaled, powers = _scaled_moments(sums, nan_policy)
    result = _unscale(moments_to_cumulants(scaled), powers)
    result[..., 1] = mean
    return result


def about_mean(state: PowerSums) -> tuple[np.ndarray, np.ndarray]:
    """Return an unpacked state's mean, and each group's Σ z^0, ..., Σ z^order about that mean."""
    counts = state.tallies[..., KEPT : KEPT + 1]
    mean_z = state.sums[..., 0].sum(axis=-1) / np.maximum(counts.sum(axis=(-2, -1)), 1)
    offset = mean_z * state.scale
    # The shift is given apart from the centre, whose size would round it.
    shifted = algebra.reframe(state._replace(centre=np.zeros_like(offset)), offset, state.scale)
    return state.centre + offset, np.concatenate([counts, shifted.sums], axis=-1)


def _scaled_moments(
    sums: PowerSums, nan_policy: NanPolicy
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, the central moments of z, and the power of two that unscales each."""
    state = apply_nan_policy(unpack(sums), nan_policy)
    mean, groups = about_mean(state)
    totals = groups.sum(axis=-2)
    empty = totals[..., 0] == 0
    scaled = totals / np.where(empty, np.nan, totals[..., 0])[..., None]
    scaled[..., 1] *= 0
    scaled[..., 2:] *= scaled[..., 2:3] > 0  # constant labels: all that is left is rounding
    exponents = np.frexp(state.scale)[1] - 1
    return np.where(empty, np.nan, mean), scaled, exponents[..., None] * np.arange(state.order + 1)


def _unscale(values: np.ndarray, powers: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # a moment past float64's range is infinite
        return np.ldexp(values, powers) + 0.0  # and never −0
