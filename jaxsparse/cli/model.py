"""The options that state the model and the question."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, cast

from typer import Option

if TYPE_CHECKING:
    from jaxsparse.laws import Law
    from jaxsparse.sources import ReadKeywords, SourceLike
    from jaxsparse.stream.labels import Labels

K_HELP = "The number of weights that counts as sparse."
X = Annotated[
    str,
    Option(
        "--x",
        metavar="LAW",
        help="The law of each input: rademacher, uniform:LOW,HIGH, bernoulli:P, poisson:RATE, "
        "laplace:SCALE, exponential:SCALE or discrete:V1,V2,...[:P1,P2,...].",
    ),
]
Epsilon = Annotated[float, Option(metavar="E", help="Sparse means a distance below this.")]
Near = Annotated[
    float | None,
    Option(metavar="C", help="Far means further than this. Default: epsilon; less decides sooner."),
]
Confidence = Annotated[float, Option(metavar="P", help="The level of the interval.")]


@dataclasses.dataclass(frozen=True)
class StatedLaws:
    """The laws as they were spelt. They are built later, as a recording needs JAX."""

    x: str
    noise: str | None
    noise_samples: str | None

    def recording(self, read: "ReadKeywords") -> "Labels | None":
        """Return the recording of the noise, under the reading options unless it is sums."""
        if self.noise_samples is None:
            return None
        from jaxsparse.stream.labels import Labels

        saved = Labels(self.noise_samples)
        return saved if saved.is_summed else Labels(self.noise_samples, **read)

    def laws(self, recording: "Labels | None") -> tuple["Law", "Law | None"]:
        """Return the laws of x and of the noise."""
        from jaxsparse import laws

        x = laws.parse(self.x)
        if recording is None:
            return x, None if self.noise is None else laws.parse(self.noise)
        if recording.is_summed:
            return x, laws.from_samples(as_source(recording), order=None)
        return x, laws.from_samples(as_source(recording))


def as_source(labels: "Labels") -> "SourceLike":
    """Functions pass their source on to `accumulate`, which also takes one with its options."""
    return cast("SourceLike", labels)


def model(
    x: X,
    noise: Annotated[
        str | None,
        Option(
            metavar="LAW",
            help="The law of the noise: normal:SD, normal:LOW,HIGH, zero, or any law of --x. "
            "Default: Gaussian, of unknown sd.",
        ),
    ] = None,
    noise_samples: Annotated[
        str | None,
        Option(metavar="FILE", help="A recording of the noise alone, or its saved sums."),
    ] = None,
) -> StatedLaws:
    """Check that the noise is stated at most once."""
    if noise is not None and noise_samples is not None:
        raise ValueError("give either --noise or --noise-samples, not both")
    return StatedLaws(x, noise, noise_samples)
