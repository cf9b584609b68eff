"""Round a tile's factors to the small integers that a segment holds."""

import numpy as np

from streamer.svd.grid import RUN
from streamer.svd.kernels import entry, kernel
from streamer.svd.kernels.filters import reflected
from streamer.svd.kernels.products import both_ways, copy_into, dot, times
from streamer.svd.segment import ESCAPE

Packed = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # extents, steps, values, large
_IMAGE_STEP, _COURSE_STEP = 0.6, 0.7  # in units of their own noise


@kernel
def rounding_steps(courses: np.ndarray, rank: int, variance: float) -> np.ndarray:
    """Return the steps for a tile's mean, images and courses (k + s, T), given a pixel's noise variance."""
    steps = np.full(1 + rank + len(courses), _COURSE_STEP)
    steps[0] = _IMAGE_STEP / np.sqrt(courses.shape[1])
    for k in range(rank):
        steps[1 + k] = _IMAGE_STEP / np.sqrt(dot(courses[k], courses[k]) + 1e-30)
    return steps * np.sqrt(variance)


@entry
def round_factors(
    spectra: np.ndarray,
    courses: np.ndarray,
    steps: np.ndarray,
    lone: np.ndarray,
    cosines: np.ndarray,
    down: tuple[np.ndarray, np.ndarray],
    across: tuple[np.ndarray, np.ndarray],
    run: int,
) -> tuple[Packed, np.ndarray]:
    """Return the rounded factors, and what they give in coarse bins over `run` frames, (rows, columns, n).

    `down` and `across` each take pixels, and spectra, to those bins.
    """
    packed, width = _pack(spectra, courses, steps, cosines), spectra.shape[2]
    shape = down[0].shape[1], across[0].shape[1], -(-courses.shape[1] // run)
    sums = np.empty((1 + len(courses), shape[0] * shape[1]), np.float32)
    weights = np.zeros((len(sums), shape[2]), np.float32)
    for k in range(len(sums)):
        if k < len(spectra):
            binned = both_ways(spectra[k], down[1], across[1])
        else:
            y, x = divmod(lone[k - len(spectra)], width)
            binned = times(down[0][y : y + 1].T, across[0][x : x + 1])
        copy_into(sums[k:], binned.reshape(1, -1))
        for at in range(shape[2]):
            for t in range(at * run, min((at + 1) * run, courses.shape[1])):
                weights[k, at] += courses[k - 1, t] if k else 1
    return packed, times(sums.T, weights).reshape(shape)


@kernel
def _pack(spectra: np.ndarray, courses: np.ndarray, wanted: np.ndarray, cosines: np.ndarray) -> Packed:
    """Round spectra (1 + k, h, w), mean first, and courses (k + s, T) to the `wanted` steps, in place too."""
    frames, runs = courses.shape[1], -(-courses.shape[1] // RUN)
    count = len(spectra) + len(courses)
    extents, steps = np.zeros((count, 2), np.uint16), np.zeros(count, np.float32)
    numbers = np.empty(spectra.size + len(courses) * runs * RUN, np.int32)
    used = 0
    for index in range(len(spectra)):
        steps[index], used = _round(spectra[index], wanted[index], extents[index], numbers, used)
    series = np.empty((1, runs * RUN), np.float32)
    for k in range(len(courses)):
        for t in range(runs * RUN):
            series[0, t] = courses[k, reflected(t, frames)]
        matrix = times(cosines, series.reshape(runs, RUN).T)
        index = len(spectra) + k
        steps[index], used = _round(matrix, wanted[index], extents[index], numbers, used)
        copy_into(courses[k : k + 1], times(matrix.T, cosines).reshape(1, -1))

    values, escapes = np.empty(used, np.int8), 0
    for i in range(used):
        values[i] = numbers[i]
        if abs(numbers[i]) >= -ESCAPE:
            values[i], numbers[escapes] = ESCAPE, numbers[i]
            escapes += 1
    return extents, steps, values, numbers[:escapes].copy()


@kernel
def _round(
    matrix: np.ndarray, step: float, extent: np.ndarray, numbers: np.ndarray, used: int
) -> tuple[np.float32, int]:
    """Append the corner of the rounded matrix that is not zero; return the step and the new length."""
    flat = matrix.ravel()
    exact = np.float32(max(step, np.sqrt(dot(flat, flat)) / 2**26, 1e-30))
    rows = cols = 0
    for y in range(len(matrix)):
        last = 0
        for x in range(matrix.shape[1]):
            scaled = matrix[y, x] / exact
            # A lone ±1 costs more bytes than it saves error, so the interval that gives 0 is wider.
            matrix[y, x] = np.rint(scaled) if abs(scaled) > np.float32(0.6) else np.float32(0)
            last = max(last, (x + 1) * (matrix[y, x] != 0))
        rows, cols = y + 1 if last else rows, max(cols, last)
    extent[0], extent[1] = rows, cols
    for y in range(rows):
        line = numbers[used + y * cols :]
        for x in range(cols):
            line[x] = matrix[y, x]
            matrix[y, x] *= exact
    return exact, used + rows * cols
