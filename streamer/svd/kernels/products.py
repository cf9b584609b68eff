"""Products of small matrices and of a few long rows, at both of which BLAS is several times slower."""

import numpy as np

from streamer.svd.kernels import kernel, leaf
from streamer.svd.kernels.simd import LANES, load, splat, store, total

_CHUNK = 1024  # sums move to float64 this often


@kernel
def aligned(memory: np.ndarray, count: int, pitch: int) -> np.ndarray:
    """Return a matrix that starts on a cache line in flat float32 memory, which has 16 numbers to spare."""
    skip = (64 - np.intp(memory.ctypes.data) % 64) // 4
    return memory[skip : skip + count * pitch].reshape(count, pitch)


@kernel
def vectors(count: int) -> np.ndarray:
    """Return zeros (count, 16), each row on one cache line."""
    return aligned(np.zeros((count + 1) * LANES, np.float32), count, LANES)


@leaf
def odd_pitch(length: int) -> int:
    """Return a pitch for rows of `length` at which they share no cache set."""
    return (length // LANES | 1) * LANES


@kernel
def gram(rows: np.ndarray, length: int) -> np.ndarray:
    """Return the inner products of the rows' first `length` numbers, a multiple of 16."""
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
def times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left @ right`, in float32."""
    width, factors = right.shape[1], np.asarray(left, np.float32)[::1, ::1]  # one compiled type for all
    if width >= LANES and right.strides[1] == 4:
        return _times(factors, right[::1, ::1])
    padded = np.zeros((len(right), max(width, LANES)), np.float32)
    copy_into(padded, right)
    return resized(_times(factors, padded[::1, ::1]), len(left), width)


@kernel
def _times(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    last, width = len(left) - 1, right.shape[1]
    out = np.empty((len(left), width), np.float32)
    for column in range(0, width, LANES):
        x = min(column, width - LANES)
        for i in range(0, len(left), 6):
            rows = i, min(i + 1, last), min(i + 2, last), min(i + 3, last), min(i + 4, last), min(i + 5, last)
            a = b = c = d = e = f = splat(0)
            for j in range(len(right)):
                row = load(right, j, x)
                a, b = a + splat(left[rows[0], j]) * row, b + splat(left[rows[1], j]) * row
                c, d = c + splat(left[rows[2], j]) * row, d + splat(left[rows[3], j]) * row
                e, f = e + splat(left[rows[4], j]) * row, f + splat(left[rows[5], j]) * row
            for index, sums in enumerate((a, b, c, d, e, f)):
                store(out, rows[index], x, sums)
    return out


@kernel
def both_ways(image: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Return `down.T @ image @ across`: a linear map of the columns and one of the rows."""
    return times(times(down.T, image), across)


@kernel
def inner(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left @ right.T` for a few long rows, summed in float64."""
    products = np.empty((len(left), len(right)))
    for i in range(len(left)):
        for j in range(len(right)):
            product = 0.0
            for x in range(left.shape[1]):
                product += np.float64(left[i, x]) * right[j, x]
            products[i, j] = product
    return products


@leaf
def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    """Copy the corner that two matrices share; Numba's slice assignment compiles and runs far slower."""
    for i in range(min(len(target), len(source))):
        for j in range(min(target.shape[1], source.shape[1])):
            target[i, j] = source[i, j]


@kernel
def resized(matrix: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Return a float32 matrix of this size, with what fits of another in its corner and zeros elsewhere."""
    out = np.zeros((rows, columns), np.float32)
    copy_into(out, matrix)
    return out


@leaf
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """Return the inner product of two vectors."""
    product = left.dtype.type(0)
    for i in range(len(left)):
        product += left[i] * right[i]
    return product


@kernel
def stacked(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """Return one float32 matrix above another."""
    both = resized(upper, len(upper) + len(lower), upper.shape[1])
    copy_into(both[len(upper) :], lower)
    return both
