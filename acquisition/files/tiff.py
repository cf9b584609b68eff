"""Multi-page TIFF as ImageJ, tifffile, pco Camware and everyone else write it."""

import json
import math
import re
from functools import partial
from pathlib import Path
from typing import Any

from acquisition.errors import UserError
from acquisition.files.pages import Page, Tiff, read_pages
from acquisition.files.stack import Choice, Stack, numbered, positive, visible

SUFFIXES = {".tif", ".tiff", ".btf", ".tf8", ".pcoraw"}
MICROMETRES = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6} | dict.fromkeys(
    ["um", "µm", "μm", r"\u00B5m", "micron", "microns"], 1.0
)
SECONDS = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "msec": 1e-3, "s": 1.0, "sec": 1.0, "min": 60.0}
SECONDS |= {"second": 1.0, "seconds": 1.0}
_PART = re.compile(r"@(\d{4,})$")
_OPTION_OF_AXIS = {"C": "channel", "Z": "z", "R": "position"}
_PRINT_DPI = {72, 96, 150, 300}


def open_tiff(tiff: Tiff, choice: Choice) -> Stack:
    """Open a TIFF file, and the Camware parts that go with it."""
    if _shaped(tiff) == {"shape": [*tiff.first.shape, 1]}:
        # tifffile saves a movie that is one pixel wide as one image, with a row for each frame.
        rows = next(read_pages([next(tiff.pages())]))[..., None]
        return Stack(files=[tiff.path], count=len(rows), read=lambda: (row.copy() for row in rows))
    files, missing = camware_parts(tiff.path)
    pages: list[Page] = []
    damage = None
    for path in files:
        part = tiff if path == tiff.path else Tiff(path)
        found, damage = _chosen_pages(part, choice)
        pages += found
        if damage:
            break
    return Stack(
        files=files,
        count=len(pages),
        read=partial(read_pages, pages),
        damage=damage or (f"its part {missing.name} is missing" if missing else None),
        fps=_header_fps(tiff) or _camware_fps(files[0]),
        pixel_size_um=pixel_size_um(tiff),
    )


def first_part(path: Path) -> Path:
    """Return x.tif for x@0001.tif, and any other path as it is."""
    return path.with_stem(_PART.sub("", path.stem) or path.stem)


def camware_parts(path: Path) -> tuple[list[Path], Path | None]:
    """Return x.tif, x@0001.tif, ... as far as they go, and the first that is missing before a later one."""
    first = first_part(path)
    parts = {
        int(match[1]) if (match := _PART.search(other.stem)) else 0: other
        for other in visible(path.parent)
        if first_part(other).name.casefold() == first.name.casefold()
    }
    if not _PART.search(path.stem):
        parts[0] = path
    if 0 not in parts:
        raise UserError(f"{path} continues {first.name}, which is missing. Put all parts in one folder")
    count = next(i for i in range(len(parts) + 1) if i not in parts)
    missing = first.with_stem(f"{first.stem}@{count:04}") if count < len(parts) else None
    return [parts[i] for i in range(count)], missing


def holds_one_image(path: Path) -> bool:
    """Tell a single frame from a movie."""
    tiff = Tiff(path)
    return tiff.has_one_page and math.prod(_axes(tiff).values()) == 1


def pixel_size_um(tiff: Tiff) -> float | None:
    """Return the size of a pixel, if the file is calibrated."""
    per_unit = tiff.first.resolution[0]
    if tiff.imagej and tiff.imagej.get("unit") in MICROMETRES:
        unit_um = MICROMETRES[tiff.imagej["unit"]]
    elif tiff.first.resolutionunit == 3 and round(per_unit * 2.54) not in _PRINT_DPI and per_unit != 1:
        unit_um = MICROMETRES["cm"]
    else:
        return None  # inches are a printer's setting, whatever the microscope
    return positive(unit_um / per_unit) if per_unit else None


def name_time_axis(sizes: dict[str, int]) -> dict[str, int]:
    """Return the axes longer than 1. Where none is T, the one that must be time is renamed so."""
    sizes = {axis: size for axis, size in sizes.items() if size > 1}
    if "T" in sizes:
        return sizes
    time = "Z" if "Z" in sizes else "C" if sizes.get("C", 0) > 4 else None
    return {"T" if axis == time else axis: size for axis, size in sizes.items()}


def _chosen_pages(tiff: Tiff, choice: Choice) -> tuple[list[Page], str | None]:
    """Return the pages of the chosen movie, and what damage ends them."""
    sizes = _axes(tiff)
    declared = math.prod(sizes.values())
    pages = list(tiff.pages())
    damage = tiff.damage
    if len(pages) < declared:
        pages = tiff.run_of(declared) or pages
        damage = f"{tiff.path.name} is truncated: it holds {len(pages)} of its {declared} images"
        damage = damage if len(pages) < declared else None
    sizes = name_time_axis(sizes)
    axes = {_OPTION_OF_AXIS[axis]: size for axis, size in sizes.items() if axis != "T"}
    if max(axes.values(), default=0) > max(len(pages), 1000):
        raise UserError(f"{tiff.path} claims {declared} images but holds {len(pages)}. Export it again")
    picked = choice.pick(tiff.path, {axis: numbered(size) for axis, size in axes.items()})
    chosen, stride = range(len(pages)), 1
    for axis, size in reversed(sizes.items()):
        if axis != "T":
            index = picked[_OPTION_OF_AXIS[axis]]
            chosen = [i for i in chosen if i // stride % size == index]  # type: ignore[assignment]
        stride *= size
    return [pages[i] for i in chosen], damage


def _axes(tiff: Tiff) -> dict[str, int]:
    """Return the length of each axis that the header declares, slowest first, as T, Z, C or R."""
    if header := tiff.imagej:
        keys = {"T": "frames", "Z": "slices", "C": "channels"}
        order = str(header.get("order", "czt")).upper()[::-1]
        sizes = {
            axis: int(positive(header.get(keys[axis])) or 1) for axis in [*filter(keys.get, order), *keys]
        }
        if tiff.first.samplesperpixel > 1:
            del sizes["C"]
        return sizes if math.prod(sizes.values()) > 1 else {"T": int(positive(header.get("images")) or 1)}
    header = _shaped(tiff)
    shape = header.get("shape", [])
    if len(shape) > 2 and shape[-1] == 1 and tiff.first.shape[-1] != 1:
        shape = shape[:-1]
    shape = shape[: -tiff.first.ndim]
    names = str(header.get("axes", ""))[: len(shape)]
    if len(set(names) & set("TZCR")) < len(shape):
        names, shape = "TCZR", [size for size in shape if size > 1]
    return dict(zip(names, shape, strict=False))


def _shaped(tiff: Tiff) -> dict[str, Any]:
    """Return the JSON description that tifffile writes, if there is one."""
    try:
        header = json.loads(tiff.first.shaped_description or "")
        return header if all(isinstance(size, int) for size in header["shape"]) else {}
    except (ValueError, KeyError, TypeError):
        return {}


def _header_fps(tiff: Tiff) -> float | None:
    header = tiff.imagej or _shaped(tiff)
    if interval_s := positive(header.get("finterval"), SECONDS.get(str(header.get("tunit", "s")), 0)):
        return 1 / interval_s
    return None if tiff.imagej else positive(header.get("fps"))  # ImageJ's own fps is its playback speed


def _camware_fps(path: Path) -> float | None:
    names = {f"{path.name}.rec".casefold(), f"{path.stem}.rec".casefold()}
    for sidecar in visible(path.parent):
        if sidecar.name.casefold() in names:
            text = sidecar.read_bytes().decode("utf-16", errors="replace")
            if match := re.search(r"Framerate[^:]*:\s*(\d+[.,]?\d*) fps", text):
                return positive(match[1].replace(",", "."))
    return None
