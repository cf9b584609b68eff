"""Reads the raw frames that belong to a recording, in step with it."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from acquisition.errors import UserError
from acquisition.files import open_movie
from acquisition.source import Frame
from streamer.recording.raw import raw_path
from streamer.recording.reader import Recording


def raw_frames(recording: Recording, raw: Path | None) -> Generator[np.ndarray, None, None]:
    """Yield the raw frames (H, W), less any that the recording leaves out as damaged.

    `raw` is any movie that `compress` takes. None stands for the file that --keep-raw wrote.
    """
    raw = raw or raw_path(recording.path)
    if not raw.exists():
        raise UserError(f"The raw frames are needed, and there is no {raw}; give the path of the raw movie")
    # `compress` keeps the channel, position and slice that were chosen among the settings.
    axes = "channel", "position", "z", "time_axis"
    chosen: dict[str, Any] = {axis: recording.info.settings.get(axis) for axis in axes}
    with closing(open_movie(raw, fps=recording.fps, salvage=True, **chosen)) as source:
        if source.info.shape != recording.info.shape:
            raise UserError(
                f"{raw} has frames of {source.info.width}x{source.info.height} and the recording of "
                f"{recording.info.width}x{recording.info.height}; give the movie that it was made from"
            )
        left_out = set(np.setdiff1d(np.arange(recording.contents.frames), recording.indices).tolist())
        frames = (item.pixels for item in source.frames() if isinstance(item, Frame))
        yield from (pixels for index, pixels in enumerate(frames) if index not in left_out)
