"""`jaxsparse closeness`: compare two streams of binary rows."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from jaxsparse.cli.options import Json, reading, takes
from jaxsparse.cli.output import show

if TYPE_CHECKING:
    from jaxsparse.sources import ReadKeywords

Independent = Annotated[
    bool,
    Option(
        "--independent",
        help="Vouch that the columns are independent. This saves rows and memory, but raises "
        "false alarms if they are not.",
    ),
]
_STREAM = "A file or a quoted pattern, of binary rows or of saved counts; - is standard input."


@takes(read=reading)
def command(
    first: Annotated[str, Argument(metavar="FIRST", help=_STREAM)],
    second: Annotated[str, Argument(metavar="SECOND", help="The same, for the other stream.")],
    *,
    tolerance: Annotated[
        float | None,
        Option(
            metavar="TV",
            help="A total variation distance that does not matter. Without it any significant "
            "difference counts, and 'same' needs a bound within 0.1.",
        ),
    ] = None,
    rate_tolerance: Annotated[
        float | None,
        Option(
            metavar="DIFFERENCE",
            help="Instead, a difference in any one column's rate that does not matter. "
            "It holds for correlated columns too.",
        ),
    ] = None,
    alpha: Annotated[float, Option(metavar="P", help="The false-alarm rate.")] = 0.05,
    independent: Independent = False,
    correction: Annotated[
        str, Option(metavar="NAME", help="How to pick the columns that differ: bh or holm.")
    ] = "bh",
    seed: Annotated[int, Option(metavar="N", help="Seeds the resampling.")] = 0,
    as_json: Json = False,
    read: "ReadKeywords",
) -> None:
    """Test whether two streams of binary rows have the same distribution."""
    if first == second == "-":
        raise ValueError("only one of the two streams can be standard input")
    from jaxsparse.closeness.tester import closeness_test

    result = closeness_test(
        first,
        second,
        tolerance=tolerance,
        rate_tolerance=rate_tolerance,
        alpha=alpha,
        independent=independent,
        correction=correction,
        seed=seed,
        **read,
    )
    show(result, as_json)
