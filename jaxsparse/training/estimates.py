"""Point estimates of sparsity that run inside a jitted step, for logging."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsparse import checks
from jaxsparse.kernels.bell import moments_to_cumulants
from jaxsparse.kernels.greedy import greedy_magnitudes
from jaxsparse.laws.law import Law, require
from jaxsparse.sums.screening import NanPolicy, check_nan_policy
from jaxsparse.sums.state import PowerSums, lenient, unpack
from jaxsparse.sums.summary import scaled_moments

_VANISHING = 1e-9  # a standard cumulant this small is the rounding of a zero


class SparsityEstimate(NamedTuple):
    """Estimates with no interval, in float32. Below, C stands for the shape of the channels."""

    effective_sparsity: jax.Array
    """C. (Σ w²)² / Σ w⁴, which is k for k equal weights; infinite if the labels look Gaussian."""
    magnitudes: jax.Array
    """(*C, k). The greedy estimates of the largest |w_i|, descending."""
    norm: jax.Array
    """C. ‖w‖, or 0 if the labels vary no more than the noise."""


def sparsity_estimate(
    sums: PowerSums, k: int = 3, *, x: Law, noise: Law, nan_policy: NanPolicy = "raise"
) -> SparsityEstimate:
    """Estimate the effective sparsity and the largest weights, under jit and vmap if need be.

    There is no interval and no check that the model fits: use it to watch a trend, and
    `sparsity_test` or `sparsity_profile` to decide. The greedy peel reads weights of similar size
    as one larger weight and some smaller ones, however many labels there are.

    If x has no fourth cumulant, the effective sparsity is ((Σ w²)^(l/2) / Σ w^l)^(2/(l−2)) for its
    first even order l that has one. That too is k for k equal weights.

    Args:
        sums: of order at least 2k + 2, or more if even cumulants of x vanish.
        k: how many magnitudes to estimate. Static, like the laws.
        x: the law of one coordinate of x.
        noise: the law of the noise. Of a range of sds the lowest counts, which errs towards dense.
        nan_policy: a traced function cannot raise, so with "raise" the estimates are NaN once a
            label was NaN or infinite. "omit" ignores such labels. No labels at all also give NaN.

    >>> from jaxsparse import accumulate, laws
    >>> sums = accumulate([-2, 0, 0, 2])  # two weights of 1
    >>> found = sparsity_estimate(sums, x=laws.rademacher(), noise=laws.zero())
    >>> round(float(found.effective_sparsity), 3)
    2.0
    """
    if not isinstance(sums, PowerSums):
        raise TypeError(f"expected PowerSums, as from label_sums, got {type(sums).__name__}")
    check_nan_policy(nan_policy)
    x, noise = require("x", x), require("noise", noise)
    orders = _peeling_orders(x, checks.whole_number("k", k, 1), min(sums.order, noise.max_order))
    shapes = (law.standard_cumulants(orders[0]) for law in (x, noise))
    return _estimate(sums, *shapes, x.sd, noise.sd, orders, nan_policy == "omit")


def _peeling_orders(x: Law, k: int, highest: int) -> tuple[int, ...]:
    """Return the lowest k even orders that tell weights apart: higher ones are mostly noise."""
    if x.gaussian or x.sd == 0:
        raise ValueError(f"x must be neither Gaussian nor constant to reveal sparsity, got {x}")
    cumulants = x.standard_cumulants(min(highest, x.max_order))
    usable = [order for order in range(4, len(cumulants), 2) if abs(cumulants[order]) > _VANISHING]
    if len(usable) < k:
        raise ValueError(
            f"up to order {len(cumulants) - 1}, x = {x} gives at most {len(usable)} magnitudes, "
            f"got k={k}; lower k, or keep sums of a higher order"
        )
    return tuple(reversed(usable[:k]))


@functools.partial(jax.jit, static_argnames=("orders", "omit"))
@lenient
def _estimate(
    sums: PowerSums,
    x_shape: jax.Array,
    noise_shape: jax.Array,
    x_sd: float,
    noise_sd: float,
    orders: tuple[int, ...],
    omit: bool,
) -> SparsityEstimate:
    state = unpack(sums, np.float32)
    moments = scaled_moments(state, omit)[1][..., : orders[0] + 1]

    # In units of the labels' sd, powers stay within float32 whatever the size of the labels.
    sd = jnp.sqrt(moments[..., 2])
    signal = jnp.asarray(moments_to_cumulants(moments * _powers(1 / sd, orders[0])))
    signal -= _like(noise_shape, signal) * _powers(noise_sd / (sd * state.scale), orders[0])
    power_sums = signal / _like(jnp.where(x_shape == 0, 1, x_shape), signal)

    silent = (sd == 0) | (power_sums[..., 2] <= 0)
    energy = jnp.where(silent, 0, power_sums[..., 2])
    half = orders[-1] // 2
    concentration = jnp.clip(power_sums[..., orders[-1]] / energy**half, 0, 1)
    norm = jnp.sqrt(energy)
    magnitudes = jnp.minimum(greedy_magnitudes(power_sums, orders), norm[..., None])
    magnitudes = jnp.sort(jnp.where(silent[..., None], 0, magnitudes), descending=True)
    unit = sd * state.scale / x_sd
    return SparsityEstimate(
        effective_sparsity=jnp.where(silent, np.nan, abs(concentration) ** (-1 / (half - 1))),
        magnitudes=magnitudes * unit[..., None],
        norm=norm * unit,
    )


def _powers(base: jax.Array, highest: int) -> jax.Array:
    return jnp.stack([base**order for order in range(highest + 1)], axis=-1)


def _like(table: jax.Array, values: jax.Array) -> jax.Array:
    return jnp.broadcast_to(table.astype(values.dtype), values.shape)
