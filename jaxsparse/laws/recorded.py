"""Noise known from a calibration recording."""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Unpack

import numpy as np

from jaxsparse.laws.law import Law, from_standard_moments

if TYPE_CHECKING:
    from jaxsparse.sources import SourceLike
    from jaxsparse.stream.keywords import AccumulateKeywords
    from jaxsparse.sums.state import PowerSums

_FEWEST_SAMPLES = 100
_ORDER = 32  # the error of a moment takes the moment of twice its order
MANY_TIES = 4  # groups that share an extreme: the labels repeat


@dataclass(frozen=True, repr=False, kw_only=True)
class Recorded(Law):
    """The law of a recording, with the sums from which its sampling error is judged."""

    count: int
    sums: "PowerSums" = field(compare=False)


def from_samples(source: "SourceLike", **options: "Unpack[AccumulateKeywords]") -> Recorded:
    """The noise as recorded with no signal. The recording's own error widens each interval.

    Args:
        source: one channel of noise, in the labels' units: whatever `accumulate` takes.
        **options: passed to `accumulate`.
    """
    # Imported here so that naming a law does not load JAX.
    from jaxsparse.stream.accumulate import accumulate
    from jaxsparse.sums import summary, traits
    from jaxsparse.sums.state import GROUPS, PowerSums, unpack

    options.setdefault("order", None if isinstance(source, PowerSums) else _ORDER)
    sums = accumulate(source, **options)
    if sums.shape != ():
        raise ValueError(f"a noise recording must be one channel, got the shape {sums.shape}")
    if sums.groups < GROUPS:
        raise ValueError(f"a noise recording needs all {GROUPS} groups, got groups={sums.groups}")
    state = unpack(sums)
    mean, moments = summary.scaled_moments(state, omit=True)
    count, spread = sums.count, np.sqrt(moments[2])
    sd = float(spread * state.scale)
    if count < _FEWEST_SAMPLES:
        raise ValueError(f"a noise recording needs at least {_FEWEST_SAMPLES} samples, got {count}")
    if sd == 0:
        raise ValueError(f"the noise recording is constant at {mean:g}; for no noise use zero()")
    law = from_standard_moments(
        moments / spread ** np.arange(len(moments)),
        name=f"from_samples({count:,} samples, sd {sd:.4g})",
        mean=float(mean),
        sd=sd,
        continuous=bool(traits.ties(state).max() < MANY_TIES),
    )
    known = {each.name: getattr(law, each.name) for each in fields(law)}
    return Recorded(**known, count=int(count), sums=sums)
