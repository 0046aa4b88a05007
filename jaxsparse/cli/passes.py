"""One pass over the labels: its options, its progress bar, and its other hosts."""

import contextlib
import dataclasses
import hashlib
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

from typer import Argument, Option

from jaxsparse import checks, stopping
from jaxsparse.cli.options import numbers
from jaxsparse.cli.progress import progress_bar

if TYPE_CHECKING:
    from jaxsparse.stream.keywords import AccumulateKeywords
    from jaxsparse.sums.provenance import Bounds

LabelFiles = Annotated[
    list[str] | None,
    Argument(
        metavar="FILE",
        help="Files or patterns of labels, or of saved sums, in order; - is standard input.",
    ),
]
Order = Annotated[
    int | None,
    Option(metavar="N", help="The highest power, up to 32. Default: 16, or that of saved sums."),
]
Precision = Annotated[
    Literal["float64"] | None,
    Option(help="Sum labels of any type in float64. By default only 64-bit ones are."),
]
_HEARTBEAT_SECONDS = 30  # of silence, after which a host counts as dead
_COMPARED_BYTES = 4096  # at the start of each shared file
_LOOPBACK = ("127.", "localhost:", "[::1]:")


@dataclasses.dataclass(frozen=True)
class Pass:
    """How the labels are read. The fields are the options of `passing`."""

    settings: "AccumulateKeywords"
    coordinator: str | None
    hosts: int
    host: int
    share_files: bool

    @contextlib.contextmanager
    def joined(self) -> Iterator[None]:
        """Run a command's body as one of the hosts. This must come before any use of JAX."""
        if self.coordinator is None:
            yield
            return
        import jax

        from jaxsparse.stream.hosts import failing_together

        jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
        # JAX listens on every interface, which a job on one machine must not.
        only = self.coordinator if self.coordinator.startswith(_LOOPBACK) else None
        with _stoppable():
            jax.distributed.initialize(
                self.coordinator,
                self.hosts,
                self.host,
                cluster_detection_method="deactivate",
                coordinator_bind_address=only,
                heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
            )
        with failing_together():
            yield

    def own_files(self, files: list[str] | None) -> list[str]:
        """Return the files that this host reads, once the hosts agree on any that they share."""
        if not files and (self.coordinator is None or self.share_files):
            raise ValueError("name at least one FILE, or - for standard input")
        if self.coordinator is None:
            return files or []
        from jaxsparse.sources import expand_paths
        from jaxsparse.stream.hosts import require_agreement

        paths = expand_paths(files or []) if self.share_files else []
        said = f"shares {_summary(paths)}" if self.share_files else "does not give --share-files"
        require_agreement(
            said, "with --share-files, every host must give it and see the same files"
        )
        return self.share_of(paths) if self.share_files else files or []

    def share_of(self, paths: list[str]) -> list[str]:
        """Return this host's run of the files."""
        start, stop = (-(-len(paths) * host // self.hosts) for host in (self.host, self.host + 1))
        return paths[start:stop]

    @contextlib.contextmanager
    def options(self, more: "AccumulateKeywords") -> Iterator["AccumulateKeywords"]:
        """Give the keywords for `accumulate` with `more`, and show a progress bar meanwhile."""
        with progress_bar() if sys.stderr.isatty() else contextlib.nullcontext() as progress:
            all_hosts = self.coordinator is not None
            yield {**self.settings, **more, "progress": progress, "all_hosts": all_hosts}


def _summary(paths: list[str]) -> str:
    """Describe files by their names, sizes and first bytes, as their folders may differ by host."""
    digest = hashlib.sha256()
    for path in map(Path, paths):
        if not path.is_file():
            raise ValueError(f"--share-files needs ordinary files, got {str(path)!r}")
        with path.open("rb") as file:
            seen = path.name, path.stat().st_size, file.read(_COMPARED_BYTES)
        digest.update(repr(seen).encode())
    return f"{len(paths):,} file{'s' * (len(paths) != 1)} (digest {digest.hexdigest()[:12]})"


@contextlib.contextmanager
def _stoppable() -> Iterator[None]:
    """Let Ctrl-C and SIGTERM end a wait in native code, where Python's handlers do not run."""
    handlers = {n: signal.signal(n, signal.SIG_DFL) for n in stopping.SIGNALS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def passing(
    nan_policy: Annotated[
        Literal["raise", "omit"], Option(help="Refuse NaN and infinity, or leave them out.")
    ] = "raise",
    bounds: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="Drop and count labels outside these.")
    ] = None,
    checkpoint: Annotated[
        str | None, Option(metavar="FILE", help="Keep the sums so far here, and resume from them.")
    ] = None,
    checkpoint_seconds: Annotated[
        float, Option(metavar="S", help="The time between two checkpoints.")
    ] = 30,
    coordinator: Annotated[
        str | None, Option(metavar="ADDRESS:PORT", help="Several hosts: where host 0 listens.")
    ] = None,
    hosts: Annotated[int | None, Option(metavar="N", help="Several hosts: how many.")] = None,
    host: Annotated[
        int | None, Option(metavar="I", help="Several hosts: this one's number, from 0.")
    ] = None,
    share_files: Annotated[
        bool,
        Option("--share-files", help="Several hosts: all name the same files; each reads a share."),
    ] = False,
) -> Pass:
    """Check the options of a pass."""
    ends = None if bounds is None else cast("Bounds", tuple(numbers("--bounds", bounds)))
    settings: AccumulateKeywords = {
        "nan_policy": nan_policy,
        "bounds": ends,  # which accumulate checks
        "checkpoint": checkpoint,
        "checkpoint_seconds": checkpoint_seconds,
    }
    if (coordinator, hosts, host, share_files) == (None, None, None, False):
        return Pass(settings, None, 1, 0, False)
    if coordinator is None or hosts is None or host is None:
        raise ValueError("several hosts need all of --coordinator, --hosts and --host")
    address, _, port = coordinator.rpartition(":")
    if not (address and port.isdecimal() and 0 < int(port) < 2**16):
        raise ValueError(f"--coordinator takes ADDRESS:PORT, as in node0:1234, got {coordinator!r}")
    checks.whole_number("--host", host, 0, checks.whole_number("--hosts", hosts, 1) - 1)
    return Pass(settings, coordinator, hosts, host, share_files)
