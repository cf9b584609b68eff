"""Take the noise out of basis images and time courses, in the cosine basis."""

import numpy as np

from streamer.svd.grid import Axis
from streamer.svd.kernels import entry, kernel
from streamer.svd.kernels.directions import eigenvectors
from streamer.svd.kernels.products import both_ways, copy_into, dot, gram, times

_GUIDE_ORDER = 4  # the factor on the resting image has cosines with fy + fx below this
_COURSE_SIGMAS = 2.7
_SPIKE_SIGMAS = 5.0  # a frame that stands so far from its neighbours is not smoothed at all


@kernel
def transform(image: np.ndarray, down: Axis, across: Axis) -> np.ndarray:
    """Return the DCT of an image."""
    return both_ways(image, down.to_cosines, across.to_cosines)


@kernel
def untransform(spectrum: np.ndarray, down: Axis, across: Axis) -> np.ndarray:
    """Undo `transform`."""
    return both_ways(spectrum, down.to_pixels, across.to_pixels)


@kernel
def _power(spectrum: np.ndarray, colour: np.ndarray, variance: float, down: Axis, across: Axis) -> np.ndarray:
    """Return the power around each frequency, over the noise's."""
    power = spectrum.ravel() * spectrum.ravel() / (colour.ravel() * np.float32(variance))
    return both_ways(power.reshape(spectrum.shape), down.blur, across.blur)


@kernel
def shrink(spectrum: np.ndarray, colour: np.ndarray, variance: float, down: Axis, across: Axis) -> np.ndarray:
    """Return a Wiener-like estimate from a spectrum whose noise has `variance` times `colour`."""
    result = _power(spectrum, colour, variance, down, across)
    flat, noisy = result.ravel(), spectrum.ravel()
    for i in range(len(flat)):
        power = min(max(flat[i], np.float32(1.35)), np.float32(1e12))
        flat[i] = noisy[i] * (power - np.float32(1.35) ** 2 / power) / (power + np.float32(0.5))
    return result


@kernel
def noise_colour(probes: np.ndarray, down: Axis, across: Axis) -> np.ndarray:
    """Return the noise's spatial spectrum, with mean 1, as the product of a vertical and a horizontal one."""
    height, width = probes.shape[1:]
    vertical, horizontal = np.zeros((1, height), np.float32), np.zeros((1, width), np.float32)
    scale = np.float32(1 / np.sqrt(dot(probes.ravel(), probes.ravel()) + 1e-30))
    for index in range(len(probes)):
        spectrum = transform(probes[index], down, across)
        for y in range(height):
            line, sums = spectrum[y] * scale, horizontal.ravel()
            vertical[0, y] += dot(line, line)
            for x in range(width):
                sums[x] += line[x] * line[x]
    return times(_smooth_profile(vertical, down.blur).T, _smooth_profile(horizontal, across.blur))


@kernel
def _smooth_profile(power: np.ndarray, blur: np.ndarray) -> np.ndarray:
    """Smooth a spectrum (1, n), but not a peak at frequency 0: that is row or column noise."""
    if power.size < 16 or power.sum() == 0:
        return np.ones_like(power)
    scale, first = np.float32(power.size / power.sum()), power[0, 0]
    power[0, 0] = power[0, 1]
    smooth = times(times(times(power, blur), blur), blur)
    if first > 1.5 * smooth[0, 0]:
        smooth[0, 0] = first
    return smooth * scale + np.float32(0.01)


@kernel
def guides(mean: np.ndarray, down: Axis, across: Axis) -> np.ndarray:
    """Return the spectra, flat, of the mean's texture times slow cosines, from its own spectrum.

    Fluorescence changes in proportion to the resting brightness, so a basis image is mostly that texture
    times something smooth; and the mean is known far better than the image.
    """
    height, width = mean.shape
    flat = mean.copy()
    flat[0, 0] = 0
    texture = untransform(flat, down, across)
    spectra = np.empty((_GUIDE_ORDER * (_GUIDE_ORDER + 1) // 2, height * width), np.float32)
    count = 0
    for fy in range(_GUIDE_ORDER):
        half = times(down.to_pixels * down.to_pixels[fy : fy + 1], texture)
        for fx in range(_GUIDE_ORDER - fy):
            spectrum = times(half * across.to_pixels[fx : fx + 1], across.to_cosines)
            copy_into(spectra[count:], spectrum.reshape(1, -1))
            count += 1
    return spectra


@kernel
def shrink_guided(
    spectrum: np.ndarray, guide: np.ndarray, colour: np.ndarray, variance: float, down: Axis, across: Axis
) -> np.ndarray:
    """As `shrink`, after fitting the guides at those frequencies at which little else is going on."""
    count, size = guide.shape
    weighted = np.zeros((count + 1, -(-size // 16) * 16), np.float32)
    fit = np.zeros_like(spectrum)
    for _ in range(2):
        weights = _power(spectrum - fit, colour, variance, down, across).ravel()
        for i, noise in enumerate(colour.ravel()):
            weights[i] = 1 / np.sqrt(max(weights[i], np.float32(1)) * noise * np.float32(variance))
        for j in range(count + 1):
            row = guide[j] if j < count else spectrum.ravel()
            for i in range(size):
                weighted[j, i] = row[i] * weights[i]
        products = gram(weighted, weighted.shape[1])
        values, vectors = eigenvectors(products[:count, :count].copy())
        factors = np.zeros((1, count), np.float32)
        for j in range(count):
            overlap = dot(vectors[j], products[count, :count])
            if values[j] > 1e-5 * values[0] and overlap**2 > 3 * values[j]:
                for i in range(count):
                    factors[0, i] += vectors[j, i] * (overlap / values[j] - 3 / overlap)
        fit = times(factors, guide).reshape(spectrum.shape)
    return fit + shrink(spectrum - fit, colour, variance, down, across)


@kernel
def shrink_local(
    noisy: np.ndarray, shrunk: np.ndarray, colour: np.ndarray, variance: float, down: Axis, across: Axis
) -> np.ndarray:
    """Improve on `shrunk`, from the image's spectrum `noisy`, if it shows one small thing such as a cell.

    Cut out, that has a fraction of the tile's noise, so the filter takes less of its height.
    """
    # A guided filter fills in cosines that the noise happened to cancel, which passes no more of the noise.
    gains = np.minimum(np.abs(shrunk) / (np.abs(noisy) + np.float32(1e-30)), np.float32(1)).ravel()
    passed = variance * dot(gains * gains, colour.ravel()) / gains.size
    first = untransform(shrunk, down, across)
    power = both_ways(first * first, down.blur, across.blur)
    highest = power.max()
    if not highest > 25 * passed:
        return shrunk
    mask = (power > min(12 * passed, max(6 * passed, highest / 8))).astype(np.float32)
    mask = np.minimum(both_ways(mask, down.blur, across.blur) * np.float32(4), np.float32(1))
    share, rest = dot(mask.ravel(), mask.ravel()) / mask.size, (first - first * mask).ravel()
    if share > 0.3 or dot(rest, rest) > 2 * passed * mask.size:
        return shrunk
    return shrink(
        transform(untransform(noisy, down, across) * mask, down, across),
        colour,
        1.3 * variance * share,
        down,
        across,
    )


@kernel
def reflected(index: int, length: int) -> int:
    """Return the position that `index` reaches in a series mirrored at both ends."""
    if 0 <= index < length:
        return index
    index %= 2 * length
    return min(index, 2 * length - 1 - index)


@entry
def smooth_course(course: np.ndarray, variance: np.ndarray, cosines: np.ndarray) -> None:
    """Drop, in place, those cosines of overlapping windows that do not stand out of the noise.

    The others keep their full size, so an upstroke or a one-frame flash stays as sharp as the data show it.
    """
    frames, size = len(course), len(cosines)
    hop = size // 4
    count = (frames + size - 1) // hop
    padded = np.empty((2, (count + 3) * hop), np.float32)
    for t in range(padded.shape[1]):
        source = reflected(t - 3 * hop, frames)
        padded[0, t], padded[1, t] = course[source], variance[source]
    windows, limits = np.empty((count, size), np.float32), np.zeros(count, np.float32)
    for w in range(count):
        own, noise, limit = padded[0, w * hop :], padded[1, w * hop :], np.float32(0)
        for i in range(size):
            windows[w, i] = own[i]
            limit += noise[i]
        limits[w] = limit
    spectra = times(windows, cosines.T)
    weights = np.zeros(count, np.float32)
    for w in range(count):
        limit, kept = limits[w] * np.float32(_COURSE_SIGMAS**2 / size), 0
        for i in range(size):
            keep = spectra[w, i] ** 2 > limit
            spectra[w, i] *= keep
            kept += keep
        weights[w] = 1 / max(kept, 0.5)  # the sparser a window, the less noise it holds
    windows = times(spectra, cosines)
    taper = np.sin((np.arange(size) + 0.5) * (np.pi / size)).astype(np.float32)
    padded.fill(0)
    for w in range(count):
        values, totals = padded[0, w * hop :], padded[1, w * hop :]
        for i in range(size):
            values[i] += weights[w] * taper[i] * windows[w, i]
            totals[i] += weights[w] * taper[i]
    smooth = padded[0, 3 * hop :][:frames] / padded[1, 3 * hop :][:frames]
    for t in range(frames):
        around = (smooth[max(t - 1, 0)] + smooth[min(t + 1, frames - 1)]) / 2
        if (course[t] - around) ** 2 < _SPIKE_SIGMAS**2 * variance[t]:
            course[t] = smooth[t]
