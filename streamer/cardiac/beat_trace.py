"""Chooses the trace in which to look for beats, and tells which way they point.

Where the pixels move together it is the field's mean. Under a spiral or in bright field the mean
cancels, and it is a leading component of the pixels' short-term changes, in which drift is small.
"""

from dataclasses import dataclass, replace

import numpy as np

from streamer.cardiac.timeline import Timeline, box_mean
from streamer.cardiac.tissue import undrifted
from streamer.cardiac.upstrokes import Upstrokes, find_upstrokes

_TOGETHER = 0.4  # the mean's change over the pixels' own
_AGREED = 0.6  # pixels that vote one way, less those that vote the other


@dataclass(frozen=True)
class BeatTrace:
    """A recipe for the trace."""

    weights: np.ndarray | None = None  # (N,) of the sampled pixels; None: the field's mean
    direction: int = 0  # of the beats in this trace
    polarity: int = 0  # of the beats in the pixels
    contraction: bool = False  # the pixels disagree, as they do when the signal is motion

    def upward(self, mean: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        return (self.direction or 1) * (mean if self.weights is None else pixels @ self.weights.astype(float))


def choose_trace(
    mean: np.ndarray, pixels: np.ndarray, timeline: Timeline, polarity: int
) -> tuple[BeatTrace, Upstrokes]:
    """Return the recipe and its beats, from the (L,) mean and (L, N) pixels. `polarity` 0 finds it."""
    if len(mean) < 8 or not pixels.shape[1]:
        found = find_upstrokes(mean, timeline.breaks, sign=polarity)
        return BeatTrace(None, found.sign, found.sign), found
    changes = _changes(pixels, timeline)
    together = changes.mean(1).std() > _TOGETHER * changes.std(0).mean()
    for weights in [None, *_components(changes)] if together else [*_components(changes), None]:
        recipe = BeatTrace(weights)
        trace = recipe.upward(mean, pixels)
        found = find_upstrokes(trace, timeline.breaks)
        if not (found.sign or (polarity and weights is None)):
            continue
        agreed = polarity or _vote(pixels, max(1, found.width // 3))
        coherent = together and (weights is None or abs(weights.sum()) > _TOGETHER * np.abs(weights).sum())
        if coherent and not agreed and _is_flicker(mean, found.width):
            break
        if agreed and found.sign != agreed and (coherent or polarity):
            found = find_upstrokes(trace, timeline.breaks, sign=agreed)
        if found.sign:
            recipe = replace(recipe, direction=found.sign, polarity=agreed or found.sign)
            return replace(recipe, contraction=not (coherent or agreed)), found
    return BeatTrace(), Upstrokes()


def _is_flicker(mean: np.ndarray, width: int) -> bool:
    """Say whether the field's mean is a faint sine wave, as from a lamp. A beat's slopes are less even."""
    level = box_mean(mean, width // 2)
    change = undrifted((level[width:] - level[:-width])[:, None])[:, 0]
    variance = np.mean(change**2)
    return bool(np.mean(change**4) < 1.65 * variance**2 and variance < (0.02 * mean.mean()) ** 2)


def _changes(pixels: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Return (m, N) changes over 20 to 500 ms, less what grows steadily with the interval."""
    lags = np.clip(np.geomspace(0.02, 0.5, 7) / timeline.step_s, 1, len(pixels) // 4).astype(int)
    lags = np.resize(lags, 700)
    starts = (np.linspace(0, 1, len(lags)) * (len(pixels) - 1 - lags)).astype(int)
    changes = pixels[starts + lags] - pixels[starts]
    trends = np.linalg.qr(lags[:, None] * np.vander(np.linspace(-1, 1, len(lags)), 3))[0].astype("f4")
    changes -= trends @ (trends.T @ changes)
    limit = np.quantile(np.abs(changes), 0.98, axis=0)  # a lamp switched on is no rhythm
    return np.clip(changes, -limit, limit)


def _components(changes: np.ndarray) -> list[np.ndarray]:
    """Return the weights of the three leading components, scaled to RMS counts and mostly positive."""
    basis = changes[:: len(changes) // 8].T
    for _ in range(4):
        basis = np.linalg.qr(changes.T @ (changes @ basis))[0]
    vectors = np.linalg.svd(changes @ basis, full_matrices=False)[2][:3] @ basis.T
    return [v * (1 if v.sum() >= 0 else -1) / np.sqrt(len(v)) for v in vectors]


def _vote(pixels: np.ndarray, lag: int) -> int:
    """Return the way in which most pixels make their quickest moves, or 0 if they disagree."""
    steps = (pixels[lag:] - pixels[:-lag])[-4000:, :: 1 + pixels.shape[1] // 65]
    steps = steps - steps.mean(0)
    limit = np.quantile(np.abs(steps), 0.998, axis=0)
    steps = np.clip(steps, -limit, limit).astype(float)
    skew = (steps * steps * steps).mean(0) / np.maximum(steps.std(0) ** 3, 1e-30)
    lead = np.mean(skew > 0.3) - np.mean(skew < -0.3)
    return int(np.sign(lead)) if abs(lead) > _AGREED else 0
