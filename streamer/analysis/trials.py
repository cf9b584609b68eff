"""Cuts a recording into trials around stimulus onsets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamer.analysis.spectra import usual_step_s
from streamer.svd.movie import Movie

_MOST_ONSETS = 100_000


@dataclass(frozen=True)
class Trials:
    """Which samples make up each trial. A sample is one coarse average, of one frame or a few."""

    onsets_s: np.ndarray  # (trials,), those that were used
    left_out_s: np.ndarray  # onsets whose trial has a gap or runs off the recording
    offsets_s: np.ndarray  # (L,), from the onset; those below zero are the baseline
    samples: np.ndarray  # (trials, L, 1), or (trials, L, 2) in pairs
    samples_s: np.ndarray  # (n,), the time of every sample
    edges: np.ndarray  # (n + 1,), the frames between which each is taken

    @property
    def rate_hz(self) -> float:
        return float(1 / np.median(np.diff(self.onsets_s)))

    def cut(self, values: np.ndarray) -> np.ndarray:
        """Return `values` (n, k) as (trials, L, k), each trial less the mean of its baseline."""
        cut = values[self.samples].mean(axis=2)
        return cut - cut[:, self.offsets_s < 0].mean(axis=1, keepdims=True)

    def average(self, values: np.ndarray) -> np.ndarray:
        return self.cut(values).mean(axis=0)

    def denoised_average(self, movie: Movie) -> np.ndarray:
        """Return the trial average of the denoised movie less its baseline, (L, H, W) counts."""
        weights, lengths = np.zeros((len(self.offsets_s), len(self.samples_s))), np.diff(self.edges)
        np.add.at(weights, (np.arange(len(weights))[:, None], self.samples), len(weights) / self.samples.size)
        weights -= weights[self.offsets_s < 0].mean(axis=0)
        return movie.combine(np.repeat(weights / lengths, lengths, axis=1))

    def without_drift(self, values: np.ndarray) -> np.ndarray:
        """Subtract a slow trend from `values` (n, k), since bleaching tilts every trial the same way.

        The trend is fitted to the trials' means, to which a steady response adds only a constant.
        """
        scaled = np.interp(self.samples_s, self.samples_s[[0, -1]], [-1, 1])
        curves = np.polynomial.legendre.legvander(scaled, min(3, max(1, len(self.samples) // 4)))
        of_curves, of_values = [
            np.stack([series[trial.ravel()].mean(axis=0) for trial in self.samples])
            for series in (curves, values)
        ]
        rest = values - (curves @ np.linalg.lstsq(of_curves, of_values)[0]).astype(values.dtype)
        return rest - rest.mean(axis=0)


def periodic_onsets(period_s: float, first_s: float, end_s: float) -> np.ndarray:
    """Return an onset every `period_s` from `first_s` up to `end_s`."""
    if not 0 < period_s < np.inf or not np.isfinite(first_s):
        raise ValueError(f"a period of {period_s} s from {first_s} s is impossible; give a period above zero")
    if (end_s - first_s) / period_s > _MOST_ONSETS:
        raise ValueError(f"a period of {period_s} s gives over {_MOST_ONSETS:,} trials; it is in seconds")
    return np.arange(first_s, end_s, period_s)


def cut_trials(
    frames_s: np.ndarray,
    edges: np.ndarray,
    onsets_s: Sequence[float] | np.ndarray,
    *,
    before_s: float | None = None,
    after_s: float | None = None,
    pairs: bool = False,
) -> Trials:
    """Choose, for each onset, the first sample at or after each of a common series of offsets."""
    onsets = np.unique(np.asarray(onsets_s, float))
    if not 2 <= len(onsets) <= _MOST_ONSETS or not np.isfinite(onsets).all():
        raise ValueError(f"there are {len(onsets)} different onsets; give 2 to {_MOST_ONSETS:,} finite times")
    samples_s = np.add.reduceat(frames_s, edges[:-1]) / np.diff(edges)
    step_s, group = usual_step_s(frames_s) * float(np.median(np.diff(edges))), 2 if pairs else 1
    interval_s = float(np.diff(onsets).min())
    before_s = max(interval_s / 5, group * step_s) if before_s is None else before_s
    after_s = interval_s - before_s if after_s is None else after_s
    if not before_s + after_s <= interval_s + step_s:
        raise ValueError(
            f"trials of {before_s:g} + {after_s:g} s would overlap, as two onsets are only {interval_s:g} s "
            "apart; shorten the time before or after"
        )
    if not min(before_s, after_s) >= 0.99 * group * step_s:
        raise ValueError(
            f"a trial has {before_s:g} s before its onset and {after_s:g} s after, but needs "
            f"{group * step_s:g} s of each; the two closest onsets are {interval_s:g} s apart"
        )
    if before_s + after_s > frames_s[-1] - frames_s[0] + 2 * step_s:
        raise ValueError(
            f"a trial of {before_s + after_s:g} s is longer than the recording; onsets are in seconds"
        )
    before, after = (int(span_s / (group * step_s) + 0.05) * group for span_s in (before_s, after_s))
    offsets_s = np.arange(-before, after) * step_s
    near = onsets[(onsets > frames_s[0]) & (onsets <= frames_s[-1])]
    wanted_s = near[:, None] + offsets_s - 1e-3 * step_s
    samples = np.minimum(np.searchsorted(samples_s, wanted_s), len(samples_s) - 1)
    late_s = samples_s[samples] - wanted_s
    whole = ((late_s >= 0) & (late_s < np.where(samples == 0, 1, 1.5) * step_s)).all(axis=1)
    offsets_s = offsets_s.reshape(-1, group).mean(axis=1)
    samples = samples[whole].reshape(-1, len(offsets_s), group)
    return Trials(near[whole], np.setdiff1d(onsets, near[whole]), offsets_s, samples, samples_s, edges)
