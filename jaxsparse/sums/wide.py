"""Numbers wider than 32 bits, carried in pairs of 32-bit words.

Checkpoint libraries and `device_put` truncate 64-bit leaves, so a state holds only pairs. Traced
code computes on the pairs; the host unpacks them to float64 and int64. Pairs have the operators of
plain arrays, and the functions here take either form, so that the algebra is written once.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxsparse.kernels.power_sums import Array, namespace

LOWEST = float(np.finfo(np.float32).min)  # stands for the maximum of nothing
_LOW_BITS = 24  # leaves room to add 127 low words in an int32
# A disguised zero is a normal float32, as devices flush smaller ones, and odd, so rounding shows.
_ZERO = 2**23 + 1
MAX_COUNT = 2 ** (31 + _LOW_BITS) - 1


class Wide(NamedTuple):
    """The real number high + low: two float32 words, 48 significant bits."""

    high: Array
    low: Array

    @classmethod
    def of(cls, values: Array) -> "Wide":
        if isinstance(values, Count):
            return cls.of(values.high) * 2.0**_LOW_BITS + values.low.astype(np.float32)
        if values.dtype in (np.int32, np.uint32):
            low_bits = values & 0xFF
            return cls.of((values - low_bits).astype(np.float32)) + low_bits.astype(np.float32)
        high = values.astype(np.float32)
        if values.dtype.itemsize < 8:
            return cls(high, namespace(high).zeros_like(high))
        # A GPU would skip a plain round trip through float32, and so lose the low word.
        rounded = lax.reduce_precision(values, 8, 23) if isinstance(values, jax.Array) else high
        return cls(high, (values - rounded).astype(np.float32))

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


class Count(NamedTuple):
    """The whole number high · 2²⁴ + low: two int32 words, exact up to `MAX_COUNT`."""

    high: Array
    low: Array

    @classmethod
    def of(cls, values: Array) -> "Count":
        words = values >> _LOW_BITS, values & (2**_LOW_BITS - 1)
        return cls(words[0].astype(np.int32), words[1].astype(np.int32))

    def __add__(self, other: Array) -> "Count":  # type: ignore[override]
        high, low = other if isinstance(other, Count) else (0, other)
        carried = Count.of(self.low + low)
        return Count(self.high + high + carried.high, carried.low)

    def disguised(self) -> Wide:
        """Return the words' bits as normal float32 numbers, so that they can lie among reals."""
        return Wide(*((word + _ZERO).view(np.float32) for word in self))

    @classmethod
    def revealed(cls, words: Wide) -> "Count":
        """Undo `disguised`."""
        return cls(*(word.view(np.int32) - _ZERO for word in words))

    def __rshift__(self, bits: Array) -> Array:
        """Return the low 32 bits of the quotient by 2^bits."""
        up, down = jnp.maximum(_LOW_BITS - bits, 0), jnp.maximum(bits - _LOW_BITS, 0)
        return (self.high << up >> down) + (self.low >> (_LOW_BITS - up))


def as_words(*fields: Array) -> Wide:
    """Join real numbers and whole ones, which are disguised, along axis 0."""
    if not isinstance(fields[0], np.ndarray):
        pairs = (field if is_pair(field) else Wide.of(field) for field in fields)
        return concatenate(*(p.disguised() if isinstance(p, Count) else p for p in pairs))
    # With no temporary, as fresh memory costs the host more than the arithmetic does.
    words, start = np.empty((2, sum(map(len, fields)), *fields[0].shape[1:]), np.float32), 0
    for field in fields:
        own, start = words[:, start : start + len(field)], start + len(field)
        if field.dtype.kind == "f":
            own[0] = field
            np.subtract(field, own[0], out=own[1])
        else:
            own = own.view(np.int32)
            np.right_shift(field, _LOW_BITS, out=own[0])
            own[1] = field
            own[1] &= 2**_LOW_BITS - 1
            own += _ZERO
    return Wide(*words)


def is_pair(value: object) -> bool:
    return isinstance(value, Wide | Count)


def each(function: Callable[..., Array], *values: Array) -> Array:
    """Apply a function that only moves or picks entries, to each word if these are pairs."""
    return type(values[0])(*map(function, *values)) if is_pair(values[0]) else function(*values)


def take(value: Array, index: Any) -> Array:
    return each(lambda word: word[index], value)


def concatenate(*values: Array, axis: int = 0) -> Array:
    return each(lambda *words: namespace(words[0]).concatenate(words, axis), *values)


def choose(condition: Array, a: Array, b: Array) -> Array:
    """Return `a` where the condition holds, and `b` elsewhere. `b` may be a Python float."""
    if isinstance(a, Wide) and isinstance(b, float):
        b = Wide(b, 0.0)
    return each(functools.partial(namespace(condition).where, condition), a, b)


def stacked_or_lowest(*rows: tuple[Array, Array], axis: int = 0) -> Array:
    """Stack the values of pairs (condition, value), with LOWEST wherever the condition fails."""
    condition, value = rows[0]
    if not isinstance(condition, np.ndarray):
        return each(lambda *own: jnp.stack(own, axis), *(choose(*row, LOWEST) for row in rows))
    shape = *condition.shape[:axis], len(rows), *condition.shape[axis:]
    table = np.full(shape, LOWEST, value.dtype)
    for own, (condition, value) in zip(table.swapaxes(0, axis), rows, strict=True):
        np.copyto(own, value, where=condition)
    return table


def rough(value: Array, real: Any = np.float32) -> Array:
    """Return plain floats: the high word of a `Wide`, a `Count` as `real`, else float64."""
    if isinstance(value, Count):
        return value.high.astype(real) * 2.0**_LOW_BITS + value.low.astype(real)
    if isinstance(value, Wide):
        return value.high
    return value if value.dtype.kind == "f" else value.astype(np.float64)


def whole(count: Count) -> Array:
    return (count.high.astype(np.int64) << _LOW_BITS) + count.low.astype(np.int64)


def as_real(values: Array, like: Array) -> Array:
    """Return plain values or a `Count` in the form of the real number `like`."""
    return (
        Wide.of(values) if isinstance(like, Wide) else rough(values, np.float64).astype(np.float64)
    )


def greater(a: Array, b: Array) -> Array:
    if not isinstance(a, Wide):
        return namespace(a).maximum(a, b)
    return choose((a.high > b.high) | ((a.high == b.high) & (a.low >= b.low)), a, b)


def bit_length(count: Array) -> Array:
    """Return the number of binary digits; 0 for a negative count."""
    if not isinstance(count, Count):
        return max(int(count), 0).bit_length()
    digits = jnp.where(count.high > 0, _LOW_BITS - lax.clz(count.high), -lax.clz(count.low)) + 32
    return jnp.where(count.high < 0, 0, digits)


def multiples(count: int, bits: Array) -> Array:
    """Return the first few multiples of 2^bits: as a `Count` if `bits` is traced."""
    if not isinstance(bits, jax.Array):
        return np.arange(count) << bits
    steps, above = jnp.arange(count, dtype=np.int32), jnp.maximum(bits - _LOW_BITS, 0)
    low = Count.of(steps << (bits - above))
    return Count(low.high << above, low.low)
