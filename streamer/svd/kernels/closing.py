"""Turn what a tile has tracked over a segment into its final factors."""

import numpy as np

from streamer.svd.kernels import entry, kernel
from streamer.svd.kernels.directions import eigenvectors
from streamer.svd.kernels.filters import Axis, guides, noise_colour, shrink, shrink_guided, smooth_course, transform
from streamer.svd.kernels.lone import split_lone_pixels
from streamer.svd.kernels.products import copy_into, dot
from streamer.svd.kernels.tile import BLOCK, SKETCH, Tile, Tiles, history_share

_MOST_FAINT = 12  # components that the sketch may add
_GUIDED = 8  # leading images whose filter is guided by the mean


@entry
def close_tile(
    tiles: Tiles, index: int, down: Axis, across: Axis, window: np.ndarray, thorough: bool, automatic: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the spectra (1 + k, h, w), courses (k + s, T), their variances (1 + k + s,) and lone pixels (s,).

    The tile is left as it is. `window` holds the cosines over which time courses are smoothed.
    """
    tile = tiles[index]
    frames, height, width = tile.frames, tile.height, tile.width
    rank, size = len(tile.images), height * width
    courses = _time_courses(tile)
    images = unpadded(tile, tile.images)
    running_mean = unpadded(tile, tile.mean.reshape(1, -1))[0]
    floor = least_variance(tile)
    by_frame = tile.levels[:frames, 0] + np.float32(floor)
    variance = by_frame.sum() / frames
    by_pixel = unpadded(tile, tile.leftover.reshape(1, -1))[0] + np.float32(floor)
    by_pixel *= np.float32(size / by_pixel.sum())
    colour = noise_colour(unpadded(tile, tile.probes), down, across)

    # The basis outlives segments, so this one's mean may hold something that it does not.
    offset = unpadded(tile, tile.segment_mean.reshape(1, -1))[0] - running_mean
    offset -= (_means(courses).T @ images.reshape(rank, size)).reshape(height, width)
    mean = shrink(transform(running_mean, down, across), colour, variance / tile.count, down, across)
    if tile.count > frames:
        mean += shrink(transform(offset, down, across), colour, variance / frames, down, across)

    # What the tracked courses miss is still in the sketch: above all the time before each was found.
    scales = _bin_scales(tile)
    missed = _sketch(tile) - _sums(images).T @ courses
    missed = (missed - _means(missed)) * scales

    image_noise = np.empty(rank)
    for k in range(rank):
        image_noise[k] = noise_of_image(tile, k) + floor
    lone, lone_weights = np.zeros(0, np.int32), np.zeros((0, rank), np.float32)
    if automatic and variance > 100 * floor and size >= 64:
        lone, lone_weights = split_lone_pixels(images, image_noise, by_pixel)

    spectra, clean = np.empty((rank, size), np.float32), np.empty((rank, size), np.float32)
    guide = guides(mean, down, across) if thorough and rank and min(height, width) >= 16 else spectra[:0]
    for k in range(rank):
        spectrum = transform(images[k], down, across)
        copy_into(spectra[k:], spectrum.reshape(1, size))
        if len(guide) and k < _GUIDED:
            spectrum = shrink_guided(spectrum, guide, colour, image_noise[k], down, across)
        else:
            spectrum = shrink(spectrum, colour, image_noise[k], down, across)
        copy_into(clean[k:], spectrum.reshape(1, size))

    basis = orthonormal(clean, 4 * variance)
    binned = _binned(basis, down, across) * scales.T
    weights = (basis @ spectra.T) @ courses + binned @ missed
    if thorough and automatic and len(scales) <= 1024:
        unexplained = missed + (_sums(images).T * scales) @ courses - binned.T @ weights
        basis = orthonormal(_stacked(basis, _faint_images(unexplained, scales, down, across)), 0.0)
        binned = _binned(basis, down, across) * scales.T
        weights = (basis @ spectra.T) @ courses + binned @ missed

    centre = _means(weights)
    mean += (centre.T @ basis).reshape(height, width)
    weights = weights - centre
    precise = weights.astype(np.float64)
    turn = eigenvectors(precise @ precise.T)[1].astype(np.float32)
    basis, binned, weights = turn @ basis, turn @ binned, turn @ weights

    brightness = (_sums(by_pixel.reshape(1, height, width)) * (scales * scales).T)[0]
    variances, kept = np.empty(1 + len(basis) + len(lone)), 0
    variances[0] = variance
    for k in range(len(basis)):
        share = dot(basis[k] * basis[k], colour.ravel())
        local = binned[k] * binned[k]
        share *= dot(local, brightness) + max(1 - local.sum(), 0)
        smooth_course(weights[k], by_frame * np.float32(share), window)
        if not automatic or _is_more_than_noise(weights[k], variance * share):
            copy_into(basis[kept:], basis[k : k + 1])
            copy_into(weights[kept:], weights[k : k + 1])
            variances[1 + kept], kept = variance * share, kept + 1

    own = lone_weights @ courses
    for s in range(len(lone)):
        noise = max(variance, _white_variance(own[s]))
        smooth_course(own[s], np.full(frames, noise, np.float32), window)
        variances[1 + kept + s] = noise
    spectra = _stacked(mean.reshape(1, size), basis[:kept])
    return spectra.reshape(-1, height, width), _stacked(weights[:kept], own), variances[: 1 + kept + len(lone)], lone


@kernel
def least_variance(tile: Tile) -> float:
    """Return the noise that float32 arithmetic adds; it stands in where the frames have none."""
    signal = np.trace(tile.image_gram) / tile.count
    return (1e-11 * signal + 1e-14 * dot(tile.mean, tile.mean)) / (tile.height * tile.width) + 1e-30


@kernel
def noise_of_image(tile: Tile, k: int) -> float:
    """Return the noise variance in an image. A faint one has more, as its course was fitted to the noise too."""
    noise = tile.image_noise[k, k]
    signal = tile.image_gram[k, k] - noise * tile.height * tile.width
    return noise * (1 + min(2 * tile.count * noise / max(signal, 1e-60), 0.3))


@kernel
def unpadded(tile: Tile, rows: np.ndarray) -> np.ndarray:
    """Return a tile's flat images as (n, h, w)."""
    images = np.empty((len(rows), tile.height, tile.width), np.float32)
    for k in range(len(rows)):
        copy_into(images[k], rows[k, : tile.length].reshape(-1, tile.pitch))
    return images


@kernel
def orthonormal(rows: np.ndarray, least_energy: float) -> np.ndarray:
    """Return an orthonormal basis for those rows that have more than `least_energy`."""
    precise = rows.astype(np.float64)
    products = precise @ precise.T
    scales = np.zeros((1, len(rows)))
    for k in range(len(rows)):
        if products[k, k] > least_energy:
            scales[0, k] = 1 / np.sqrt(products[k, k])
    values, vectors = eigenvectors(products * scales * scales.T)
    count = 0
    while count < len(values) and values[count] > 1e-4:
        count += 1
    return (vectors[:count] * scales / np.sqrt(values[:count]).reshape(-1, 1)).astype(np.float32) @ rows


@kernel
def _time_courses(tile: Tile) -> np.ndarray:
    """Return the segment's share of V, (k, T), by composing the blocks' turns from last to first."""
    rank = len(tile.images)
    courses = np.empty((rank, tile.frames), np.float32)
    later = np.eye(rank)
    shift = np.zeros(rank)  # later blocks were centred on the mean of the earlier ones
    count, end = tile.count, tile.frames
    for block in range(len(tile.turns) - 1, -1, -1):
        frames = end - block * BLOCK
        count, end = count - frames, end - frames
        both = later @ tile.turns[block].astype(np.float64)
        share = history_share(count, frames)
        for k in range(rank):
            total = both[k, :frames].sum()
            for t in range(frames):
                courses[k, end + t] = both[k, t] - (1 - share) * total / frames + shift[k]
            shift[k] -= share * total / max(count, 1)
        later = both[:, frames:].copy()
    return courses


@kernel
def _sketch(tile: Tile) -> np.ndarray:
    """Return the 8×8 sums of the raw frames, less those of the first, (bins, T)."""
    across, padded = -(-tile.width // SKETCH), tile.pitch // SKETCH
    sums = np.empty((-(-tile.height // SKETCH) * across, tile.frames), np.float32)
    sketch = tile.sketch
    for begin in range(0, tile.frames, 64):
        for cell in range(len(sums)):
            column = cell // across * padded + cell % across
            for t in range(begin, min(begin + 64, tile.frames)):
                sums[cell, t] = sketch[t, column] - sketch[0, column]
    return sums


@kernel
def _sums(images: np.ndarray) -> np.ndarray:
    """Return the 8×8 sums of images (n, h, w), as (n, bins)."""
    count, height, width = images.shape
    sums = np.zeros((count, -(-height // SKETCH), -(-width // SKETCH)), np.float32)
    for k in range(count):
        for y in range(height):
            for x in range(0, width, SKETCH):
                sums[k, y // SKETCH, x // SKETCH] += images[k, y, x : x + SKETCH].sum()
    return sums.reshape(count, sums.shape[1] * sums.shape[2])


@kernel
def _bin_scales(tile: Tile) -> np.ndarray:
    """Return the factors (bins, 1) that make the sums an orthonormal projection."""
    return (np.float32(1) / np.sqrt(_sums(np.ones((1, tile.height, tile.width), np.float32)))).reshape(-1, 1)


@kernel
def _binned(spectra: np.ndarray, down: Axis, across: Axis) -> np.ndarray:
    """Return the 8×8 sums of flat spectra, (n, bins)."""
    sums = np.empty((len(spectra), len(down.sums) * len(across.sums)), np.float32)
    for k in range(len(spectra)):
        copy_into(sums[k:], (down.sums @ spectra[k].reshape(len(down.cosines), -1) @ across.sums.T).reshape(1, -1))
    return sums


@kernel
def _faint_images(series: np.ndarray, scales: np.ndarray, down: Axis, across: Axis) -> np.ndarray:
    """Return the flat spectra of smooth images that no single block showed, from series (bins, T)."""
    bins, frames = series.shape
    series = series - _means(series)
    spreads = np.empty((bins, 1), np.float32)
    for cell in range(bins):
        row = series[cell]
        squares = dot(row, row)
        spreads[cell, 0] = np.sqrt(max(squares - dot(row[1:], row[:-1]), 0.1 * squares) / frames + 1e-30)
    series = series / spreads
    values, vectors = eigenvectors((series @ series.T).astype(np.float64))
    leading = vectors[:_MOST_FAINT].astype(np.float32)
    courses = leading @ series
    images, count = np.zeros((len(leading), len(down.cosines), len(across.cosines)), np.float32), 0
    for k in range(len(leading)):
        course = courses[k]
        memory = dot(course[1:], course[:-1]) / values[k] * np.sqrt(frames)
        # Row noise is above the edge too, but is white in time.
        if values[k] > (np.sqrt(frames) + np.sqrt(bins)) ** 2 and (memory > 4 or _peak(course) > 36 * values[k] / frames):
            sums = (leading[k : k + 1] * (spreads * scales).T).reshape(len(down.sums), -1)
            smooth = (down.sums.T @ sums @ across.sums)[: len(down.sums), : len(across.sums)]
            copy_into(images[count], smooth)
            count += 1
    return images[:count].reshape(count, images.shape[1] * images.shape[2])


@kernel
def _is_more_than_noise(smoothed: np.ndarray, variance: float) -> bool:
    return dot(smoothed, smoothed) > 0.1 * len(smoothed) * variance or _peak(smoothed) > 25 * variance


@kernel
def _peak(course: np.ndarray) -> float:
    """Return the largest square."""
    peak = 0.0
    for value in course:
        peak = max(peak, value * value)
    return peak


@kernel
def _white_variance(course: np.ndarray) -> float:
    """Return the variance of the white noise in a series, from the median step."""
    return np.median(np.abs(course[1:] - course[:-1]).astype(np.float64)) ** 2 / 0.91 if len(course) > 1 else 0.0


@kernel
def _means(rows: np.ndarray) -> np.ndarray:
    """Return each row's mean, (n, 1)."""
    means = np.zeros((len(rows), 1), np.float32)
    for i in range(len(rows)):
        total = 0.0
        for value in rows[i]:
            total += value
        means[i, 0] = total / rows.shape[1]
    return means


@kernel
def _stacked(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    both = np.empty((len(upper) + len(lower), upper.shape[1]), np.float32)
    copy_into(both, upper)
    copy_into(both[len(upper) :], lower)
    return both


@entry
def statistics(tiles: Tiles, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return a tile's noise variance and highest count (h, w), leftover energy (T,) and sketch (T, padded bins)."""
    tile = tiles[index]
    variance = unpadded(tile, tile.leftover.reshape(1, -1))[0] * np.float32(1 / max(tile.freedom, 1))
    peak = unpadded(tile, tile.peak.reshape(1, -1))[0]
    return variance, peak, tile.levels[: tile.frames, 1], tile.sketch[: tile.frames]


@entry
def coarse_sums(sketch: np.ndarray, columns: int, step: int) -> np.ndarray:
    """Return the 16×16 sums over runs of `step` frames, (n, rows, columns), from a sketch."""
    rows = sketch.shape[1] // (2 * columns)
    sums = np.zeros((-(-len(sketch) // step), (rows + 1) // 2, columns))
    for t in range(len(sketch)):
        run, pairs = sums[t // step], sketch[t].reshape(rows, columns, 2)
        for y in range(rows):
            for x in range(columns):
                run[y // 2, x] += pairs[y, x, 0] + pairs[y, x, 1]
    return sums
