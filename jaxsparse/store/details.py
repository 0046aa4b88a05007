"""`Provenance` as the details of an archive, for sums and bit counts alike."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from jaxsparse.sums.provenance import Provenance


def to_details(known: Provenance) -> dict[str, object]:
    """Return all but the record of what was read, in JSON's types."""
    return {
        "names": known.names,
        "columns": known.columns,
        "units": known.units,
        "origins": known.origins,
        "bounds": known.bounds and [end if math.isfinite(end) else None for end in known.bounds],
        "precision": known.precision,
    }


def from_details(details: Mapping[str, Any]) -> Provenance:
    """Undo `to_details`. What a file does not say is unknown."""
    if bounds := details.get("bounds"):
        low, high = bounds
        bounds = -math.inf if low is None else float(low), math.inf if high is None else float(high)
    return Provenance(
        names=_strings(details.get("names", details.get("channel_names"))),  # as version 1 has it
        columns=_strings(details.get("columns")),
        units=_strings(details.get("units")),
        origins=_strings(details.get("origins")) or (),
        bounds=bounds,
        precision="float64" if details.get("precision") == "float64" else None,
    )


def _strings(values: Iterable[object] | None) -> tuple[str, ...] | None:
    return None if values is None else tuple(map(str, values))
