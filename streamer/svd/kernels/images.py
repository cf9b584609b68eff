"""Filter a tile's mean and basis images."""

import numpy as np

from streamer.svd.grid import Axis
from streamer.svd.kernels import kernel
from streamer.svd.kernels.filters import (
    guides,
    noise_colour,
    shrink,
    shrink_guided,
    shrink_local,
    transform,
)
from streamer.svd.kernels.history import least_variance, noise_of_image, unpadded
from streamer.svd.kernels.lone import split_lone_pixels
from streamer.svd.kernels.products import copy_into, resized, times
from streamer.svd.kernels.tile import Tile

_GUIDED = 8  # leading images whose filter is guided by the mean


@kernel
def filter_mean(
    tile: Tile, mean_course: np.ndarray, variance: float, down: Axis, across: Axis, thorough: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the filtered spectrum to which courses with means (1, k) are added, and the noise's colour."""
    running = unpadded(tile, tile.mean.reshape(1, -1))[0]
    colour = noise_colour(unpadded(tile, tile.probes), down, across) if thorough else np.ones_like(running)
    mean = shrink(transform(running, down, across), colour, variance / tile.count, down, across)
    if tile.count > tile.frames:  # the basis outlives segments, so this one's mean may hold what it does not
        explained = times(mean_course, tile.images)[:, : tile.length]
        offset = (tile.segment_mean - tile.mean).reshape(1, -1) - explained
        offset = transform(unpadded(tile, offset)[0], down, across)
        mean = mean + shrink(offset, colour, variance / tile.frames, down, across)
    return mean, colour


@kernel
def filter_images(
    tile: Tile, colour: np.ndarray, by_pixel: np.ndarray, down: Axis, across: Axis, automatic: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the images' spectra before and after filtering (k, h, w), their noise (k,) and lone pixels.

    Those are flat positions (s,) and values (s, k); they are levelled in the spectra. `by_pixel` is each
    pixel's noise variance over the mean.
    """
    images, floor = unpadded(tile, tile.images), least_variance(tile)
    noise = np.empty(len(images))
    for k in range(len(images)):
        noise[k] = noise_of_image(tile, k) + floor
    searched = images if automatic and tile.variance > 100 * floor and colour.size >= 64 else images[:0]
    lone, values = split_lone_pixels(searched, noise, by_pixel)
    clean = np.empty_like(images)
    for k in range(len(images)):
        copy_into(images[k], transform(images[k], down, across))
        copy_into(clean[k], shrink(images[k], colour, noise[k], down, across))
    return images, clean, noise, lone, resized(values, len(lone), len(images))


@kernel
def refine_images(
    noisy: np.ndarray,
    clean: np.ndarray,
    noise: np.ndarray,
    mean: np.ndarray,
    colour: np.ndarray,
    down: Axis,
    across: Axis,
) -> None:
    """Improve filtered spectra in place: strong ones by the mean's texture, faint ones by where they lie."""
    guide = np.empty((0, colour.size), np.float32)
    for k in range(len(noisy)):
        strength = (noisy[k] * noisy[k]).sum() / (colour.size * noise[k])
        if k < _GUIDED and strength > 2 and min(colour.shape) >= 16:
            guide = guide if len(guide) else guides(mean, down, across)
            copy_into(clean[k], shrink_guided(noisy[k], guide, colour, noise[k], down, across))
        if strength < 20:
            copy_into(clean[k], shrink_local(noisy[k], clean[k], colour, noise[k], down, across))
