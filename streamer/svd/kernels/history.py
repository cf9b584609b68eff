"""Read out what a tile has kept of its open segment. The tile is left as it is."""

import numpy as np

from streamer.svd.grid import SKETCH
from streamer.svd.kernels import kernel
from streamer.svd.kernels.products import copy_into, dot
from streamer.svd.kernels.tile import BLOCK, Tile, history_share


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


@kernel
def time_courses(tile: Tile) -> np.ndarray:
    """Return the segment's share of V, (k, T), by composing the blocks' turns from last to first."""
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


@kernel
def sketch_changes(tile: Tile) -> np.ndarray:
    """Return the raw frames' 8×8 sums less the first frame's, (T, bins)."""
    down, across = -(-tile.height // SKETCH), -(-tile.width // SKETCH)
    sketch = tile.sketch[: tile.frames].reshape(tile.frames, down, tile.pitch // SKETCH)
    if across == sketch.shape[2]:  # long rows are much the quicker
        sketch, down, across = sketch.reshape(len(sketch), 1, -1), 1, down * across
    changes = np.empty((len(sketch), down, across), np.float32)
    for t in range(len(sketch)):
        for y in range(down):
            for x in range(across):
                changes[t, y, x] = sketch[t, y, x] - sketch[0, y, x]
    return changes.reshape(len(sketch), -1)


@kernel
def coarse_sums(tile: Tile, place: np.ndarray, run: int) -> np.ndarray:
    """Return the raw sums over `run` frames, (rows, columns, n), of the coarse bins that `place` touches.

    That is top, bottom, left and right in the frame, counted in bins of the sketch.
    """
    top, bottom, left, right = place
    by_run = np.zeros((-(-tile.frames // run), tile.sketch.shape[1]), np.float32)
    for t in range(tile.frames):
        sums, frame = by_run[t // run], tile.sketch[t]
        for cell in range(len(sums)):
            sums[cell] += frame[cell]
    coarse = np.zeros(((bottom + 1) // 2 - top // 2, (right + 1) // 2 - left // 2, len(by_run)), np.float32)
    for y in range(top, bottom):
        for x in range(left, right):
            sums = coarse[y // 2 - top // 2, x // 2 - left // 2]
            cell = (y - tile.top // SKETCH) * (tile.pitch // SKETCH) + x - tile.left // SKETCH
            for t in range(len(sums)):
                sums[t] += by_run[t, cell]
    return coarse
