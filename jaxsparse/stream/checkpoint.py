"""Saving a long pass now and then, so that it can be resumed."""

import time
from pathlib import Path

from jaxsparse.sources import Source
from jaxsparse.store import archive, power_sums
from jaxsparse.store.output import PathLike, remove_drafts
from jaxsparse.sums.state import PowerSums

KIND = "a checkpoint"
_VERSION_1 = {"groups": 64}  # its other new settings were all None


class Checkpoint:
    """The file that holds the sums of the rows read so far, and what they were read from."""

    def __init__(
        self, path: PathLike, seconds: float, stream: Source, settings: dict[str, object]
    ) -> None:
        if not (isinstance(seconds, int | float) and seconds >= 0):
            raise ValueError(f"checkpoint_seconds must be a number of at least 0, got {seconds!r}")
        fingerprint = stream.fingerprint()
        if fingerprint is None:
            raise ValueError(
                f"cannot checkpoint {stream.name}: nothing would show that a pipe or an iterator "
                "gives the same labels again. Read files, or save the sums of each piece and merge"
            )
        self._path, self._seconds = path, seconds
        self._due = 0.0  # the first is written at once, so that a bad path shows early
        self._settings = {"input": fingerprint, **settings}

    def resume(self) -> tuple[PowerSums, list[str]] | None:
        """Return the sums to continue from, if there are any, and the origin of each file."""
        remove_drafts(self._path)
        if not Path(self._path).exists():
            return None
        contents = archive.read(self._path, KIND)
        for name, now in self._settings.items():
            if (then := contents.details.get(name, _VERSION_1.get(name))) != now:
                cause = (
                    "the input or its reading options have changed since it was written"
                    if name == "input"
                    else f"it was written with {name} {then}, and this run has {now}"
                )
                raise ValueError(f"cannot resume {self._path}: {cause}; delete it to start again")
        known = {"precision": contents.details.get("summed_in")}
        sums = power_sums.from_archive(contents._replace(details=known), self._path)
        return sums, contents.details.get("file_origins", [])

    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, sums: PowerSums, files: list[tuple[str, str]]) -> None:
        contents = power_sums.to_archive(sums)
        details = {**self._settings, "summed_in": sums.provenance.precision}
        details["file_origins"] = [origin for _, origin in files]
        archive.write(self._path, contents._replace(kind=KIND, details=details))
        self._due = time.monotonic() + self._seconds
