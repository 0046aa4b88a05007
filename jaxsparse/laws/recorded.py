"""Noise known from a calibration recording."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from jaxsparse.laws.law import Law, from_standard_moments

_FEWEST_SAMPLES = 100
_ORDER = 32  # the error of a moment takes the moment of twice its order


@dataclass(frozen=True, repr=False, kw_only=True)
class Recorded(Law):
    """The law of a recording, with the sums from which its sampling error is judged."""

    count: int
    state: Any = field(compare=False)  # the recording's PowerSums, unpacked


def from_samples(source: Any, **options: Any) -> Recorded:
    """The noise as recorded with no signal. The recording's own error widens each interval.

    Args:
        source: one channel of noise, in the labels' units: whatever `accumulate` takes.
        **options: passed to `accumulate`.
    """
    # Imported here so that naming a law does not load JAX.
    from jaxsparse.stream.accumulate import accumulate
    from jaxsparse.stream.state import PowerSums, unpack
    from jaxsparse.stream.summary import about_mean

    order = source.order if isinstance(source, PowerSums) else options.pop("order", _ORDER)
    state = unpack(accumulate(source, order, **options))
    if state.shape != ():
        raise ValueError(f"a noise recording must be one channel, got the shape {state.shape}")
    if state.count < _FEWEST_SAMPLES:
        raise ValueError(
            f"a noise recording needs at least {_FEWEST_SAMPLES} samples, got {state.count}"
        )
    mean, groups = about_mean(state)
    moments = groups.sum(axis=0) / state.count
    if moments[2] <= 0:
        raise ValueError(f"the noise recording is constant at {mean:g}; for no noise use zero()")
    sd = float(np.sqrt(moments[2]) * state.scale)
    law = from_standard_moments(
        moments / np.sqrt(moments[2]) ** np.arange(len(moments)),
        name=f"from_samples({state.count:,} samples, sd {sd:.4g})",
        mean=float(mean),
        sd=sd,
        continuous=bool(state.ties.max() < 4),
    )
    known = {each.name: getattr(law, each.name) for each in fields(law)}
    return Recorded(**known, count=state.count, state=state)
