"""Find in what a step leaves over the events that are too small or brief for its eigenvalues to show.

The rows are the block's frames and then the tile's images, since a stronger newcomer can push out the image
of an earlier event.
"""

import numpy as np

from streamer.svd.grid import SKETCH
from streamer.svd.kernels import kernel
from streamer.svd.kernels.products import dot, vectors
from streamer.svd.kernels.simd import LANES
from streamer.svd.kernels.stack import Stack, rows_at
from streamer.svd.kernels.tile import Tile

_FLASH_SIGMAS = 6.2  # of one bin, or a square of four, in one frame
_PIXEL_EXCESS, _CERTAIN_EXCESS = 3.0, 4.0  # of a pixel's energy over its usual
_PIXEL_TRIES = 8


@kernel
def flash(tile: Tile, residual: np.ndarray, energy: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the rows of the most striking flash in the residual 8×8 sums (n, bins), or nothing.

    `energy` is each pixel's leftover, and `noise` each row's share of it.
    """
    frames, bins = residual.shape
    pitch = tile.pitch
    columns = np.zeros((bins * SKETCH // pitch, pitch), np.float32)
    for y in range(tile.height):
        line = energy[y * pitch : (y + 1) * pitch]
        for x in range(pitch):
            columns[y // SKETCH, x] += line[x]
    usual = columns.reshape(bins, SKETCH) @ np.ones(SKETCH, np.float32)
    # Correlated noise weighs more in a sum of pixels.
    gain = max(1.0, dot(residual.ravel(), residual.ravel()) / (usual.sum() + 1e-30))
    residual, usual = (
        _with_squares(residual, pitch // SKETCH),
        _with_squares(usual.reshape(1, bins), pitch // SKETCH)[0],
    )
    best, where = _FLASH_SIGMAS**2 * gain, -1
    limits = usual * np.float32(best)
    for t in range(frames):
        share, suspects = np.float32(noise[t]), 0
        for cell in range(len(usual)):  # this loop runs on vectors, and nearly always spares the next
            suspects += residual[t, cell] * residual[t, cell] > limits[cell] * share
        for cell in range(len(usual) if suspects else 0):
            if residual[t, cell] ** 2 > best * usual[cell] * noise[t] > 0:
                best, where = residual[t, cell] ** 2 / (usual[cell] * noise[t]), cell
    course = np.zeros(frames if where >= 0 else 0)
    for t in range(len(course)):
        if residual[t, where] ** 2 > 9 * gain * usual[where] * noise[t]:
            course[t] = residual[t, where]
    return course


@kernel
def _with_squares(sums: np.ndarray, across: int) -> np.ndarray:
    """Append to flat bins the sums of each 2×2 of them, for a flash that straddles bins."""
    count, bins = sums.shape
    both = np.empty((count, bins + max(bins - across - 1, 0)), np.float32)
    for t in range(count):
        row, below, squares = sums[t], sums[t, across:], both[t, bins:]
        for cell in range(bins):
            both[t, cell] = row[cell]
        for cell in range(len(squares)):
            squares[cell] = row[cell] + row[cell + 1] + below[cell] + below[cell + 1]
    return both


@kernel
def lone_pixel(
    tile: Tile, stack: Stack, turn: np.ndarray, images: np.ndarray, energy: np.ndarray
) -> np.ndarray:
    """Return the residual of a pixel that does something other than being noisy, or nothing."""
    leftover, count = tile.leftover, turn.shape[1]
    whole, history = energy.sum(), leftover.sum()
    typical = np.float32(_PIXEL_EXCESS * whole / (tile.height * tile.width))
    by_history = np.float32(_PIXEL_EXCESS * whole / history if history > 0 else 0)
    excess, found = np.empty_like(energy), False
    for p in range(len(energy)):
        excess[p] = energy[p] / max(typical, by_history * leftover[p])
        found |= excess[p] > 1
    if not found:
        return np.zeros(0)
    suspects, course, rows = np.flatnonzero(excess > 1), np.zeros(count), vectors(count)
    for _ in range(min(len(suspects), _PIXEL_TRIES)):
        where = suspects[0]
        for other in suspects:
            where = other if excess[other] > excess[where] else where
        best, excess[where], highest = excess[where], 0, 0.0
        rows_at(stack, where - where % LANES, rows)
        for t in range(count):
            course[t] = rows[t, where % LANES]
            for k in range(len(turn)):
                course[t] -= turn[k, t] * images[k, where]
            highest = max(highest, course[t] ** 2)
        # A hot pixel's residual is white. So is that of an event which young components have half absorbed.
        bar = 0.6 if best < _CERTAIN_EXCESS / _PIXEL_EXCESS else -1.0 if tile.freedom > 16 else 0.4
        if count > 8 and dot(course[1:], course[:-1]) + highest > bar * dot(course, course):
            return course
    return course[:0]
