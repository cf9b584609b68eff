"""What each tile remembers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types
from numba.experimental import structref
from numba.typed import List

from streamer.svd.grid import SKETCH, Cuts
from streamer.svd.kernels import entry, kernel
from streamer.svd.kernels.simd import LANES

BLOCK = 32  # frames absorbed at once
STRIP = 4  # rows of pixels gathered at once
PROBES = 4  # images of pure noise, from which its spatial spectrum is taken
FIELD_RANK = 32  # of the live whole-field SVD

_VECTOR, _MATRIX, _DOUBLES = types.float32[::1], types.float32[:, ::1], types.float64[:, ::1]


@dataclass
class Tile:
    """The fields of a compiled tile. Its images are flat, in rows of `pitch`, and zero-padded to `length`.

    All that it has absorbed is `mean + V @ images` plus noise, where V has orthonormal columns, and
    `images` is exactly V's regression on the frames. V itself is kept only as the `turns` that built it.
    """

    top: int  # of its window, which may overlap its neighbours'
    left: int
    height: int
    width: int
    kept: np.ndarray  # (1, length), 1 at the pixels that no neighbour keeps
    pitch: int
    length: int
    # Since the basis began:
    count: int  # frames
    mean: np.ndarray
    images: np.ndarray  # (k, at least length)
    energies: np.ndarray  # (k,), the images' sums of squares
    image_noise: np.ndarray  # (k, k), the covariance of one pixel's noise across the images
    habits: np.ndarray  # (2, 3), what the noise was like, binned and at full resolution
    variance: float  # of a pixel's noise in the last block
    overlap: np.ndarray  # (k, BLOCK + FIELD_RANK), V in the basis on which the field last worked
    # Since the segment began:
    frames: int
    turns: list[np.ndarray]  # by block: (new k, frames + old k)
    sketch: np.ndarray  # (capacity, bins)
    levels: np.ndarray  # (capacity, 2), each frame's noise variance and leftover mean square
    segment_mean: np.ndarray
    peak: np.ndarray
    leftover: np.ndarray  # each pixel's energy that was taken for noise,
    freedom: float  # and its degrees of freedom
    probes: np.ndarray  # (PROBES, length)


@structref.register
class _TileType(types.StructRef):
    """The compiled counterpart of `Tile`."""


_KINDS = {
    int: types.intp,
    float: types.float64,
    np.ndarray: _MATRIX,
    list[np.ndarray]: types.ListType(_MATRIX),
}
_ARRAYS = dict.fromkeys(("mean", "segment_mean", "peak", "leftover", "energies"), _VECTOR)
_ARRAYS |= dict.fromkeys(("image_noise", "habits"), _DOUBLES)
_TILE = _TileType([(name, _ARRAYS.get(name, _KINDS[kind])) for name, kind in Tile.__annotations__.items()])
Tiles = Any  # Numba's typed list of tiles, opaque to Python

# Columns of `habits`, each learnt from the blocks so far.
ENERGY = 0  # a frame's noise energy over one pixel's variance
ROUGHNESS = 1  # that energy over the energy of the finest checkerboard
SPREAD = 2  # pixels over effectively independent pixels


def empty_tiles(rows: Cuts, cols: Cuts, capacity: int) -> Tiles:
    """Return empty tiles, row by row, with room for segments of `capacity` frames."""
    bins = -(-rows.windows[0, 1] // SKETCH) * -(-cols.windows[0, 1] // LANES) * LANES // SKETCH
    # One array from NumPy, which asks for large pages: faulting in small ones costs a twentieth of a step.
    sketches = np.empty((len(rows.windows) * len(cols.windows), capacity * bins), np.float32)
    return _new_tiles(rows.windows, rows.edges, cols.windows, cols.edges, sketches, capacity)


@entry
def _new_tiles(
    row_windows: np.ndarray,
    row_edges: np.ndarray,
    col_windows: np.ndarray,
    col_edges: np.ndarray,
    sketches: np.ndarray,
    capacity: int,
) -> Tiles:
    tiles = List.empty_list(_TILE)
    for row in range(len(row_windows)):
        for col in range(len(col_windows)):
            tile = structref.new(_TILE)
            tile.top, tile.height = row_windows[row, 0], row_windows[row, 1] - row_windows[row, 0]
            tile.left, tile.width = col_windows[col, 0], col_windows[col, 1] - col_windows[col, 0]
            tile.pitch = -(-tile.width // LANES) * LANES
            tile.length = -(-tile.height // STRIP) * STRIP * tile.pitch
            tile.kept = np.zeros((1, tile.length), np.float32)
            for y in range(row_edges[row] - tile.top, row_edges[row + 1] - tile.top):
                for x in range(col_edges[col] - tile.left, col_edges[col + 1] - tile.left):
                    tile.kept[0, y * tile.pitch + x] = 1
            bins = -(-tile.height // SKETCH) * tile.pitch // SKETCH
            tile.sketch = sketches[len(tiles)][: capacity * bins].reshape(capacity, bins)
            tile.levels = np.empty((capacity, 2), np.float32)
            begin_basis(tile)
            begin_segment(tile)
            tiles.append(tile)
    return tiles


@kernel
def begin_basis(tile: Tile) -> None:
    """Forget everything."""
    tile.count, tile.variance = 0, 0.0
    tile.mean = np.zeros(tile.length, np.float32)
    tile.images = np.zeros((0, tile.length), np.float32)
    tile.overlap = np.zeros((0, BLOCK + FIELD_RANK), np.float32)
    tile.energies, tile.image_noise = np.zeros(0, np.float32), np.zeros((0, 0))
    tile.habits = np.zeros((2, 3))


@kernel
def begin_segment(tile: Tile) -> None:
    """Forget the frames, and keep the basis."""
    tile.frames, tile.freedom = 0, 0.0
    tile.turns = List.empty_list(_MATRIX)
    tile.segment_mean, tile.leftover = np.zeros(tile.length, np.float32), np.zeros(tile.length, np.float32)
    tile.peak = np.full(tile.length, -np.inf, np.float32)
    tile.probes = np.zeros((PROBES, tile.length), np.float32)


@entry
def begin_segments(tiles: Tiles, most: np.ndarray) -> None:
    """Begin every tile's next segment, and a new basis where it has more than `most` (tiles,) images."""
    for index, tile in enumerate(tiles):
        if len(tile.images) > most[index]:
            begin_basis(tile)
        begin_segment(tile)


@entry
def copy_tiles(tiles: Tiles) -> Tiles:
    """Return tiles that can absorb a last block and leave the originals as they are."""
    copies = List.empty_list(_TILE)
    for old in tiles:
        new = structref.new(_TILE)
        new.top, new.left, new.height, new.width = old.top, old.left, old.height, old.width
        new.pitch, new.length, new.count, new.frames = old.pitch, old.length, old.count, old.frames
        new.variance, new.freedom, new.kept = old.variance, old.freedom, old.kept
        # These are replaced, or written only past their end.
        new.images, new.energies, new.image_noise = old.images, old.energies, old.image_noise
        new.overlap, new.sketch, new.levels = old.overlap, old.sketch, old.levels
        new.mean, new.segment_mean, new.peak = old.mean.copy(), old.segment_mean.copy(), old.peak.copy()
        new.leftover, new.probes, new.habits = old.leftover.copy(), old.probes.copy(), old.habits.copy()
        new.turns = List.empty_list(_MATRIX)
        for turn in old.turns:
            new.turns.append(turn)
        copies.append(new)
    return copies


@kernel
def history_share(count: int, frames: int) -> float:
    """Return the old mean's share in the centre that a block of `frames` is given, after `count` others.

    About that centre the block's rows carry its own scatter and the shift of the mean (Ross et al. 2008)
    at once, and their noise stays white.
    """
    return np.sqrt(count / (count + frames))


@entry
def absorb_blank(tiles: Tiles) -> None:
    """Give new tiles one black frame, without the kernels that absorb real ones."""
    for tile in tiles:
        tile.count = tile.frames = 1
        tile.turns.append(np.zeros((0, 1), np.float32))
        tile.sketch[0].fill(0)
        tile.levels[0].fill(0)
