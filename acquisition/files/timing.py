"""Frame numbers and times, from the best clock that a file has."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from acquisition.pco import COUNTER_LIMIT, Stamp

_PAUSE_S = 0.1  # longer than a driver holds frames back


def steady_times(arrivals_ms: Sequence[float]) -> tuple[np.ndarray, float] | None:
    """Return seconds since the first frame, and the frame rate; None if the times say nothing.

    Arrival times are whole milliseconds and come in bursts, which would distort a fast movie, so a
    straight line replaces them between pauses. Slow frames that really are uneven keep their times.
    """
    times = (np.asarray(arrivals_ms, float) - arrivals_ms[0]) / 1000
    steps = np.diff(times)
    if not (np.isfinite(times).all() and times[-1] > 0 and steps.min() >= 0):
        return None
    pauses = np.flatnonzero(steps > max(_PAUSE_S, 1.5 * np.median(steps))) + 1
    fitted, periods = [], []
    for run in np.split(times, pauses):
        if len(run) > 1:
            index = np.arange(len(run))
            period, start = np.polyfit(index, run, 1)
            line = start + period * index
            uneven = np.diff(run).min() >= 0.005 and np.abs(run - line).max() > 0.001
            periods += [period] * len(run)
            run = run if uneven else line
        fitted.append(run)
    times = np.concatenate(fitted)
    if np.diff(times).min() < 1e-6:
        return None
    return times - times[0], 1 / float(np.median(periods))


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
