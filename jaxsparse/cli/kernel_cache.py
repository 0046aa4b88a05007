"""JAX's cache of compiled programs, which spares each later run its compilations."""

import contextlib
import os
import re
from pathlib import Path

_FOLDER = "JAX_COMPILATION_CACHE_DIR"
_BAD_ENTRY = re.compile(r"Error (?:reading|writing) persistent compilation cache entry for '(\w+)'")


def turn_on() -> None:
    """Use the user's cache folder, unless they have set up another or it cannot be written."""
    if _FOLDER not in os.environ:
        try:
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxsparse")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except (OSError, RuntimeError):
            return
        if not os.access(folder, os.W_OK):
            return
        os.environ[_FOLDER] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def mend(warning: str) -> bool:
    """If JAX warns of a program's entry, delete that program's entries, and say whether it did.

    JAX writes them in place, so a kill or a full disk cuts one short, and it never replaces one.
    """
    if (found := _BAD_ENTRY.match(warning)) and _FOLDER in os.environ:
        with contextlib.suppress(OSError):
            for entry in Path(os.environ[_FOLDER]).glob(f"{found[1]}-*-cache"):
                entry.unlink(missing_ok=True)
            return True
    return False
