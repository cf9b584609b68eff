"""Cells and regions with their own traces, as Woodhams (2017) asks for under "Future Directions"."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy import ndimage

from streamer.analysis.independent import separate, separate_field
from streamer.analysis.neighbourhoods import Box, Neighbourhood, neighbourhoods, overlap
from streamer.analysis.unmixing import Method
from streamer.svd.movie import Movie

Kind = Literal["out of step", "cell", "region"]
_KINDS = ("out of step", "cell", "region")
_STRETCH_FRAMES = 8000  # searched at a time, so that memory does not grow with the recording
_MOST_REGIONS = 6
_OUTLINE = 0.35  # of a map's peak
_LEAST_PIXELS = 4
_IN_STEP = 0.5  # correlation with the tissue around


@dataclass(frozen=True)
class Cell:
    """Pixels that change together. A "cell" fires with the tissue around it; a "region" spans many."""

    kind: Kind
    box: Box  # rows and columns
    inside: np.ndarray  # bool, the shape of the box
    strength: float  # RMS of its own signal, summed in squares over its pixels, in counts
    trace: np.ndarray  # (T,), the mean denoised counts inside

    @property
    def centre(self) -> tuple[float, float]:
        """Row and column."""
        rows, cols = np.nonzero(self.inside)
        return float(self.box[0].start + rows.mean()), float(self.box[1].start + cols.mean())

    def mask(self, shape: tuple[int, int]) -> np.ndarray:
        mask = np.zeros(shape, bool)
        mask[self.box] = self.inside
        return mask


def find_cells(movie: Movie, *, method: Method = "jade") -> list[Cell]:
    """Return cells that are out of step, then other cells, then regions; each kind strongest first.

    Cells come from spatial independent components in overlapping windows, and regions from the whole field.
    """
    if len(movie) < 2:
        return []
    side = max(movie.shape[1:])
    factor = 1 if side <= 1024 else 2 if side <= 2048 else 4
    cuts = np.linspace(0, len(movie), -(-len(movie) // _STRETCH_FRAMES) + 1).astype(int).tolist()
    found = [
        cell
        for start, stop in pairwise(cuts)
        for window in neighbourhoods(movie, slice(start, stop), factor)
        for cell in _cells_in(window, factor, movie.shape[1:], method)
    ]
    cells: list[Cell] = []
    for cell in sorted([*found, *_regions(movie, method)], key=_precedence):
        if not any(_same(cell, other) for other in cells):
            cells.append(cell)
    cells = _with_traces(cells, movie)
    return [cell for i, cell in enumerate(cells) if not any(_is_rim(cell, other) for other in cells[:i])]


def _precedence(cell: Cell) -> tuple[int, float]:
    return _KINDS.index(cell.kind), -cell.strength


def _same(first: Cell, second: Cell) -> bool:
    if not (shared := overlap(first.box, second.box)):
        return False
    common = np.sum(first.inside[shared[0]] & second.inside[shared[1]])
    areas = first.inside.sum(), second.inside.sum()
    return bool(common > 0.5 * (max(areas) if "region" in (first.kind, second.kind) else min(areas)))


def _is_rim(cell: Cell, stronger: Cell) -> bool:
    """Whether `cell` is only the faint edge of another, as where that one reaches into the next tile."""
    if not cell.kind == stronger.kind == "out of step":
        return False
    rows, cols = (slice(span.start - 4, span.stop + 4) for span in cell.box)
    return bool(overlap((rows, cols), stronger.box) and np.corrcoef(cell.trace, stronger.trace)[0, 1] > 0.8)


def _outline(image: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the connected patch around a map's peak, and its share of the map's energy."""
    smooth = ndimage.uniform_filter(image, 3)
    peak = np.unravel_index(smooth.argmax(), smooth.shape)
    labels, _ = ndimage.label(smooth > _OUTLINE * smooth[peak])
    patch = (labels == labels[peak]) & (labels > 0)
    return patch, float(np.sum(image[patch] ** 2) / max(np.sum(image**2), 1e-30))


def _cells_in(window: Neighbourhood, factor: int, shape: tuple[int, int], method: Method) -> Iterator[Cell]:
    count, *sides = window.images.shape
    maps, courses = separate(window.images.reshape(count, -1), window.courses, method=method)
    for image, course in zip(maps.reshape(count, *sides), courses.T, strict=True):
        patch, share = _outline(image)
        if share < 0.5 or not _LEAST_PIXELS <= patch.sum() <= patch.size / 4:
            continue
        (local,) = ndimage.find_objects(patch.astype(np.int8))
        box = [
            slice((outer.start + inner.start) * factor, min((outer.start + inner.stop) * factor, side))
            for outer, inner, side in zip(window.box, local, shape, strict=True)
        ]
        alone = _is_alone(window, patch)
        cut = any(
            (inner.start == 0 and whole.start > 0) or (inner.stop == length and whole.stop < side)
            for inner, whole, length, side in zip(local, box, sides, shape, strict=True)
        )
        if alone or not cut:  # a patch in step that runs out of the window is a piece of a wave
            inside = patch[local].repeat(factor, 0).repeat(factor, 1)
            inside = inside[: box[0].stop - box[0].start, : box[1].stop - box[1].start]
            strength = float(np.linalg.norm(image[patch]) * course.std() * factor)
            yield Cell("out of step" if alone else "cell", (box[0], box[1]), inside, strength, np.zeros(0))


def _is_alone(window: Neighbourhood, patch: np.ndarray) -> bool:
    """Whether a patch's trace, drift aside, is unlike both the ring around it and the whole window."""
    others = ~ndimage.maximum_filter(patch, 5)
    ring = others & ndimage.maximum_filter(patch, 2 * int(np.sqrt(patch.sum())) + 9)
    means = [window.images[:, part].sum(axis=1) / max(part.sum(), 1) for part in (patch, ring, others)]
    traces = window.courses @ np.transpose(means)
    ramp = np.linspace(-1, 1, len(traces))
    own, *around = (traces - np.outer(ramp, ramp @ traces / (ramp @ ramp))).T
    # Silent tissue shows only the patch's own faint spill, which correlates perfectly.
    size = np.linalg.norm(own)
    return all(own @ other < _IN_STEP * size * max(np.linalg.norm(other), 0.1 * size) for other in around)


def _regions(movie: Movie, method: Method) -> Iterator[Cell]:
    field = movie.field(_MOST_REGIONS)
    if not (count := int(np.sum(field.singular_values > movie.noise_edge))):
        return
    maps, courses = separate_field(movie, field, count, method=method)
    for image, course in zip(maps, courses.T, strict=True):
        blurred = ndimage.uniform_filter(image, max(image.shape) // 16 + 1)  # across the gaps between cells
        patch, share = _outline(blurred)
        if share > 0.5:
            (box,) = ndimage.find_objects(patch.astype(np.int8))
            strength = float(np.linalg.norm(image[patch]) * course.std())
            yield Cell("region", box, patch[box], strength, np.zeros(0))


def _with_traces(cells: list[Cell], movie: Movie) -> list[Cell]:
    """Like `movie.project`, without a whole frame of weights for each of hundreds of cells."""
    sums = np.zeros((len(cells), len(movie)), np.float32)
    touching: dict[tuple[int, int], list[tuple[int, tuple[Box, Box]]]] = {}
    for patch in movie.patches() if cells else ():
        corner, box = (patch.rows.start, patch.cols.start), (patch.rows, patch.cols)
        if corner not in touching:
            touching[corner] = [
                (i, shared) for i, cell in enumerate(cells) if (shared := overlap(box, cell.box))
            ]
        for index, (in_tile, in_cell) in touching[corner]:
            inside = cells[index].inside[in_cell]
            weights = patch.images[:, *in_tile][:, inside].sum(axis=1)
            sums[index, patch.frames] += patch.mean[in_tile][inside].sum() + patch.coefficients @ weights
    return [
        replace(cell, trace=total / np.float32(cell.inside.sum()))
        for cell, total in zip(cells, sums, strict=True)
    ]
