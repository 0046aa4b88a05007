"""Checks of the model's assumptions. A guard that fires makes the verdict `misfit`.

Each takes `level`, about the chance that it fires on labels that do follow the model. Where
several fire, the one that names the cause best is the last in the union of their alarms.
"""

import numpy as np
from scipy import special

from jaxsparse.laws import Law
from jaxsparse.laws.recorded import Recorded
from jaxsparse.sparsity import clipping, extremes, series, steadiness
from jaxsparse.sparsity.alarm import Alarm, Alarms, alarms_where
from jaxsparse.sparsity.fit import MomentFit
from jaxsparse.sparsity.model import Candidates, kurtosis
from jaxsparse.sparsity.sample import Channels

LEVEL = 1e-3
_TAIL_ORDER = 64  # the highest moment in Markov's bound; half of it for fitted candidates
_FEWEST_EVENTS = 100  # times x's kurtosis: the labels that fix a candidate's far tail
# Neighbours that correlate this much share most of their symbols. Chance gives 128 labels 0.1.
_OVERSAMPLED = 0.55


def before_fit(channels: Channels, x: Law, level: float) -> Alarms:
    """Run the guards that need no fit, and whose faults would ruin one."""
    order = min(_TAIL_ORDER, x.max_order, channels.noise.max_order)
    sizes = series.powers(np.sqrt(channels.signal_variance), order)
    heaviest = extremes.heaviest_series(x, order) * sizes
    return (
        steadiness.line_code(channels, x)
        | steadiness.trend(channels, level)
        | clipping.against_noise(channels, x, level)
        | clipping.against_repeats(channels, x, level)
        | clipping.against_bounds(channels, heaviest)
        | extremes.coarse_rounding(channels, x)
        | extremes.outliers(channels, heaviest, level)
    )


def after_fit(fit: MomentFit, level: float) -> Alarms:
    """Check that the stream is steady, and that some w explains it."""
    channels, x = fit.channels, fit.model.x

    def no_fit(one: Channels, row: int) -> Alarm:
        noise = channels.noises[row]
        if one.noise_variance > 1:
            return too_much_noise(one, noise)
        return Alarm(
            "fit",
            f"No weights explain the labels' moments under x = {x} and noise = {noise} "
            f"(chi-square {fit.misfit[row]:.3g} on {fit.freedom[row]} degrees of freedom). "
            + _remedy(one, noise),
        )

    return (
        alarms_where(channels, fit.misfit > special.chdtri(fit.freedom, level), no_fit)
        | clipping.against_fit(channels, x, fit.fine_variance, level)
        | steadiness.unsteadiness(fit)
    )


def too_much_noise(one: Channels, noise: Law) -> Alarm:
    return Alarm(
        "noise",
        f"The labels' sd is {one.sd:.4g}, less than that of the stated noise ({noise.sd:.4g}). "
        "Check the noise and its units.",
    )


def beyond_candidates(fit: MomentFit, candidates: Candidates, level: float) -> Alarms:
    """Look for labels too extreme for any of the candidates that their channel owns."""
    model, channels = fit.model, fit.channels
    # The far tail of rare events depends on weights that the labels barely fix.
    fixed = (channels.count >= _FEWEST_EVENTS * kurtosis(model.x)) & (not model.rare_events)
    if not fixed.any():
        return {}
    order, candidates = (
        min(_TAIL_ORDER // 2, model.x.max_order, channels.noise.max_order),
        candidates + fit.best,
    )
    heaviest = np.zeros((len(fit), order + 1))
    np.maximum.at(heaviest, candidates.owner, abs(model.signal_series(candidates, order)))
    return extremes.outliers(channels.take(fixed), heaviest[fixed], level)


def _remedy(one: Channels, noise: Law) -> str:
    """Advise only what has not been done already."""
    correlation = np.nansum(one.head[1:] * one.head[:-1]) / max(np.nansum(one.head**2), 1)
    if correlation > _OVERSAMPLED:
        return (
            f"Neighbouring labels are correlated ({correlation:.2f}), as in an oversampled "
            "waveform, where each sampling phase has weights of its own: take one sample per "
            "symbol, always at the same phase."
        )
    causes = "The response may be nonlinear, or a law misstated"
    if isinstance(noise, Recorded):
        return f"{causes}: check the law of x, and that the noise is the same with the signal on."
    if noise.sd_range[0] < noise.sd_range[1]:
        lower = "let the noise sd go lower, " * (noise.sd > 0)
        return f"{causes}: {lower}check the law of x, or give a recording of the noise."
    return f"{causes}: leave the noise unstated, or give a range for its sd or a recording of it."
