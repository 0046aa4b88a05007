"""Writing a file of sums, and saying what is in it."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from jaxsparse.cli.output import show
from jaxsparse.printing import reading_lines
from jaxsparse.store.output import Output

if TYPE_CHECKING:
    from jaxsparse.sums.state import PowerSums

SumsFile = Annotated[
    str, Option("--output", "-o", metavar="FILE", help="Where to save the sums, as in a.sums.")
]


def check_output(path: str, force: bool) -> None:
    """Refuse, before a long pass, a place that cannot be written or that holds something else."""
    from jaxsparse.store import power_sums

    Output(path, power_sums.KIND, force).check()


def save_and_show(
    path: str, force: bool, sums: "PowerSums", as_json: bool, by_class: bool = False
) -> None:
    """Save the sums, and print their counts; in JSON, their cumulants too."""
    import numpy as np

    from jaxsparse.store import archive, power_sums
    from jaxsparse.sums.summary import cumulants

    archive.write(path, power_sums.to_archive(sums), force)
    counts = {"count": sums.count, "dropped": sums.dropped, "non_finite": sums.non_finite}
    if as_json:
        layout = {"order": sums.order, "shape": sums.shape, "names": sums.names}
        fields = {"output": path, **layout, **counts, "cumulants": cumulants(sums)}
        show({**fields, "reading": sums.reading}, as_json)
        return
    line = f"{path}: sums to order {sums.order} of {np.sum(sums.count):,} labels"
    classes, channels = sums.shape[:by_class], sums.shape[by_class:]
    sizes = zip(("classes", "channels"), (classes, channels), strict=True)
    if words := [f"{np.prod(shape):,} {noun}" for noun, shape in sizes if shape]:
        line += f" in {' of '.join(words)}"
    print("; ".join([line, *losses(sums)]), *reading_lines(sums.reading), sep="\n")


def losses(sums: "PowerSums") -> list[str]:
    """Say how many labels are not in the sums, and why."""
    import numpy as np

    counts = {
        "outside the bounds were dropped": np.sum(sums.dropped),
        "NaN or infinite were left out": np.sum(sums.non_finite),
    }
    return [f"{count:,} {fate}" for fate, count in counts.items() if count]
