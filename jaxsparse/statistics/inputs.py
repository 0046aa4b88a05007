"""From what `describe` and `ttest` are given to lean sums."""

from collections.abc import Mapping, Sequence
from typing import cast

import jax
import numpy as np

from jaxsparse.kernels.power_sums import Array
from jaxsparse.sources import SourceLike
from jaxsparse.statistics import trees
from jaxsparse.stream.keywords import PassKeywords
from jaxsparse.sums import classes
from jaxsparse.sums.screening import NanPolicy
from jaxsparse.sums.state import PowerSums, init, is_traced
from jaxsparse.sums.update import as_rows, update


def lean_sums(
    source: SourceLike, order: int, nan_policy: NanPolicy, options: PassKeywords
) -> PowerSums:
    """Sum labels up to `order`: by default, all the columns of a table. Sums keep their order."""
    from jaxsparse.stream.accumulate import accumulate  # a training loop never loads the readers
    from jaxsparse.stream.labels import Labels

    if fixed := [name for name in ("order", "groups") if name in options]:
        raise TypeError(f"{fixed[0]} does not apply here: it is an argument of accumulate")
    if isinstance(source, PowerSums) and not options:
        return source
    if Labels(source).is_summed:
        return accumulate(source, groups=1, nan_policy=nan_policy, **options)
    options = {"all_columns": True, **options}
    return accumulate(source, order, 1, nan_policy=nan_policy, **options)


def traced_sums(labels: object, order: int, options: PassKeywords) -> PowerSums:
    if others := [name for name in options if name not in ("where", "bounds", "by", "classes")]:
        raise TypeError(
            f"under a trace, describe takes no {others[0]}: only where, bounds, by and classes"
        )
    by, count = cast(Array, options.get("by")), options.get("classes")
    if not isinstance(labels, jax.Array | np.ndarray):
        raise TypeError(
            f"under a trace the source must be one array or sums, got {type(labels).__name__}: "
            "for a pytree of arrays, use jax.tree.map"
        )
    if (by is None) != (count is None):
        raise ValueError("under a trace, by and classes go together, as they fix the shape")
    shape = labels.shape[1:] if count is None else (count, *labels.shape[1:])
    blank = init(order, shape, groups=1)
    return update(blank, labels, where=options.get("where"), bounds=options.get("bounds"), by=by)


def is_under_trace(*given: object) -> bool:
    kinds = jax.Array, PowerSums
    return is_traced(
        [leaf for each in given for leaf in trees.leaves_of(each) if isinstance(leaf, kinds)]
    )


def along(
    axis: int | Sequence[int] | None, labels: object, options: PassKeywords
) -> tuple[np.ndarray | jax.Array, PassKeywords]:
    """Return an array with these axes merged into the first, and its options to match."""
    if isinstance(labels, list) and not isinstance(next(iter(labels), ""), str | PowerSums):
        labels = np.asanyarray(labels)
    if not isinstance(labels, jax.Array | np.ndarray):
        raise TypeError(
            f"axis is for arrays, got {type(labels).__name__}, whose first axis counts the labels"
        )
    axes = np.lib.array_utils.normalize_axis_tuple(
        range(labels.ndim) if axis is None else axis, labels.ndim
    )
    shape = tuple(size for place, size in enumerate(labels.shape) if place not in axes)
    rows, where = as_rows(labels, options.get("where"), axis, shape)
    if (by := options.get("by")) is not None:
        ids = by if isinstance(by, jax.Array) else np.asanyarray(by)
        options = options | {"by": classes.as_rows(ids, labels.shape, axis)}
    return rows, options if where is None else options | {"where": where}


def refuse_options(options: Mapping[str, object]) -> None:
    """Refuse options for reading labels, where there are only sums."""
    if given := [name for name, value in options.items() if value is not None]:
        raise TypeError(f"{given[0]} cannot be applied to sums, which no longer hold the labels")
