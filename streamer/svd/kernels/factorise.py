"""Turn what one tile has tracked over a segment into its final factors."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from streamer.svd.grid import SKETCH, cosines
from streamer.svd.kernels.courses import crop, faint_images, fit_courses, orthonormal, smooth_courses
from streamer.svd.kernels.filters import Axis, smooth_course
from streamer.svd.kernels.history import time_courses
from streamer.svd.kernels.images import filter_images, filter_mean, refine_images
from streamer.svd.kernels.tile import Tiles
from streamer.svd.rounding import summing

_MOST_BINS = 1024  # in a larger tile, the search for faint images would take longer than all else


@dataclass(frozen=True, kw_only=True)
class Treatment:
    """How the tiles of one segment are filtered."""

    fps: float
    thorough: bool  # False for a checkpoint
    automatic: bool  # False for a fixed rank: the plain truncated SVD, unfiltered


@cache
def axis(length: int, begin: int, end: int) -> Axis:
    """Return the matrices for a side of a window, of which `begin` to `end` is kept."""
    distance = np.subtract.outer(np.arange(length), np.arange(length))
    blur = np.exp(-0.5 * (distance / 1.8) ** 2) * (np.abs(distance) <= 5)
    blur = (blur / blur.sum(axis=1, keepdims=True)).astype(np.float32)
    bins = summing(0, length, SKETCH) * _bin_scales(length)[:, None] @ cosines(length).T
    return Axis(cosines(length), blur, bins, cosines(end - begin) @ cosines(length).T[begin:end])


def smoothing_window(fps: float) -> np.ndarray:
    """Return the cosines over which time courses are smoothed: about a seventh of a second."""
    return cosines(16 if fps <= 150 else 32 if fps <= 400 else 64)


@cache
def _bin_scales(length: int) -> np.ndarray:
    return summing(0, length, SKETCH).sum(axis=1) ** -0.5


def factorise(
    tiles: Tiles,
    index: int,
    kept: tuple[slice, slice],
    sketch: np.ndarray,
    by_pixel: np.ndarray,
    by_frame: np.ndarray,
    how: Treatment,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the spectra (1 + k, h, w), courses (k + s, T) and lone pixels (s,) of the `kept` part of a tile.

    `by_pixel` and `by_frame` are the noise's variance. A hot pixel's is added to `by_pixel`, and lone
    pixels are taken out of `sketch`.
    """
    (height, width), (rows, cols), size = by_pixel.shape, kept, by_pixel.size
    axes = axis(height, rows.start, rows.stop), axis(width, cols.start, cols.stop)
    scales = np.outer(_bin_scales(height), _bin_scales(width)).reshape(1, -1)
    variance, window = float(by_frame.mean()), smoothing_window(how.fps)
    shares = by_pixel + np.float32(1e-30)
    shares *= size / shares.sum()

    tracked = time_courses(tiles, index)
    filtered = variance if how.automatic else 1e-12 * variance
    mean, colour = filter_mean(tiles, index, tracked.mean(axis=1)[None], filtered, *axes, how.thorough)
    noisy, clean, noise, lone, lone_values = filter_images(tiles, index, colour, shares, *axes, how.automatic)
    shape = -1, rows.stop - rows.start, cols.stop - cols.start
    if not how.automatic:
        basis = orthonormal(noisy.reshape(-1, size), 0.0)
        spectra, courses = crop(
            mean.reshape(1, size), basis, basis @ noisy.reshape(-1, size).T @ tracked, 0.0, *axes
        )
        return spectra.reshape(shape), courses, lone
    if how.thorough:
        refine_images(noisy, clean, noise, mean, colour, *axes)
    pixels = [divmod(pixel, width) for pixel in lone.tolist()]
    dots = [np.outer(cosines(height)[:, y], cosines(width)[:, x]).ravel() for y, x in pixels]
    for (y, x), dot, values in zip(pixels, dots, lone_values, strict=True):
        sketch[:, y // SKETCH * -(-width // SKETCH) + x // SKETCH] -= (
            values - noisy.reshape(-1, size) @ dot
        ) @ tracked
    basis = orthonormal(clean.reshape(-1, size), 4 * variance)
    known = noisy.reshape(-1, size), tracked, sketch, scales, *axes
    courses = fit_courses(basis, *known)
    if how.thorough and scales.size <= _MOST_BINS:
        basis = orthonormal(np.vstack([basis, faint_images(basis, courses, sketch, scales, *axes)]), 0.0)
        courses = fit_courses(basis, *known)

    positions, own_courses = [], []
    for (y, x), dot, values in zip(pixels, dots, lone_values, strict=True):
        if rows.start <= y < rows.stop and cols.start <= x < cols.stop:
            own = values @ tracked - basis @ dot @ courses
            white = np.median(np.abs(np.diff(own))) ** 2 / 0.91 if len(own) > 1 else 0  # a hot pixel's noise
            smooth_course(own, np.full_like(own, max(variance, white)), window)
            by_pixel[y, x] += white
            positions.append((y - rows.start) * (cols.stop - cols.start) + x - cols.start)
            own_courses.append(own)

    by_bin = (summing(0, height, SKETCH) @ shares @ summing(0, width, SKETCH).T).ravel() * scales[0] ** 2
    offset, basis, courses = smooth_courses(basis, courses, by_frame, by_bin, colour.ravel(), window, *axes)
    spectra, courses = crop(mean.reshape(1, size) + offset, basis, courses, variance / 3, *axes)
    return spectra.reshape(shape), np.vstack([courses, *own_courses]), np.array(positions, np.int32)
