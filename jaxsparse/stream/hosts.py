"""Joining the sums of the processes of a `jax.distributed` job.

Sums and errors travel through the coordinator's key-value store. A device collective would time
out while a host with more files is still reading, and could not tell the others of a failure.
"""

import contextlib
import io
import itertools
import time
from collections.abc import Iterator

import jax
from jax._src.distributed import global_state  # JAX gives the store no public name

from jaxsparse.store import archive, saved
from jaxsparse.sums.merge import merged
from jaxsparse.sums.state import PowerSums

_READY, _EMPTY = "ready", "empty"  # any other status is the message of a failure
_LOOK_SECONDS = 0.5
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
            self._statuses()
            self._next_look = time.monotonic() + _LOOK_SECONDS

    def join(self, own: PowerSums | None) -> PowerSums:
        """Return all hosts' sums, merged in the order of the hosts. None is an empty shard."""
        if own is not None:
            archive.encode(packet := io.BytesIO(), saved.to_archive(own))
            self._store.key_value_set_bytes(self._key("sums", self.host), packet.getvalue())
        self._post(_EMPTY if own is None else _READY)
        pause = 0.002
        while len(statuses := self._statuses()) < self.hosts:
            time.sleep(pause := min(2 * pause, _LOOK_SECONDS))
        # Every host has come here, so none still needs the last meeting's sums.
        self._store.key_value_delete(f"jaxsparse/{self._number - 1}/sums/{self.host}")
        total = merged(self._fetch(statuses))
        if total is None:
            raise ValueError("every host's source is empty: expected at least one label")
        return total

    def _fetch(self, statuses: dict[int, str]) -> Iterator[tuple[str, PowerSums]]:
        for host in range(self.hosts):
            if statuses[host] == _READY:
                packet = self._store.blocking_key_value_get_bytes(self._key("sums", host), 600_000)
                place = f"host {host}"
                yield place, saved.from_archive(archive.decode(io.BytesIO(packet), place), place)

    def _statuses(self) -> dict[int, str]:
        entries = self._store.key_value_dir_get(self._key("status", ""))
        for _, status in entries:
            if status not in (_READY, _EMPTY):
                raise HostError(status)
        return {int(key.rsplit("/", 1)[1]): status for key, status in entries}

    def _post(self, status: str) -> None:
        self._posted = True
        self._store.key_value_set(self._key("status", self.host), status)

    def _key(self, topic: str, host: int | str) -> str:
        return f"jaxsparse/{self._number}/{topic}/{host}"


class HostError(OSError):
    """Another host failed, so the sums cannot be completed."""


@contextlib.contextmanager
def failing_together() -> Iterator[None]:
    """Pass on an error that comes before this host's next meeting, where the others would wait."""
    jax.process_index()  # each host's backend starts only once all the others' have
    try:
        yield
    except BaseException:
        with Meeting():
            raise
