"""Turn what a tile has tracked over a segment into its final factors."""

import numpy as np

from streamer.svd.grid import SKETCH
from streamer.svd.kernels import entry, kernel
from streamer.svd.kernels.directions import eigenvectors
from streamer.svd.kernels.filters import Axis, guides, noise_colour, shrink, shrink_guided, shrink_local, smooth_course, transform
from streamer.svd.kernels.lone import split_lone_pixels
from streamer.svd.kernels.products import copy_into, dot
from streamer.svd.kernels.tile import BLOCK, Tile, Tiles, history_share

_MOST_FAINT = 12  # components that the sketch may add
_GUIDED = 8  # leading images whose filter is guided by the mean


@entry
def close_tile(
    tiles: Tiles, index: int, down: Axis, across: Axis, window: np.ndarray, thorough: bool, automatic: bool
) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
    """Return the spectra (1 + k, h, w), courses (k + s, T), noise variance and lone pixels (s,).

    The spectra are of the part that the tile keeps, and the lone pixels are flat positions in its window.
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
        noisy = transform(images[k], down, across)
        if len(guide) and k < _GUIDED and tile.energies[k] > 2 * size * image_noise[k]:
            spectrum = shrink_guided(noisy, guide, colour, image_noise[k], down, across)
        else:
            spectrum = shrink(noisy, colour, image_noise[k], down, across)
        if thorough and tile.energies[k] < 20 * size * image_noise[k]:
            spectrum = shrink_local(images[k], noisy, spectrum, colour, image_noise[k], down, across)
        copy_into(spectra[k:], noisy.reshape(1, size))
        copy_into(clean[k:], spectrum.reshape(1, size))

    basis = orthonormal(clean, 4 * variance)
    binned = _binned(basis, down, across) * scales.T
    weights = (basis @ spectra.T) @ courses + binned @ missed
    if thorough and automatic and len(scales) <= 1024:
        unexplained = missed + (_sums(images).T * scales) @ courses - binned.T @ weights
        basis = orthonormal(_stacked(basis, _faint_images(unexplained, scales, down, across)), 0.0)
        binned = _binned(basis, down, across) * scales.T
        weights = (basis @ spectra.T) @ courses + binned @ missed

    own = lone_weights @ courses
    for s in range(len(lone)):
        y, x = divmod(lone[s], width)
        pixel = down.cosines[:, y : y + 1].copy() @ across.cosines[:, x : x + 1].copy().T
        copy_into(own[s:], own[s : s + 1] - (pixel.reshape(1, size) @ basis.T) @ weights)
        smooth_course(own[s], np.full(frames, max(variance, _white_variance(own[s])), np.float32), window)

    centre = _means(weights)
    mean += (centre.T @ basis).reshape(height, width)
    turn = _principal_axes(weights - centre)
    basis, binned, weights = turn @ basis, turn @ binned, turn @ (weights - centre)
    brightness = (_sums(by_pixel.reshape(1, height, width)) * (scales * scales).T)[0]
    kept = np.empty((1 + len(basis), len(down.crop) * len(across.crop)), np.float32)
    copy_into(kept, (down.crop @ mean @ across.crop.T).reshape(1, -1))
    count = 0
    for k in range(len(basis)):
        local = binned[k] * binned[k]
        share = dot(basis[k] * basis[k], colour.ravel()) * (dot(local, brightness) + max(1 - local.sum(), 0))
        smooth_course(weights[k], by_frame * np.float32(share), window)
        if not automatic or _stands_out(weights[k], variance * share):
            copy_into(kept[1 + count :], (down.crop @ basis[k].reshape(height, width) @ across.crop.T).reshape(1, -1))
            copy_into(weights[count:], weights[k : k + 1])
            count += 1

    # Cropped, the images are orthonormal no longer, and some hold next to nothing.
    basis = orthonormal(kept[1 : 1 + count], 0.0)
    weights = (basis @ kept[1 : 1 + count].T) @ weights[:count]
    turn = _principal_axes(weights)
    weights, count = turn @ weights, len(turn)
    while automatic and count and not _stands_out(weights[count - 1], variance / 3):
        count -= 1
    spectra = _stacked(kept[:1], turn[:count] @ basis).reshape(-1, len(down.crop), len(across.crop))
    return spectra, _stacked(weights[:count], own), variance, lone


@kernel
def _principal_axes(courses: np.ndarray) -> np.ndarray:
    precise = courses.astype(np.float64)
    return eigenvectors(precise @ precise.T)[1].astype(np.float32)


@kernel
def least_variance(tile: Tile) -> float:
    """Return the noise that float32 arithmetic adds; it stands in where the frames have none."""
    signal = tile.energies.sum() / tile.count
    return (1e-11 * signal + 1e-14 * dot(tile.mean, tile.mean)) / (tile.height * tile.width) + 1e-30


@kernel
def noise_of_image(tile: Tile, k: int) -> float:
    """Return the noise variance in an image. A faint one has more, as its course was fitted to the noise too."""
    noise = tile.image_noise[k, k]
    signal = tile.energies[k] - noise * tile.height * tile.width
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
    down, across = -(-height // SKETCH), -(-width // SKETCH)
    columns = np.zeros((count * down, across * SKETCH), np.float32)
    for k in range(count):
        for y in range(height):
            line = columns[k * down + y // SKETCH]
            for x in range(width):
                line[x] += images[k, y, x]
    sums = np.zeros(count * down * across, np.float32)
    flat = columns.ravel()
    for cell in range(len(sums)):
        for x in range(SKETCH):
            sums[cell] += flat[cell * SKETCH + x]
    return sums.reshape(count, down * across)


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
def _stands_out(smoothed: np.ndarray, variance: float) -> bool:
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
def statistics(tiles: Tiles, index: int, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return a tile's noise variance and highest count (h, w), leftover (T,) and 8×8 sums over runs of `step` frames."""
    tile = tiles[index]
    variance = unpadded(tile, tile.leftover.reshape(1, -1))[0] * np.float32(1 / max(tile.freedom, 1))
    peak = unpadded(tile, tile.peak.reshape(1, -1))[0]
    sketch = tile.sketch
    sums = np.zeros((-(-tile.frames // step), sketch.shape[1]))
    for t in range(tile.frames):
        run = sums[t // step]
        for cell in range(len(run)):
            run[cell] += sketch[t, cell]
    return variance, peak, tile.levels[: tile.frames, 1], sums.reshape(len(sums), -1, tile.pitch // SKETCH)
