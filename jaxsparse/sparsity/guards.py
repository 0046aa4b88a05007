"""Checks of the model's assumptions. A guard that fires makes the verdict `misfit`.

Each takes `level`, about the chance that it fires on labels that do follow the model.
"""

import numpy as np
from scipy import special

from jaxsparse.laws import Law
from jaxsparse.sparsity import extremes, steadiness
from jaxsparse.sparsity.alarm import Alarm
from jaxsparse.sparsity.fit import Fit
from jaxsparse.sparsity.model import Candidates, Model, kurtosis
from jaxsparse.sparsity.sample import Sample

_TAIL_ORDER = 64


def before_fit(model: Model, sample: Sample, level: float) -> Alarm | None:
    """Run the guards that need no fit, and whose faults would ruin one."""
    order = min(_TAIL_ORDER, model.x.max_order, model.noise.max_order)
    signal = extremes.heaviest_series(model.x, order) * max(1 - model.noise_variance, 0) ** (
        np.arange(order + 1) / 2
    )
    return (
        extremes.outliers(model, sample, signal, level)
        or extremes.coarse_rounding(model, sample)
        or extremes.clipping(model, sample, level)
        or steadiness.trend(model, sample, level)
    )


def after_fit(fit: Fit, level: float) -> Alarm | None:
    """Check that the stream is steady, and that some w explains it."""
    model, sample = fit.model, fit.sample
    if alarm := steadiness.unsteadiness(fit):
        return alarm
    if fit.misfit <= special.chdtri(fit.freedom, level):
        return None
    if model.noise_variance > 1:
        return too_much_noise(model.noise, sample)
    return Alarm(
        "fit",
        f"No weights explain the labels' moments under x = {model.x} and noise = {model.noise} "
        f"(chi-square {fit.misfit:.3g} on {fit.freedom} degrees of freedom). The response may be "
        "nonlinear, or a law misstated: try a range for the noise sd, or a recording of the noise.",
    )


def too_much_noise(noise: Law, sample: Sample) -> Alarm:
    return Alarm(
        "noise",
        f"The labels' sd is {sample.sd:.4g}, less than that of the stated noise ({noise.sd:.4g}). "
        "Check the noise and its units.",
    )


def beyond_candidates(fit: Fit, batch: Candidates, level: float) -> Alarm | None:
    """Look for labels too extreme for any of these candidates."""
    # The far tail of rare events depends on weights that the labels barely fix.
    if fit.model.rare_events or fit.sample.count < 100 * kurtosis(fit.model.x):
        return None
    batch += fit.best
    order = min(_TAIL_ORDER // 2, fit.model.x.max_order, fit.model.noise.max_order)
    signals = [fit.model.signal_series(batch.pick(i), order) for i in range(len(batch.signs))]
    return extremes.outliers(fit.model, fit.sample, np.abs(signals).max(axis=0), level)
