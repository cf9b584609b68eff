"""The movies that can be exported, as streams of frames: denoised, ΔF/F and residual."""

import math
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np

from acquisition.errors import UserError
from streamer.cardiac.results import Polarity
from streamer.recording.pairing import raw_frames
from streamer.recording.reader import Recording
from streamer.svd.movie import Movie

Kind = Literal["denoised", "dff", "residual"]

CHUNK_PIXELS = 1 << 25  # decoded at a time
WINDOW_S = 10.0  # holds the slowest beat, and is short against bleaching
WINDOW_SAMPLES = 64
REST_PERCENTILE = 10
DIM = 0.02  # of the bright pixels' light; below it ΔF/F is only noise over nothing


def spread(count: int, samples: int) -> np.ndarray:
    """Return up to `samples` sorted indices below `count`, spaced so that no beat can keep step with them."""
    if count <= samples:
        return np.arange(count)
    return np.unique(((np.arange(samples) * (math.sqrt(5) - 1) / 2 % 1) * count).astype(int))


class Clip:
    """Some frames of a recording as one kind of movie, in float32."""

    def __init__(
        self,
        recording: Recording,
        kind: Kind,
        frames: slice,
        *,
        raw: Path | None,
        dark_offset: float | None,
        polarity: Polarity,
    ) -> None:
        self.recording, self.kind, self._raw = recording, kind, raw
        self.frames = range(len(recording))[frames]
        if not self.frames or self.frames.step != 1:
            raise UserError(f"--frames selects no run of frames; the recording has 0 to {len(recording) - 1}")
        self.times, self.numbers = recording.times[frames], recording.numbers[frames]
        self.unit = "dF/F0" if kind == "dff" else "counts"
        self._rest = Rest(recording, dark_offset, polarity) if kind == "dff" else None

    def images(self, picks: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Yield each frame (H, W), or those at the sorted, distinct places `picks` within the clip."""
        indices = np.asarray(self.frames)[slice(None) if picks is None else picks]
        size = max(CHUNK_PIXELS // math.prod(self.recording.info.shape), 1)
        chunks = (indices[start : start + size] for start in range(0, len(indices), size))
        denoised = (image for chunk in chunks for image in self.recording[chunk])
        if self._rest:
            yield from map(self._rest.relative, denoised, self.recording.times[indices])
        elif self.kind == "denoised":
            yield from denoised
        else:
            with closing(raw_frames(self.recording, self._raw)) as raw:
                numbered = enumerate(raw)
                for index, image in zip(indices, denoised, strict=True):
                    pixels = next((pixels for place, pixels in numbered if place == index), None)
                    if pixels is None:
                        raise UserError(
                            f"The raw movie ends before frame {index} of the recording; "
                            "give the whole of it, or fewer frames with --frames"
                        )
                    yield pixels - image


class Rest:
    """Each pixel's resting level: its 10th percentile in windows of 10 s, joined by straight lines."""

    def __init__(self, recording: Recording, dark_offset: float | None, polarity: Polarity) -> None:
        dark = recording.info.dark_offset if dark_offset is None else dark_offset
        if dark is None or not math.isfinite(dark):
            raise UserError(
                "ΔF/F needs the camera's dark offset, which this recording does not hold; give "
                "--dark-offset, the counts with no light (0 if they have been subtracted)"
            )
        self._recording, self._dark = recording, np.float32(dark)
        up = _beats_point_up(recording) if polarity == "auto" else polarity == "up"
        self._percentile = REST_PERCENTILE if up else 100 - REST_PERCENTILE
        count = max(int(len(recording) / max(WINDOW_S * recording.fps, WINDOW_SAMPLES)), 1)
        self._windows = np.array_split(np.arange(len(recording)), count)
        self._middles_s = np.array([recording.times[window].mean() for window in self._windows])
        self._measured = lru_cache(maxsize=2)(self._measure)

    def _measure(self, window: int) -> np.ndarray:
        frames = self._windows[window][spread(len(self._windows[window]), WINDOW_SAMPLES)]
        height, width = self._recording.info.shape
        rows = max(CHUNK_PIXELS // (len(frames) * width), 1)
        place = round(self._percentile / 100 * (len(frames) - 1))
        bands = (self._recording[frames, top : top + rows] for top in range(0, height, rows))
        level = np.concatenate([np.sort(band, axis=0)[place].copy() for band in bands])
        light = level - self._dark
        return np.where(light > max(DIM * np.percentile(light, 99), 0), level, np.float32(np.nan))

    def level(self, time_s: float) -> np.ndarray:
        """Return the resting counts (H, W), and NaN where there is next to no light."""
        middles = self._middles_s
        first = int(np.clip(np.searchsorted(middles, time_s) - 1, 0, max(len(middles) - 2, 0)))
        level = self._measured(first)
        if len(middles) > 1:
            share = np.float32((time_s - middles[first]) / (middles[first + 1] - middles[first]))
            level = level + share * (self._measured(first + 1) - level)
        return level

    def relative(self, image: np.ndarray, time_s: float) -> np.ndarray:
        """Return (F - rest) / (rest - dark offset)."""
        level = self.level(time_s)
        return (image - level) / (level - self._dark)


def _beats_point_up(recording: Recording) -> bool:
    """Go by what the run was told, or else by its first beats."""
    from streamer.cardiac.settings import Settings
    from streamer.cardiac.study import follow

    opening = Movie(list(islice(recording.segments(), 2)))
    settings = Settings(
        fps=recording.fps, polarity=recording.notes.get("cardiac", {}).get("polarity", "auto")
    )
    return follow(opening, recording.times[: len(opening)], settings)[0].status.polarity >= 0
