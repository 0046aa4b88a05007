"""Refuse a file that is a copy of another, whose labels would pass for independent ones."""

import collections
import contextlib
import hashlib
from collections.abc import Sequence

from .file import FileSource, naming_damage

_LOOKS = 2**12, 2**16, 2**20, None  # bytes compared in each round; None is all of them
_TELLING_CHANGES = 64  # files with fewer changes of value could be equal by chance


def refuse_copies(parts: Sequence[FileSource]) -> None:
    """Only files that begin alike are read further. A compressed copy counts as a copy."""
    suspects = [part for part in parts if not part.file.is_pipe and len(part.paths) == 1]
    groups = [suspects] if len(suspects) > 1 else []
    for look in _LOOKS:
        alike = collections.defaultdict(list)
        for part in (part for group in groups for part in group):
            alike[_digest(part, look)].append(part)
        groups = [group for group in alike.values() if len(group) > 1]
    for first, second, *_ in groups:
        if _varies(first):
            raise ValueError(
                f"{second.name} is a copy of {first.name}, so its values would be counted twice: "
                "give only one of them"
            )


def _digest(part: FileSource, count: int | None) -> bytes:
    if count is not None:
        return hashlib.sha256(part.file.head(count)).digest()
    with naming_damage(part.name), part.file.open() as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def _varies(part: FileSource) -> bool:
    changes = 0
    with contextlib.closing(part.placed_batches(0)) as batches:
        for batch in batches:
            later, earlier = batch[1:], batch[:-1]
            changes += ((later > earlier) + (later < earlier)).sum() or 0  # NaN is no change
            if changes >= _TELLING_CHANGES:
                return True
    return False
