"""The rows that a step works on: the block's centred frames, and then the tile's images.

The frames stay in the camera's type, since as floats they would overflow the cache. A group of 16 pixels
is converted whenever it is needed.
"""

from typing import NamedTuple

import numpy as np

from streamer.svd.kernels import kernel, leaf
from streamer.svd.kernels.products import aligned, odd_pitch, vectors
from streamer.svd.kernels.simd import (
    LANES,
    Vector,
    any_above,
    copy_bytes,
    load,
    prefetch,
    read_float32,
    read_uint8,
    read_uint16,
    splat,
    store,
)
from streamer.svd.kernels.tile import Tiles

BAND = 16  # neighbouring tiles that are copied from the frames together
_ROWS_AHEAD = 4
_RESOLVED = 1e-3  # a smaller share of a sum of squares cannot be had as a difference in float32


class Stack(NamedTuple):
    raw: np.ndarray  # (frames, n), whose bytes are the tile's flat pixels
    pixel_bytes: int
    centre: np.ndarray  # (1, length), which is taken off each frame
    images: np.ndarray
    upcoming: np.ndarray  # the addresses of the flat images that the next tile will need


@kernel
def copy_band(
    tiles: Tiles,
    begin: int,
    end: int,
    addresses: np.ndarray,
    pixel_bytes: int,
    row_bytes: int,
    memory: np.ndarray,
) -> np.ndarray:
    """Return each of some tiles' `Stack.raw`, (tiles, frames, n), in flat float32 `memory`.

    Their rows together come from memory three times as fast as each tile's short rows alone.
    """
    places, length = np.empty((end - begin, 3), np.intp), 0
    for index in range(begin, end):
        tile, place = tiles[index], places[index - begin]
        place[0] = tile.top * row_bytes + tile.left * pixel_bytes
        place[1], place[2] = tile.height, tile.pitch * pixel_bytes
        length = max(length, tile.length)
    band = aligned(memory, len(places) * len(addresses), odd_pitch(length * pixel_bytes // 4))
    band = band.reshape(len(places), len(addresses), -1)
    for index in range(len(places)):
        band[index, :, places[index, 1] * places[index, 2] // 4 :].fill(0)
    _copy_rows(addresses, row_bytes, places, places[:, 1].max(), band)
    return band


@leaf
def _copy_rows(
    addresses: np.ndarray, row_bytes: int, places: np.ndarray, rows: int, band: np.ndarray
) -> None:
    for t in range(len(addresses)):
        for y in range(rows):
            for index in range(len(places)):
                offset, height, width = places[index, 0], places[index, 1], places[index, 2]
                source = addresses[t] + offset + y * row_bytes
                prefetch(source + _ROWS_AHEAD * row_bytes)
                prefetch(source + _ROWS_AHEAD * row_bytes + 64)
                if y < height:
                    copy_bytes(np.intp(band[index, t].ctypes.data) + y * width, source, width)


@leaf
def raw_address(stack: Stack, frame: int, x: int) -> np.intp:
    return np.intp(stack.raw.ctypes.data) + frame * stack.raw.strides[0] + x * stack.pixel_bytes


@leaf
def raw_pixels(stack: Stack, frame: int, x: int) -> Vector:
    """Return a frame's group of pixels from `x`, not centred."""
    address = raw_address(stack, frame, x)
    if stack.pixel_bytes == 2:
        return read_uint16(address)
    return read_uint8(address) if stack.pixel_bytes == 1 else read_float32(address)


@leaf
def rows_at(stack: Stack, x: int, rows: np.ndarray) -> None:
    """Fill `rows` (n, 16) with the group of pixels from `x`."""
    centre, frames = load(stack.centre, 0, x), len(stack.raw)
    for t in range(frames):
        store(rows, t, 0, raw_pixels(stack, t, x) - centre)
    for k in range(len(stack.images)):
        store(rows, frames + k, 0, load(stack.images, k, x))


@kernel
def unstack(stack: Stack, rows: np.ndarray) -> None:
    """Write out all of the rows."""
    group = vectors(len(rows))
    for x in range(0, stack.centre.size, LANES):
        rows_at(stack, x, group)
        for row in range(len(rows)):
            store(rows, row, x, load(group, row, 0))


@kernel
def mix(weights: np.ndarray, stack: Stack) -> tuple[np.ndarray, np.ndarray]:
    """Return `weights @ rows`, and each pixel's sum of squares outside all but the last of those."""
    (count, size), length = weights.shape, stack.centre.size
    out = aligned(np.empty(count * odd_pitch(length) + LANES, np.float32), count, odd_pitch(length))
    energy, rows = np.empty((1, length), np.float32), vectors(size)
    for x in range(0, length, LANES):
        for index in range(len(stack.upcoming)):  # memory works while the arithmetic does
            prefetch(stack.upcoming[index] + 4 * x)
        rows_at(stack, x, rows)
        whole = _weigh(weights, rows, out, x)
        store(energy, 0, x, _left_over(weights, rows, out, x, whole))
    return out, energy[0]


@leaf
def _weigh(weights: np.ndarray, rows: np.ndarray, out: np.ndarray, x: int) -> Vector:
    """Put `weights @ rows` into `out` at `x`, and return the rows' sum of squares."""
    last, whole = len(weights) - 1, splat(0)
    for i in range(0, len(weights), 5):
        five = i, min(i + 1, last), min(i + 2, last), min(i + 3, last), min(i + 4, last)
        a = b = c = d = e = whole = splat(0)
        for j in range(len(rows)):
            row = load(rows, j, 0)
            a, b = a + splat(weights[five[0], j]) * row, b + splat(weights[five[1], j]) * row
            c, d = c + splat(weights[five[2], j]) * row, d + splat(weights[five[3], j]) * row
            e, whole = e + splat(weights[five[4], j]) * row, whole + row * row
        for index, sums in enumerate((a, b, c, d, e)):
            store(out, five[index], x, sums)
    return whole


@leaf
def _left_over(weights: np.ndarray, rows: np.ndarray, out: np.ndarray, x: int, whole: Vector) -> Vector:
    left = whole
    for k in range(len(weights) - 1):
        left = left - load(out, k, x) * load(out, k, x)
    if any_above(whole * splat(_RESOLVED), left):
        left = splat(0)
        for t in range(len(rows)):
            residual = load(rows, t, 0)
            for k in range(len(weights) - 1):
                residual = residual - splat(weights[k, t]) * load(out, k, x)
            left = left + residual * residual
    return left
