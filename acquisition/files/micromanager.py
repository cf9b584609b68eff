"""Micro-Manager's own formats: MMStack and NDTiff."""

import json
import re
import struct
from collections.abc import Iterable
from functools import partial
from itertools import groupby
from pathlib import Path, PureWindowsPath
from typing import Any

import tifffile

from acquisition.errors import UserError
from acquisition.files.pages import Page, Tiff, named_errors, read_pages
from acquisition.files.stack import Choice, Stack, in_time_order, positive, visible

NDTIFF_INDEX = "NDTiff.index"
_ELAPSED = re.compile(rb'"ElapsedTime-ms"\s*:\s*"?(\d+\.?\d*(?:[eE][-+]?\d+)?)')
_DATASET = re.compile(r"(.*(?:MMStack|NDTiffStack)).*\.tiff?", re.IGNORECASE)


def dataset_files(path: Path) -> list[Path]:
    """Return the files of the MMStack or NDTiff dataset that `path` is one of; by name alone."""
    if not (name := dataset_name(path)):
        return [path]
    return [other for other in visible(path.parent) if dataset_name(other) == name]


def dataset_name(path: Path) -> str | None:
    """Return what the names of a dataset's files begin with; None for other files."""
    return match[1].casefold() if (match := _DATASET.fullmatch(path.name)) else None


def open_mmstack(tiff: Tiff, choice: Choice) -> Stack:
    """Open an MMStack dataset, given any of its files."""
    images: list[tuple[Path, list[int]]] = []  # channel, slice, time point, position, directory offset
    summary, unindexed = tiff.micro_manager["Summary"], None
    for path in dataset_files(tiff.path):
        try:
            with path.open("rb") as stream:
                index = tifffile.read_micromanager_metadata(stream, {"IndexMap"})["IndexMap"]
            images += [(path, row) for row in index.tolist() if row[4]]
        except (KeyError, ValueError, struct.error):
            unindexed = unindexed or f"{path.name} is truncated or unfinished: it lacks its list of images"
    if not images:
        alone = all(summary.get(axis, 1) <= 1 for axis in ("Channels", "Slices", "Positions"))
        in_order = alone and tiff.path == dataset_files(tiff.path)[0]
        return _stack(list(tiff.pages()) if in_order else [], unindexed, summary)
    images.sort(key=lambda image: image[1][:4])
    stage = summary.get("StagePositions") or summary.get("InitialPositionList") or []
    names = {"channel": summary.get("ChNames") or [], "z": [], "position": [p.get("Label") for p in stage]}
    labels = {
        axis: [str(names[axis][row[i]] if row[i] < len(names[axis]) else row[i]) for _, row in images]
        for axis, i in (("channel", 0), ("z", 1), ("position", 3))
    }
    chosen, damage = in_time_order(choice.among(tiff.path, labels), [row[2] for _, row in images])
    if damage or images[chosen[0]][1][2] > 0:
        damage = f"a part is missing: {damage or f'it starts at time point {images[chosen[0]][1][2]}'}"
    elif len(chosen) < (planned := int(positive(summary.get("Frames")) or 0)):
        damage = f"it has {len(chosen)} of {planned} time points: a part is missing, or the run was stopped"
    pages: list[Page] = []
    for path, run in groupby((images[i] for i in chosen), lambda image: image[0]):
        part = Tiff(path)
        pages += part.pages(row[4] for _, row in run)
        if part.damage:
            return _stack(pages, part.damage, summary)
    return _stack(pages, damage and (unindexed or damage), summary)


def open_ndtiff(tiff: Tiff, choice: Choice) -> Stack:
    """Open an NDTiff dataset, given any of its files."""
    folder = tiff.path.parent
    index = next((path for path in visible(folder) if path.name.casefold() == NDTIFF_INDEX.casefold()), None)
    if not index:
        raise UserError(f"{tiff.path} needs the file {NDTIFF_INDEX} that was saved with it. Copy it here too")
    with named_errors(index, "an NDTiff index"):
        entries = list(tifffile.read_ndtiff_index(index))
        axes = [dict(entry[0]) for entry in entries]
        time_points = [int(each.pop("time", 0)) for each in axes]
        labels = {axis: [str(each.pop(axis, 0)) for each in axes] for axis in ("channel", "z")}
        labels["position"] = ["_".join(str(each[key]) for key in sorted(each)) or "0" for each in axes]
        if not entries:
            raise ValueError("it lists no images")
    chosen, damage = in_time_order(choice.among(tiff.path, labels), time_points)
    files = dataset_files(tiff.path)
    pages: list[Page] = []
    for name, run in groupby((entries[i] for i in chosen), lambda entry: PureWindowsPath(entry[1]).name):
        if not (folder / name).exists():
            return _stack(pages, f"its part {name} is missing", {})
        part = Tiff(folder / name)
        if part.first.ndim > 2:
            raise UserError(f"{part.path} is in colour. Export one colour as TIFF")
        for _, _, pixels_at, width, height, _, _, metadata_at, metadata_bytes, _ in run:
            if (height, width) != part.first.shape:
                return _stack(pages, f"frame {len(pages)} has another size, {width}x{height}", {})
            if pixels_at + part.first.nbytes > part.size:
                return _stack(pages, f"{name} is truncated", {})
            pages.append(Page(part, 0, pixels_at, metadata_at, metadata_bytes))
    if not damage and _unlisted(files[-1], entries):
        damage = f"{index.name} is truncated: it does not list all the images"
    return _stack(pages, damage, {})


def described(frame: dict[str, Any], summary: dict[str, Any]) -> dict[str, Any]:
    """Return a stack's pixel size and bit depth from one frame's metadata and the run's summary."""
    depth = int(positive(frame.get("BitDepth", summary.get("BitDepth"))) or 0)
    return {
        "pixel_size_um": positive(frame.get("PixelSizeUm", summary.get("PixelSize_um"))),
        "bit_depth": depth if 8 <= depth <= 16 else None,
    }


def _unlisted(last: Path, entries: list[Any]) -> bool:
    """Tell whether a dataset's last file holds more images than the index gives it."""
    return sum(1 for _ in Tiff(last).pages()) > sum(entry[1].endswith(last.name) for entry in entries)


def _stack(pages: list[Page], damage: str | None, summary: dict[str, Any]) -> Stack:
    times = [float(match[1]) for text in _metadata(pages) if (match := _ELAPSED.search(text))]
    try:
        frame = dict(json.loads(b"".join(_metadata(pages[:1])).rstrip(b"\0")))
    except (ValueError, TypeError):
        frame = {}
    return Stack(
        files=list(dict.fromkeys(page.tiff.path for page in pages)),
        count=len(pages),
        read=partial(read_pages, pages),
        damage=damage,
        times_ms=times if len(times) == len(pages) else None,
        **described(frame, summary),
    )


def _metadata(pages: list[Page]) -> Iterable[bytes]:
    """Yield each page's JSON."""
    for tiff, run in groupby(pages, lambda page: page.tiff):
        with tiff.path.open("rb") as stream:
            for page in run:
                stream.seek(page.metadata_at)
                yield stream.read(max(0, min(page.metadata_bytes, 1 << 20)))
