"""A camera's frames get their numbers and times here, from the best counter and clock that it has."""

import math
import statistics
from collections import deque
from dataclasses import dataclass

from acquisition.source import Gap

LEAP_S = 10.0  # a reading further than this from the possible is a clock being set, as for summer time
DRIFT = 1e-3  # two clocks run apart no faster than this
WINDOW_S, WINDOW_FRAMES = 0.25, 8  # the least of each in which one frame is sure to arrive promptly
JITTER_S = 2e-3  # whole-millisecond rounding and an ordinary delay in delivery
TEXT_PRECISION = 1e-5  # adapters may print a time to six digits


@dataclass(frozen=True, slots=True)
class Reading:
    """What one frame says of itself. None where it does not say."""

    counter: int | None
    time_s: float | None  # from any origin
    fetched_s: float  # by our own clock, so late by however long the frame waited


@dataclass(frozen=True, kw_only=True)
class Clock:
    """Where readings come from, and how far to trust them."""

    name: str
    exact: bool = False  # its times need no smoothing
    in_camera: bool = False  # its times are of the exposure, not of the arrival
    counts_losses: bool = False  # its counter is the camera's


class Metronome:
    """Turns rounded and delayed readings into the even beat of a free-running camera.

    A frame can arrive late but never early, so only the promptest frame of each window steers the beat.
    A stall in delivery then leaves no mark, while a real pause is kept.
    """

    def __init__(self, period_s: float) -> None:
        self.period_s = period_s
        self._periods = deque([period_s], maxlen=63)
        self._window = max(WINDOW_FRAMES, round(WINDOW_S / period_s))
        self.restart()

    def restart(self) -> None:
        """Forget the phase and keep the rate."""
        self._beats = self._window_start = 0
        self._promptest = (math.inf, 0, 0.0)  # lateness, beat, reading
        self._anchor: tuple[int, float] | None = None
        self._delay_s = self._nudge_s = 0.0

    def advance(self, time_s: float, beats: int, reading_s: float | None) -> float:
        """Return the time `beats` frames after `time_s`, where the clock read `reading_s`."""
        self._beats += beats
        time_s += beats * self.period_s + self._nudge_s
        if reading_s is not None:
            self._promptest = min(self._promptest, (reading_s - time_s, self._beats, reading_s))
        if self._beats - self._window_start < self._window:
            return time_s
        late_s, beat, reading_s = self._promptest
        self._window_start, self._promptest, self._nudge_s = self._beats, (math.inf, 0, 0.0), 0.0
        if math.isinf(late_s):
            return time_s
        anchor, self._anchor = self._anchor, (beat, reading_s)
        if anchor is None:  # the first frame's own delay is no error of the beat
            self._delay_s = min(late_s, 0.0)
            return time_s
        if beat - anchor[0] >= self._window / 2:
            self._periods.append((reading_s - anchor[1]) / (beat - anchor[0]))
            self.period_s = max(statistics.median(self._periods), self.period_s / 2)
        late_s -= self._delay_s
        if late_s > self._window * self.period_s / 10:
            return time_s + late_s
        self._nudge_s = max(late_s / self._window, -self.period_s) / 2
        return time_s


class Timeline:
    """Numbers and times the frames of one run, across losses and restarts of the camera."""

    def __init__(self, clock: Clock, period_s: float, *, triggered: bool, skip_cause: str) -> None:
        """`skip_cause` says why a counter that is not the camera's would skip."""
        self._clock, self._triggered = clock, triggered
        self._skip_cause = "lost in the camera or its driver" if clock.in_camera else skip_cause
        self._metronome = Metronome(period_s)
        self.number, self.time_s = -1, 0.0  # of the latest frame
        self._last: Reading | None = None
        self._interruption: str | None = None
        self._origin_s: float | None = None  # the clock's reading at time 0
        self._our_origin_s = math.inf  # our own clock at time 0

    def interrupt(self, cause: str) -> None:
        """Say that the camera starts again, and its clock and counter perhaps with it."""
        self._interruption = self._interruption or cause

    def place(self, reading: Reading) -> Gap | None:
        """Move `number` and `time_s` on to a new frame, and return the gap before it, if any."""
        last, self._last = self._last, reading
        before_s, beats, cause = self.time_s, 1, self._skip_cause
        if last and last.counter and reading.counter is not None and reading.counter < last.counter:
            self.interrupt("the camera was started again")
        if last and self._interruption:
            period_s = self._metronome.period_s
            self.time_s = max(reading.fetched_s - self._our_origin_s, before_s + period_s)
            beats = round((self.time_s - before_s) / period_s)
            cause = f"{self._interruption} (count estimated from the time)"
            self._origin_s = None
            self._metronome.restart()
        elif last:
            beats = self._beats_between(last, reading)
            self.time_s = self._time_after(beats, reading)
        self._interruption = None
        if self._origin_s is None and reading.time_s is not None:
            self._origin_s = reading.time_s - self.time_s
        drift_s = DRIFT * (self.time_s - before_s)
        self._our_origin_s = min(self._our_origin_s + drift_s, reading.fetched_s - self.time_s)
        self.number += beats
        if reading.counter is None and last and last.counter is not None and cause == self._skip_cause:
            self._last = Reading(last.counter + beats, None, reading.fetched_s)  # one unreadable stamp
        return Gap(self.number - beats + 1, beats - 1, cause) if beats > 1 else None

    def _beats_between(self, last: Reading, reading: Reading) -> int:
        beats = 1 if last.counter is None or reading.counter is None else reading.counter - last.counter
        timed = self._clock.in_camera and not self._clock.counts_losses and not self._triggered
        if timed and last.time_s is not None and reading.time_s is not None:
            least_s = reading.time_s - last.time_s - TEXT_PRECISION * abs(reading.time_s)
            beats = max(beats, round(least_s / self._metronome.period_s))
        return max(beats, 1)

    def _time_after(self, beats: int, reading: Reading) -> float:
        period_s = self._metronome.period_s
        read_s = None if reading.time_s is None or self._origin_s is None else reading.time_s - self._origin_s
        now_s = reading.fetched_s - self._our_origin_s
        if read_s is not None and not self.time_s - LEAP_S < read_s < now_s + LEAP_S:
            read_s = self._origin_s = None
        if not self._clock.exact and not self._triggered:
            return self._metronome.advance(self.time_s, beats, read_s)
        expected_s = (
            self.time_s + beats * period_s
        )  # triggers may come at any time: only rounding is evened out
        if read_s is None or (not self._clock.in_camera and abs(read_s - expected_s) < JITTER_S):
            return expected_s
        return max(read_s, self.time_s + period_s / 100)


def measure_period(readings: list[Reading]) -> float | None:
    """Return the seconds from frame to frame, or None if the clock is missing or stands still."""
    points = [(i if r.counter is None else r.counter, r.time_s) for i, r in enumerate(readings)]
    known = [(count, time_s) for count, time_s in points if time_s is not None]
    pairs = zip(known, known[max(1, len(known) // 2) :], strict=False)
    periods = [(t1 - t0) / (n1 - n0) for (n0, t0), (n1, t1) in pairs if n1 > n0]
    period_s = statistics.median(periods) if periods else 0.0
    return period_s if period_s > 0 else None
