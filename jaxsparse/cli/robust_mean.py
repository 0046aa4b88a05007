"""`jaxsparse robust-mean`: the mean of the good rows."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from jaxsparse.cli.options import Files, Force, Json, numbers, reading, takes
from jaxsparse.cli.output import show
from jaxsparse.store.output import Output

if TYPE_CHECKING:
    import numpy as np

    from jaxsparse.sources import ReadKeywords


@takes(read=reading)
def command(
    files: Files,
    contamination: Annotated[
        float, Option(metavar="SHARE", help="The most that may be bad rows, below 0.5.")
    ] = 0.1,
    method: Annotated[
        str, Option(metavar="NAME", help="filter, median, geometric-median, tukey, cover or mean.")
    ] = "filter",
    covariance: Annotated[
        str | None,
        Option(
            metavar="V|FILE",
            help="The good rows' variance, one per column as in 1,4,9, or a file that holds their "
            "covariance matrix. Default: estimated.",
        ),
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="FILE", help="Save each row's weight to this new .npy file.")
    ] = None,
    memory: Annotated[
        int, Option(metavar="MIB", min=1, help="Larger data is read repeatedly instead of held.")
    ] = 256,
    force: Force = False,
    as_json: Json = False,
    *,
    read: "ReadKeywords",
) -> None:
    """Estimate the mean of rows of which some may be anything."""
    if weights is not None:
        _check_weights(weights, method)
        Output(weights, None, force).check()

    import numpy as np

    from jaxsparse.robust import robust_mean

    result = robust_mean(
        files,
        contamination,
        method=method,
        covariance=None if covariance is None else _covariance(covariance),
        memory=memory * 2**20,
        **read,
    )
    if weights is not None and result.weights is not None:
        # np.save would write past the file object, and can miss a failure of its last write.
        with Output(weights, None, force).open() as file:
            values = np.ascontiguousarray(result.weights)
            header = np.lib.format.header_data_from_array_1_0(values)
            np.lib.format.write_array_header_1_0(file, header)
            file.write(values.data)
    show(result, as_json)


def _check_weights(path: str, method: str) -> None:
    if method != "filter":
        raise ValueError(f"--weights is for the method filter, got {method!r}")
    if Path(path).suffix != ".npy":
        raise ValueError(f"--weights takes the name of a .npy file, got {path!r}")


def _covariance(text: str) -> "np.ndarray":
    import numpy as np

    from jaxsparse.robust.table import Table

    is_file = Path(text).suffix[1:2].isalpha()
    return np.squeeze(
        Table(text, None, None).columns() if is_file else numbers("--covariance", text)
    )
