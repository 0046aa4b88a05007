"""The `jaxsparse` command. See docs/commands.md."""

import atexit
import gc
import sys

from jaxsparse import stopping

_FULL_COLLECTION_EVERY = 1000  # collections of the middle generation


def main() -> None:
    """Run the command line."""
    stopping.exit_on_signals()  # before anything slow is imported
    # Full collections over JAX's modules, while they load and at exit, cost a quarter of a short
    # run and free nothing. Young objects are still collected.
    gc.set_threshold(*gc.get_threshold()[:2], _FULL_COLLECTION_EVERY)
    atexit.register(gc.freeze)

    import warnings

    from jaxsparse.cli import kernel_cache
    from jaxsparse.cli.app import app

    def show_warning(message: Warning | str, *_: object, **__: object) -> None:
        if not kernel_cache.mend(str(message)):
            print(f"jaxsparse: warning: {message}", file=sys.stderr)

    kernel_cache.turn_on()
    warnings.showwarning = show_warning
    app(sys.argv[1:] or ["--help"], prog_name="jaxsparse")
