"""Turn paths and patterns into a list of files, in a fixed order and with none left out."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

STDIN = "-"
_WILDCARD = re.compile(r"[*?[]")


def expand_paths(patterns: Iterable[str | os.PathLike[str]]) -> list[str]:
    """List the files that `patterns` name, each pattern's matches in natural order.

    Raises an error for a pattern without a match, a folder that cannot be listed, and a file
    that is named twice, whose labels would pass for independent ones.
    """
    files: dict[object, str] = {}
    for given in patterns:
        pattern = os.fspath(given)
        for path in [STDIN] if pattern == STDIN else _matches(pattern):
            identity = path if path == STDIN else os.path.realpath(path)
            if identity in files:
                raise ValueError(
                    f"{path!r} is given twice (first as {files[identity]!r}), "
                    "which would count its labels twice: name each file once"
                )
            files[identity] = path
    return list(files.values())


def _matches(pattern: str) -> list[str]:
    path = Path(os.path.expanduser(pattern))  # noqa: PTH111  (Path's raises on "~$book.csv")
    if os.path.lexists(path) or not _WILDCARD.search(pattern):
        found = [path]
    else:
        found = sorted(_walk(Path(), path.parts), key=_natural_order)
        if "**" in path.parts:  # the folders' contents are matches themselves
            found = [match for match in found if not match.is_dir()]
    if not found:
        raise FileNotFoundError(f"no file matches {pattern!r}")
    for match in found:
        if match.is_dir():
            raise IsADirectoryError(
                f"{str(match)!r} is a folder: name its files, as in {str(match / '*.npy')!r}"
            )
        if not match.exists():
            raise FileNotFoundError(f"no such file: {str(match)!r}")
    return [os.path.join(os.curdir, m) if str(m) == STDIN else str(m) for m in found]  # noqa: PTH118


def _walk(base: Path, parts: tuple[str, ...]) -> Iterator[Path]:
    # glob.glob would skip unreadable folders in silence, and take a folder "run[1]" for "run1".
    if not parts:
        yield base
    elif base.is_dir():
        part, rest = parts[0], parts[1:]
        if part == "**":
            yield from _walk(base, rest or ("*",))
            for child in base.iterdir():
                if not _is_hidden(child):
                    yield from _walk(child, parts)
        elif (base / part).is_symlink() or (base / part).exists():
            yield from _walk(base / part, rest)
        elif _WILDCARD.search(part):
            for child in base.iterdir():
                if _fits(child, part):
                    yield from _walk(child, rest)


def _is_hidden(path: Path) -> bool:
    """Also Spark's unfinished and spare parts, such as _temporary/ and _SUCCESS."""
    marked = path.name.startswith("_") and "=" not in path.name  # _day=1/ is a partition
    return path.name[0] == "." or (marked and (path.is_dir() or path.suffix in ("", ".parquet")))


def _fits(path: Path, pattern: str) -> bool:
    """Match as a shell does, but let "*.csv" take "B.CSV" too."""
    if _is_hidden(path) and path.name[0] != pattern[0]:
        return False
    spellings = (path.name, path.stem + path.suffix.lower(), path.stem + path.suffix.upper())
    return any(fnmatch.fnmatchcase(name, pattern) for name in spellings)


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", str(path))
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)], str(path)
