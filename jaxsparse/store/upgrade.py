"""Bringing sums in an optimizer's checkpoint from format version 1 to today's pytree."""

from collections.abc import Mapping
from typing import TypeVar, overload

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxsparse.store.power_sums import from_version_1
from jaxsparse.sums import wide
from jaxsparse.sums.state import Tree, pack

_REALS = "centre", "sums", "peaks"
_COUNTS = "tallies", "first_invalid", "seen"
_PLAIN = "scale", "rounding", "level"
Like = TypeVar("Like")


@overload
def upgrade(restored: object, like: None = None) -> Tree: ...
@overload
def upgrade(restored: object, like: Like) -> Like: ...
def upgrade(restored: object, like: Tree = None) -> Tree:
    """Return a restored checkpoint with all power sums of jaxsparse 0.1 in today's layout.

    Args:
        restored: nested dicts and lists, as a checkpoint library gives them without a target.
        like: a pytree of the structure to return, such as `optimizer.init(params)`. Without it
            the result is nested dicts and lists too. A current checkpoint passes unchanged.
    """
    upgraded = _upgraded(restored)
    if like is None:
        return upgraded

    def found(path: jax.tree_util.KeyPath, leaf: ArrayLike) -> Tree:
        node = upgraded
        for key in (jax.tree_util.keystr((key,), simple=True) for key in path):
            keys = (
                node
                if isinstance(node, Mapping)
                else range(len(node) if isinstance(node, list) else 0)
            )
            if not (matching := [each for each in keys if str(each) == key]):
                raise ValueError(f"the checkpoint has nothing at {jax.tree_util.keystr(path)}")
            node = node[matching[0]]
        if np.shape(node) != np.shape(leaf):
            raise ValueError(
                f"the checkpoint has the shape {np.shape(node)} at {jax.tree_util.keystr(path)}, "
                f"expected {np.shape(leaf)}"
            )
        return node

    return jax.tree.map_with_path(found, like)


def _upgraded(node: object) -> Tree:
    if isinstance(node, list | tuple):
        return [_upgraded(child) for child in node]
    if not isinstance(node, Mapping):
        return node
    if set(node) != {*_REALS, *_COUNTS, *_PLAIN, "ties"}:
        return {key: _upgraded(child) for key, child in node.items()}
    words = {
        name: [np.asarray(node[name][word]) for word in ("high", "low")]
        for name in _REALS + _COUNTS
    }
    arrays = {name: np.asarray(np.sum(words[name], axis=0, dtype=np.float64)) for name in _REALS}
    arrays |= {name: wide.whole(wide.Count(*words[name])) for name in _COUNTS}
    arrays |= {name: np.asarray(node[name], np.float64) for name in _PLAIN}
    return pack(from_version_1(arrays))._asdict()
