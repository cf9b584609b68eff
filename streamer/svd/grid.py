"""How a frame is cut into tiles, and the cosine basis in which their images are kept."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise, product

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
