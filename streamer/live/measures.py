"""The cardiac monitor, run beside the engine so that it never holds up a frame."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from acquisition.source import StreamInfo
from streamer.cardiac.results import Maps, Status

if TYPE_CHECKING:
    from streamer.cardiac.monitor import Monitor

LONGEST_REST_S = 2.5  # between checkpoints it rests four times as long as it worked, to spare the cores


class Measures:
    """Feeds one Monitor on a `thread` with a single worker. If it fails, the recording goes on without it."""

    def __init__(self, thread: Executor, info: StreamInfo, settings: dict[str, Any]) -> None:
        self.status = Status()
        self.maps: Maps | None = None
        self.wants_maps = False
        self.decides = False  # when to stop: so it does not rest once the stop is near
        self.segments: tuple[tuple[Any, np.ndarray], ...] = ()  # the newest two, with their frames' times
        self.failure: str | None = None
        self.maps_failure: str | None = None
        self._thread = thread
        facts = {"fps", "saturation", "dark_offset", "line_time_s", "pixel_size_um"}
        self._settings = info.model_dump(include=facts) | settings
        self._closed: tuple[tuple[Any, np.ndarray], ...] = ()
        self._checkpoints: deque[tuple[Any, ...]] = deque(maxlen=1)  # the one that waits
        self._wake, self._rested, self._unjudged = threading.Event(), 0.0, False

    @cached_property
    def _monitor(self) -> "Monitor":
        from streamer.cardiac.monitor import Monitor  # brings SciPy: not before the first frame

        return Monitor(most_beats=200, **self._settings)

    def update(self, segment: Any, times_s: np.ndarray, closed: bool, modes: int) -> None:
        """Take a segment, in place of a checkpoint that is still waiting."""
        self.segments = (*self._closed, (segment, times_s))
        if closed:
            self._closed = self.segments[-1:]
            self._checkpoints.clear()
            self._next_in_turn(lambda: self._update(segment, times_s, True, modes))
        else:
            self._checkpoints.append((segment, times_s, False, modes))
            self._unjudged = True

    def judge(self) -> None:
        """Have any new checkpoint judged. Unlike a closed segment, that can wait."""
        if self._unjudged:
            self._unjudged = False
            self._submit(partial(self._take_checkpoint, self._checkpoints, self._wake))

    def mark(self, time_s: float, text: str) -> None:
        self._next_in_turn(lambda: self._monitor.mark(time_s, text))

    def show_maps(self, wanted: bool) -> None:
        """Make maps now and after each update, or no longer."""
        if wanted and not self.wants_maps:
            self._submit(self._map)
        self.wants_maps = wanted

    def wait(self) -> None:
        """Wait until `status` has taken in all that was queued."""
        self._next_in_turn(lambda: None).result()

    def abandon(self) -> None:
        self._checkpoints.clear()
        self._wake.set()

    def _next_in_turn(self, job: Callable[[], None]) -> Future[None]:
        """Queue a job that no later checkpoint may overtake, and no rest delays."""
        self._wake.set()
        self._checkpoints, self._wake = deque(maxlen=1), threading.Event()
        return self._submit(job)

    def _take_checkpoint(self, checkpoints: deque[tuple[Any, ...]], wake: threading.Event) -> None:
        if checkpoints and not (self.decides and self.status.gauge.enough):
            wake.wait(self._rested - time.monotonic())
        try:
            newest = checkpoints.pop()
        except IndexError:
            return
        self._update(*newest)

    def _update(self, segment: Any, times_s: np.ndarray, closed: bool, modes: int) -> None:
        monitor, began = self._monitor, time.thread_time()
        monitor.update(segment, times_s, closed, modes=modes)
        self.status = monitor.status
        if self.wants_maps:
            self._map()
        self._rested = time.monotonic() + min(4 * (time.thread_time() - began), LONGEST_REST_S)

    def _map(self) -> None:
        try:
            self.maps, self.maps_failure = self._monitor.maps(), None
        except Exception as error:  # no reason to give up the beats and the gauge
            self.maps, self.maps_failure = None, f"The maps could not be made ({error!r})."

    def _submit(self, job: Callable[[], None]) -> Future[None]:
        def guarded() -> None:
            try:
                if not self.failure:
                    job()
            except Exception as error:
                self.failure = f"Beats are no longer measured ({error!r}). The recording is not affected."

        return self._thread.submit(guarded)
