"""Options that several commands share.

A group of options is a function whose parameters are the options. `takes` gives a command those
options in place of one of its own parameters, which receives what the function returns:

    @takes(read=reading)
    def command(files: Files, read: "ReadKeywords", as_json: Json = False) -> None: ...
"""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

if TYPE_CHECKING:
    from jaxsparse.sources import ReadKeywords
    from jaxsparse.stream.keywords import PassKeywords

Files = Annotated[
    list[str],
    Argument(metavar="FILE", help="Files or patterns, read in order; - is standard input."),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Force = Annotated[bool, Option("--force", help="Replace the output file, whatever it holds.")]
MOST_NUMBERS = 10**6


def takes(**groups: Callable[..., object]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace each named parameter of a command with a group of options."""
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**given: object) -> None:
            values = {
                name: group(**{option: given.pop(option) for option in members[name]})
                for name, group in groups.items()
            }
            command(**given, **values)

        parameters = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for parameter in (members[name].values() if name in members else [own])
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def reading(
    column: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A table's column, or the array of an .npz, HDF5 or MATLAB file: a name, a "
            "position from 1, or a pattern such as 'ch*'. Repeat it for several; '!NAME' leaves "
            "one out.",
        ),
    ] = None,
    dtype: Annotated[
        str | None, Option(metavar="TYPE", help="Raw binary: the type, such as float32 or '>i2'.")
    ] = None,
    channels: Annotated[
        int | None, Option(metavar="N", help="Raw binary: the number of interleaved channels.")
    ] = None,
    offset: Annotated[
        int | None, Option(metavar="BYTES", help="Raw binary: the size of the header.")
    ] = None,
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="Text: the decimal mark, . or ,")
    ] = None,
    delimiter: Annotated[
        str | None, Option(metavar="CHAR", help="Text: the character between cells, or 'tab'.")
    ] = None,
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Text: whether columns have names.")
    ] = None,
    skip_rows: Annotated[
        int | None, Option(metavar="N", help="Text: the number of lines above the table.")
    ] = None,
    format: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="npy, npz, raw, parquet, hdf5, mat, wav or text, if the file does not show it.",
        ),
    ] = None,
) -> "ReadKeywords":
    """Return the fields of `ReadOptions` that were given."""
    given = {name: value for name, value in locals().items() if value is not None}
    if column is not None and len(column) == 1:
        given["column"] = column[0]
    return cast("ReadKeywords", given)


def classing(
    by: Annotated[
        str | None,
        Option(
            metavar="COLUMN_OR_FILE",
            help="Split the rows by their class, a whole number from 0: a column or an array of "
            "the labels' file, another file, or FILE:NAME.",
        ),
    ] = None,
    classes: Annotated[
        int | None,
        Option(metavar="N", help="The number of classes. Default: one more than the greatest."),
    ] = None,
) -> "PassKeywords":
    """Return the keywords of `accumulate` for classes that were given."""
    given = {"by": by, "classes": classes}
    return cast("PassKeywords", {name: value for name, value in given.items() if value is not None})


def numbers(option: str, text: str) -> list[float]:
    """Read a list such as "0.8,0.6,0.01x100", where x100 repeats a number."""
    values: list[float] = []
    try:
        for word in text.split(","):
            value, _, times = word.lower().partition("x")
            if not 0 < (repeats := int(times or 1)) <= MOST_NUMBERS - len(values):
                raise ValueError
            values += [float(value)] * repeats
    except ValueError:
        raise ValueError(
            f"{option} takes up to {MOST_NUMBERS:,} numbers with commas between, "
            f"as in 0.8,0.6 or 1,0.1x20, got {text!r}"
        ) from None
    return values
