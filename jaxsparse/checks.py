"""Checks of arguments. Each error quotes the value received and says what is expected."""

import importlib
import numbers
from types import ModuleType


def whole_number(name: str, value: object, low: int, high: int | None = None) -> int:
    """Return `value` as an int in [low, high]."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= low and (high is None or number <= high):
            return number
    expected = f"of at least {low}" if high is None else f"from {low} to {high:,}"
    raise ValueError(f"{name} must be a whole number {expected}, got {value!r}")


def fraction(name: str, value: object) -> float:
    """Return `value` as a float strictly between 0 and 1."""
    if isinstance(value, numbers.Real) and 0 < float(value) < 1:
        return float(value)
    raise ValueError(f"{name} must be a number between 0 and 1 (both excluded), got {value!r}")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, which comes with the '{extra}' extra: "
            f'run pip install ".[{extra}]" in the jaxsparse checkout'
        ) from error
