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
    from jaxsparse.store import saved

    Output(path, saved.KIND, force).check()


def save_and_show(path: str, force: bool, sums: "PowerSums", as_json: bool) -> None:
    """Save the sums, and print their counts; in JSON, their cumulants too."""
    import numpy as np

    from jaxsparse.store import archive, saved
    from jaxsparse.sums.summary import cumulants

    archive.write(path, saved.to_archive(sums), force)
    counts = {"count": sums.count, "dropped": sums.dropped, "non_finite": sums.non_finite}
    if as_json:
        layout = {"order": sums.order, "shape": sums.shape, "names": sums.names}
        fields = {"output": path, **layout, **counts, "cumulants": cumulants(sums)}
        show({**fields, "reading": sums.reading}, as_json)
        return
    count, dropped, non_finite = (int(np.sum(values)) for values in counts.values())
    words = [f"{path}: sums to order {sums.order} of {count:,} labels"]
    if sums.shape:
        words.append(f" in {np.prod(sums.shape):,} channels")
    if dropped:
        words.append(f"; {dropped:,} outside the bounds were dropped")
    if non_finite:
        words.append(f"; {non_finite:,} NaN or infinite were left out")
    print("".join(words), *reading_lines(sums.reading), sep="\n")
