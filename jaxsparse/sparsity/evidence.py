"""From one channel's sums to a fit that has passed the guards, or to the reason there is none."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from jaxsparse.laws import Law
from jaxsparse.sparsity import bounds, guards, steadiness
from jaxsparse.sparsity.alarm import Alarm
from jaxsparse.sparsity.fit import Fit, trusted_fit
from jaxsparse.sparsity.model import DUST, SLACK, SPARE, Model
from jaxsparse.sparsity.question import check_order, fewest_labels
from jaxsparse.sparsity.sample import Sample

GUARD_LEVEL = 1e-3


class Evidence(NamedTuple):
    """A fit that intervals can be built on, or else an alarm, or else why nothing can be said."""

    fit: Fit | None = None
    alarm: Alarm | None = None
    shortfall: str = ""
    norm: float = np.nan
    norm_interval: tuple[float, float] = (0.0, np.inf)


def weigh(sample: Sample, x: Law, noise: Law, k: int, error: float, share: float = 1) -> Evidence:
    """Fit the sample. `share` is the part of each error level that this look at it may spend."""
    check_order(sample.order)
    if sample.count > 1 and sample.sd == 0:
        return Evidence(shortfall=f"The labels are constant: every one is {sample.mean:.8g}.")
    if sample.count < (fewest := fewest_labels(x, noise)):
        return Evidence(shortfall=f"These laws need {fewest:,} labels, got {sample.count:,}.")
    if noise.sd > 3 * sample.sd:  # this far off, the fit would only overflow
        return Evidence(alarm=guards.too_much_noise(noise, sample))
    model, level = Model(x, noise, sample.sd, k), GUARD_LEVEL * share
    if alarm := guards.before_fit(model, sample, level):
        if alarm.guard == "drift" and steadiness.could_be_memory(sample, last_look=share == 1):
            return Evidence(shortfall=alarm.message)
        return Evidence(alarm=alarm)

    # Whatever else may add variance that is not due to w counts as unknown noise.
    slack = min((noise.sd_range[1] / sample.sd) ** 2 - model.noise_variance, 2)
    slack += sample.grid_step**2 / 12 * model.smooth + sample.precision**2 / 12
    fitted = trusted_fit(model, sample, slack + steadiness.wander(sample))
    if alarm := guards.after_fit(fitted, level):
        return Evidence(alarm=alarm)
    fitted = _with_central_noise(fitted)
    norm, norm_interval = _norm(fitted, error)
    if _noise_alone_fits(fitted, level):
        shortfall = "No signal stands above the noise: w = 0 explains the labels."
        return Evidence(None, None, shortfall, norm, (0.0, norm_interval[1]))
    return Evidence(fitted, None, "", norm, norm_interval)


def _norm(fitted: Fit, error: float) -> tuple[float, tuple[float, float]]:
    """Return ‖w‖ at the fit, and its interval from the variance alone (the paper's Lemma 4.2)."""
    model = fitted.model
    spread = bounds.critical_value(error, fitted.sample.count) * np.linalg.norm(
        np.linalg.inv(fitted.white)[1]
    )
    # The variance's error grows with the variance, so the interval reaches further up than down.
    most = np.exp(spread) - model.noise_variance
    least = np.exp(-spread) - model.noise_variance - fitted.slack_range
    middle = np.clip(model.total @ fitted.best.parameters[0], least, most)
    norm, low, high = np.sqrt(np.maximum([middle, least, most], 0)) * model.sd / model.x.sd
    return float(norm), (float(low), float(high))


def _noise_alone_fits(fitted: Fit, level: float) -> bool:
    model = fitted.model
    nothing = model.candidates(np.zeros((1, model.slots)), fitted.best.signs, 0, fitted.slack_range)
    slack = np.clip(1 - model.noise_variance, 0, fitted.slack_range)
    nothing.parameters[0, [SLACK, SPARE]] = slack, fitted.slack_range - slack
    return bool(fitted.problem().misfit(nothing)[0] - fitted.misfit < chdtri(2, level))


def _with_central_noise(fitted: Fit) -> Fit:
    """Dust and unknown noise are both Gaussian. Of the equal fits, take the one midway."""
    parameters = fitted.found.batch.parameters
    gaussian = parameters[:, DUST] + parameters[:, SLACK]
    slack = np.minimum(gaussian, fitted.slack_range) / 2
    parameters[:, [DUST, SLACK, SPARE]] = np.c_[gaussian - slack, slack, fitted.slack_range - slack]
    return fitted
