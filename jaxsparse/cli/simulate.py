"""`jaxsparse simulate`: labels with a known truth."""

import contextlib
import decimal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

from typer import Option

from jaxsparse.cli.model import X
from jaxsparse.cli.options import Force, numbers
from jaxsparse.cli.progress import progress_bar
from jaxsparse.store.output import Output

if TYPE_CHECKING:
    import numpy as np

_BATCH = 2**17  # stays in the cache while it is converted
_SUFFIXES = {".npy": "npy", ".csv": "text", ".tsv": "text", ".txt": "text"}
_RAW_SUFFIXES = ("", ".bin", ".raw", ".f32", ".f64", ".i8", ".i16", ".i32")


def command(
    weights: Annotated[
        str, Option(metavar="W1,W2,...", help="The weights; 0.1x20 stands for twenty of 0.1.")
    ],
    count: Annotated[
        str, Option("--count", "-n", metavar="N", help="How many labels, as in 1e9.")
    ] = "1e6",
    output: Annotated[
        str,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .npy, .csv, .txt or .bin file. Standard output, -, takes text, "
            "or raw binary if --dtype is given.",
        ),
    ] = "-",
    x: X = "rademacher",
    noise: Annotated[str, Option(metavar="LAW", help="The noise, as in normal:0.5.")] = "zero",
    dust: Annotated[
        float, Option(metavar="S", help="The sum of squares of very many further tiny weights.")
    ] = 0,
    channel: Annotated[
        bool, Option("--channel", help="Filter one stream of symbols, so that neighbours depend.")
    ] = False,
    dtype: Annotated[
        str | None,
        Option(metavar="TYPE", help="Default: float32. An integer type rounds the labels."),
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="The same seed, the same labels.")] = 0,
    force: Force = False,
) -> None:
    """Write the labels y = w.x + noise of a model that you choose."""
    import numpy as np

    from jaxsparse import laws, simulate

    length, stored, form = _whole(count), _stored_type(dtype), _form(output, dtype)
    batches = simulate.batches(
        numbers("--weights", weights),
        length,
        x=laws.parse(x),
        noise=laws.parse(noise),
        seed=seed,
        dust=dust,
        channel=channel,
        batch_size=_BATCH,
    )
    # In a pipeline, the command that reads draws the bar.
    shown = sys.stderr.isatty() and output != "-"
    with (
        _opened(output, form, force) as file,
        progress_bar() if shown else contextlib.nullcontext() as bar,
    ):
        if form == "npy":
            header = {"descr": stored.str, "fortran_order": False, "shape": (length,)}
            np.lib.format.write_array_header_1_0(file, header)
        done = 0
        for batch in batches:
            labels = _converted(batch, stored)
            if form == "text":
                file.write(("\n".join(labels.astype(str).tolist()) + "\n").encode())
            else:
                file.write(labels.data)
            if bar:
                bar(done := done + len(labels), length)
        file.flush()


def _whole(count: str) -> int:
    with contextlib.suppress(decimal.InvalidOperation):
        number = decimal.Decimal(count)
        if 1 <= number <= 10**18 and number == int(number):
            return int(number)
    raise ValueError(f"--count takes a whole number from 1 to 1e18, as in 1e9, got {count!r}")


def _stored_type(dtype: str | None) -> "np.dtype":
    import numpy as np

    with contextlib.suppress(TypeError, SyntaxError):
        if (stored := np.dtype(dtype or "float32")).kind in "iuf":
            return stored
    raise ValueError(f"--dtype takes a float or integer type, such as float32, got {dtype!r}")


def _form(output: str, dtype: str | None) -> str:
    if output == "-":
        return "text" if dtype is None else "raw"
    suffix = Path(output).suffix.lower()
    if suffix not in (*_SUFFIXES, *_RAW_SUFFIXES):
        raise ValueError(f"simulate writes .npy, .csv, .txt and raw .bin files, got {output!r}")
    return _SUFFIXES.get(suffix, "raw")


def _opened(output: str, form: str, force: bool) -> contextlib.AbstractContextManager[BinaryIO]:
    if output != "-":
        return Output(output, None, force).open()
    if form == "raw" and sys.stdout.isatty():
        raise ValueError("raw binary would garble the terminal: give --output FILE, or a pipe")
    return contextlib.nullcontext(sys.stdout.buffer)


def _converted(labels: "np.ndarray", stored: "np.dtype") -> "np.ndarray":
    import numpy as np

    limits = np.finfo(stored) if stored.kind == "f" else np.iinfo(stored)
    if stored.kind != "f":
        np.rint(labels, out=labels)
    for extreme in (labels.min(), labels.max()):
        if not limits.min <= extreme <= limits.max:
            raise ValueError(
                f"the label {extreme:g} does not fit in {stored}: "
                "choose a wider --dtype, or smaller weights"
            )
    return labels.astype(stored, copy=False)
