"""Running a kernel from host code."""

from collections.abc import Callable
from typing import Any

import jax

from jaxsparse import programs


def launch(function: Callable[..., Any], *arrays: Any, **static: Any) -> Any:
    """Return its outputs as NumPy arrays.

    The caller's JAX settings are set aside for the launch alone: between launches, their own code
    may be producing the rows.
    """
    with programs.own_settings():
        return jax.device_get(programs.run(function, *arrays, **static))
