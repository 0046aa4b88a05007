"""Noise known from a calibration recording."""

from dataclasses import dataclass, field, fields
from typing import Any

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
    from jaxsparse.sparsity.sample import Sample
    from jaxsparse.stream.accumulate import accumulate
    from jaxsparse.sums.state import PowerSums, unpack

    order = source.order if isinstance(source, PowerSums) else options.pop("order", _ORDER)
    state = unpack(accumulate(source, order, **options))
    if state.shape != ():
        raise ValueError(f"a noise recording must be one channel, got the shape {state.shape}")
    sample = Sample.of(state)
    count, mean, sd = sample.count, sample.mean, sample.sd
    if count < _FEWEST_SAMPLES:
        raise ValueError(f"a noise recording needs at least {_FEWEST_SAMPLES} samples, got {count}")
    if sd == 0:
        raise ValueError(f"the noise recording is constant at {mean:g}; for no noise use zero()")
    law = from_standard_moments(
        sample.moments,
        name=f"from_samples({count:,} samples, sd {sd:.4g})",
        mean=float(mean),
        sd=sd,
        continuous=bool(sample.ties.max() < 4),
    )
    known = {each.name: getattr(law, each.name) for each in fields(law)}
    return Recorded(**known, count=count, state=state)
