"""OME-TIFF, in one file or several."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import PureWindowsPath
from xml.etree import ElementTree

import numpy as np

from acquisition.files.pages import Page, Tiff, named_errors, read_pages
from acquisition.files.stack import Choice, Stack, numbered, positive
from acquisition.files.tiff import MICROMETRES, SECONDS, name_time_axis


@dataclass
class _Image:
    """One position's part of the XML."""

    pixels: ElementTree.Element
    sizes: dict[str, int]  # of T, Z and C, slowest first

    def plane(self, element: ElementTree.Element, prefix: str) -> int:
        """Return the index of the plane that attributes such as FirstT or TheT name."""
        index = 0
        for axis, size in self.sizes.items():
            index = index * size + int(element.get(prefix + axis, 0))
        return index


def open_ome(tiff: Tiff, choice: Choice) -> Stack | None:
    """Open an OME-TIFF file; return None if its XML describes no images."""
    with named_errors(tiff.path, "an OME-TIFF file"):
        root = ElementTree.fromstring(tiff.first.description)
        if not (elements := root.findall("{*}Image/{*}Pixels")):
            return None
        pixels = elements[choice.pick(tiff.path, {"position": numbered(len(elements))})["position"]]
        sizes = {axis: int(pixels.attrib[f"Size{axis}"]) for axis in pixels.attrib["DimensionOrder"][:1:-1]}
        sizes["C"] = max(1, sizes["C"] // tiff.first.samplesperpixel)
        image = _Image(pixels, sizes)
        located, parts, damage = _locate(tiff, image, root.get("UUID"))
        pages, planes = [], []
        for plane in _chosen_planes(tiff, image, choice):
            if plane not in located:
                damage = damage or f"it holds {len(located)} of its {math.prod(sizes.values())} images"
                break
            pages.append(located[plane])
            planes.append(plane)
        else:
            damage = None
        times = {
            image.plane(each, "The"): 1e3 * float(delta) * SECONDS[each.get("DeltaTUnit", "s")]
            for each in pixels.iterfind("{*}Plane")
            if (delta := each.get("DeltaT"))
        }
    interval_s = positive(pixels.get("TimeIncrement"), SECONDS.get(pixels.get("TimeIncrementUnit", "s"), 0))
    unit_um = MICROMETRES.get(pixels.get("PhysicalSizeXUnit", "µm"), 0)
    return Stack(
        files=[part.path for part in parts],
        count=len(pages),
        read=partial(read_pages, pages),
        damage=damage,
        times_ms=[times[plane] for plane in planes] if times.keys() >= set(planes) else None,
        fps=1 / interval_s if interval_s else None,
        pixel_size_um=positive(pixels.get("PhysicalSizeX"), unit_um),
    )


def _locate(
    tiff: Tiff, image: _Image, own_uuid: str | None
) -> tuple[dict[int, Page], list[Tiff], str | None]:
    """Return the page of each plane that is there, the files that hold them, and any damage met."""
    located: dict[int, Page] = {}
    parts = {tiff.path: (tiff, list(tiff.pages()))}
    damage = tiff.damage
    for block in image.pixels.findall("{*}TiffData") or [ElementTree.Element("TiffData")]:
        path, link = tiff.path, block.find("{*}UUID")
        if link is not None and link.text != own_uuid:  # the file's own name may have changed
            path = path.with_name(PureWindowsPath(link.get("FileName", path.name)).name)
        if path not in parts:
            if not path.exists():
                damage = damage or f"its part {path.name} is missing"
                continue
            part = Tiff(path)
            parts[path] = part, list(part.pages())
            damage = damage or part.damage
        part, pages = parts[path]
        start = int(block.get("IFD", 0))
        count = int(block.get("PlaneCount", 1 if "IFD" in block.attrib else len(pages)))
        if start == 0 and len(pages) < count:
            pages = part.run_of(count) or pages
        located.update(enumerate(pages[start : start + count], image.plane(block, "First")))
    return located, [part for part, _ in parts.values()], damage


def _chosen_planes(tiff: Tiff, image: _Image, choice: Choice) -> Iterator[int]:
    """Yield the index of each plane of the chosen channel and slice, in time order."""
    sizes = name_time_axis(image.sizes)
    if max(sizes.get("C", 1), sizes.get("Z", 1)) > 10_000:
        raise ValueError(f"it claims {math.prod(sizes.values())} images")
    names = [each.get("Name", "") for each in image.pixels.iterfind("{*}Channel")]
    options = {"channel": numbered(sizes.get("C", 1)), "z": numbered(sizes.get("Z", 1))}
    if all(names) and len(set(names)) == sizes.get("C"):
        options["channel"] = names
    picked = choice.pick(tiff.path, options)
    for time in range(sizes.get("T", 1)):
        at = {"T": time, "C": picked["channel"], "Z": picked["z"]}
        yield int(np.ravel_multi_index([at[axis] for axis in sizes], list(sizes.values()))) if sizes else 0
