"""The tiles' present bases at the size of a screen, and frames seen through them."""

import numpy as np

from streamer.svd.grid import Axis
from streamer.svd.kernels import entry, kernel
from streamer.svd.kernels.courses import orthonormal
from streamer.svd.kernels.filters import shrink, transform, untransform
from streamer.svd.kernels.history import least_variance, noise_of_image
from streamer.svd.kernels.products import copy_into, dot, inner, times
from streamer.svd.kernels.tile import Tile, Tiles

_EVENT_SIDE, _EVENT_SIGMAS = 4, 5.0


@entry
def bin_image(image: np.ndarray, factor: int) -> np.ndarray:
    """Return the float32 averages over squares of `factor` pixels."""
    height, width = image.shape
    out = np.empty((-(-height // factor), -(-width // factor)), np.float32)
    sums = np.empty(width, np.float32)
    for row in range(len(out)):
        lines = image[row * factor : (row + 1) * factor]
        sums.fill(0)
        for line in lines:
            for x in range(width):
                sums[x] += line[x]
        whole, scale = width // factor, np.float32(1 / (len(lines) * factor))
        for x in range(whole):
            out[row, x] = sums[x * factor] * scale
        for shift in range(1, factor):
            shifted = sums[shift:]
            for x in range(whole):
                out[row, x] += shifted[x * factor] * scale
        if whole < out.shape[1]:
            out[row, whole] = sums[whole * factor :].sum() / (len(lines) * (width % factor))
    return out


@entry
def preview_tile(
    tiles: Tiles,
    index: int,
    place: np.ndarray,
    factor: int,
    down: Axis,
    across: Axis,
    field_turn: np.ndarray,
    stride: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return a tile's binned images (2 + k, h, w): mean, noise, then a filtered orthonormal basis.

    They are cut to `place`: top, bottom, left and right in the frame.

    Also each field component's weights on that basis (k, FIELD_RANK), and every `stride`th row of the
    frame in the unbinned first component and in the mean.
    """
    tile = tiles[index]
    height, width, rank = len(down.to_pixels), len(across.to_pixels), len(tile.images)
    images, mean = _cropped(tile, tile.images, place), _cropped(tile, tile.mean.reshape(1, -1), place)[0]
    floor, white = least_variance(tile), np.ones((height, width), np.float32)
    clean = np.empty((rank + 1, height * width), np.float32)
    for k in range(rank + 1):
        image, noise = (
            (images[k], noise_of_image(tile, k)) if k < rank else (mean, tile.variance / max(tile.count, 1))
        )
        spectrum = shrink(
            transform(bin_image(image, factor), down, across), white, noise / factor**2 + floor, down, across
        )
        copy_into(clean[k:], untransform(spectrum, down, across).reshape(1, -1))
    basis = orthonormal(clean[:rank], 4 * tile.variance / factor**2)

    out = np.empty((2 + len(basis), height * width), np.float32)
    copy_into(out, clean[rank:])
    leftover = _cropped(tile, tile.leftover.reshape(1, -1), place)[0]
    variance = bin_image(leftover, factor).ravel()
    for p in range(len(variance)):  # a young noise map leans on the tile's level
        out[1, p] = np.sqrt((variance[p] + 16 * tile.variance) / (tile.freedom + 16)) / factor
    copy_into(out[2:], basis)
    loadings = times(tile.overlap, field_turn)
    first = times(loadings[:, :1].T, images.reshape(rank, mean.size)).reshape(mean.shape)
    rows = slice(-place[0] % stride, None, stride)
    return (
        out.reshape(-1, height, width),
        times(inner(basis, clean[:rank]), loadings),
        first[rows].copy(),
        mean[rows].copy(),
    )


@kernel
def _cropped(tile: Tile, rows: np.ndarray, place: np.ndarray) -> np.ndarray:
    images = np.empty((len(rows), place[1] - place[0], place[3] - place[2]), np.float32)
    for k in range(len(rows)):
        copy_into(
            images[k],
            rows[k, : tile.length].reshape(-1, tile.pitch)[place[0] - tile.top :, place[2] - tile.left :],
        )
    return images


@entry
def denoise(frame: np.ndarray, images: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Project a binned frame on all tiles' `images`, flat and in a row; `places` has top, left, h, w, k."""
    out = np.empty_like(frame)
    at = 0
    for top, left, height, width, rank in places:
        size = height * width
        own = images[at : at + (2 + rank) * size].reshape(2 + rank, size)
        at += own.size
        raw = np.empty((height, width), np.float32)
        copy_into(raw, frame[top:, left:])
        rest = raw.ravel() - own[0]
        for image in own[2:]:
            weight = dot(rest, image)
            for p in range(size):
                rest[p] -= weight * image[p]
        _spare_events(rest.reshape(height, width), own[1].reshape(height, width))
        copy_into(out[top:, left:], raw - rest.reshape(height, width))
    return out


@kernel
def _spare_events(rest: np.ndarray, noise: np.ndarray) -> None:
    """Zero the remainder where it is no noise: the basis learns of an event only with its block."""
    sums, spreads = bin_image(rest, _EVENT_SIDE), bin_image(noise, _EVENT_SIDE)
    for y in range(len(sums)):
        for x in range(sums.shape[1]):
            cell = rest[y * _EVENT_SIDE : (y + 1) * _EVENT_SIDE, x * _EVENT_SIDE : (x + 1) * _EVENT_SIDE]
            if sums[y, x] ** 2 * cell.size > (_EVENT_SIGMAS * spreads[y, x]) ** 2:
                cell.fill(0)


@entry
def weighted_sum(frame: np.ndarray, weights: np.ndarray, stride: int) -> float:
    """Return the inner product of every `stride`th row of a frame with `weights`."""
    total = 0.0
    for y in range(len(weights)):
        total += dot(weights[y], frame[y * stride])
    return total
