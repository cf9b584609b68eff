"""Aligns two recordings of one field by their first components (Woodhams 2017, section 2.5)."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.interpolate import Akima1DInterpolator

from streamer.analysis.spectra import times_of, usual_step_s
from streamer.svd.movie import Movie

CAVEAT = (
    "This matches the two first components, so it erases any true delay between them, such as that "
    "from calcium to contraction."
)
_LEAST_CORRELATION = 0.5
_LEAST_FRAMES = 16
_FINE = 4  # steps of the common clock in a frame of the faster recording


@dataclass(frozen=True)
class Alignment:
    """What happens at time t of the first recording happens at t + `lag_s` of the second."""

    lag_s: float
    correlation: float  # negative if one first component points the other way
    rival_lags_s: tuple[float, ...]  # lags that fit as well, as whole cycles of a regular rhythm do


def synchronise(
    first: Movie, second: Movie, *, max_lag_s: float | None = None, fps: tuple[float, float] | None = None
) -> Alignment:
    """Return the lag at which the first components agree best. `fps` is for movies without times.

    This erases any true delay between the two, such as that from calcium to contraction.
    """
    rates = fps or (None, None)
    times = [times_of(movie, rate) for movie, rate in zip((first, second), rates, strict=True)]
    return align_traces(first.trace, times[0], second.trace, times[1], max_lag_s=max_lag_s)


def align_traces(
    first: np.ndarray,
    first_s: np.ndarray,
    second: np.ndarray,
    second_s: np.ndarray,
    *,
    max_lag_s: float | None = None,
) -> Alignment:
    """Align two traces, each (T,) with its times. At least half of the shorter must overlap."""
    if min(len(first), len(second)) < _LEAST_FRAMES:
        raise ValueError(f"each recording needs at least {_LEAST_FRAMES} frames to be aligned")
    if max_lag_s is not None and not max_lag_s > 0:
        raise ValueError(f"the largest lag is {max_lag_s} s; it must be above zero")
    intervals_s = [usual_step_s(times_s) for times_s in (first_s, second_s)]
    step_s = max(min(intervals_s) / _FINE, max(intervals_s) / 64)
    a, has_a = _resample(first, first_s, step_s, intervals_s[0])
    b, has_b = _resample(second, second_s, step_s, intervals_s[1])

    def sums(of_a: np.ndarray, of_b: np.ndarray) -> np.ndarray:
        # scipy.signal.correlate would take longer to import than all of this takes to run.
        size = next_fast_len(lags := len(of_a) + len(of_b) - 1, real=True)
        return irfft(rfft(of_a[::-1], size) * rfft(of_b, size), size)[:lags]

    # Pearson's r over just the samples that both have at each lag (Padfield 2012).
    count = np.maximum(sums(has_a, has_b), 1)
    sum_a, sum_b = sums(a, has_b), sums(has_a, b)
    spread_a, spread_b = sums(a * a, has_b) - sum_a**2 / count, sums(has_a, b * b) - sum_b**2 / count
    # Stretches with next to no activity match anything.
    usable = (count > 0.5 * min(has_a.sum(), has_b.sum())) & (np.minimum(spread_a, spread_b) > 0.05 * count)
    r = (sums(a, b) - sum_a * sum_b / count) / np.sqrt(np.where(usable, spread_a * spread_b, np.inf))
    lags_s = second_s[0] - first_s[0] + (np.arange(len(r)) - (len(a) - 1)) * step_s

    fit = abs(r)
    peaks = 1 + np.flatnonzero((fit[1:-1] > fit[:-2]) & (fit[1:-1] >= fit[2:]) & usable[:-2] & usable[2:])
    peaks = peaks[abs(lags_s[peaks]) <= (max_lag_s or np.inf)]
    best = fit[peaks].max(initial=0)
    needed = max(_LEAST_CORRELATION, min(6 / np.sqrt(min(len(first), len(second))), 0.95))
    if best < needed:
        raise ValueError(
            f"the first components do not match at any lag (best correlation {best:.2f}, {needed:.2f} "
            "needed); both recordings must show the same beats"
        )
    tied = peaks[fit[peaks] >= best - 0.25 * (1 - best) - 1e-3]
    before, at, after = fit[tied - 1], fit[tied], fit[tied + 1]
    tied_s = lags_s[tied] + step_s * (before - after) / (2 * (before - 2 * at + after))
    nearest, *rivals = np.argsort(abs(tied_s))
    return Alignment(
        float(tied_s[nearest]), float(np.clip(r[tied[nearest]], -1, 1)), tuple(tied_s[rivals].tolist())
    )


def _resample(
    trace: np.ndarray, times_s: np.ndarray, step_s: float, interval_s: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the trace without its drift, at variance 1, on the common clock, and 1 where it has frames."""
    trace = trace - np.polynomial.Polynomial.fit(times_s, trace, 1)(times_s)
    fine_s = np.minimum(np.arange(times_s[0], times_s[-1], step_s), times_s[-1])
    before = np.minimum(np.searchsorted(times_s, fine_s, "right"), len(times_s) - 1) - 1
    present = (np.diff(times_s)[before] < 2.5 * interval_s).astype(float)
    return Akima1DInterpolator(times_s, trace / (trace.std() or 1))(fine_s) * present, present
