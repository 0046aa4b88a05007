"""`BitCounts` as they are stored. See docs/file-format.md."""

from jaxsparse.store.archive import Archive, refusing_damage
from jaxsparse.store.details import from_details, to_details
from jaxsparse.store.output import PathLike

from .counts import BitCounts
from .origins import identified

KIND = "bit counts"


def to_archive(counts: BitCounts) -> Archive:
    details = {"count": counts.count, **to_details(identified(counts).provenance)}
    return Archive(KIND, {"bucket_ones": counts.bucket_ones}, details)


def from_archive(archive: Archive, name: PathLike) -> BitCounts:
    """Undo `to_archive`. Messages call the file `name`."""
    with refusing_damage(name):
        count, known = archive.details["count"], from_details(archive.details)
        return identified(BitCounts(count, archive.arrays["bucket_ones"], known.names, known))
