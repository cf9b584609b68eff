"""Measures what really reaches the screen."""

import time
from dataclasses import dataclass

import numpy as np

from streamer.live.state import Shown, Trace

LONGEST_MS = 10_000


@dataclass(frozen=True, kw_only=True)
class Painted:
    """New frames painted, and the time from capture to the screen. None where nothing was painted."""

    frames: int
    fps: float | None
    latency_ms_p95: float | None
    trace_latency_ms_p95: float | None


class Delays:
    """A histogram of whole milliseconds, so that a long run takes no more memory."""

    def __init__(self) -> None:
        self._counts = np.zeros(LONGEST_MS + 1, np.int64)

    def add(self, seconds: np.ndarray | float) -> None:
        np.add.at(self._counts, np.clip(np.ceil(1000 * seconds), 0, LONGEST_MS).astype(int), 1)

    @property
    def p95_ms(self) -> float | None:
        total = self._counts.cumsum()
        return float(np.searchsorted(total, 0.95 * total[-1])) if total[-1] else None


class Meter:
    """Is told of each paint once it is done. Painting the same thing again counts for nothing."""

    def __init__(self) -> None:
        self._frames = 0
        self._first = self._last = 0.0
        self._frame_captured, self._point_s = -np.inf, np.inf
        self._frame_delays, self._point_delays = Delays(), Delays()

    def frame(self, shown: Shown) -> None:
        """Note that a picture of `shown` is on the screen."""
        if shown.captured > self._frame_captured:
            self._frame_captured, self._last = shown.captured, time.time()
            self._first = self._first if self._frames else self._last
            self._frames += 1
            self._frame_delays.add(self._last - shown.captured)

    def trace(self, shown: Shown, trace: Trace) -> None:
        """Note that `trace`, which ends at `shown`, is on the screen."""
        times_s = trace.times_s[np.isfinite(trace.values)]
        if len(times_s):
            new_s = times_s[times_s > self._point_s]  # none at first: that is history from before this window
            self._point_delays.add(time.time() - shown.captured + shown.time_s - new_s)
            self._point_s = times_s[-1]

    @property
    def painted(self) -> Painted:
        seconds = self._last - self._first
        return Painted(
            frames=self._frames,
            fps=(self._frames - 1) / seconds if seconds > 0 else None,
            latency_ms_p95=self._frame_delays.p95_ms,
            trace_latency_ms_p95=self._point_delays.p95_ms,
        )
