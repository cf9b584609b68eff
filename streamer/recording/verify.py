"""Compares a recording with its raw frames: was anything but noise left out?

The residual, raw less denoised, is averaged over boxes of many sizes in space and time. Noise averages
away; a signal does not. Each box is judged against the scatter of its own frame-to-frame differences,
so noise that is correlated in space, row noise and hot pixels do not pass for signal.
"""

import math
from collections.abc import Callable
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
BAND_ROWS = 64  # examined at a time, to bound memory
STEP = 4  # from one side of a box to the next: 1, 4, 16, ... pixels
LENGTHS = (1, 8, CHUNK_FRAMES)  # of a box, in frames
CERTAIN_Z = 8.0  # Gaussian noise gives this once in 1e15 boxes; the rest is room for heavier tails
SERIOUS_SHARE = 0.2
MOST_FINDINGS = 20
LEFTOVER = {"counts": "f4", "z": "f4", "frame": "i4", "frames": "i4"}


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
    share: float  # that, over itself plus the swing that the recording has there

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
    findings: list[Finding]  # at separate times, the largest share first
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
    shape = recording.info.shape
    scales = [_Scale(1, shape), _Scale(STEP, shape)]
    while scales[-1].side < max(shape):
        scales.append(_Scale(scales[-1].side * STEP, shape))
    done, squares = 0, 0.0
    with closing(raw_frames(recording, raw)) as frames:
        chunk: list[np.ndarray] = []
        while fresh := list(islice(frames, min(CHUNK_FRAMES, len(recording) - done))):
            chunk = (chunk + fresh)[-CHUNK_FRAMES:]  # a short last chunk reaches back for enough frames
            done += len(fresh)
            if done >= LEAST_FRAMES:
                squares += _examine(recording, chunk, done - len(chunk), scales) * len(fresh)
            progress(done, len(recording))
        longer = next(frames, None) is not None
    if done < LEAST_FRAMES:
        raise UserError(f"Only {done} frames can be compared; telling noise from signal takes {LEAST_FRAMES}")
    warnings = [f"The raw movie goes on after the recording's {done} frames."] if longer else []
    if done < len(recording):
        warnings.append(f"The raw movie ends after {done} of the recording's {len(recording)} frames.")
    findings: dict[int, Finding] = {}
    for found in sorted((f for scale in scales for f in scale.findings()), key=lambda f: -f.share):
        findings.setdefault(found.frame // CHUNK_FRAMES, found)
    noise = float(np.sum(np.square(recording.noise, dtype=float)))
    ratio = math.sqrt(squares / done / noise) if noise else 0.0
    return Verification(done, ratio, list(findings.values())[:MOST_FINDINGS], warnings)


def _examine(recording: Recording, raw: list[np.ndarray], first: int, scales: list["_Scale"]) -> float:
    """Search a chunk of frames at every scale; return its residual's sum of squares in a mean frame."""
    bands, squares = [], 0.0
    for top in range(0, recording.info.height, BAND_ROWS):
        rows = slice(top, top + BAND_ROWS)
        denoised = recording[first : first + len(raw), rows]
        residual = np.array([frame[rows] for frame in raw], np.float32)
        residual -= denoised
        squares += float(np.vdot(residual, residual)) / len(raw)
        denoised -= denoised.mean(axis=0)
        band = residual, denoised, _expected_variance(residual, denoised)
        scales[0].search(*band, first, rows)
        bands.append([_sum_boxes(values) for values in band])
    sums = [np.concatenate(parts, axis=1) for parts in zip(*bands, strict=True)]
    for scale in scales[1:]:
        scale.search(sums[0], sums[1], sums[2] * _excess(sums[0], sums[2]), first, slice(None))
        sums = [_sum_boxes(values) for values in sums]
    return squares


def _expected_variance(residual: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Return each value's noise variance (n, h, w): its pixel's own, plus shot noise as it brightens."""
    steps = np.square(np.diff(residual, axis=0))
    spread = float(np.vdot(change, change))
    gain = float(np.vdot(steps, change[1:]) + np.vdot(steps, change[:-1])) / 4 / spread if spread else 0.0
    own = steps.mean(axis=0) / 2
    # So few frames often make a pixel look quieter than it is.
    own = np.maximum(own, np.median(own) / 2 + np.float32(1e-20))
    return np.maximum(own + np.float32(max(gain, 0)) * change, own / 2)


def _excess(sums: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return how far the noise of each box (h, w) exceeds that of independent pixels."""
    steps = np.abs(np.diff(sums, axis=0)) / np.sqrt(variance[1:] + variance[:-1])
    excess = np.square(steps.mean(axis=0)) * (math.pi / 2)  # absolute steps let a flash count for little
    return np.maximum(excess, max(np.median(excess), 1e-3))


def _sum_boxes(values: np.ndarray) -> np.ndarray:
    """Return the sums over STEP × STEP pixels of (n, h, w); boxes at the edges are smaller."""
    if values.shape[1] % STEP or values.shape[2] % STEP:
        values = np.pad(values, [(0, 0), (0, -values.shape[1] % STEP), (0, -values.shape[2] % STEP)])
    rows = np.sum(values.reshape(len(values), -1, STEP, values.shape[2]), axis=2)
    return sum((rows[:, :, start::STEP] for start in range(1, STEP)), rows[:, :, ::STEP])


class _Scale:
    """For each box of one size: its largest certain leftover so far, and the swing of what was kept."""

    def __init__(self, side: int, shape: tuple[int, int]) -> None:
        self.side = side
        self._areas = np.outer(*(np.minimum(side, n - np.arange(0, n, side)) for n in shape))
        self._swings = np.zeros(self._areas.shape, np.float32)  # within a chunk, so bleaching adds little
        self._leftovers = np.zeros(self._areas.shape, list(LEFTOVER.items()))

    def search(
        self, residual: np.ndarray, kept: np.ndarray, variance: np.ndarray, first: int, rows: slice
    ) -> None:
        """Take the boxes' sums (n, h, w) in the frames from `first`."""
        areas, largest, count = self._areas[rows], self._leftovers[rows], len(residual)
        self._swings[rows] = np.maximum(self._swings[rows], np.ptp(kept, axis=0) / areas)
        for length in {min(length, count) for length in LENGTHS}:
            if length * self.side == 1:
                continue  # one value's tail is far from Gaussian in dim light
            starts = np.unique([*range(0, count - length, max(length // 2, 1)), count - length])
            after = np.arange(count) - starts[:, None]
            windows = ((after >= 0) & (after < length)).astype(np.float32)
            total, noise = (np.tensordot(windows, values, 1) for values in (residual, variance))
            certain = np.square(total) > CERTAIN_Z**2 * noise
            for window in np.flatnonzero(certain.any(axis=(1, 2))):
                counts = total[window] / (length * areas)
                larger = certain[window] & (np.abs(counts) > np.abs(largest["counts"]))
                z = total[window] / np.sqrt(noise[window])
                for name, values in zip(LEFTOVER, (counts, z, first + starts[window], length), strict=True):
                    np.copyto(largest[name], values, where=larger, casting="unsafe")

    def findings(self) -> list[Finding]:
        """Return the largest share in each chunk of frames."""
        rows, columns = np.nonzero(self._leftovers["frames"])
        found = self._leftovers[rows, columns]
        shares = np.abs(found["counts"]) / (np.abs(found["counts"]) + self._swings[rows, columns])
        order = np.argsort(-shares)
        findings = []
        for i in order[np.unique(found["frame"][order] // CHUNK_FRAMES, return_index=True)[1]]:
            counts, z, frame, frames = found[i].item()
            x, y = int(columns[i]) * self.side, int(rows[i]) * self.side
            findings.append(Finding(frame, frames, x, y, self.side, counts, z, float(shares[i])))
        return findings
