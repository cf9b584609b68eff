"""Bring a tile's share of a block from the frames into the cache, centred and binned.

The block's frames and the tile's images are stacked as rows. Row r of the 16 pixels from 16g is at
`panels[g, 16r]`, so that a pass over all rows reads memory in order.
"""

import numpy as np

from streamer.svd.grid import SKETCH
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
from streamer.svd.kernels.tile import PROBES, STRIP, Tile, history_share


@kernel
def gather(
    tile: Tile,
    addresses: np.ndarray,
    pixel_bytes: int,
    row_bytes: int,
    panels: np.ndarray,
    binned: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `panels` with the centred frames, the images and the centre; `binned` with half their 2×2 sums.

    Return each row's 8×8 sums and its energy in the 2×2 checkerboard.
    """
    checkers = np.zeros((len(binned), LANES), np.float32)
    for top in range(0, tile.height, STRIP):
        _gather_strip(tile, top, addresses, pixel_bytes, row_bytes, panels)
        _bin_strip(top // STRIP, tile.pitch // LANES, panels, binned, checkers)
    checker = np.empty(len(binned))
    for row in range(len(binned)):
        checker[row] = total(load(checkers, row, 0)) / 4
    return _sketch(tile, binned), checker


@kernel
def _gather_strip(
    tile: Tile, top: int, addresses: np.ndarray, pixel_bytes: int, row_bytes: int, panels: np.ndarray
) -> None:
    """Copy and centre some rows of pixels, and update the tile's means."""
    count, images, pitch = len(addresses), tile.images, tile.pitch
    mean, segment_mean, peak = (
        tile.mean.reshape(1, -1),
        tile.segment_mean.reshape(1, -1),
        tile.peak.reshape(1, -1),
    )
    history, share = splat(history_share(tile.count, count)), splat(1 / count)
    mean_step, segment_step = splat(count / (tile.count + count)), splat(count / (tile.frames + count))
    # All that a tile remembers has left the cache since its last step.
    probe = tile.probes[len(tile.turns) % PROBES]
    states = _ahead(mean), _ahead(segment_mean), _ahead(peak), _ahead(tile.leftover), _ahead(probe)
    for y in range(top, top + STRIP):
        inside = y < tile.height
        for x in range(0, pitch, LANES):
            at = y * pitch + x
            group, offset = at // LANES, (tile.top + y) * row_bytes + (tile.left + x) * pixel_bytes
            for state in states:
                prefetch(state + 4 * at)
            sums, highest = splat(0), load(peak, 0, at)
            for t in range(count):
                address = addresses[t] + offset
                prefetch(address + 2 * row_bytes)
                if not inside:
                    pixels = splat(0)
                elif pixel_bytes == 2:
                    pixels = read_uint16(address)
                else:
                    pixels = read_uint8(address) if pixel_bytes == 1 else read_float32(address)
                store(panels, group, t * LANES, pixels)
                sums, highest = sums + pixels, maximum(highest, pixels)
            block_mean, old_mean = sums * share, load(mean, 0, at)
            centre = block_mean + history * (old_mean - block_mean)
            for t in range(count):
                store(panels, group, t * LANES, load(panels, group, t * LANES) - centre)
            for k in range(len(images)):
                prefetch(_ahead(images) + k * images.strides[0] + 4 * at)
                store(panels, group, (count + k) * LANES, load(images, k, at))
            store(panels, group, (count + len(images)) * LANES, centre)
            store(peak, 0, at, highest)
            store(mean, 0, at, old_mean + mean_step * (block_mean - old_mean))
            old_mean = load(segment_mean, 0, at)
            store(segment_mean, 0, at, old_mean + segment_step * (block_mean - old_mean))


@kernel
def _ahead(array: np.ndarray) -> np.intp:
    return np.intp(array.ctypes.data) + 512


@kernel
def _bin_strip(strip: int, across: int, panels: np.ndarray, binned: np.ndarray, checkers: np.ndarray) -> None:
    """Bin 4 rows of 16 pixels at a time into one vector: the upper pairs first, then the lower."""
    for row in range(len(binned)):
        squares, at = load(checkers, row, 0), row * LANES
        for x in range(across):
            group = strip * STRIP * across + x
            a, b = load(panels, group, at), load(panels, group + across, at)
            c, d = load(panels, group + 2 * across, at), load(panels, group + 3 * across, at)
            store(
                binned,
                row,
                (strip * across + x) * LANES,
                (evens(a + b, c + d) + odds(a + b, c + d)) * splat(0.5),
            )
            twists = evens(a - b, c - d) - odds(a - b, c - d)
            squares = squares + twists * twists
        store(checkers, row, 0, squares)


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


@kernel
def unstack(panels: np.ndarray, rows: np.ndarray) -> None:
    """Copy panels into plain rows."""
    for first in range(0, len(panels), 16):
        for row in range(len(rows)):
            for group in range(first, min(first + 16, len(panels))):
                store(rows, row, group * LANES, load(panels, group, row * LANES))
