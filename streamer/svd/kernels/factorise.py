"""Turn what one tile has tracked over a segment into its final factors."""

from typing import NamedTuple

import numpy as np

from streamer.svd.grid import SKETCH, Axis
from streamer.svd.kernels import entry, kernel
from streamer.svd.kernels.courses import (
    bin_scales,
    centre,
    crop,
    faint_images,
    fit_courses,
    orthonormal,
    smooth_courses,
)
from streamer.svd.kernels.filters import smooth_course
from streamer.svd.kernels.history import coarse_sums, least_variance, sketch_changes, time_courses, unpadded
from streamer.svd.kernels.images import filter_images, filter_mean, refine_images
from streamer.svd.kernels.packing import rounding_steps
from streamer.svd.kernels.products import both_ways, copy_into, inner, stacked, times
from streamer.svd.kernels.tile import Tile, Tiles

_MOST_BINS = 1024  # in a larger tile, the search for faint images would take longer than all else


class Treatment(NamedTuple):
    """How the tiles of one segment are filtered."""

    thorough: bool  # False for a checkpoint
    automatic: bool  # False for a fixed rank: the plain truncated SVD, unfiltered
    window: np.ndarray  # the cosines over which time courses are smoothed
    coarse_frames: int


@entry
def close_tile(
    tiles: Tiles,
    index: int,
    binned_place: np.ndarray,
    down: Axis,
    across: Axis,
    how: Treatment,
    variances: np.ndarray,
    peaks: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Return a tile's spectra, courses, rounding steps, lone pixels, coarse sums and leftover energy (T,).

    Fill in its part of the frame's noise `variances` and highest counts, `peaks`. It is all one call, as
    threads would otherwise spend their time passing Python's lock to and fro.
    """
    tile = tiles[index]
    by_pixel = unpadded(tile, tile.leftover.reshape(1, -1))[0] * np.float32(1 / max(tile.freedom, 1))
    by_frame = tile.levels[: tile.frames, 0] + np.float32(least_variance(tile))
    spectra, courses, lone = _factorise(tile, by_pixel, by_frame, down, across, how)
    top, left, peak = (
        tile.top + down.begin,
        tile.left + across.begin,
        unpadded(tile, tile.peak.reshape(1, -1))[0],
    )
    copy_into(variances[top:, left:], by_pixel[down.begin : down.end, across.begin : across.end])
    copy_into(peaks[top:, left:], peak[down.begin : down.end, across.begin : across.end])
    return (
        spectra.reshape(len(spectra), down.end - down.begin, across.end - across.begin),
        courses,
        rounding_steps(courses, len(spectra) - 1, float(by_frame.mean())),
        lone,
        coarse_sums(tile, binned_place, how.coarse_frames),
        tile.levels[: tile.frames, 1] * np.float32(spectra.shape[1]),
    )


@kernel
def _factorise(
    tile: Tile, by_pixel: np.ndarray, by_frame: np.ndarray, down: Axis, across: Axis, how: Treatment
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the flat spectra (1 + k, h·w), courses (k + s, T) and lone pixels (s,) of what a tile keeps.

    `by_pixel` and `by_frame` are the noise's variance. A hot pixel's is added to `by_pixel`.
    """
    size, variance = by_pixel.size, float(by_frame.mean())
    shares = by_pixel + np.float32(1e-30)
    shares *= np.float32(size / shares.sum())
    tracked = time_courses(tile)
    filtered = variance if how.automatic else 1e-12 * variance
    mean, colour = filter_mean(tile, centre(tracked.copy()), filtered, down, across, how.thorough)
    images, clean, noise, lone, lone_values = filter_images(tile, colour, shares, down, across, how.automatic)
    noisy = images.reshape(len(images), size)
    if not how.automatic:
        basis = orthonormal(noisy, 0.0)
        courses = times(inner(basis, noisy), tracked)
        spectra, courses = crop(mean.reshape(1, size), basis, courses, 0.0, down, across)
        return spectra, courses, lone
    if how.thorough:
        refine_images(images, clean, noise, mean, colour, down, across)

    sketch, dots = sketch_changes(tile), np.empty((len(lone), size), np.float32)
    for s in range(len(lone)):
        y, x = divmod(lone[s], tile.width)
        copy_into(
            dots[s:], times(down.to_cosines[y : y + 1].T, across.to_cosines[x : x + 1]).reshape(1, size)
        )
    bumps = times(lone_values - inner(dots, noisy), tracked)
    for s in range(len(lone)):
        y, x = divmod(lone[s], tile.width)
        for t in range(len(sketch)):
            sketch[t, y // SKETCH * across.sums.shape[1] + x // SKETCH] -= bumps[s, t]

    basis = orthonormal(clean.reshape(len(clean), size), 4 * variance)
    courses = fit_courses(basis, noisy, tracked, sketch, down, across)
    if how.thorough and sketch.shape[1] <= _MOST_BINS:
        basis = orthonormal(stacked(basis, faint_images(basis, courses, sketch, down, across)), 0.0)
        courses = fit_courses(basis, noisy, tracked, sketch, down, across)
    own_courses = times(lone_values, tracked) - times(inner(dots, basis), courses)
    lone = _keep_lone_pixels(lone, own_courses, by_pixel, variance, down, across, how.window)

    scales = bin_scales(down, across)[0]
    by_bin = both_ways(shares, down.sums, across.sums).ravel() * scales * scales
    offset, basis, courses = smooth_courses(
        basis, courses, by_frame, by_bin, colour.ravel(), how.window, down, across
    )
    spectra, courses = crop(mean.reshape(1, size) + offset, basis, courses, variance / 3, down, across)
    return spectra, stacked(courses, own_courses[: len(lone)]), lone


@kernel
def _keep_lone_pixels(
    lone: np.ndarray,
    courses: np.ndarray,
    by_pixel: np.ndarray,
    variance: float,
    down: Axis,
    across: Axis,
    window: np.ndarray,
) -> np.ndarray:
    """Return the positions of those in the part that is kept; move their smoothed courses to the front."""
    positions, count = np.empty_like(lone), 0
    for s in range(len(lone)):
        y, x = divmod(lone[s], by_pixel.shape[1])
        if down.begin <= y < down.end and across.begin <= x < across.end:
            own = courses[s]
            white = (
                np.median(np.abs(own[1:] - own[:-1])) ** 2 / 0.91 if len(own) > 1 else 0
            )  # a hot pixel's noise
            smooth_course(own, np.full_like(own, max(variance, white)), window)
            by_pixel[y, x] += white
            copy_into(courses[count:], courses[s : s + 1])
            positions[count] = (y - down.begin) * (across.end - across.begin) + x - across.begin
            count += 1
    return positions[:count]
