"""Movies as ImageJ hyperstacks."""

import math
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from acquisition.errors import UserError
from streamer.recording.export.movies import Clip

PAGE_BYTES = 256  # at most, for one frame's tags
CLASSIC_BYTES = 2**32 - 2**25  # past this ImageJ wants one page of tags, then all the pixels


def write_tiff(clip: Clip, path: Path, progress: Callable[[int, int], None]) -> None:
    """Write float32 frames. ImageJ knows only even steps in time, so a lost frame is a frame of NaN."""
    info = clip.recording.info
    places = clip.numbers - clip.numbers[0]
    count, elapsed_s = int(places[-1]) + 1, clip.times - clip.times[0]
    interval_s = elapsed_s[-1] / places[-1] if elapsed_s[-1] > 0 else 1 / info.fps
    size, free = count * (4 * math.prod(info.shape) + PAGE_BYTES), shutil.disk_usage(path.parent).free
    if size > free:
        raise UserError(
            f"The TIFF would take {size / 1e6:,.0f} MB, but its disk has {free / 1e6:,.0f} MB free; "
            "choose another disk, or fewer frames with --frames"
        )
    about = [f"{clip.kind} movie of {clip.recording.path.name}, in {clip.unit}", *clip.recording.warnings]
    about += [f"marker at {time_s:g} s: {text}" for time_s, text in clip.recording.markers]
    metadata: dict[str, Any] = {"axes": "TYX", "Info": "\n".join(about)}
    if np.abs(elapsed_s - places * interval_s).max() > interval_s / 2:  # paused, or triggered unevenly
        interval_s = float(np.median(np.diff(elapsed_s) / np.diff(places)))
        metadata["Labels"] = [f"{time_s:.6f} s" for time_s in np.interp(range(count), places, clip.times)]
    metadata |= {"finterval": float(interval_s), "fps": float(1 / interval_s)}
    resolution = None
    if info.pixel_size_um:
        resolution, metadata["unit"] = (1 / info.pixel_size_um,) * 2, "um"

    def pages() -> Iterator[np.ndarray]:
        lost, written = np.full(info.shape, np.nan, np.float32), 0
        for place, image in zip(places, clip.images(), strict=True):
            yield from (lost for _ in range(written, place))
            written = int(place) + 1
            progress(written, count)
            yield image

    tifffile.imwrite(
        path,
        pages(),
        shape=(count, *info.shape),
        dtype="float32",
        imagej=True,
        photometric="minisblack",
        truncate=size > CLASSIC_BYTES,
        resolution=resolution,
        metadata=metadata,
    )
