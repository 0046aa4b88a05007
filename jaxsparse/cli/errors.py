"""Bad input ends any command with one line on standard error and the status 2."""

import contextlib
from collections.abc import Iterator
from typing import Any

import typer
from typer.core import TyperGroup

from jaxsparse.printing import printable

_BAD_INPUT = (ValueError, TypeError, OSError, EOFError, OverflowError, ModuleNotFoundError)


class OneLineErrors(TyperGroup):
    """Reports usage errors and the library's refusals alike."""

    def make_context(self, *arguments: Any, **settings: Any) -> Any:
        with _reported():
            return super().make_context(*arguments, **settings)

    def invoke(self, context: Any) -> Any:
        with _reported():
            return super().invoke(context)


@contextlib.contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader has seen enough, as `head` does; Typer ends quietly
        raise
    except (typer.TyperException, *_BAD_INPUT) as error:
        line = printable(" ".join(_message(error).splitlines()))
        typer.echo(f"jaxsparse: {line}", err=True)
        raise typer.Exit(2) from error


def _message(error: BaseException) -> str:
    if isinstance(error, typer.TyperException):
        return error.format_message()
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
