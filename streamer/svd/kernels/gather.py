"""The first pass over a tile's frames: their centre, the tile's means, and the bins."""

from typing import NamedTuple

import numpy as np

from streamer.svd.grid import SKETCH
from streamer.svd.kernels import kernel, leaf
from streamer.svd.kernels.products import vectors
from streamer.svd.kernels.simd import (
    LANES,
    Vector,
    evens,
    lane,
    load,
    maximum,
    odds,
    prefetch,
    splat,
    store,
    total,
)
from streamer.svd.kernels.stack import Stack, raw_address, raw_pixels
from streamer.svd.kernels.tile import STRIP, Tile, history_share


class _Means(NamedTuple):
    """What a block updates in a tile, each (1, length), and by how much."""

    mean: np.ndarray
    segment_mean: np.ndarray
    peak: np.ndarray
    history: float
    step: float
    segment_step: float


@kernel
def gather(tile: Tile, stack: Stack, binned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fill in the stack's centre, and `binned` with half the 2×2 sums of its rows and then of that centre.

    Return the 8×8 sums of each of those, and each frame's energy in the 2×2 checkerboard.
    """
    frames, pitch = len(stack.raw), tile.pitch
    means = _Means(
        tile.mean.reshape(1, -1),
        tile.segment_mean.reshape(1, -1),
        tile.peak.reshape(1, -1),
        history_share(tile.count, frames),
        frames / (tile.count + frames),
        frames / (tile.frames + frames),
    )
    twists, squares = vectors(frames), vectors(frames)
    for top in range(0, tile.length, STRIP * pitch):
        for left in range(0, pitch, LANES):
            _gather_patch(stack, means, top + left, pitch, binned, top // STRIP + left, twists, squares)
    checker = np.empty(frames)
    for t in range(frames):
        checker[t] = total(load(squares, t, 0)) / 4
    return _sketch(tile, binned), checker


@leaf
def _gather_patch(
    stack: Stack,
    means: _Means,
    x: int,
    pitch: int,
    binned: np.ndarray,
    at: int,
    twists: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Take 4 rows of 16 pixels from `x`. Their bins make one vector, `at` in `binned`."""
    frames, images, peak = len(stack.raw), stack.images, means.peak
    xa, xb, xc, xd = x, x + pitch, x + 2 * pitch, x + 3 * pitch
    sum_a = sum_b = sum_c = sum_d = splat(0)
    top_a, top_b, top_c, top_d = load(peak, 0, xa), load(peak, 0, xb), load(peak, 0, xc), load(peak, 0, xd)
    for t in range(frames):
        prefetch(raw_address(stack, t, STRIP * (at + 2 * pitch)))
        prefetch(raw_address(stack, t, STRIP * (at + 2 * pitch) + 2 * LANES))
        a, b = raw_pixels(stack, t, xa), raw_pixels(stack, t, xb)
        c, d = raw_pixels(stack, t, xc), raw_pixels(stack, t, xd)
        sum_a, sum_b, sum_c, sum_d = sum_a + a, sum_b + b, sum_c + c, sum_d + d
        top_a, top_b, top_c, top_d = (
            maximum(top_a, a),
            maximum(top_b, b),
            maximum(top_c, c),
            maximum(top_d, d),
        )
        store(binned, t, at, _bins(a, b, c, d))
        store(twists, t, 0, _twists(a, b, c, d))
    a, b = _centre(stack, means, xa, sum_a, top_a), _centre(stack, means, xb, sum_b, top_b)
    c, d = _centre(stack, means, xc, sum_c, top_c), _centre(stack, means, xd, sum_d, top_d)
    centre, centre_twists = _bins(a, b, c, d), _twists(a, b, c, d)
    store(binned, frames + len(images), at, centre)
    for t in range(frames):
        store(binned, t, at, load(binned, t, at) - centre)
        twist = load(twists, t, 0) - centre_twists
        store(squares, t, 0, load(squares, t, 0) + twist * twist)
    for k in range(len(images)):
        a, b, c, d = load(images, k, xa), load(images, k, xb), load(images, k, xc), load(images, k, xd)
        store(binned, frames + k, at, _bins(a, b, c, d))


@leaf
def _bins(a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
    """Return half the 2×2 sums of four rows: the upper pair's first, then the lower's."""
    return (evens(a + b, c + d) + odds(a + b, c + d)) * splat(0.5)


@leaf
def _twists(a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
    """Return the 2×2 checkerboard sums of four rows."""
    return evens(a - b, c - d) - odds(a - b, c - d)


@leaf
def _centre(stack: Stack, means: _Means, x: int, sums: Vector, highest: Vector) -> Vector:
    """Return the centre of the group of pixels from `x`, and update its means."""
    block_mean = sums * splat(1 / len(stack.raw))
    mean, segment_mean = load(means.mean, 0, x), load(means.segment_mean, 0, x)
    centre = block_mean + splat(means.history) * (mean - block_mean)
    store(stack.centre, 0, x, centre)
    store(means.peak, 0, x, highest)
    store(means.mean, 0, x, mean + splat(means.step) * (block_mean - mean))
    store(means.segment_mean, 0, x, segment_mean + splat(means.segment_step) * (block_mean - segment_mean))
    return centre


@kernel
def _sketch(tile: Tile, binned: np.ndarray) -> np.ndarray:
    across, strips = tile.pitch // LANES, tile.length // tile.pitch // STRIP
    sketch = np.empty((len(binned), tile.sketch.shape[1]), np.float32)
    for row in range(len(binned)):
        for y in range(-(-tile.height // SKETCH)):
            for x in range(across):
                sums = load(binned, row, (2 * y * across + x) * LANES)
                if 2 * y + 1 < strips:
                    sums = sums + load(binned, row, ((2 * y + 1) * across + x) * LANES)
                sums = evens(sums, sums) + odds(sums, sums)
                sums = evens(sums, sums) + odds(sums, sums)
                cell = 2 * (y * across + x)
                sketch[row, cell], sketch[row, cell + 1] = (
                    2 * (lane(sums, 0) + lane(sums, 2)),
                    2 * (lane(sums, 1) + lane(sums, 3)),
                )
    return sketch
