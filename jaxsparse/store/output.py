"""The one writer of files: atomic, and never over something of another kind."""

import contextlib
import dataclasses
import json
import os
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from jaxsparse import stopping
from jaxsparse.names import option

PathLike = str | os.PathLike[str]
HEADER = "jaxsparse.json"  # the first member of an archive
PICTURE = "a picture drawn by jaxsparse"  # a kind, and the mark in such a file's metadata
_LARGEST_PICTURE = 2**26


@dataclasses.dataclass(frozen=True)
class Output:
    """A file to be written. It may replace an empty file or one of its kind; with `force`, any.

    The kind is None for plain numbers, which cannot be told from a user's data.
    """

    path: PathLike
    kind: str | None
    force: bool = False

    def check(self) -> None:
        """Refuse a place that cannot or must not be written. Call it before any long work."""
        path, target = self.path, Path(self.path).resolve()
        if path == "-" or (target.exists() and not target.is_file()):
            raise ValueError(f"cannot write to {path}: expected the name of an ordinary file")
        if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
            error = PermissionError if target.parent.is_dir() else FileNotFoundError
            raise error(f"cannot write to {path}: its folder is missing or read-only")
        if self.force or not (target.exists() and target.stat().st_size):
            return
        if (found := _kind_of(target)) is None or found != self.kind:
            held = f" and holds {found}" if found else f" and does not hold {self.kind}"
            raise FileExistsError(
                f"{path} exists{held if found or self.kind else ''}: "
                f"choose another name, or replace it with {option('force', True)}"
            )

    @contextlib.contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Open a draft that takes the file's place only once it is whole and on the disk."""
        self.check()
        target = Path(self.path).resolve()
        draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.draft")
        with stopping.on_stop(draft.unlink):
            try:
                with draft.open("xb") as file:
                    if target.exists():  # a private file stays private
                        shutil.copymode(target, draft)
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                self.check()  # something may have come there meanwhile
                draft.replace(target)
            except OSError as error:
                if error.errno is not None and error.filename in (None, str(draft)):
                    error.filename, error.filename2 = os.fspath(self.path), None
                raise
            finally:
                with contextlib.suppress(OSError):
                    draft.unlink()


def remove_drafts(path: PathLike) -> None:
    """Delete the drafts of `path` that killed processes left behind."""
    target = Path(path).resolve()
    for entry in target.parent.glob(".*.draft"):
        if entry.name.rsplit(".", 2)[0] == f".{target.name}":
            entry.unlink(missing_ok=True)


def _kind_of(path: Path) -> str | None:
    """Return what jaxsparse wrote there, or None if the file is anything else or damaged."""
    with (
        contextlib.suppress(zipfile.BadZipFile, LookupError, RuntimeError, TypeError, ValueError),
        zipfile.ZipFile(path) as members,
    ):
        return str(json.loads(members.read(HEADER))["kind"])
    if path.stat().st_size <= _LARGEST_PICTURE and PICTURE.encode() in path.read_bytes():
        return PICTURE
    return None
