"""`jaxsparse accumulate`: the map step."""

from os.path import realpath
from typing import TYPE_CHECKING

from jaxsparse.cli.options import Force, Json, classing, reading, takes
from jaxsparse.cli.passes import LabelFiles, Order, Pass, Precision, passing
from jaxsparse.cli.sums import SumsFile, check_output, save_and_show

if TYPE_CHECKING:
    from jaxsparse.sources import ReadKeywords
    from jaxsparse.stream.keywords import PassKeywords


@takes(split=classing, read=reading, run=passing)
def command(
    files: LabelFiles = None,
    *,
    output: SumsFile,
    order: Order = None,
    precision: Precision = None,
    force: Force = False,
    as_json: Json = False,
    split: "PassKeywords",
    read: "ReadKeywords",
    run: Pass,
) -> None:
    """Reduce labels to a small file of sums, for merge, test and describe."""
    with run.joined():
        from jaxsparse.stream.accumulate import accumulate

        if run.host == 0:
            check_output(output, force)
        if (checkpoint := run.settings["checkpoint"]) and realpath(checkpoint) == realpath(output):
            raise ValueError(f"{output} is also the checkpoint: give each a file of its own")
        own_files = run.own_files(files)
        with run.options({**split, **read, "order": order, "precision": precision}) as options:
            sums = accumulate(own_files, **options)
    if run.host == 0:
        save_and_show(output, force, sums, as_json, "by" in split)
