"""Bring a tile's share of a block from the frames into the cache, centred and binned."""

import numpy as np

from streamer.svd.kernels import kernel
from streamer.svd.kernels.simd import (
    LANES,
    evens,
    lane,
    load,
    maximum,
    odds,
    prefetch,
    read_float32,
    read_uint8,
    read_uint16,
    splat,
    store,
    total,
)
from streamer.svd.kernels.tile import SKETCH, Tile, history_share


@kernel
def gather(tile: Tile, addresses: np.ndarray, pixel_bytes: int, row_bytes: int, rows: np.ndarray) -> None:
    """Fill `rows` with the centred frames and one more with their centre, and update the tile's means."""
    count = len(addresses)
    mean, segment_mean, peak = tile.mean.reshape(1, -1), tile.segment_mean.reshape(1, -1), tile.peak.reshape(1, -1)
    history = splat(history_share(tile.count, count))
    mean_step, segment_step = splat(count / (tile.count + count)), splat(count / (tile.frames + count))
    pitch = tile.pitch
    for y in range(tile.length // pitch):
        for x in range(0, pitch, LANES):
            at = y * pitch + x
            offset = (tile.top + y) * row_bytes + (tile.left + x) * pixel_bytes
            sums, highest = splat(0), load(peak, 0, at)
            for t in range(count):
                address = addresses[t] + offset
                prefetch(address + 2 * row_bytes)
                if pixel_bytes == 2:
                    pixels = read_uint16(address)
                else:
                    pixels = read_uint8(address) if pixel_bytes == 1 else read_float32(address)
                store(rows, t, at, pixels)
                sums, highest = sums + pixels, maximum(highest, pixels)
            block_mean, old_mean = sums * splat(1 / count), load(mean, 0, at)
            centre = block_mean + history * (old_mean - block_mean)
            for t in range(count):
                store(rows, t, at, load(rows, t, at) - centre)
            store(rows, count, at, centre)
            store(peak, 0, at, highest)
            store(mean, 0, at, old_mean + mean_step * (block_mean - old_mean))
            old_mean = load(segment_mean, 0, at)
            store(segment_mean, 0, at, old_mean + segment_step * (block_mean - old_mean))


@kernel
def bin_rows(tile: Tile, rows: np.ndarray, binned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fill `binned` with half of each 2×2 sum; return the 8×8 sums and each row's energy in the 2×2 checkerboard."""
    pitch, height = tile.pitch, tile.length // tile.pitch
    sketch = np.empty((len(rows), tile.sketch.shape[1]), np.float32)
    checker = np.empty(len(rows))
    zero = splat(0)
    for row in range(len(rows)):
        squares, at, cell = zero, 0, 0
        for top in range(0, height, SKETCH):
            for x in range(0, pitch, LANES):
                sums = zero
                # Two row pairs fill one vector; the order of the binned pixels is of no account.
                for y in range(top, min(top + SKETCH, height), 4):
                    a, b = load(rows, row, y * pitch + x), load(rows, row, (y + 1) * pitch + x)
                    c = d = zero
                    if y + 2 < height:
                        c, d = load(rows, row, (y + 2) * pitch + x), load(rows, row, (y + 3) * pitch + x)
                    fours = evens(a + b, c + d) + odds(a + b, c + d)
                    twists = evens(a - b, c - d) - odds(a - b, c - d)
                    store(binned, row, at, fours * splat(0.5))
                    sums, squares, at = sums + fours, squares + twists * twists, at + LANES
                sums = evens(sums, zero) + odds(sums, zero)
                sums = evens(sums, zero) + odds(sums, zero)
                sketch[row, cell], sketch[row, cell + 1] = lane(sums, 0) + lane(sums, 2), lane(sums, 1) + lane(sums, 3)
                cell += 2
        checker[row] = total(squares) / 4
    return sketch, checker


@kernel
def binned_length(tile: Tile) -> int:
    """Return the length of the rows that `bin_rows` fills."""
    return -(-tile.height // 4) * tile.pitch
