"""Joining the sums of the processes of a `jax.distributed` job.

Sums and errors travel through the coordinator's key-value store. A device collective would time
out while a host with more files is still reading, and could not tell the others of a failure.
"""

import contextlib
import dataclasses
import io
import itertools
import time
from collections.abc import Iterator

import jax
from jax._src.distributed import global_state  # JAX gives the store no public name

from jaxsparse import stopping
from jaxsparse.sources import Reading
from jaxsparse.store import archive, power_sums
from jaxsparse.sums.merge import merged
from jaxsparse.sums.state import PowerSums, described

_READY = "ready"  # any other status is the message of a failure
_STOPPED = "jaxsparse/stopped/"  # of a host that left on a signal, between meetings or in one
_FETCH_MILLISECONDS = 600_000
_FIRST_PAUSE_SECONDS, _LOOK_SECONDS = 0.002, 0.5
_numbers = itertools.count()


class Meeting(contextlib.AbstractContextManager["Meeting"]):
    """One exchange among all hosts, each of which must hold its meetings in the same order.

    An error inside the `with` block is passed to the other hosts, which raise it too.
    """

    def __init__(self) -> None:
        if not jax.distributed.is_initialized():
            raise ValueError("all_hosts=True needs a call to jax.distributed.initialize first")
        self.host, self.hosts = jax.process_index(), jax.process_count()
        assert global_state.client is not None
        self._store = global_state.client
        self._number = next(_numbers)
        self._posted = False
        self._next_look = 0.0

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is not None and not self._posted and not isinstance(error, HostError):
            cause = error if isinstance(error, Exception) else "it was interrupted"
            self._post(f"host {self.host} failed: {cause}")

    def check(self) -> None:
        """Raise if another host has failed. Cheap enough to call for every batch."""
        if time.monotonic() >= self._next_look:
            self._count_ready()
            self._next_look = time.monotonic() + _LOOK_SECONDS

    def gather(self, own: bytes) -> Iterator[bytes]:
        """Wait for every host, and give what each brought, in the order of the hosts."""
        self._store.key_value_set_bytes(self._key("packet", self.host), own)
        self._post(_READY)
        pause = _FIRST_PAUSE_SECONDS
        while self._count_ready() < self.hosts:
            time.sleep(pause := min(2 * pause, _LOOK_SECONDS))
        # Every host has come here, so none still needs the last meeting's packets.
        self._store.key_value_delete(f"jaxsparse/{self._number - 1}/packet/{self.host}")
        fetch = self._store.blocking_key_value_get_bytes
        return (fetch(self._key("packet", host), _FETCH_MILLISECONDS) for host in range(self.hosts))

    def join(self, own: PowerSums | None) -> PowerSums:
        """Return all hosts' sums, merged in the order of the hosts. None is an empty shard."""
        packets = enumerate(self.gather(b"" if own is None else _packet(own)))
        total = merged(_opened(packet, f"host {host}") for host, packet in packets if packet)
        if total is None:
            raise ValueError("every host's source is empty: expected at least one label")
        return total

    def _count_ready(self) -> int:
        entries = self._store.key_value_dir_get(self._key("status", ""))
        for _, status in entries + self._store.key_value_dir_get(_STOPPED):
            if status != _READY:
                raise HostError(status)
        return len(entries)

    def _post(self, status: str) -> None:
        self._posted = True
        self._store.key_value_set(self._key("status", self.host), status)

    def _key(self, topic: str, host: int | str) -> str:
        return f"jaxsparse/{self._number}/{topic}/{host}"


class HostError(OSError):
    """Another host failed, so the sums cannot be completed."""


def require_agreement(statement: str, rule: str) -> None:
    """Raise on every host unless all make the same statement about themselves."""
    with Meeting() as meeting:
        first, *others = (packet.decode() for packet in meeting.gather(statement.encode()))
    for host, other in enumerate(others, 1):
        if other != first:
            raise ValueError(f"host 0 {first}, but host {host} {other}: {rule}")


@contextlib.contextmanager
def failing_together() -> Iterator[None]:
    """Pass on an error that comes before this host's next meeting, where the others would wait."""
    jax.process_index()  # each host's backend starts only once all the others' have
    try:
        with stopping.on_stop(_leave):
            yield
    except BaseException:
        with Meeting():
            raise


def _leave() -> None:
    """Tell the others, and stay until they go too: JAX aborts those whom a host just deserts."""
    assert global_state.client is not None
    host = jax.process_index()
    global_state.client.key_value_set(
        f"{_STOPPED}{host}", f"host {host} failed: it was interrupted"
    )
    jax.distributed.shutdown()


def _packet(sums: PowerSums) -> bytes:
    contents = power_sums.to_archive(sums)
    details = {**contents.details, "reading": sums.reading and dataclasses.asdict(sums.reading)}
    archive.encode(packet := io.BytesIO(), contents._replace(details=details))
    return packet.getvalue()


def _opened(packet: bytes, place: str) -> tuple[str, PowerSums]:
    contents = archive.decode(io.BytesIO(packet), place)
    sums = power_sums.from_archive(contents, place)
    if fields := contents.details["reading"]:
        fields = {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}
        sums = described(sums, dataclasses.replace(sums.provenance, reading=Reading(**fields)))
    return place, sums
