"""Writes a recording out for other programs: movies, the whole-field SVD and traces."""

import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from acquisition.errors import UserError
from streamer.cardiac.results import Polarity
from streamer.recording.export import tables
from streamer.recording.export.movies import Clip, Kind
from streamer.recording.export.tiff import write_tiff
from streamer.recording.export.video import write_video
from streamer.recording.reader import Recording
from streamer.recording.writer import explained

MOVIES = (".tif", ".tiff", ".mp4")
FACTORS = {".h5": tables.write_hdf5, ".hdf5": tables.write_hdf5, ".mat": tables.write_mat}


def export(
    recording: Recording,
    out: str | Path,
    *,
    movie: Kind = "denoised",
    frames: slice = slice(None),
    raw: Path | None = None,
    dark_offset: float | None = None,
    polarity: Polarity = "auto",
    speed: float = 1.0,
    regions: tables.Regions | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    """Write `out`, whose suffix sets the format; with none it is a folder of .npy files.

    `out` appears only once it is whole, and never in the place of something else.
    docs/recordings.md describes the formats and options.
    """
    out = Path(out)
    suffix = "" if out.is_dir() else out.suffix.lower()
    if suffix not in (*MOVIES, *FACTORS, ".csv", ""):
        raise UserError(
            f"{out.name} names no format that can be written; end it in .tif, .mp4, .h5, .mat or .csv, "
            "or give a folder, with no dot in its name, for .npy files"
        )
    for option, given, suffixes in (
        ("--movie", movie != "denoised", MOVIES),
        ("--frames", frames != slice(None), MOVIES),
        ("--speed", speed != 1, (".mp4",)),
        ("--region", bool(regions), (".csv", "")),
    ):
        if given and suffix not in suffixes:
            formats = " and ".join(each or "a folder" for each in suffixes)
            raise UserError(f"{option} applies only to {formats}; leave it out or change the format")
    if not len(recording):
        raise UserError(f"{recording.path} holds no frames, so there is nothing to export")
    taken = [out / name for name in tables.FOLDER_FILES] if out.is_dir() else [out]
    for path in filter(Path.exists, taken):
        raise UserError(f"{path} exists and is never overwritten; choose another name or delete it")

    with explained(out), _scratch(out if out.is_dir() else out.parent) as folder:
        draft = folder / f"draft{suffix}"
        if suffix in MOVIES:
            clip = Clip(recording, movie, frames, raw=raw, dark_offset=dark_offset, polarity=polarity)
            if suffix == ".mp4":
                write_video(clip, draft, speed, progress)
            else:
                write_tiff(clip, draft, progress)
        else:
            progress(0, 1)
            if suffix in FACTORS:
                FACTORS[suffix](recording, draft)
            else:
                (tables.write_csv if suffix else tables.write_folder)(recording, draft, regions or {})
            progress(1, 1)
        for path in taken:
            (draft / path.name if path != out else draft).rename(path)


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    # Not tempfile: on Windows, a file moved out of its private folders stays closed to colleagues.
    folder = parent / f"export-{secrets.token_hex(4)}.part"
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
