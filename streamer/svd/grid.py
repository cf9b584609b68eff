"""How a frame is cut into tiles, and the cosine basis in which their images are kept."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

SKETCH = 8  # side of the bins whose sums are kept for every frame of the open segment
COARSE = 16  # side of the bins whose raw averages are recorded
RUN = 64  # frames in each piece of a time course that is transformed on its own


@dataclass(frozen=True)
class Cuts:
    """Along one side of the frame: the windows that the tiles watch, and the edges between what they keep."""

    windows: np.ndarray  # (tiles, 2), begin and end; each begins on a bin of the sketch
    edges: np.ndarray  # (tiles + 1,), in the middle of the overlaps

    @property
    def bin_edges(self) -> np.ndarray:
        """The edges, moved to whole bins of the sketch."""
        return np.append(self.edges[:-1] // SKETCH * SKETCH, self.edges[-1])

    @property
    def axes(self) -> list["Axis"]:
        kept = zip(self.windows.tolist(), pairwise(self.edges.tolist()), strict=True)
        return [axis(stop - start, begin - start, end - start) for (start, stop), (begin, end) in kept]


def cut(length: int, side: int, overlap: int, unit: int) -> Cuts:
    """Cover a length with the least total of equal windows of about `side`, a multiple of `unit`."""
    bins, fewest = -(-length // SKETCH), -(-length // (side + overlap))
    sides = {
        n: -(-(length + (n - 1) * overlap) // (n * unit)) * unit for n in range(fewest, fewest * 9 // 7 + 1)
    }
    count = min(sides, key=lambda n: (sides[n] > side + 2 * overlap, n * sides[n]))
    begins = np.arange(count) * (bins - sides[count] // SKETCH) // max(count - 1, 1) * SKETCH
    ends = np.minimum(begins + sides[count], length)
    return Cuts(
        np.column_stack([begins, ends]), np.array([0, *(begins[1:] + ends[:-1]) // 2, length], np.int32)
    )


def tile_slices(row_edges: np.ndarray, col_edges: np.ndarray) -> list[tuple[slice, slice]]:
    """Return each tile's rows and columns, row by row."""
    rows, cols = ([slice(*pair) for pair in pairwise(edges.tolist())] for edges in (row_edges, col_edges))
    return list(product(rows, cols))


def tile_bounds(row_edges: np.ndarray, col_edges: np.ndarray) -> np.ndarray:
    """Return each tile's top, bottom, left and right, (tiles, 4)."""
    return np.array([(y.start, y.stop, x.start, x.stop) for y, x in tile_slices(row_edges, col_edges)])


@cache
def cosines(length: int) -> np.ndarray:
    """Return the orthonormal DCT-II matrix, (frequency, position)."""
    frequency, position = np.ogrid[:length, :length]
    scale = np.sqrt(np.where(frequency == 0, 1, 2) / length)
    return (scale * np.cos(np.pi * frequency * (position + 0.5) / length)).astype(np.float32)


def to_cosines(images: np.ndarray) -> np.ndarray:
    """Return the DCT of images (..., h, w)."""
    return cosines(images.shape[-2]) @ images @ cosines(images.shape[-1]).T


def to_pixels(spectra: np.ndarray) -> np.ndarray:
    """Undo `to_cosines`."""
    return cosines(spectra.shape[-2]).T @ spectra @ cosines(spectra.shape[-1])


@cache
def summing(begin: int, end: int, side: int) -> np.ndarray:
    """Return the matrix (position, bin) that sums positions `begin` to `end` into their bins of `side`."""
    bins = np.arange(begin, end) // side
    return (bins[:, None] == np.arange(bins[0], bins[-1] + 1)).astype(np.float32)


class Axis(NamedTuple):
    """One side of a tile's window. Each matrix is (input, output)."""

    begin: int  # of the part that is kept
    end: int
    to_cosines: np.ndarray
    to_pixels: np.ndarray
    blur: np.ndarray  # averages neighbouring frequencies
    crop: np.ndarray  # from the window's spectrum to that of the part that is kept
    sums: np.ndarray  # from pixels to the sketch's bins
    scales: np.ndarray  # (1, bins), which make those sums orthonormal
    bins: np.ndarray  # from a spectrum to the scaled sums


@cache
def axis(length: int, begin: int, end: int) -> Axis:
    """Return the matrices for a side of a window, of which `begin` to `end` is kept."""
    distance = np.subtract.outer(np.arange(length), np.arange(length))
    blur = np.exp(-0.5 * (distance / 1.8) ** 2) * (np.abs(distance) <= 5)
    to_pixels, sums = cosines(length), summing(0, length, SKETCH)
    scales = sums.sum(axis=0, keepdims=True) ** -0.5
    crop = to_pixels[:, begin:end] @ cosines(end - begin).T
    matrices = to_pixels.T, to_pixels, blur / blur.sum(axis=0), crop, sums, scales, to_pixels @ sums * scales
    return Axis(begin, end, *(np.ascontiguousarray(matrix, np.float32) for matrix in matrices))
