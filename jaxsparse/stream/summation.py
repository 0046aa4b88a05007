"""Adding stretches of labels to a state, at the kernel's full rate.

The kernel runs unscreened, in the frame that suited the labels so far. A stretch is summed again
only if its sums show that this was wrong. The state, which is large when there are many channels,
is visited only now and then.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxsparse.kernels.power_sums import Runs, Screen, concatenate, frame_of
from jaxsparse.stream import algebra, framing, launch, windows
from jaxsparse.stream.framing import Totals
from jaxsparse.stream.screening import Bounds, screen_of
from jaxsparse.stream.state import GROUPS, INVALID, PowerSums
from jaxsparse.stream.wide import Wide

_MOST_ATTEMPTS = 8


class _Stretch(NamedTuple):
    labels: Any
    screen: Screen
    stream_length: int  # at least


class Summation:
    """An unpacked state, the runs waiting to join it, and the stretch that is being summed."""

    def __init__(self, state: PowerSums, bounds: Bounds | None) -> None:
        self.seen = int(state.seen)  # with the labels that have not reached the state yet
        self.shape = state.shape
        self._state, self._bounds = state, bounds
        self._totals = Totals.of_state(state) if self.seen else None
        self._waiting: list[tuple[Runs, np.ndarray]] = []  # with their places after the state's end
        self._waiting_length = 0
        self._dtype = np.dtype(np.float32)  # of the waiting labels
        self._running: tuple[_Stretch, list[launch.Launched]] | None = None
        self._screening = False  # whether the last stretch had labels to leave out
        self._drifting = False  # whether the frame will soon stop suiting the labels

    def start(self, labels: Any, where: Any, stream_length: int) -> None:
        """Start on a stretch, which must stay unchanged until the next call of any method."""
        self.finish()
        screen = screen_of(self._bounds, labels.dtype, where)
        if labels.dtype != self._dtype:
            self._settle()
            self._dtype = labels.dtype
        self.seen += len(labels)
        self._screening |= where is not None
        stretch = _Stretch(labels, screen, max(stream_length, self.seen))
        with np.errstate(all="ignore"):
            if self._totals is None:
                self._start_first(stretch)
                return
            if self._drifting:
                self._reframe(self._totals)
            self._launch(stretch)

    def finish(self) -> None:
        """Wait for the stretch that was started, and repeat it until its sums can be trusted."""
        if self._running is None:
            return
        stretch = self._running[0]
        with np.errstate(all="ignore"):  # overflow shows in the totals
            for _ in range(_MOST_ATTEMPTS):
                if self._accept():
                    break
                self._launch(stretch)
            else:
                raise ArithmeticError("found no centre and scale that suit these labels")
        if sum(len(starts) for _, starts in self._waiting) > 2 * GROUPS:
            self._settle()

    def state(self) -> PowerSums:
        """Return the sums of every stretch so far."""
        self.finish()
        self._settle()
        if self._totals is not None:
            framing.check_spread(self._totals)
        return self._state

    def _start_first(self, stretch: _Stretch) -> None:
        """Take the first frame from a sample, and look for a grid while the kernel runs."""
        labels, screen, _ = stretch
        guess = None if self._screening else launch.guess_frame(labels, framing.PILOT_ROWS)
        if guess is not None:
            self._launch(stretch, guess[0])
            (gain, shift), sample, mask = np.asarray(guess[0], float), np.asarray(guess[1]), None
            self._state = self._state._replace(centre=shift / gain, scale=1 / gain)
        else:
            sample, mask = launch.sample(labels, screen.where, framing.PILOT_ROWS)
            totals = Totals.of_sample(sample, screen._replace(where=mask))
            framing.check_size(totals, labels.dtype)
            self._screening |= bool((totals.labels < len(sample)).any())
            self._reframe(totals)
            self._launch(stretch)
        if isinstance(labels, np.ndarray):  # the first labels do not depend on the batching
            sample, mask = labels, screen.where
        rounding = np.zeros_like(self._state.rounding)
        rounding[..., 0] = framing.grid_step(sample, mask)
        self._state = self._state._replace(rounding=rounding)

    def _launch(self, stretch: _Stretch, frame: Any = None) -> None:
        labels, screen, stream_length = stretch
        if frame is None:
            centre, residue = Wide.of(self._state.centre)
            plain = not residue.any() and labels.dtype.type not in (np.int32, np.uint32)
            frame = frame_of(centre, None if plain else residue, self._state.scale)
        launched = launch.launch(
            labels, frame, screen if self._screening else None, self._state.order, stream_length
        )
        self._running = stretch, launched

    def _accept(self) -> bool:
        """Keep the running stretch's sums, or else get ready to sum it again."""
        assert self._running is not None
        ((labels, screen, _), launched), self._running = self._running, None
        runs, starts = launch.collect(launched)
        totals = Totals.of_runs(runs)
        if not (self._screening or totals.pass_unscreened(screen)):
            self._screening = True
            return False
        framing.check_size(totals, self._dtype)
        totals = totals if self._totals is None else self._totals.joined(totals)
        error = framing.frame_error(totals, self._state.centre, self._state.scale)
        if error > 1:
            self._reframe(totals)
            return False
        self._totals, self._drifting = totals, error > 1 / 2
        self._screening = self._screening and bool(runs.tallies[INVALID:].any())
        self._waiting.append((runs, starts + self._waiting_length))
        self._waiting_length += len(labels)
        return True

    def _reframe(self, totals: Totals) -> None:
        self._settle()
        centre, scale = framing.best_frame(totals, self._state.centre, self._state.scale)
        if self._totals is None:
            self._state = self._state._replace(centre=centre, scale=scale)
        else:
            self._state = algebra.reframe(self._state, centre, scale)
            self._totals, self._drifting = Totals.of_state(self._state), False

    def _settle(self) -> None:
        """Move the waiting runs into the state."""
        if not self._waiting:
            return
        state, length = self._state, self._waiting_length
        runs = concatenate([runs for runs, _ in self._waiting])
        starts = np.concatenate([starts for _, starts in self._waiting])
        self._waiting, self._waiting_length = [], 0
        if not state.seen:  # there is nothing to regroup
            state = state._replace(level=np.int32(windows.group_length(length).bit_length() - 1))
        added = algebra.from_runs(runs, state.centre, state.scale, starts, length, self._dtype)
        self._state = algebra.append(state, added, starts)
