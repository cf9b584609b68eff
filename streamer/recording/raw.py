"""The untouched frames as an OME-TIFF beside the recording, for `--keep-raw`."""

import shutil
from array import array
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from acquisition.errors import UserError
from acquisition.source import Frame, StreamInfo
from streamer.recording.worker import Worker
from streamer.recording.writer import explained

BACKLOG_BYTES = 256 << 20
OPEN_ENDED_S = 60  # a run of unknown length must have room for this long
SPARE_FRAMES = 32  # their size is left free for the recording, so that it can always be finished
PAGE_BYTES = 400  # a frame's TIFF tags


def raw_path(recording: Path) -> Path:
    """Return where the raw frames of `recording` are kept: run.eigenbeat has run.ome.tif."""
    return recording.with_name(recording.name.removesuffix(".eigenbeat") + ".ome.tif")


class RawWriter:
    """Each frame is a whole TIFF page as soon as it is written; the OME description follows at the end."""

    def __init__(self, path: Path, info: StreamInfo) -> None:
        self.path, self._info = path, info
        self._times_s = array("d")
        frame_bytes = info.height * info.width * np.dtype(info.dtype).itemsize + PAGE_BYTES
        self._spare_bytes = SPARE_FRAMES * frame_bytes + (1 << 20)
        frames = round(OPEN_ENDED_S * info.fps) if info.frames is None else info.frames
        needed, free = frames * frame_bytes + self._spare_bytes, shutil.disk_usage(path.parent).free
        if needed > free:
            raise UserError(
                f"{frames} raw frames ({frames / info.fps:.3g} s) need {needed / 1e6:,.0f} MB, but "
                f"{path.parent} has {free / 1e6:,.0f} MB free; free some space, record for less time, "
                "choose another disk or leave out --keep-raw"
            )
        with explained(path):
            self._tiff = tifffile.TiffWriter(path, mode="x", bigtiff=True, ome=False)
        self._worker = Worker("raw frames", backlog=max(2, BACKLOG_BYTES // frame_bytes))

    def append(self, frame: Frame) -> None:
        self._worker.check()
        self._worker.submit(partial(self._write, frame))

    def _write(self, frame: Frame) -> None:
        kept = f" The first {len(self._times_s)} raw frames are saved in it."
        with explained(self.path, kept):
            if len(self._times_s) % 8 == 0 and shutil.disk_usage(self.path.parent).free < self._spare_bytes:
                raise UserError(f"The disk that holds {self.path} is full; free some space on it.{kept}")
            description = None if self._times_s else "eigenbeat raw frames, unfinished"
            self._tiff.write(frame.pixels, photometric="minisblack", metadata=None, description=description)
            self._tiff.filehandle.flush()
        self._times_s.append(frame.time_s)

    def _description(self) -> str:
        info, times = self._info, np.array(self._times_s)
        metadata: dict[str, Any] = {"axes": "TYX", "TimeIncrement": 1 / info.fps, "TimeIncrementUnit": "s"}
        if info.pixel_size_um:  # OME's default unit is the micrometre
            metadata |= {"PhysicalSizeX": info.pixel_size_um, "PhysicalSizeY": info.pixel_size_um}
        if not np.allclose(times, np.arange(len(times)) / info.fps, rtol=0, atol=1e-9):
            metadata["Plane"] = {"DeltaT": times.tolist()}
        xml = tifffile.OmeXml(Creator="eigenbeat")
        xml.addimage(info.dtype, (len(times), *info.shape), (len(times), 1, 1, *info.shape, 1), **metadata)
        return xml.tostring(declaration=True)

    def close(self) -> None:
        """Finish the file, and raise whatever stopped it."""
        self._worker.close()
        try:
            with explained(self.path):
                if self._times_s:
                    self._tiff.overwrite_description(self._description())
        finally:
            with suppress(OSError):  # every page was flushed, so this could only repeat an earlier failure
                self._tiff.close()
            if not self._times_s:
                self.path.unlink()
            self._worker.check()
