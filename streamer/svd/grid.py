"""How a frame is cut into tiles, and the cosine basis in which their images are kept."""

from functools import cache
from itertools import pairwise, product

import numpy as np

COARSE = 16  # side of the bins whose raw averages are always kept; tile edges are multiples of it
RUN = 64  # frames in each piece of a time course that is transformed on its own


def tile_edges(length: int, side: int) -> np.ndarray:
    """Return the edges of tiles of near-equal size, at most about `side`, so that none is a sliver."""
    bins = -(-length // COARSE)
    count = -(-bins // max(1, side // COARSE))
    return np.minimum(np.arange(count + 1) * bins // count * COARSE, length).astype(np.int32)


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
