"""Judges the timing of beats: against each other, and against the stimuli."""

from dataclasses import dataclass

import numpy as np

from streamer.cardiac.timeline import median, nearby

PREMATURE, LATE, PAUSE = 0.8, 1.25, 1.5  # of the usual cycle length
_IRREGULAR = 0.11  # median departure from the usual cycle length


@dataclass(frozen=True)
class Rhythm:
    """Arrays with one entry a beat."""

    cycle_s: np.ndarray  # since the beat before; NaN if one may have been lost in a gap
    usual_s: np.ndarray  # the median of the nine nearest
    irregular: np.ndarray

    @classmethod
    def of(cls, activation_s: np.ndarray, after_gap: np.ndarray) -> "Rhythm":
        cycle_s = np.diff(activation_s, prepend=np.nan)
        around = nearby(np.where(after_gap, np.nan, cycle_s), 4)
        usual_s = median(around)
        cycle_s[after_gap & ~(cycle_s < PAUSE * usual_s)] = np.nan
        departure = median(np.abs(around / usual_s[:, None] - 1))
        # A step in rate departs from the median too, but not from one beat to the next.
        jitter = median(np.abs(np.diff(around)) / usual_s[:, None])
        known = np.count_nonzero(~np.isnan(around), axis=1) >= 5
        return cls(cycle_s, usual_s, known & (departure > _IRREGULAR) & (jitter > _IRREGULAR))

    @property
    def premature(self) -> np.ndarray:
        return self.cycle_s < PREMATURE * self.usual_s

    @property
    def pause(self) -> np.ndarray:
        return self.cycle_s > PAUSE * self.usual_s

    @property
    def regular(self) -> np.ndarray:
        """True for beats that came on time and were not cut off by the next."""
        share = self.cycle_s / self.usual_s
        early = share < PREMATURE
        return ~(self.irregular | early | (share > LATE) | np.append(early[1:], False))


@dataclass(frozen=True)
class Capture:
    latency_s: np.ndarray  # each beat's, from the stimulus before it
    captured: np.ndarray  # for each beat
    lost_s: np.ndarray  # when a beat should have followed a stimulus, and none did


def capture(activation_s: np.ndarray, stimuli_s: np.ndarray) -> Capture:
    """A stimulus captured if the first beat after it came at the latency that most beats share."""
    before = np.searchsorted(stimuli_s, activation_s, "right") - 1
    latency_s = activation_s - np.append(stimuli_s, np.nan)[before]
    if np.isnan(latency_s).all():
        return Capture(latency_s, np.zeros(len(before), bool), stimuli_s)
    period_s = np.median(np.diff(stimuli_s)) if len(stimuli_s) > 1 else 1.0
    usual_s = float(median(latency_s))
    # Conduction slows after an early stimulus, so a late beat gets more room than an early one.
    room_s = min(0.1 * period_s, 0.04)
    captured = (latency_s > usual_s - room_s) & (latency_s < usual_s + 2 * room_s)
    captured &= np.diff(before, prepend=-2) > 0
    if 2 * captured.sum() < np.count_nonzero(before >= 0):
        captured[:] = False  # a rhythm of its own that now and then coincides
    return Capture(latency_s, captured, np.delete(stimuli_s, before[captured]) + usual_s)
