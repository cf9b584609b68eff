"""Frame numbers and times, from the best clock that a file has."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from acquisition.pco import COUNTER_LIMIT, Stamp

_PAUSE_S = 0.1  # longer than a driver holds frames back


def steady_times(arrivals_ms: Sequence[float]) -> tuple[np.ndarray, float] | None:
    """Return seconds since the first frame, and the frame rate; None if the times say nothing.

    Arrival times are whole milliseconds and come in bursts, which would distort a fast movie, so a
    straight line replaces them between pauses. Frames that really are uneven keep their times.
    """
    times = (np.asarray(arrivals_ms, float) - arrivals_ms[0]) / 1000
    steps = np.diff(times)
    if not (np.isfinite(times).all() and times[-1] > 0 and steps.min() >= 0):
        return None
    pauses = np.flatnonzero(steps > max(_PAUSE_S, 1.5 * np.median(steps))) + 1
    runs = [_straightened(run) for run in np.split(times, pauses)]
    times = np.concatenate(runs)
    steps = np.diff(times)
    if steps.min() < 1e-6:
        return None
    return times - times[0], 1 / float(steps[steps < 1.5 * np.median(steps)].mean())


def _straightened(times: np.ndarray) -> np.ndarray:
    if len(times) < 3:
        return times
    index = np.arange(len(times))
    period, start = np.polyfit(index, times, 1)
    line = start + period * index
    in_bursts = np.diff(times).min() < period / 2
    return line if in_bursts or np.abs(times - line).max() <= np.clip(period / 2, 0.001, 0.02) else times


def counted(earlier: Stamp, later: Stamp) -> int:
    """Return how many frames the camera took from one stamp to the next; 0 if they run backwards."""
    step = (later.counter - earlier.counter) % COUNTER_LIMIT
    return step if step < COUNTER_LIMIT // 2 and later.time > earlier.time else 0


def stamp_rate(stamps: Sequence[Stamp | None]) -> tuple[int, float] | None:
    """Return the counter's usual step and the frame rate, if a movie's first stamps run forwards.

    The step is above 1 where channels take turns, or only every nth frame was saved.
    """
    pairs = [(counted(a, b), (b.time - a.time).total_seconds()) for a, b in pairwise(stamps) if a and b]
    pairs = [pair for pair in pairs if pair[0]]
    if not pairs:
        return None
    counts, seconds = np.array(pairs).T
    periods = seconds / counts
    usual = np.abs(periods / np.quantile(periods, 0.5, method="lower") - 1) < 0.1  # not across a pause
    return int(counts.min()), float(counts[usual].sum() / seconds[usual].sum() / counts.min())
