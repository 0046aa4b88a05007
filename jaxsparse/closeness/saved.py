"""`BitCounts` as they are stored. See docs/file-format.md."""

from jaxsparse.store.archive import Archive, PathLike, refusing_damage

from .counts import BitCounts

KIND = "bit counts"


def to_archive(counts: BitCounts) -> Archive:
    details = {"count": counts.count, "names": counts.names}
    return Archive(KIND, {"bucket_ones": counts.bucket_ones}, details)


def from_archive(archive: Archive, name: PathLike) -> BitCounts:
    """Undo `to_archive`. Messages call the file `name`."""
    with refusing_damage(name):
        details = archive.details
        return BitCounts(details["count"], archive.arrays["bucket_ones"], details["names"])
