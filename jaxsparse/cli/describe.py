"""`jaxsparse describe`: the statistics of each channel."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from jaxsparse.cli.options import Force, Json, classing, reading, takes
from jaxsparse.cli.output import show
from jaxsparse.cli.passes import LabelFiles, Pass, Precision, passing
from jaxsparse.cli.pictures import Picture, check_picture, save_picture
from jaxsparse.printing import reading_lines

if TYPE_CHECKING:
    import numpy as np

    from jaxsparse.sources import ReadKeywords
    from jaxsparse.statistics.description import Description
    from jaxsparse.stream.keywords import PassKeywords
    from jaxsparse.sums.state import PowerSums


@takes(split=classing, read=reading, run=passing)
def command(
    files: LabelFiles = None,
    *,
    order: Annotated[
        int | None, Option(metavar="N", help="Also give the cumulants up to this order, 2 to 32.")
    ] = None,
    unbiased: Annotated[
        bool,
        Option("--unbiased", help="Correct the skewness, kurtosis and cumulants for the count."),
    ] = False,
    split: "PassKeywords",
    precision: Precision = None,
    as_json: Json = False,
    plot: Picture = None,
    force: Force = False,
    read: "ReadKeywords",
    run: Pass,
) -> None:
    """Give the count, mean, sd, skewness, kurtosis and extremes of each channel."""
    with run.joined():
        if plot is not None and run.host == 0:
            check_picture(plot, force)
        own_files = run.own_files(files)

        import numpy as np

        from jaxsparse.statistics.description import ORDER, describe
        from jaxsparse.statistics.inputs import lean_sums
        from jaxsparse.sums.state import check_order
        from jaxsparse.sums.summary import cumulants

        highest = ORDER if order is None else max(check_order(order), ORDER)
        with run.options({**split, **read, "precision": precision}) as options:
            sums = lean_sums(own_files, highest, options.pop("nan_policy"), options)
    if run.host != 0:
        return
    if order is not None and order > sums.order:
        raise ValueError(
            f"--order {order} needs the labels: these sums go up to order {sums.order}"
        )
    found = describe(sums, bias=not unbiased)
    found.by_class |= "by" in split
    higher = np.asarray(cumulants(sums, unbiased=unbiased))[..., : order + 1] if order else None
    show((_fields if as_json else _text)(found, higher, sums), as_json)
    if plot is not None:
        save_picture(plot, force, found.plot())


def _fields(found: "Description", cumulants: "np.ndarray | None", sums: "PowerSums") -> object:
    return {
        **found._asdict(),
        **({} if cumulants is None else {"cumulants": cumulants}),
        "shape": sums.shape,
        "names": found.names,
        "dropped": sums.dropped,
        "non_finite": sums.non_finite,
        "reading": found.reading,
    }


def _text(found: "Description", cumulants: "np.ndarray | None", sums: "PowerSums") -> object:
    from jaxsparse.cli.sums import losses
    from jaxsparse.statistics.tables import table

    lines = [found.table()]
    if cumulants is not None:
        columns = {f"k{order}": cumulants[..., order] for order in range(2, cumulants.shape[-1])}
        classes = range(len(cumulants)) if found.by_class else None
        lines += ["", table(columns, found.names, leading=classes, most_rows=None)]
    return "\n".join([*lines, *losses(sums), *reading_lines(found.reading)])
