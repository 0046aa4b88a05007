"""Open a tester's source, so that its result can say what was read."""

import inspect
from typing import Any

from jaxsparse.sources import Reading
from jaxsparse.stream.accumulate import accumulate
from jaxsparse.stream.labels import Labels


def open_labels(source: object, options: dict[str, Any]) -> tuple[Labels, dict[str, Any]]:
    """Return the source under its reading options, and the options that are `accumulate`'s."""
    if isinstance(source, Labels):
        return source, options
    own = inspect.signature(accumulate).parameters
    labels = Labels(source, **{name: value for name, value in options.items() if name not in own})
    return labels, {name: value for name, value in options.items() if name in own}


def reading_of(labels: Labels | None) -> Reading | None:
    """Return what has been read; None of sums, which hold no labels to read."""
    return None if labels is None or labels.is_summed else labels.stream.reading
