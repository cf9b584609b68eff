"""Software crop, dark-frame and flat-field correction, and binning, in that order and in one pass."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np

from acquisition.errors import UserError
from acquisition.settings import Rig
from acquisition.source import Frame, Gap, Source, StreamInfo

REFERENCE_FRAMES = 1000  # of a dark or flat movie; more would not lower its noise usefully
UNLIT = 0.05  # of a flat field's bright level; dividing by less would only magnify noise


@numba.njit(cache=True, nogil=True)
def _correct(
    pixels: np.ndarray, top: int, left: int, dark: Any, gain: Any, factor: int, out: np.ndarray
) -> None:
    """Fill `out` (h, w) with means of (pixels − dark) × gain; those two are None or (h·factor, w·factor)."""
    width = out.shape[1] * factor
    total = np.empty(width, np.float32)
    for y in range(out.shape[0]):
        total[:] = 0
        for row in range(y * factor, (y + 1) * factor):
            line = pixels[top + row, left : left + width]
            for x in range(width):
                value = np.float32(line[x])
                if dark is not None:
                    value -= dark[row, x]
                if gain is not None:
                    value *= gain[row, x]
                total[x] += value
        if factor == 1:  # with a constant factor, these two loops become vector code
            for x in range(width):
                out[y, x] = total[x]
        elif factor == 2:
            for x in range(out.shape[1]):
                out[y, x] = (total[2 * x] + total[2 * x + 1]) * np.float32(0.25)
        else:
            for x in range(out.shape[1]):
                value = np.float32(0)
                for step in range(factor):
                    value += total[x * factor + step]
                out[y, x] = value / np.float32(factor * factor)


class Corrected:
    """A source as the rig wants it. A crop keeps the pixel type; anything more gives float32."""

    def __init__(self, source: Source, rig: Rig) -> None:
        self._source, self._factor, raw = source, rig.bin, source.info
        self.self_timed = source.self_timed
        left, top, width, height = rig.crop or (0, 0, raw.width, raw.height)
        if left + width > raw.width or top + height > raw.height:
            raise UserError(
                f"--crop reaches beyond the {raw.width}x{raw.height} frame; give a region inside it"
            )
        if rig.bin > min(width, height):
            raise UserError(f"--bin is {rig.bin} but the frame is {width}x{height}; give a smaller factor")
        self._rows = slice(top, top + height // rig.bin * rig.bin)
        self._columns = slice(left, left + width // rig.bin * rig.bin)
        self._arithmetic = bool(rig.dark or rig.flat or rig.bin > 1)
        self._dark = self._reference(rig.dark, "--dark") if rig.dark else None
        self._gain = None
        if rig.flat:
            flat = self._reference(rig.flat, "--flat")
            if self._dark is None and raw.dark_offset is None:
                raise UserError(
                    "--flat needs the counts with no light, or it would scale them too; add --dark FILE, or "
                    "--dark-offset COUNTS (0 if they are already subtracted)"
                )
            if self._dark is None:
                self._dark = np.full_like(flat, raw.dark_offset)
            self._gain = _flat_gain(flat - self._dark, rig.flat)
        self.info = self._describe(rig, (height // rig.bin, width // rig.bin))
        self._apply(np.zeros(raw.shape, raw.dtype))  # compile now, not while the camera runs

    def frames(self) -> Iterator[Frame | Gap | None]:
        for item in self._source.frames():
            yield (
                Frame(item.number, item.time_s, self._apply(item.pixels)) if isinstance(item, Frame) else item
            )

    def close(self) -> None:
        self._source.close()

    def _apply(self, pixels: np.ndarray) -> np.ndarray:
        if not self._arithmetic:
            return np.ascontiguousarray(pixels[self._rows, self._columns])
        out, view = np.empty(self.info.shape, np.float32), pixels.view()
        view.flags.writeable = False  # one compiled form, whether or not the source's frames are read-only
        _correct(view, self._rows.start, self._columns.start, self._dark, self._gain, self._factor, out)
        return out

    def _reference(self, path: Path, option: str) -> np.ndarray:
        """Return the mean of a dark or flat movie over the kept region."""
        from acquisition.files import open_movie

        raw = self._source.info
        with contextlib.closing(open_movie(path, fps=1.0)) as movie:
            if movie.info.shape != raw.shape:
                raise UserError(
                    f"{option} {path} is {movie.info.width}x{movie.info.height} but the frames are "
                    f"{raw.width}x{raw.height}; take it with the same region and binning in the camera, "
                    "and without --crop or --bin"
                )
            frames = (item.pixels for item in movie.frames() if isinstance(item, Frame))
            total, count = np.zeros(raw.shape), 0
            for pixels in itertools.islice(frames, REFERENCE_FRAMES):
                total += pixels
                count += 1
        return (total[self._rows, self._columns] / count).astype(np.float32)

    def _describe(self, rig: Rig, shape: tuple[int, int]) -> StreamInfo:
        raw = self._source.info
        saturation = raw.saturation
        if saturation is not None and self._dark is not None:  # pixels now clip at unequal counts
            clipped = (saturation - self._dark) * (1 if self._gain is None else self._gain)
            saturation = float(np.percentile(clipped, 1))
        done = rig.model_dump(mode="json", include={"crop", "bin", "dark", "flat"}, exclude_defaults=True)
        update = {
            "height": shape[0],
            "width": shape[1],
            "dtype": "float32" if self._arithmetic else raw.dtype,
            "saturation": saturation,
            "dark_offset": raw.dark_offset if self._dark is None else 0.0,
            "pixel_size_um": raw.pixel_size_um and raw.pixel_size_um * rig.bin,
            "line_time_s": raw.line_time_s and raw.line_time_s * rig.bin,
            "settings": raw.settings | done,
        }
        return raw.model_copy(update=update)


def _flat_gain(light: np.ndarray, path: Path) -> np.ndarray:
    """Return the factors that even out `light` and keep its mean; 1 where it is dark."""
    bright = np.percentile(light, 99)
    if bright <= 0 or light.mean() <= light.std() / 10:  # noise about zero, as in a second dark frame
        raise UserError(f"--flat {path} is no brighter than the dark level; take it with the light on")
    lit = light > UNLIT * bright
    return np.divide(light[lit].mean(), light, out=np.ones_like(light), where=lit)
