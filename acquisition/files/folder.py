"""A folder with one TIFF or PNG file for each frame."""

import json
import re
import struct
from functools import partial
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import Any

from acquisition.errors import UserError
from acquisition.files import tiff
from acquisition.files.micromanager import described
from acquisition.files.pages import Tiff, named_errors, read_pages
from acquisition.files.stack import Choice, Frames, Stack, check_size, visible

SUFFIXES = tiff.SUFFIXES | {".png"}
_MARKS = {  # how programs spell these axes in a frame's name
    "channel": re.compile(r"(?<![a-z])(?:channel|ch|c|w)(\d+)"),
    "position": re.compile(r"(?<![a-z])(?:position|pos|xy|p|s)(\d+)"),
    "z": re.compile(r"(?<![a-z])z(\d+)"),
}
_MM1_NAME = re.compile(r"img_(\d{9})_(.*)_(\d{3})")  # time point, channel, slice


def frame_files(folder: Path) -> list[Path]:
    """Return the images in a folder, in natural order."""
    return [path for path in visible(folder) if path.suffix.casefold() in SUFFIXES and path.is_file()]


def open_frames(path: Path, files: list[Path], choice: Choice) -> Stack:
    """Open single images as one movie. `path` is what messages call it."""
    labels, numbers = _labels(files)
    chosen = choice.among(path, labels)
    files, numbers = [files[i] for i in chosen], [numbers[i] for i in chosen]
    count, damage = _unbroken(files, numbers)
    files = files[:count]
    summary, frames = _micro_manager_metadata(files[0].parent)
    times: list[Any] = [frames.get(file.name, {}).get("ElapsedTime-ms") for file in files]
    extra = described(frames.get(files[0].name, {}), summary)
    if not extra["pixel_size_um"] and not _is_png(files[0]):
        extra["pixel_size_um"] = tiff.pixel_size_um(Tiff(files[0]))
    return Stack(
        files=files,
        count=count,
        read=partial(_read, files),
        damage=damage,
        times_ms=times if all(isinstance(time, int | float) for time in times) else None,
        **extra,
    )


def is_single_frame(path: Path) -> bool:
    """Tell whether a file is one image rather than a movie."""
    return _is_png(path) or (path.suffix.casefold() in tiff.SUFFIXES and tiff.holds_one_image(path))


def _is_png(path: Path) -> bool:
    return path.suffix.casefold() == ".png"


def _labels(files: list[Path]) -> tuple[dict[str, list[str]], list[list[int]]]:
    """Return each file's channel, position and slice, and the other numbers in its name."""
    stems = [_MM1_NAME.sub(r"\2_\1_z\3", file.stem.casefold()) for file in files]
    labels: dict[str, list[str]] = {}
    for axis, mark in _MARKS.items():
        rest = [mark.sub("", stem) for stem in stems]
        # A marked number that alone tells the frames apart counts time, as in ImageJ's z0001.
        if all(map(mark.search, stems)) and len({tuple(re.findall(r"\d+", stem)) for stem in rest}) > 1:
            labels[axis], stems = [str(int(mark.findall(stem)[-1])) for stem in stems], rest
    series = [re.sub(r"[\d\W_]+", " ", stem).strip() or "numbers" for stem in stems]
    if len(set(series)) == len(series) > 2:
        raise UserError(f"{files[0].parent}: the order of its images is unknown. Number their names")
    if len(set(series)) > 1:  # Names that differ in their words belong to different movies.
        marked = labels.get("channel", [""] * len(files))
        labels["channel"] = [name + mark for name, mark in zip(series, marked, strict=True)]
    labels.setdefault("channel", ["0"] * len(files))
    return labels, [[int(digits) for digits in re.findall(r"\d+", stem)] for stem in stems]


def _unbroken(files: list[Path], numbers: list[list[int]]) -> tuple[int, str | None]:
    """Return how many files come before the first hole in their numbering, and describe it."""
    counters = [column for column in zip(*numbers, strict=False) if len(set(column)) > 1]
    if len(counters) == 1:  # with more, the names hold dates or times
        steps = [later - earlier for earlier, later in pairwise(counters[0])]
        usual = max(1, min(steps))
        for i, step in enumerate(steps):
            if step == 0:
                return i + 1, f"{files[i].name} and {files[i + 1].name} have the same number"
            if step > 1.5 * usual:
                return i + 1, f"a frame is missing between {files[i].name} and {files[i + 1].name}"
    return len(files), None


def _micro_manager_metadata(folder: Path) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Return the summary in metadata.txt, and each frame's entry by file name."""
    try:
        entries = json.loads((folder / "metadata.txt").read_text("utf-8-sig", errors="replace"))
        frames = {
            PureWindowsPath(entry.get("FileName", key)).name: entry
            for key, entry in entries.items()
            if key.startswith(("FrameKey-", "Metadata-"))
        }
        return dict(entries.get("Summary", {})), frames
    except (FileNotFoundError, ValueError, AttributeError, TypeError):
        return {}, {}  # without it the rate is asked for


def _read(files: list[Path]) -> Frames:
    for path in files:
        if _is_png(path):
            import imagecodecs

            with named_errors(path, "a PNG image"):
                data = path.read_bytes()
                if data[12:16] == b"IHDR":
                    check_size(path, *struct.unpack_from(">II", data, 16)[::-1])
                pixels = imagecodecs.png_decode(data)
            yield pixels
        else:
            single = Tiff(path)
            pages = list(single.pages())
            if len(pages) != 1:
                problem = single.damage or f"it has {len(pages)} pages, among files of one frame each"
                raise UserError(f"{path}: {problem}. Copy it again or move it away")
            yield from read_pages(pages)
