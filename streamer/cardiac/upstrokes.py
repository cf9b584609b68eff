"""Finds the beats of a trace with no threshold to set.

The trace's own steepest rises give the time scale. A rise at that scale is a beat if it stands out
from the noise, falls back, and is either comparable with its neighbours or on their rhythm.
"""

from dataclasses import dataclass, field

import numpy as np

from streamer.cardiac.timeline import box_mean, median, nearby, sample, white_noise

_BEAT_SHARE = 0.4  # of its neighbours' size; a smaller rise is a beat only if it is on the rhythm
_LEAST_SHARE = 0.1
_RECOVERY = 0.25  # how far a beat must have fallen before another can begin


@dataclass(frozen=True)
class Upstrokes:
    samples: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # near the steepest points
    sign: int = 0
    width: int = 1  # about how many samples an upstroke takes
    size: float = 0.0  # of the latest beats


@dataclass(frozen=True)
class _Rises:
    """A trace's change over `width` samples, less its drift."""

    width: int
    level: np.ndarray
    change: np.ndarray
    noise: float

    @classmethod
    def of(cls, trace: np.ndarray, width: int, noise: float, breaks: np.ndarray) -> "_Rises":
        box = max(1, 2 * width // 3)
        level = box_mean(trace, box)
        padded = np.pad(level, (width // 2, width - width // 2), mode="edge")
        change = padded[width:] - padded[:-width]
        change -= _running_median(change, max(16 * width, len(trace) // 40))
        change[: (box + 1) // 2] = change[len(trace) - (box + 1) // 2 :] = 0  # mirrored, so noisier
        for at in breaks:  # a jump across a gap is no slope
            change[max(at - width, 0) : at + width] = 0
        return cls(width, level, change, noise * np.sqrt(2 / box))

    def top(self, sign: int) -> float:
        """Return how far the highest rises exceed the noise, passing over a single artefact."""
        starts = np.unique(np.linspace(0, len(self.change), 12, endpoint=False).astype(int))
        *_, second, first = np.sort(np.maximum.reduceat(sign * self.change, starts))
        return float(max((second if second > 6 * self.noise else first) - 4 * self.noise, 0))


def _running_median(values: np.ndarray, length: int) -> np.ndarray:
    """Return a line through the medians of blocks at least `length` long, carried on to the ends."""
    blocks = max(1, len(values) // length)
    rows = values[: len(values) // blocks * blocks].reshape(blocks, -1)
    medians = np.pad(median(rows), 1, mode="reflect", reflect_type="odd")
    return np.interp(np.arange(len(values)), np.arange(-0.5, blocks + 1) * rows.shape[1], medians)


def find_upstrokes(
    trace: np.ndarray, breaks: np.ndarray, *, sign: int = 0, usual_size: float = 0.0
) -> Upstrokes:
    """Return the beats of an evenly sampled (L,) trace. A `sign` of 0 finds the polarity too.

    `usual_size` is that of earlier beats: once a heart has stopped, its ripples are no beats.
    """
    trace = np.asarray(trace, float)
    if len(trace) < 8 or np.ptp(trace) == 0:
        return Upstrokes()
    rises = _at_best_scale(trace, sign, breaks)
    sign = sign or _polarity(rises)
    samples, sizes = _candidates(rises, sign)
    chosen = _comparable(samples, sizes, usual_size)
    samples, sizes = samples[chosen], sizes[chosen]
    change = sign * rises.change
    if not _repeats(change, samples):
        # Wander is not white, so without a rhythm each beat must stand out from the trace's own calm.
        wander = max((np.quantile(np.abs(change), 0.25) / 0.319) ** 2 - rises.noise**2, 0) ** 0.5
        clear = change[samples] > np.hypot(7.5 * wander, 5.5 * rises.noise)
        keep = clear | (clear.sum() >= max(3, len(samples) / 2))
        samples, sizes = samples[keep], sizes[keep]
    if not len(samples):
        return Upstrokes()
    return Upstrokes(samples, sign, rises.width, float(np.median(sizes[-5:])))


def _at_best_scale(trace: np.ndarray, sign: int, breaks: np.ndarray) -> _Rises:
    """Widen the step until rises stop outgrowing the square root of its width, as drift never does."""
    noise = max(float(white_noise(trace)), 1e-4 * np.ptp(trace))
    best, best_score, width = _Rises.of(trace, 1, noise, breaks), 0.0, 1
    while width <= len(trace) // 6:
        rises = _Rises.of(trace, width, noise, breaks)
        top = max(rises.top(s) for s in ((sign,) if sign else (1, -1)))
        trust = top**2 / (top**2 + (8 * rises.noise) ** 2)
        if (score := trust * top / np.sqrt(width)) > best_score:
            best, best_score = rises, score
        elif best_score * np.sqrt(best.width) > best.noise:
            break
        width = max(width + 1, round(1.5 * width))
    return best


def _polarity(rises: _Rises) -> int:
    """A beat begins faster than it ends; where the two are alike, it is briefer than the rest."""
    x = np.linspace(-1, 1, len(rises.level))
    level = rises.level - np.polyval(np.polyfit(x, rises.level, 3), x)
    skew = np.mean(level**3) / max(level.std() ** 3, 1e-30)
    steeper = np.log((rises.top(1) + rises.noise) / (rises.top(-1) + rises.noise))
    return 1 if steeper + 0.3 * np.clip(skew, -1.5, 1.5) >= 0 else -1


def _candidates(rises: _Rises, sign: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the steepest sample and the size of each rise that falls back."""
    change, level = sign * rises.change, sign * rises.level
    rising = np.concatenate([[False], change > max(rises.noise, 0.07 * rises.top(sign)), [False]])
    runs = np.flatnonzero(np.diff(rising)).reshape(-1, 2)
    if len(runs):
        runs = runs[np.maximum.reduceat(change, runs[:, 0]) > 4 * rises.noise]
    if not len(runs):
        return np.zeros(0, int), np.zeros(0)
    undrifted = np.cumsum(change) / rises.width
    steepest = np.array([start + change[start:stop].argmax() for start, stop in runs])
    sizes = np.array([change[start:stop].sum() / rises.width for start, stop in runs])

    def fallen(run: int, until: int) -> bool:
        top = runs[run, 1] - 1
        spans = [level[top : until + 1]]
        if len(large) > 3:  # under steep drift a beat falls only against the trend
            spans.append(undrifted[top : min(until, top + 60 * rises.width) + 1])
        return max((np.maximum.accumulate(span) - span).max() for span in spans) > _RECOVERY * sizes[run]

    large = steepest[sizes > _BEAT_SHARE * _large(sizes)]
    patience = max(int(np.median(np.diff(large))), 30 * rises.width) if len(large) > 2 else len(level)
    kept: list[int] = []
    for run, (start, stop) in enumerate(runs):
        unfinished = stop + patience > len(level) and len(large) > 1 and sizes[run] < 2 * _large(sizes)
        if not (unfinished or fallen(run, stop + patience)):
            continue  # a step, such as a lamp switched on
        climbed = level[min(stop, len(level) - 1)] - level[max(start - 1, 0)]
        if (unfinished or len(large) <= 3) and climbed < _RECOVERY * sizes[run]:
            continue  # a bend in the drift, or a decay that levels off
        if not kept or fallen(kept[-1], start):
            kept.append(run)
        elif sizes[run] > sizes[kept[-1]]:
            kept[-1] = run
    return steepest[kept], sizes[kept]


def _large(sizes: np.ndarray) -> float:
    """Return the size of a large rise, passing over an artefact or two."""
    return float(np.sort(sizes)[-1 - min(2, len(sizes) // 4)])


def _comparable(samples: np.ndarray, sizes: np.ndarray, usual_size: float) -> np.ndarray:
    """Return the indices of the rises that are beats, which leaves out after-transients."""
    if not len(samples):
        return np.zeros(0, int)
    index = np.flatnonzero(sizes > _LEAST_SHARE * max(_large(sizes), usual_size))
    if len(index) < 2:
        return index
    samples, sizes = samples[index], sizes[index]
    around = np.sort(nearby(sizes, 4))
    beat = sizes > _BEAT_SHARE * around[:, -2 if len(index) > 3 else -1]
    strong = samples[beat]
    if len(strong) < 3:
        return index[beat]
    # The small beats of deep alternans halve several intervals; an after-transient may halve one.
    before = np.clip(np.searchsorted(strong, samples) - 1, 0, len(strong) - 2)
    halves = ~beat & (np.abs((samples - strong[before]) / np.diff(strong)[before] - 0.5) < 0.05)
    if halves.sum() >= 3:
        beat |= halves
    cycle = np.median(np.diff(samples[beat]))
    for i in np.flatnonzero(~beat):  # beats that shrank at once keep their rhythm
        earlier = samples[:i][beat[:i]]
        later = samples[i:][beat[i:]]
        on_time = len(earlier) and abs((samples[i] - earlier[-1]) / cycle - 1) < 0.15
        beat[i] = on_time and (not len(later) or later[0] - samples[i] > 0.8 * cycle)
    return index[beat]


def _repeats(change: np.ndarray, samples: np.ndarray) -> bool:
    """Say whether two cycles of the trace look like the two after them, as wander does not."""
    if len(samples) < 6:
        return False
    cycle = np.median(np.diff(samples))
    smooth = box_mean(change, int(cycle / 6))
    windows = sample(smooth, samples[:, None] + np.linspace(-0.5, 2.5, 72) * cycle)[:-2]
    windows -= windows.mean(1, keepdims=True)
    windows /= np.linalg.norm(windows, axis=1, keepdims=True) + 1e-30
    return bool(np.median((windows[2:] * windows[:-2]).sum(1)) > 0.8)
