"""Compares a recording with its raw frames: was anything but noise left out?

The residual, raw less denoised, is averaged over boxes of many sizes in space and time. Noise averages
away; a signal does not. Each box is judged against the scatter of its own frame-to-frame differences,
so noise that is correlated in space, row noise and hot pixels do not pass for signal.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np

from acquisition.errors import UserError
from streamer.recording.pairing import raw_frames
from streamer.recording.reader import Recording

CHUNK_FRAMES = 64
LEAST_FRAMES = 16
BAND_ROWS = 64
STEP = 4  # from one side of a box to the next: 1, 4, 16, ... pixels
LENGTHS = (1, 8, CHUNK_FRAMES)  # of a box, in frames
CERTAIN_Z = 8.0  # Gaussian noise gives this once in 1e15 boxes; the rest is room for heavier tails
SERIOUS_SHARE = 0.2  # of the signal's swing at that place
SWING_WINDOW_S = 10.0
COARSE_SIDE = 16


@dataclass(frozen=True, slots=True)
class Finding:
    """A box in which the residual is more than noise."""

    frame: int
    frames: int
    x: int
    y: int
    side: int  # in pixels
    counts: float  # the mean residual in the box
    z: float  # that, in standard deviations of the box's noise
    share: float  # that, over the swing of the signal there

    def __str__(self) -> str:
        return (
            f"frames {self.frame} to {self.frame + self.frames - 1}, {self.side}x{self.side} pixels from "
            f"x={self.x}, y={self.y}: {self.counts:+.3g} counts, {self.share:.0%} of the signal there, "
            f"{abs(self.z):.0f} standard deviations"
        )


@dataclass(frozen=True, slots=True)
class Verification:
    frames: int  # that were compared
    residual_over_noise: float  # RMS; about 1 when only noise was removed
    findings: list[Finding]  # the largest in each stretch of frames, largest first
    warnings: list[str]  # of frames that only one of the two has

    @property
    def verdict(self) -> Literal["noise", "traces", "signal"]:
        if not self.findings:
            return "noise"
        return "signal" if self.findings[0].share >= SERIOUS_SHARE else "traces"


def verify(
    recording: Recording,
    raw: Path | None = None,
    *,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Verification:
    """Compare the frames that both have. `raw` defaults to the file that --keep-raw wrote."""
    findings, done, squares = [], 0, 0.0
    swing = _swing(recording) if len(recording) else np.empty(0)
    with closing(raw_frames(recording, raw)) as frames:
        chunk: list[np.ndarray] = []
        while fresh := list(islice(frames, min(CHUNK_FRAMES, len(recording) - done))):
            chunk = (chunk + fresh)[-CHUNK_FRAMES:]  # a short last chunk reaches back for enough frames
            done += len(fresh)
            if done < LEAST_FRAMES:
                break
            found, square = _examine(recording, chunk, done - len(chunk), swing)
            squares += square * len(fresh)
            if found and found not in findings:
                findings.append(found)
            progress(done, len(recording))
        longer = next(frames, None) is not None
    if done < LEAST_FRAMES:
        raise UserError(f"Only {done} frames can be compared; telling noise from signal takes {LEAST_FRAMES}")
    noise = float(np.mean(np.square(recording.noise, dtype=float)))
    warnings = [f"The raw movie goes on after the recording's {done} frames."] if longer else []
    if done < len(recording):
        warnings.append(f"The raw movie ends after {done} of the recording's {len(recording)} frames.")
    findings.sort(key=lambda finding: -finding.share)
    return Verification(done, math.sqrt(squares / done / noise) if noise else 0.0, findings, warnings)


def _swing(recording: Recording) -> np.ndarray:
    """Return the signal's range in each coarse bin (h, w), within windows too short for bleaching."""
    values = recording.coarse()[0]
    windows = np.array_split(
        values, min(math.ceil(len(recording) / recording.fps / SWING_WINDOW_S), len(values))
    )
    return np.maximum(np.max([np.ptp(window, axis=0) for window in windows], axis=0), 1e-20)


def _examine(
    recording: Recording, raw: list[np.ndarray], first: int, swing: np.ndarray
) -> tuple[Finding | None, float]:
    """Return the largest finding in a chunk of raw frames, and the mean square of its residual."""
    height, width = recording.info.shape
    findings: list[Finding] = []
    sums, variances, squares = [], [], 0.0
    for top in range(0, height, BAND_ROWS):
        rows = slice(top, top + BAND_ROWS)
        denoised = recording[first : first + len(raw), rows]
        residual = np.stack([frame[rows] for frame in raw]) - denoised
        variance = _expected_variance(residual, denoised)
        squares += float(np.mean(np.square(residual))) * len(denoised[0]) / height
        findings += _search(residual, variance, 1, (first, top), (len(denoised[0]), width), swing)
        sums.append(_sum_boxes(residual))
        variances.append(_sum_boxes(variance))
    residual, variance, side = np.concatenate(sums, axis=1), np.concatenate(variances, axis=1), STEP
    while side < STEP * max(height, width):
        findings += _search(residual, variance, side, (first, 0), (height, width), swing)
        residual, variance, side = _sum_boxes(residual), _sum_boxes(variance), side * STEP
    return max(findings, key=lambda finding: finding.share, default=None), squares


def _expected_variance(residual: np.ndarray, denoised: np.ndarray) -> np.ndarray:
    """Return each value's noise variance (n, h, w): its pixel's own, plus shot noise as it brightens."""
    steps = np.square(np.diff(residual, axis=0)) / 2
    change = denoised - denoised.mean(axis=0)
    spread = float(np.vdot(change, change))
    gain = max(float(np.vdot(steps, change[1:] + change[:-1])) / 2 / spread, 0) if spread else 0
    own = steps.mean(axis=0)
    return np.maximum(own + np.float32(gain) * change, own / 4 + np.float32(1e-20))


def _sum_boxes(values: np.ndarray) -> np.ndarray:
    """Return the sums over STEP × STEP pixels of (n, h, w); boxes at the edges are smaller."""
    values = np.pad(values, [(0, 0), (0, -values.shape[1] % STEP), (0, -values.shape[2] % STEP)])
    rows = np.sum(values.reshape(len(values), -1, STEP, values.shape[2]), axis=2)
    return sum((rows[:, :, start::STEP] for start in range(1, STEP)), rows[:, :, ::STEP])


def _search(
    sums: np.ndarray,
    variance: np.ndarray,
    side: int,
    origin: tuple[int, int],
    shape: tuple[int, int],
    swing: np.ndarray,
) -> Iterator[Finding]:
    """Yield the largest certain leftover for each length of box. `origin` is the first frame and row."""
    # How far the noise of a sum exceeds that of independent pixels. Absolute steps let a flash count little.
    steps = np.abs(np.diff(sums, axis=0)) / np.sqrt(variance[1:] + variance[:-1])
    excess = np.square(steps.mean(axis=0)) * (math.pi / 2)
    typical = np.median(variance.mean(axis=0) * excess) / np.median(variance.mean(axis=0))
    excess = np.maximum(excess, max(typical, 1e-3))
    for length in {min(length, len(sums)) for length in LENGTHS}:
        if length * side == 1:
            continue  # one value's tail is far from Gaussian in dim light
        starts = np.unique([*range(0, len(sums) - length, max(length // 2, 1)), len(sums) - length])
        total = np.stack([sums[start : start + length].sum(axis=0) for start in starts])
        noise = np.stack([variance[start : start + length].sum(axis=0) for start in starts]) * excess
        box, row, column = where = np.nonzero(np.square(total) > CERTAIN_Z**2 * noise)
        if box.size:
            y, x = row * side, column * side
            tall, wide = np.minimum(side, shape[0] - y), np.minimum(side, shape[1] - x)
            counts = total[where] / (length * tall * wide)
            y = y + origin[1]
            local = _highest(swing, max(side // COARSE_SIDE, 1))
            shares = np.abs(counts) / local[y // max(side, COARSE_SIDE), x // max(side, COARSE_SIDE)]
            i = shares.argmax()
            z = total[where][i] / math.sqrt(noise[where][i])
            place = origin[0] + int(starts[box[i]]), length, int(x[i]), int(y[i]), side
            yield Finding(*place, float(counts[i]), float(z), float(shares[i]))


def _highest(image: np.ndarray, side: int) -> np.ndarray:
    for axis in (0, 1):
        image = np.maximum.reduceat(image, np.arange(0, image.shape[axis], side), axis)
    return image
