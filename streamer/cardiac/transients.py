"""Measures single transients. One compiled routine serves traces, sampled pixels and maps."""

import math

import numpy as np
from numba import njit

from streamer.cardiac.timeline import median, white_noise

LEVELS = (30, 50, 80, 90)
# Times are in samples. Durations run from the steepest point, widths between crossings of one level.
MEASURES = (
    *("steepest", "half_rise", "baseline", "amplitude", "slope", "rise", "tau"),
    *(f"duration{level}" for level in LEVELS),
    *(f"width{level}" for level in LEVELS),
)
_COUNT = len(MEASURES)


def measure_transients(
    traces: np.ndarray, windows: np.ndarray, drift: np.ndarray | None = None, *, blur: float = 0.0
) -> dict[str, np.ndarray]:
    """Return each of `MEASURES` as (n, N), for n transients in each of (L, N) upward traces.

    A row of `windows` holds, in samples: the first usable sample, the span in which to look for the
    upstroke, the last usable sample, and the time to the next upstroke. `drift` (n, N) is the
    baseline's change a sample, and `blur` the sd of a Gaussian that smooths the traces first.
    """
    shape = len(windows), traces.shape[1]
    reach = math.ceil(3 * blur) if blur > 0.3 else 0
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(blur, 0.3)) ** 2)
    out = np.full((_COUNT, *shape), np.nan)
    rows = np.ascontiguousarray(traces.T, np.float32)
    slopes = np.zeros(shape) if drift is None else np.ascontiguousarray(drift, float)
    _measure_all(rows, np.ascontiguousarray(np.rint(windows), np.int64), slopes, taps / taps.sum(), out)
    return dict(zip(MEASURES, out, strict=True))


def blur_for(traces: np.ndarray, windows: np.ndarray, width: float) -> float:
    """Return `blur_needed` for some traces, whose upstrokes are up to `width` samples long."""
    few = traces[:, :: max(1, traces.shape[1] // 32)]
    noise = white_noise(few[-2000:])
    found = measure_transients(few, windows[:: max(1, len(windows) // 6)], blur=width / 6)
    share, rise = median((noise / found["amplitude"]).ravel()), float(median(found["rise"].ravel()))
    rise = math.sqrt(max(rise**2 - (2.56 * width / 6) ** 2, rise**2 / 4))
    return blur_needed(float(share), rise)


def blur_needed(noise_share: float, rise: float) -> float:
    """Return the least smoothing that knows a slope to 4%, from noise over amplitude and rise in samples."""
    return float(np.nan_to_num(min(0.52 * (noise_share * rise / 0.04) ** (2 / 3), rise / 3)))


@njit(cache=True, nogil=True)
def _measure_all(
    rows: np.ndarray, windows: np.ndarray, drift: np.ndarray, taps: np.ndarray, out: np.ndarray
) -> None:
    reach = len(taps) // 2
    values = np.empty(rows.shape[1])
    for column in range(len(rows)):
        row = rows[column]
        for beat in range(len(windows)):
            begin, first, last, end, cycle = windows[beat]
            begin, end = max(begin, 2 * first - last), min(end, last + cycle)
            for i in range(begin, end + 1):
                total = -drift[beat, column] * (i - (first + last) / 2)
                for j in range(len(taps)):
                    total += taps[j] * row[min(max(i + j - reach, begin), end)]
                values[i] = total
            _measure(
                values, begin, max(first, begin + 1), min(last, end - 1), end, cycle, out[:, beat, column]
            )


@njit(cache=True, nogil=True)
def _measure(y: np.ndarray, begin: int, first: int, last: int, end: int, cycle: int, out: np.ndarray) -> None:
    at, slope = first, 0.0
    for i in range(first, last):
        if y[i + 1] - y[i] > slope:
            at, slope = i, y[i + 1] - y[i]
    if not slope > 0:
        return
    before, after = y[at] - y[at - 1], y[at + 2] - y[at + 1]
    if max(before, after) > slope:
        return  # the steepest point lies outside the span
    shift = 0.5 * (after - before) / max(2 * slope - before - after, 1e-30)
    steepest = at + 0.5 + shift

    peak, low = at + 1, y[at]
    for i in range(at + 1, min(end, at + max(2, int(0.7 * cycle))) + 1):
        if y[i] > y[peak]:
            peak = i
    for i in range(max(begin, at - (peak - at) - 2), at):
        low = min(low, y[i])
    quick = (y[peak] - low) / slope  # the upstroke's length if it were straight
    foot = max(begin, at - int(0.5 * quick))
    while foot > begin and y[foot] - y[foot - 1] > 0.01 * slope:
        foot -= 1
    baseline = y[max(begin, foot - int(min(quick, 0.03 * cycle))) : foot + 1].mean()
    amplitude = y[peak] - baseline
    out[0], out[4] = steepest, slope + 0.25 * (after - before) * shift
    if not amplitude > 0 or peak == end or foot == begin:
        return  # its top or its foot was not recorded
    out[1] = _rises_through(y, begin, at, peak, baseline + 0.5 * amplitude)
    out[2], out[3] = baseline, amplitude
    out[5] = _rises_through(y, begin, at, peak, baseline + 0.9 * amplitude)
    out[5] -= _rises_through(y, begin, at, peak, baseline + 0.1 * amplitude)

    end = min(end, foot + cycle)
    i = peak
    for k in range(len(LEVELS)):
        level = y[peak] - LEVELS[k] / 100 * amplitude
        while i < end and y[i + 1] > level:
            i += 1
        if i >= end:
            break
        fall = i + (y[i] - level) / (y[i] - y[i + 1])
        out[7 + k], out[11 + k] = fall - steepest, fall - _rises_through(y, begin, at, peak, level)
    if not math.isnan(out[8]):
        start = math.ceil(steepest + out[7])
        span = end - 1 - start if math.isnan(out[9]) else min(end - 1 - start, int(3 * (out[9] - out[7])))
        out[6] = _decay_time(y, start, span // 3)


@njit(cache=True, nogil=True)
def _rises_through(y: np.ndarray, begin: int, at: int, peak: int, level: float) -> float:
    """Return the upward crossing of `level` that is nearest to sample `at`."""
    while at > begin and y[at] > level:
        at -= 1
    while at < peak - 1 and y[at + 1] <= level:
        at += 1
    return at + (level - y[at]) / (y[at + 1] - y[at]) if y[at] <= level < y[at + 1] else math.nan


@njit(cache=True, nogil=True)
def _decay_time(y: np.ndarray, start: int, third: int) -> float:
    """Fit an exponential with a free end level through the sums of three equal spans."""
    if third < 1:
        return math.nan
    a = y[start : start + third].sum()
    b = y[start + third : start + 2 * third].sum()
    c = y[start + 2 * third : start + 3 * third].sum()
    return -third / math.log((b - c) / (a - b)) if 0.005 * (a - b) < b - c < 0.9 * (a - b) else math.nan
