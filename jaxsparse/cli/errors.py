"""Bad input or a lack of memory ends any command with one line and the status 2."""

import contextlib
import re
import shlex
from collections.abc import Iterator
from typing import Any

import typer
from typer.core import TyperGroup

from jaxsparse.names import spelling_options
from jaxsparse.printing import printable

_BAD_INPUT = (ValueError, TypeError, OSError, EOFError, OverflowError, ModuleNotFoundError)
_EXHAUSTED = "RESOURCE_EXHAUSTED|Out of memory"


class OneLineErrors(TyperGroup):
    """Reports usage errors and the library's refusals alike."""

    def make_context(self, *arguments: Any, **settings: Any) -> Any:
        with _reported():
            return super().make_context(*arguments, **settings)

    def invoke(self, context: Any) -> object:
        with _reported(), spelling_options(_flag):
            return super().invoke(context)


def _flag(name: str, value: object) -> str:
    flag = f"--{'no-' * (value is False)}{name.replace('_', '-')}"
    return flag if value is None or isinstance(value, bool) else f"{flag} {shlex.quote(str(value))}"


@contextlib.contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader has seen enough, as `head` does; Typer ends quietly
        raise
    except Exception as error:
        if not (isinstance(error, (typer.TyperException, *_BAD_INPUT)) or _is_out_of_memory(error)):
            raise
        line = printable(" ".join(_message(error).splitlines()))
        typer.echo(f"jaxsparse: {line}", err=True)
        raise typer.Exit(2) from error


def _is_out_of_memory(error: BaseException) -> bool:
    """XLA has one type for all its errors, and gives their status in words."""
    from_xla = isinstance(error, RuntimeError) and re.search(_EXHAUSTED, str(error))
    return isinstance(error, MemoryError) or bool(from_xla)


def _message(error: BaseException) -> str:
    if _is_out_of_memory(error):
        cause = "".join(f" ({line})" for line in str(error).splitlines()[:1])
        return f"out of memory{cause}: read fewer columns at a time, or free some memory"
    if isinstance(error, typer.TyperException):
        return error.format_message()
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
