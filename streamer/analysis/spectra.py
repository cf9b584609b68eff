"""Power spectra of time courses, and which of them are sinusoids."""

from collections.abc import Sized
from dataclasses import dataclass

import numpy as np

_SINUSOID_SHARE = 0.85


@dataclass(frozen=True)
class Spectra:
    """One-sided power densities of k time courses."""

    frequencies_hz: np.ndarray  # (f,)
    power: np.ndarray  # (f, k), in the time course's unit squared per Hz

    @property
    def peak_hz(self) -> np.ndarray:
        return self.frequencies_hz[self.power.argmax(axis=0)]

    @property
    def sinusoidal(self) -> np.ndarray:
        """(k,) True where 85% of the power is in one line, of at least four cycles.

        A line is as wide as the window makes it, or ±10% of its frequency, as a pulse wanders.
        """
        step_hz = self.frequencies_hz[min(1, len(self.frequencies_hz) - 1)]
        near = abs(self.frequencies_hz[:, None] - self.peak_hz) <= np.maximum(
            2.5 * step_hz, self.peak_hz / 10
        )
        narrow = (self.power * near).sum(axis=0) > _SINUSOID_SHARE * self.power.sum(axis=0)
        return narrow & (self.peak_hz > 3.5 * step_hz)


def usual_step_s(times_s: np.ndarray) -> float:
    """Return the time between frames away from gaps, and refuse times that no even clock could span."""
    steps = np.diff(times_s)
    if len(times_s) < 2 or not np.all(steps > 0):
        raise ValueError("this needs at least two frames, with times that rise from each to the next")
    step_s = float(steps[steps < 1.5 * np.median(steps)].mean())
    if steps.sum() / step_s > 100 * len(times_s) + 100_000:
        raise ValueError("the recording is nearly all pause; analyse one unbroken run at a time")
    return step_s


def power_spectra(courses: np.ndarray, times_s: np.ndarray) -> Spectra:
    """Return Hann periodograms of `courses` (T, k). Gaps are bridged by straight lines."""
    even_s = np.linspace(times_s[0], times_s[-1], round(np.ptp(times_s) / usual_step_s(times_s)) + 1)
    even = np.stack([np.interp(even_s, times_s, course) for course in courses.T], axis=1)
    step_s, window = even_s[1] - even_s[0], np.hanning(len(even_s) + 2)[1:-1]
    transform = np.fft.rfft((even - even.mean(axis=0)) * window[:, None], axis=0)
    power = abs(transform) ** 2 * step_s / (window @ window)
    power[1 : (len(even_s) + 1) // 2] *= 2
    return Spectra(np.fft.rfftfreq(len(even_s), step_s), power)


def times_of(movie: Sized, fps: float | None) -> np.ndarray:
    """Return a recording's own frame times, or even ones at `fps` for a movie that has none."""
    if fps is not None:
        if not 0 < fps < np.inf:
            raise ValueError(f"fps is {fps}; it must be above zero")
        return np.arange(len(movie)) / fps
    if not hasattr(movie, "times"):
        raise ValueError("this movie has no frame times; give fps")
    return np.asarray(movie.times, float)
