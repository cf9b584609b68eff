"""The pictures of any frame of a recording."""

from contextlib import suppress
from functools import cached_property
from typing import get_args

import numpy as np
import tifffile

from streamer.live import images
from streamer.live.state import Mode, Picture
from streamer.recording.export.movies import Rest
from streamer.recording.raw import raw_path
from streamer.recording.reader import Recording
from streamer.review.jobs import Jobs

REST_KEPT_S = 2  # while the next resting level is worked out, one from this near will do


class Frames:
    """Raw and residual pictures are offered only where the raw frames were kept."""

    def __init__(self, recording: Recording, jobs: Jobs) -> None:
        self._recording, self._jobs = recording, jobs
        self._painter = images.Painter(dark_offset=recording.info.dark_offset)
        self._level: tuple[int, int, np.ndarray] | None = None  # second, bin and image
        self._raw: tifffile.TiffFile | None = None
        self._denoised: dict[tuple[int, int], np.ndarray] = {}
        with suppress(OSError, ValueError):
            self._raw = tifffile.TiffFile(raw_path(recording.path), is_ome=False)
        matching = self._raw is not None and [page.shape for page in self._raw.pages[:1]] == [
            recording.info.shape
        ]
        self.modes: tuple[Mode, ...] = tuple(
            mode for mode in get_args(Mode) if matching or mode not in ("raw", "residual")
        )

    def picture(self, mode: Mode, index: int, bin: int, *, rest_of: int) -> Picture | None:
        """Return a picture of frame `index`, or None so far. ΔF/F takes F from frame `rest_of`."""
        recording, painter, denoised = self._recording, self._painter, self._denoise(index, bin)
        if mode == "denoised":
            return painter.counts(mode, denoised, bin)
        if mode == "overlay":
            earlier = max(index - max(round(images.OVERLAY_LAG_S * recording.fps), 1), 0)
            lag_s = recording.times[index] - recording.times[earlier]
            return painter.overlay(denoised, self._denoise(earlier, bin), lag_s, bin)
        if mode == "dff":
            level = self._resting_level(round(recording.times[rest_of]), bin)
            return (
                None if level is None else painter.dff(denoised, level, bin, note="F is the resting level.")
            )
        if mode == "saturated":
            limit = recording.info.saturation
            mask = self._jobs.get(
                "Finding saturation", bin, lambda: images.clipped(recording.peak, limit, bin)
            )
            note = (
                "Pixels that ever saturated are orange."
                if limit
                else "The count at which it clips is unknown."
            )
            return None if mask is None else painter.saturated(mask, denoised, bin, note=note)
        if (raw := self._read_raw(index, bin)) is None:
            return None
        return painter.counts(mode, raw, bin) if mode == "raw" else painter.residual(raw, denoised, bin)

    def _denoise(self, index: int, bin: int) -> np.ndarray:
        if (index, bin) not in self._denoised:
            self._denoised = {(index, bin): self._recording.binned(bin, slice(index, index + 1))[0]}
        return self._denoised[index, bin]

    def _read_raw(self, index: int, bin: int) -> np.ndarray | None:
        with suppress(IndexError, OSError, ValueError):  # a run that was cut short may have fewer raw frames
            if self._raw is not None and "raw" in self.modes:
                return images.binned(self._raw.pages[int(self._recording.indices[index])].asarray(), bin)
        return None

    @cached_property
    def _rest(self) -> Rest:
        return Rest(self._recording, self._recording.info.dark_offset or 0, "auto")

    def _resting_level(self, second: int, bin: int) -> np.ndarray | None:
        def work() -> np.ndarray:
            return np.nan_to_num(images.binned(self._rest.level(second), bin))

        if (level := self._jobs.get("Finding the resting level", (second, bin), work)) is not None:
            self._level = second, bin, level
        if self._level and abs(self._level[0] - second) <= REST_KEPT_S and self._level[1] == bin:
            return self._level[2]
        return None

    def close(self) -> None:
        if self._raw is not None:
            self._raw.close()
