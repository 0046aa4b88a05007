"""Numbers wider than 32 bits, carried in pairs of 32-bit words.

Checkpoint libraries and `device_put` truncate 64-bit leaves, so a state holds only pairs. Traced
code computes on the pairs; the host unpacks them to float64 and int64. Pairs have the operators of
plain arrays, and the functions here take either form, so that the algebra is written once.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

Array = Any  # a JAX or a NumPy array, or a pair of them

LOWEST = float(np.finfo(np.float32).min)  # stands for the maximum of nothing
_LOW_BITS = 24  # leaves room to add 127 low words in an int32
_MANY_CHANNELS = 32  # from here on, `reduceat` is slower than a loop
MAX_COUNT = 2 ** (31 + _LOW_BITS) - 1


class Wide(NamedTuple):
    """The real number high + low: two float32 words, 48 significant bits."""

    high: Array
    low: Array

    @classmethod
    def of(cls, values: Array) -> "Wide":
        if values.dtype in (np.int32, np.uint32):
            low_bits = values & 0xFF
            return cls.of((values - low_bits).astype(np.float32)) + low_bits.astype(np.float32)
        high = values.astype(np.float32)
        if isinstance(values, np.ndarray):  # without temporaries
            return cls(high, np.subtract(values, high, out=np.empty_like(high)))
        return cls(high, (values - high.astype(values.dtype)).astype(np.float32))

    def __add__(self, other: Array) -> "Wide":  # type: ignore[override]
        high, low = other if isinstance(other, Wide) else (other, 0.0)
        total = self.high + high
        taken = total - self.high
        lost = (self.high - (total - taken)) + (high - taken) + (self.low + low)
        rounded = total + lost
        return Wide(rounded, lost - (rounded - total))

    def __sub__(self, other: "Wide") -> Array:
        """Return the difference in float32, accurate even between close values."""
        return (self.high - other.high) + (self.low - other.low)

    def __mul__(self, power_of_two: Array) -> "Wide":  # type: ignore[override]
        return Wide(self.high * power_of_two, self.low * power_of_two)

    def unpack(self) -> np.ndarray:
        return np.asarray(self.high, np.float64) + np.asarray(self.low)


class Count(NamedTuple):
    """The whole number high · 2²⁴ + low: two int32 words, exact up to `MAX_COUNT`."""

    high: Array
    low: Array

    @classmethod
    def of(cls, values: Array) -> "Count":
        words = values >> _LOW_BITS, values & (2**_LOW_BITS - 1)
        return cls(words[0].astype(np.int32), words[1].astype(np.int32))

    def __add__(self, other: "Count") -> "Count":  # type: ignore[override]
        carry, low = Count.of(self.low + other.low)
        return Count(self.high + other.high + carry, low)

    def unpack(self) -> np.ndarray:
        return (np.asarray(self.high, np.int64) << _LOW_BITS) + np.asarray(self.low)


def is_pair(value: object) -> bool:
    return isinstance(value, Wide | Count)


def rough(value: Array) -> Array:
    """Return plain floats: float32 for a pair, float64 on the host."""
    if isinstance(value, Count):
        return value.high.astype(np.float32) * 2.0**_LOW_BITS + value.low.astype(np.float32)
    return value.high if isinstance(value, Wide) else value.astype(np.float64, copy=False)


def take(value: Array, index: Any) -> Array:
    """Return value[index]."""
    return type(value)(*(word[index] for word in value)) if is_pair(value) else value[index]


def choose(condition: Array, a: Array, b: Array) -> Array:
    """Return `a` where the condition holds, and `b` elsewhere."""
    if is_pair(a):
        return type(a)(*(jnp.where(condition, *words) for words in zip(a, b, strict=True)))
    return np.where(condition, a, b)


def slot_sums(values: Array, slots: Array, size: int) -> Array:
    """Add the entries of axis −2 into `size` slots. `slots` must not decrease."""
    if not is_pair(values):
        return _host_slots(np.add, 0, values, slots, size)
    return type(values)(*(_empty(word, size, 0).at[..., slots, :].add(word) for word in values))


def slot_maxima(values: Array, slots: Array, size: int) -> Array:
    """Like `slot_sums`, but keep the greatest entry of each slot."""
    if not is_pair(values):
        return _host_slots(np.maximum, LOWEST, values, slots, size)
    high = _empty(values.high, size, LOWEST).at[..., slots, :].max(values.high)
    contenders = jnp.where(values.high == high[..., slots, :], values.low, LOWEST)
    low = _empty(values.low, size, LOWEST).at[..., slots, :].max(contenders)
    return Wide(high, jnp.where(low == LOWEST, 0, low))


def greatest(values: Array) -> Array:
    """Return the maximum along axis −2."""
    if not is_pair(values):
        return values.max(axis=-2)
    high = values.high.max(axis=-2)
    return Wide(high, jnp.where(values.high == high[..., None, :], values.low, LOWEST).max(axis=-2))


def _empty(like: jax.Array, size: int, fill: float) -> jax.Array:
    return jnp.full((*like.shape[:-2], size, like.shape[-1]), fill, like.dtype)


def _host_slots(op: np.ufunc, fill: float, values: Array, slots: Array, size: int) -> np.ndarray:
    starts = np.flatnonzero(np.concatenate([[True], slots[1:] != slots[:-1]]))
    if len(starts) == len(slots) == size:
        return values
    result = np.full((*values.shape[:-2], size, values.shape[-1]), fill, values.dtype, order="F")
    if values[..., 0, 0].size < _MANY_CHANNELS:
        result[..., slots[starts], :] = op.reduceat(values, starts, axis=-2)
    else:
        for start, stop in zip(starts, [*starts[1:], len(slots)], strict=True):
            op.reduce(values[..., start:stop, :], axis=-2, out=result[..., slots[start], :])
    return result
