"""`jaxsparse plan`: how many labels a test will take."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from jaxsparse.cli.model import K_HELP, Confidence, Epsilon, Near, StatedLaws, model
from jaxsparse.cli.options import Json, numbers, reading, takes
from jaxsparse.cli.output import show_with_noise

if TYPE_CHECKING:
    from jaxsparse.sources import ReadKeywords


@takes(stated=model, read=reading)
def command(
    *,
    k: Annotated[int, Option("-k", metavar="K", help=K_HELP)],
    stated: StatedLaws,
    epsilon: Epsilon = 0.3,
    near: Near = None,
    weights: Annotated[
        str | None, Option(metavar="W1,W2,...", help="The weights that you expect, if any.")
    ] = None,
    norm: Annotated[
        float, Option(metavar="SIZE", help="The size |w| that you expect, without --weights.")
    ] = 1.0,
    confidence: Confidence = 0.95,
    power: Annotated[
        float, Option(metavar="P", help="The wanted chance of reaching a verdict.")
    ] = 0.9,
    noise_sd: Annotated[
        float | None,
        Option(metavar="SD", help="The noise sd that you expect, if the test will not be told it."),
    ] = None,
    as_json: Json = False,
    read: "ReadKeywords",
) -> None:
    """Say how many labels a verdict will take, and which sums to keep."""
    import jaxsparse as js

    recording = stated.recording(read)
    x, noise = stated.laws(recording)
    planned = js.plan(
        k,
        x=x,
        noise=noise,
        epsilon=epsilon,
        near=near,
        weights=None if weights is None else numbers("--weights", weights),
        norm=norm,
        confidence=confidence,
        power=power,
        noise_sd=noise_sd,
    )
    show_with_noise(planned, as_json, recording.reading if recording else None)
