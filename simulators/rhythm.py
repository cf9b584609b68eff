"""When tissue fires and what one transient looks like, on a clock of 0.1 ms."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

TICK_S = 1e-4
_EARLIER_BEATS = 8  # before time 0, so that a run starts in the steady state


@dataclass(frozen=True)
class Rhythm:
    """An endless series of beats. Beat 0 falls on `first_s`."""

    period_s: float
    first_s: float
    interval_cv: float = 0.0
    amplitude_cv: float = 0.0
    start_s: float = -math.inf
    stop_s: float = math.inf
    skipped: tuple[int, ...] = ()
    seed: int = 0

    @classmethod
    def once(cls, time_s: float) -> "Rhythm":
        return cls(1.0, time_s, start_s=time_s - 0.5, stop_s=time_s + 0.5)

    def steady(self) -> "Rhythm":
        """Return the same rate with every beat alike."""
        return Rhythm(self.period_s, self.first_s)

    def beats(self, start_s: float, stop_s: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the numbers, times (whole ticks) and relative sizes of the beats in a span."""
        start_s, stop_s = max(start_s, self.start_s), min(stop_s, self.stop_s)
        count = 64
        while (drawn := _draw(self, count))[0][-1] < stop_s:
            count *= 2
        times_s, sizes = drawn
        found = np.arange(*np.searchsorted(times_s, [start_s, stop_s]))
        for number in self.skipped:
            found = found[found != number + _EARLIER_BEATS]
        return found - _EARLIER_BEATS, times_s[found], sizes[found]


@lru_cache(maxsize=256)
def _draw(rhythm: Rhythm, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A longer draw starts with the shorter one, so any frame can be made without those before."""
    spread = np.array([rhythm.interval_cv, rhythm.amplitude_cv])
    normal = np.random.default_rng(rhythm.seed).standard_normal((count, 2))
    intervals, sizes = np.exp(spread * normal - spread**2 / 2).T
    times_s = np.cumsum(intervals) * rhythm.period_s
    times_s += rhythm.first_s - times_s[_EARLIER_BEATS]
    return np.rint(times_s / TICK_S) * TICK_S, sizes


@dataclass(frozen=True)
class Transient:
    """A sigmoid upstroke, a plateau and an exponential decay."""

    rise_s: float  # 10 to 90%
    plateau_s: float
    decay_s: float

    def stretched(self, factor: float) -> "Transient":
        return replace(self, plateau_s=self.plateau_s * factor, decay_s=self.decay_s * factor)


@lru_cache(maxsize=256)
def _tabulate(shape: Transient) -> tuple[np.ndarray, int]:
    """Return a transient of height 1 at every tick, and the tick of its steepest rise."""
    times_s = np.arange(-2.5 * shape.rise_s, shape.plateau_s + 10 * shape.decay_s, TICK_S)
    upstroke = 1 + np.tanh(times_s * math.log(9) / shape.rise_s)
    knee_s = shape.decay_s / 4
    decayed_s = knee_s * np.logaddexp(0, (times_s - shape.plateau_s) / knee_s)
    values = upstroke * np.exp(-decayed_s / shape.decay_s)
    return (values / values.max()).astype(np.float32), int(np.gradient(values).argmax())


@dataclass(frozen=True)
class Train:
    """One transient on each beat of a rhythm, steepest at the beat's time."""

    rhythm: Rhythm
    shape: Transient
    alternating: bool = False  # odd beats point the other way

    def __call__(self, start: int, count: int) -> np.ndarray:
        """Return the signal at `count` ticks from tick `start`."""
        values, steepest = _tabulate(self.shape)
        span_s = (start - len(values)) * TICK_S, (start + count + steepest) * TICK_S
        signal = np.zeros(count, np.float32)
        for number, time_s, size in zip(*self.rhythm.beats(*span_s), strict=True):
            at = round(time_s / TICK_S) - steepest - start
            low, high = max(at, 0), min(at + len(values), count)
            if low < high:
                sign = -1 if self.alternating and number % 2 else 1
                signal[low:high] += np.float32(sign * size) * values[low - at : high - at]
        return signal

    def long_run_mean(self) -> float:
        if math.isfinite(self.rhythm.stop_s) or self.alternating:
            return 0.0
        return float(_tabulate(self.shape)[0].sum()) * TICK_S / self.rhythm.period_s

    def duration_s(self, percent: float) -> float:
        """Return the time from steepest rise to `percent` recovery, once the rate is steady."""
        rhythm = self.rhythm.steady()
        cycle = Train(rhythm, self.shape)(round(rhythm.first_s / TICK_S), round(rhythm.period_s / TICK_S))
        peak = int(cycle.argmax())
        level = cycle[peak] - percent / 100 * np.ptp(cycle)
        return (peak + int(np.argmax(cycle[peak:] <= level))) * TICK_S
