"""The cardiac monitor, run beside the engine so that it never holds up a frame."""

from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from acquisition.source import StreamInfo
from streamer.cardiac.results import Maps, Status

if TYPE_CHECKING:
    from streamer.cardiac.monitor import Monitor


class Measures:
    """Feeds one Monitor on a `thread` with a single worker. If it fails, the recording goes on without it."""

    def __init__(self, thread: Executor, info: StreamInfo, settings: dict[str, Any]) -> None:
        self.status = Status()
        self.maps: Maps | None = None
        self.wants_maps = False
        self.segments: tuple[tuple[Any, np.ndarray], ...] = ()  # the newest two, with their frames' times
        self.failure: str | None = None
        self.maps_failure: str | None = None
        self._thread = thread
        facts = {"fps", "saturation", "dark_offset", "line_time_s", "pixel_size_um"}
        self._settings = info.model_dump(include=facts) | settings
        self._closed: tuple[tuple[Any, np.ndarray], ...] = ()
        self._checkpoint: Future[None] | None = None
        self._last: Future[None] | None = None

    @cached_property
    def _monitor(self) -> "Monitor":
        from streamer.cardiac.monitor import Monitor  # brings SciPy: not before the first frame

        return Monitor(most_beats=200, **self._settings)

    def update(self, segment: Any, times_s: np.ndarray, closed: bool, modes: int) -> None:
        """Queue a segment, in place of a checkpoint that is still waiting."""
        self.segments = (*self._closed, (segment, times_s))
        if closed:
            self._closed = self.segments[-1:]
        if self._checkpoint:
            self._checkpoint.cancel()
        self._last = self._submit(lambda: self._update(segment, times_s, closed, modes))
        self._checkpoint = None if closed else self._last

    def mark(self, time_s: float, text: str) -> None:
        self._last = self._submit(lambda: self._monitor.mark(time_s, text))

    def show_maps(self, wanted: bool) -> None:
        """Make maps now and after each update, or no longer."""
        if wanted and not self.wants_maps:
            self._submit(self._map)
        self.wants_maps = wanted

    def wait(self) -> None:
        """Wait until `status` has taken in all that was queued."""
        if self._last:
            wait([self._last])

    def _update(self, segment: Any, times_s: np.ndarray, closed: bool, modes: int) -> None:
        self._monitor.update(segment, times_s, closed, modes=modes)
        self.status = self._monitor.status
        if self.wants_maps:
            self._map()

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
