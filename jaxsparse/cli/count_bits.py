"""`jaxsparse count-bits`: the map and reduce steps of the closeness test."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from jaxsparse.cli.closeness import Independent
from jaxsparse.cli.options import Files, Force, Json, reading, takes
from jaxsparse.cli.output import show
from jaxsparse.printing import reading_lines
from jaxsparse.store.output import Output

if TYPE_CHECKING:
    from jaxsparse.sources import ReadKeywords


@takes(read=reading)
def command(
    files: Files,
    *,
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="Where to save, as in a.counts.")
    ],
    independent: Independent = False,
    force: Force = False,
    as_json: Json = False,
    read: "ReadKeywords",
) -> None:
    """Reduce binary rows to counts for closeness, or merge saved counts."""
    from jaxsparse.closeness.counting import count_bits
    from jaxsparse.closeness.saved import KIND
    from jaxsparse.saving import save
    from jaxsparse.sources import expand_paths

    Output(output, KIND, force).check()
    if Path(output).resolve() in {Path(path).resolve() for path in expand_paths(files)}:
        raise ValueError(
            f"{output} is also an input, so a second run would count rows twice: "
            "choose another name"
        )
    counts = count_bits(files, independent=independent, **read)
    save(output, counts, force=force)
    fields = {"output": output, "count": counts.count, "names": counts.names, "ones": counts.ones}
    summary = f"{output}: counts of {counts.count:,} rows, of width {counts.width:,}"
    summary = "\n".join([summary, *reading_lines(counts.reading)])
    show({**fields, "reading": counts.reading} if as_json else summary, as_json)
