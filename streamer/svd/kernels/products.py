"""Products of a few long rows, at which BLAS is several times slower. Lengths are multiples of 16."""

import numpy as np

from streamer.svd.kernels import kernel
from streamer.svd.kernels.simd import LANES, load, splat, store, total

_CHUNK = 1024  # sums move to float64 this often


@kernel
def aligned_rows(count: int, length: int) -> np.ndarray:
    """Return unset float32 rows that start on cache lines, with some slack so that they share no cache set."""
    pitch = (length // LANES + 1 | 1) * LANES
    flat = np.empty(count * pitch + LANES, np.float32)
    skip = (64 - np.intp(flat.ctypes.data) % 64) // 4
    return flat[skip : skip + count * pitch].reshape(count, pitch)


@kernel
def gram(rows: np.ndarray, length: int) -> np.ndarray:
    """Return the rows' inner products."""
    count = len(rows)
    products = np.zeros((count + 2, count + 2))
    for begin in range(0, length, _CHUNK):
        for i in range(0, count, 3):
            i1, i2 = min(i + 1, count - 1), min(i + 2, count - 1)
            for j in range(0, min(i + 3, count), 2):
                j1 = min(j + 1, count - 1)
                a0 = a1 = b0 = b1 = c0 = c1 = splat(0)
                for x in range(begin, min(begin + _CHUNK, length), LANES):
                    first, second = load(rows, j, x), load(rows, j1, x)
                    a, b, c = load(rows, i, x), load(rows, i1, x), load(rows, i2, x)
                    a0, a1 = a0 + a * first, a1 + a * second
                    b0, b1 = b0 + b * first, b1 + b * second
                    c0, c1 = c0 + c * first, c1 + c * second
                for row, pair in enumerate(((a0, a1), (b0, b1), (c0, c1))):
                    products[i + row, j] += total(pair[0])
                    products[i + row, j + 1] += total(pair[1])
    symmetric = np.empty((count, count))
    for i in range(count):
        for j in range(i + 1):
            symmetric[i, j] = symmetric[j, i] = products[i, j]
    return symmetric


@kernel
def mix(weights: np.ndarray, rows: np.ndarray, length: int) -> np.ndarray:
    """Return `weights @ rows`, as aligned rows."""
    count = len(weights)
    out = aligned_rows(count, length)
    for x in range(0, length, LANES):
        for i in range(0, count, 4):
            i1, i2, i3 = min(i + 1, count - 1), min(i + 2, count - 1), min(i + 3, count - 1)
            a = b = c = d = splat(0)
            for j in range(len(rows)):
                row = load(rows, j, x)
                a, b = a + splat(weights[i, j]) * row, b + splat(weights[i1, j]) * row
                c, d = c + splat(weights[i2, j]) * row, d + splat(weights[i3, j]) * row
            store(out, i, x, a)
            store(out, i1, x, b)
            store(out, i2, x, c)
            store(out, i3, x, d)
    return out


@kernel
def leftover_energy(weights: np.ndarray, images: np.ndarray, frames: np.ndarray, length: int) -> np.ndarray:
    """Return each pixel's sum of squares of `frames - weights.T @ images`."""
    count = len(frames)
    energy = np.empty((1, length), np.float32)
    for x in range(0, length, LANES):
        squares = splat(0)
        for t in range(0, count - 3, 4):
            a, b, c, d = load(frames, t, x), load(frames, t + 1, x), load(frames, t + 2, x), load(frames, t + 3, x)
            for k in range(len(weights)):
                image = load(images, k, x)
                a, b = a - splat(weights[k, t]) * image, b - splat(weights[k, t + 1]) * image
                c, d = c - splat(weights[k, t + 2]) * image, d - splat(weights[k, t + 3]) * image
            squares = squares + ((a * a + b * b) + (c * c + d * d))
        for t in range(count - count % 4, count):
            a = load(frames, t, x)
            for k in range(len(weights)):
                a = a - splat(weights[k, t]) * load(images, k, x)
            squares = squares + a * a
        store(energy, 0, x, squares)
    return energy[0]


@kernel
def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    """Copy the corner that two matrices share; Numba's slice assignment is far slower, to compile and to run."""
    for i in range(min(len(target), len(source))):
        for j in range(min(target.shape[1], source.shape[1])):
            target[i, j] = source[i, j]


@kernel
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """Return the inner product of two vectors."""
    product = left.dtype.type(0)
    for i in range(len(left)):
        product += left[i] * right[i]
    return product
