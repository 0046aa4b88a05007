"""`jaxsparse merge`: the reduce step."""

from typing import Annotated

from typer import Argument

from jaxsparse.cli.model import as_source
from jaxsparse.cli.options import Force, Json
from jaxsparse.cli.passes import Order
from jaxsparse.cli.sums import SumsFile, check_output, save_and_show


def command(
    files: Annotated[
        list[str], Argument(metavar="FILE", help="Files or patterns of sums, in stream order.")
    ],
    output: SumsFile,
    order: Order = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Join files of sums into one."""
    from jaxsparse.stream.accumulate import accumulate
    from jaxsparse.stream.labels import Labels

    check_output(output, force)
    labels = Labels(files)
    if not labels.is_summed:
        raise ValueError(f"{files[0]} does not hold saved sums: run jaxsparse accumulate on it")
    sums = accumulate(as_source(labels), order)
    save_and_show(output, force, sums, as_json)
