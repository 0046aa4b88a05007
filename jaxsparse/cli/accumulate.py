"""`jaxsparse accumulate`: the map step."""

from typing import Any

from jaxsparse.cli.options import Json, reading, takes
from jaxsparse.cli.passes import LabelFiles, Order, Pass, passing
from jaxsparse.cli.sums import Output, check_output, save_and_show


@takes(read=reading, run=passing)
def command(
    files: LabelFiles = None,
    *,
    output: Output,
    order: Order = None,
    as_json: Json = False,
    read: dict[str, Any],
    run: Pass,
) -> None:
    """Reduce labels to a small file of sums, for merge and test."""
    with run.joined():
        from jaxsparse.sparsity.opening import reading_of
        from jaxsparse.stream.accumulate import accumulate
        from jaxsparse.stream.labels import Labels

        if run.host == 0:
            check_output(output)
        labels = Labels(run.own_files(files), **read)
        with run.options() as options:
            sums = accumulate(labels, order, **options)
    if run.host == 0:
        save_and_show(output, sums, as_json, reading_of(labels))
