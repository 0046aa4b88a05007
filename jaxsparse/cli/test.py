"""`jaxsparse test`: the verdict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, TypeAlias, TypedDict

from typer import Option

from jaxsparse import checks
from jaxsparse.cli.model import K_HELP, Confidence, Epsilon, Near, StatedLaws, as_source, model
from jaxsparse.cli.options import Force, Json, classing, reading, takes
from jaxsparse.cli.output import plain, show_with_noise
from jaxsparse.cli.passes import LabelFiles, Order, Pass, Precision, passing
from jaxsparse.cli.pictures import Picture, check_picture, save_picture
from jaxsparse.printing import printable, reading_lines

if TYPE_CHECKING:
    from jaxsparse.laws import Law
    from jaxsparse.sources import ReadKeywords
    from jaxsparse.sparsity.result import ChannelResults, SparsityProfile, SparsityResult
    from jaxsparse.stream.keywords import PassKeywords

One: TypeAlias = "SparsityResult | SparsityProfile"
Found: TypeAlias = "One | ChannelResults | list[SparsityProfile]"


class Question(TypedDict):
    """The keywords that the test and the profile share."""

    x: "Law"
    noise: "Law | None"
    epsilon: float
    confidence: float


@takes(stated=model, split=classing, read=reading, run=passing)
def command(
    files: LabelFiles = None,
    *,
    k: Annotated[int | None, Option("-k", metavar="K", help=K_HELP)] = None,
    stated: StatedLaws,
    epsilon: Epsilon = 0.3,
    near: Near = None,
    confidence: Confidence = 0.95,
    profile: Annotated[
        bool, Option("--profile", help="Give the distance for every k. Then -k may be left out.")
    ] = False,
    max_k: Annotated[int, Option(metavar="K", help="The last k of the profile, up to 64.")] = 8,
    stop_early: Annotated[
        bool, Option("--stop-early", help="Stop reading once the verdict is certain.")
    ] = False,
    order: Order = None,
    precision: Precision = None,
    as_json: Json = False,
    plot: Picture = None,
    force: Force = False,
    split: "PassKeywords",
    read: "ReadKeywords",
    run: Pass,
) -> None:
    """Test whether the weights behind the labels are k-sparse."""
    with run.joined():
        if k is None and (not profile or stop_early or near is not None):
            raise ValueError("give -k, the number of weights, or --profile alone to see every k")
        if plot is not None and run.host == 0:
            check_picture(plot, force)
        own_files = run.own_files(files)

        import jaxsparse as js
        from jaxsparse.plot import draw
        from jaxsparse.sparsity.result import MAX_PROFILE_K
        from jaxsparse.stream.labels import Labels

        checks.whole_number("--max-k", max_k, 1, MAX_PROFILE_K)
        recording = stated.recording(read)
        x, law = stated.laws(recording)
        # Beside saved sums, the reading options can only be meant for the recording of the noise.
        for_noise = stated.noise_samples is not None and Labels(own_files).is_summed
        labels = Labels(own_files, split.get("by"), **({} if for_noise else read))
        noise = recording.reading if recording else None
        if noise and any(noise.units) and (found := labels.reading) and any(found.units):
            noise.heading().require_same_units(found.heading())
        question: Question = {"x": x, "noise": law, "epsilon": epsilon, "confidence": confidence}
        source, classes = as_source(labels), split.get("classes")
        with run.options({"order": order, "precision": precision, "classes": classes}) as options:
            result: Found
            if k is None:
                result = js.sparsity_profile(source, max_k=max_k, **question, **options)
            else:
                result = js.sparsity_test(
                    source, k, near=near, stop_early=stop_early, **question, **options
                )
    if run.host == 0:
        report = _report(result, max_k if profile and k else None, as_json)
        show_with_noise(report, as_json, noise)
        if plot is not None:
            save_picture(plot, force, draw(result))


def _report(result: Found, max_k: int | None, as_json: bool) -> object:
    """Return one result or one for each channel, with their profiles if `max_k` is given."""
    from jaxsparse.plot import channel_names
    from jaxsparse.sparsity.result import ChannelResults, SparsityResult

    def profile(each: One) -> "SparsityProfile | None":
        return each.profile(max_k) if max_k and isinstance(each, SparsityResult) else None

    # The record of what was read is the same for every channel and profile, so it comes once.
    def fields(each: One) -> dict[str, object]:
        found = plain(each := replace(each, reading=None))
        del found["reading"]
        return found | ({"profile": plain(profile(each))} if max_k else {})

    def text(each: One) -> str:
        lines = [str(each := replace(each, reading=None))]
        if isinstance(each, SparsityResult) and (bounds := each.bounds):
            lines.append(f"To drop them, read the labels with --bounds {bounds[0]},{bounds[1]}")
        return "\n".join(lines + (["", str(profile(each))] if max_k else []))

    if not isinstance(result, Sequence):
        if as_json:
            return fields(result) | {"reading": result.reading}
        return "\n".join([text(result), *reading_lines(result.reading)])
    names = channel_names(result)
    read = result.reading if isinstance(result, ChannelResults) else result[0].reading
    results: Sequence[One] = result
    channels = list(zip(names or range(len(results)), results, strict=True))
    if as_json:
        entries = [{"channel": name, **fields(each)} for name, each in channels]
        shape = result.shape if isinstance(result, ChannelResults) else (len(result),)
        return {"shape": shape, "results": entries, "reading": read}
    if isinstance(result, ChannelResults) and not max_k:
        return result.table(names)
    titles = [f"channel {printable(str(name))}" for name, _ in channels]
    if isinstance(result, ChannelResults):
        titles = [f"{result.noun} {title}" for title in result.titles()]
    parts = [f"{title}\n{text(each)}" for title, each in zip(titles, results, strict=True)]
    return "\n".join(["\n\n".join(parts), *reading_lines(read)])
