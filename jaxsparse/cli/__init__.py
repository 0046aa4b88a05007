"""The `jaxsparse` command. See docs/commands.md.

Each command is the function `command` of a module here. None imports JAX or NumPy before it runs,
so that help and usage errors come at once.
"""

import atexit
import gc
import importlib
import os
import signal
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from jaxsparse.cli.errors import OneLineErrors

COMMANDS: tuple[str, ...] = (  # one line for each; robust-mean is the module robust_mean
    "demo",
    "test",
    "plan",
    "simulate",
    "accumulate",
    "merge",
    "closeness",
    "count-bits",
    "robust-mean",
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("jaxsparse", version("jaxsparse"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Test a linear model for sparsity from its labels alone."""


app = typer.Typer(
    cls=OneLineErrors,
    callback=_root,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # help is plain text, and loads no Rich
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _name in COMMANDS:
    app.command(_name)(importlib.import_module(f"{__name__}.{_name.replace('-', '_')}").command)


def main() -> None:
    """Run the command line."""
    # Full collections over JAX's modules, while they load and at exit, cost a quarter of a short
    # run and free nothing. Young objects are still collected.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    # Unwind on SIGTERM as on Ctrl-C, so that drafts are deleted and other hosts are told.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    _keep_compiled_kernels()
    warnings.formatwarning = lambda message, *_, **__: f"jaxsparse: warning: {message}\n"
    app(sys.argv[1:] or ["--help"], prog_name="jaxsparse")


def _keep_compiled_kernels() -> None:
    """Turn on JAX's compilation cache, unless the user has set it up or it cannot be written."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        try:
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jaxsparse")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except (OSError, RuntimeError):
            return
        if not os.access(folder, os.W_OK):
            return
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
