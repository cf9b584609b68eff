"""Read out what a tile has kept of its open segment. The tile is left as it is."""

import numpy as np

from streamer.svd.grid import SKETCH
from streamer.svd.kernels import entry, kernel
from streamer.svd.kernels.products import copy_into, dot
from streamer.svd.kernels.tile import BLOCK, Tile, Tiles, history_share


@kernel
def unpadded(tile: Tile, rows: np.ndarray) -> np.ndarray:
    """Return a tile's flat images as (n, h, w)."""
    images = np.empty((len(rows), tile.height, tile.width), np.float32)
    for k in range(len(rows)):
        copy_into(images[k], rows[k, : tile.length].reshape(-1, tile.pitch))
    return images


@kernel
def least_variance(tile: Tile) -> float:
    """Return the noise that float32 arithmetic adds; it stands in where the frames have none."""
    signal = tile.energies.sum() / tile.count
    return (1e-11 * signal + 1e-14 * dot(tile.mean, tile.mean)) / (tile.height * tile.width) + 1e-30


@kernel
def noise_of_image(tile: Tile, k: int) -> float:
    """Return an image's noise variance. A faint one has more, as its course was fitted to the noise too."""
    noise = tile.image_noise[k, k]
    signal = tile.energies[k] - noise * tile.height * tile.width
    return noise * (1 + min(2 * tile.count * noise / max(signal, 1e-60), 0.3))


@entry
def time_courses(tiles: Tiles, index: int) -> np.ndarray:
    """Return the segment's share of V, (k, T), by composing the blocks' turns from last to first."""
    tile = tiles[index]
    rank, count, end = len(tile.images), tile.count, tile.frames
    courses, later = np.empty((rank, end), np.float32), np.eye(rank)
    shift = np.zeros(rank)  # later blocks were centred on the mean of the earlier ones
    for block in range(len(tile.turns) - 1, -1, -1):
        frames = end - block * BLOCK
        count, end = count - frames, end - frames
        both = later @ tile.turns[block].astype(np.float64)
        share = history_share(count, frames)
        for k in range(rank):
            total, course = both[k, :frames].sum(), courses[k, end:]
            for t in range(frames):
                course[t] = both[k, t] - (1 - share) * total / frames + shift[k]
            shift[k] -= share * total / max(count, 1)
        later = both[:, frames:].copy()
    return courses


@entry
def sketches(tiles: Tiles, index: int, run: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the raw 8×8 sums: less the first frame's, (T, bins), and over `run` frames, (n, rows, cols)."""
    tile = tiles[index]
    down, across = -(-tile.height // SKETCH), -(-tile.width // SKETCH)
    sketch = tile.sketch[: tile.frames].reshape(tile.frames, down, tile.pitch // SKETCH)
    changes = np.empty((len(sketch), down, across), np.float32)
    sums = np.zeros((-(-len(sketch) // run), down, across), np.float32)
    if across == sketch.shape[2]:  # long rows are much the quicker
        sketch, down, across = sketch.reshape(len(sketch), 1, -1), 1, down * across
    flat_changes, flat_sums = changes.reshape(-1, down, across), sums.reshape(-1, down, across)
    for t in range(len(sketch)):
        at = t // run
        for y in range(down):
            for x in range(across):
                flat_changes[t, y, x] = sketch[t, y, x] - sketch[0, y, x]
            for x in range(across):
                flat_sums[at, y, x] += sketch[t, y, x]
    return changes.reshape(len(sketch), -1), sums


@entry
def statistics(tiles: Tiles, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return noise variance and highest count by pixel, (h, w), and variance and leftover by frame, (T,)."""
    tile = tiles[index]
    by_pixel = unpadded(tile, tile.leftover.reshape(1, -1))[0] * np.float32(1 / max(tile.freedom, 1))
    by_frame = tile.levels[: tile.frames, 0] + np.float32(least_variance(tile))
    return by_pixel, unpadded(tile, tile.peak.reshape(1, -1))[0], by_frame, tile.levels[: tile.frames, 1]
