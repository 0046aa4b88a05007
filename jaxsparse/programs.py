"""Running the library's own compiled programs, whatever the caller's JAX settings are."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax

KEPT_PROGRAMS = 48  # each holds a few MiB, and JAX by itself would keep thousands


@contextlib.contextmanager
def own_settings(*, x64: bool = False) -> Iterator[None]:
    """Set aside the caller's mesh and debugging guards, which are meant for their own programs."""
    in_mesh = not jax.sharding.get_abstract_mesh().empty
    with (
        jax.enable_x64(x64),
        jax.transfer_guard("allow"),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.set_mesh(None) if in_mesh else contextlib.nullcontext(),
    ):
        yield


def run(function: Callable[..., Any], *arrays: Any, **static: Hashable) -> Any:
    """Call `function(*arrays, **static)` under jit, keeping only the programs used last.

    The CPU gets its widest vectors, which changes no result.
    """
    shapes = tuple((leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(arrays))
    return _program(function, shapes, **static)(*arrays)


@functools.lru_cache(KEPT_PROGRAMS)
def _program(function: Callable[..., Any], shapes: Hashable, **static: Any) -> Callable[..., Any]:
    # JAX frees a program with the function that it was compiled from, so each gets its own.
    def own(*arrays: Any) -> Any:
        return function(*arrays, **static)

    own.__name__ = getattr(function, "__name__", "program")
    return jax.jit(own, compiler_options={"xla_cpu_prefer_vector_width": 512})
