"""Printing results, for people or as strict JSON."""

import dataclasses
import enum
import json
import math
from collections.abc import Mapping
from typing import Any

from jaxsparse.printing import reading_lines
from jaxsparse.reading import Reading


def show(result: object, as_json: bool) -> None:
    """Print a result as it prints itself, or its fields under their Python names."""
    print(json.dumps(plain(result), allow_nan=False) if as_json else result)


def show_with_noise(result: object, as_json: bool, noise: Reading | None) -> None:
    """`show`, and say what was read of a recording of the noise."""
    if noise and as_json:
        result = plain(result) | {"noise_reading": noise}
    elif not as_json:
        result = "\n".join([str(result), *reading_lines(noise)])
    show(result, as_json)


def plain(value: object) -> Any:
    """Return `value` in JSON's types. NaN and infinity, which JSON lacks, become null.

    Of a dataclass, fields that are private or hidden from its repr are left out.
    """
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if dataclasses.is_dataclass(value):
        shown = (f.name for f in dataclasses.fields(value) if f.repr and f.name[0] != "_")
        return {name: plain(getattr(value, name)) for name in shown}
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, Mapping):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    return plain(value.tolist()) if hasattr(value, "tolist") else value
