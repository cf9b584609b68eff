"""Fit time courses to a tile's filtered images, smooth them, and keep what is more than noise.

Spectra are flat here, (k, h·w), and courses are (k, T).
"""

import numpy as np

from streamer.svd.grid import Axis
from streamer.svd.kernels import kernel
from streamer.svd.kernels.directions import eigenvectors, leading_eigenvectors
from streamer.svd.kernels.filters import smooth_course
from streamer.svd.kernels.products import both_ways, copy_into, dot, inner, stacked, times

_MOST_FAINT = 12  # components that the sketch may add


@kernel
def orthonormal(rows: np.ndarray, least_energy: float) -> np.ndarray:
    """Return an orthonormal basis for those rows that have more than `least_energy`."""
    products = inner(rows, rows)
    scales = np.zeros(len(rows))
    for k in range(len(rows)):
        scales[k] = 1 / np.sqrt(products[k, k]) if products[k, k] > least_energy else 0
    for k in range(len(rows)):
        for j in range(len(rows)):
            products[k, j] *= scales[k] * scales[j]
    values, vectors = eigenvectors(products)
    weights, count = np.empty((len(rows), len(rows)), np.float32), 0
    while count < len(values) and values[count] > 1e-4:
        for j in range(len(rows)):
            weights[count, j] = vectors[count, j] * scales[j] / np.sqrt(values[count])
        count += 1
    return times(weights[:count], rows)


@kernel
def _mapped(spectra: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Return flat spectra, each mapped `both_ways`."""
    out = np.empty((len(spectra), down.shape[1] * across.shape[1]), np.float32)
    for k in range(len(spectra)):
        copy_into(out[k:], both_ways(spectra[k].reshape(len(down), -1), down, across).reshape(1, -1))
    return out


@kernel
def bin_scales(down: Axis, across: Axis) -> np.ndarray:
    """Return the factors (1, bins) that make the sketch's sums orthonormal."""
    return times(down.scales.T, across.scales).reshape(1, -1)


@kernel
def fit_courses(
    basis: np.ndarray, noisy: np.ndarray, tracked: np.ndarray, sketch: np.ndarray, down: Axis, across: Axis
) -> np.ndarray:
    """Project on a basis all that is known of the frames.

    That is the tracked courses times their noisy images, and the sketch (T, bins) for what those miss:
    above all the time before each was found.
    """
    binned = _mapped(basis, down.bins, across.bins)
    explained = times(inner(binned, _mapped(noisy, down.bins, across.bins)), tracked)
    missed = times(sketch, (binned * bin_scales(down, across)).T).T.copy() - explained
    centre(missed)
    return times(inner(basis, noisy), tracked) + missed


@kernel
def centre(courses: np.ndarray) -> np.ndarray:
    """Take each course's mean off it, in place, and return the means (1, k)."""
    means = np.empty((1, len(courses)), np.float32)
    for k in range(len(courses)):
        course, total = courses[k], 0.0
        for t in range(len(course)):
            total += course[t]
        mean = means[0, k] = np.float32(total / len(course))
        for t in range(len(course)):
            course[t] -= mean
    return means


@kernel
def faint_images(
    basis: np.ndarray, courses: np.ndarray, sketch: np.ndarray, down: Axis, across: Axis
) -> np.ndarray:
    """Return the spectra of smooth images in the sketch that no single block showed."""
    frames, bins = sketch.shape
    rest, scales = times(courses.T, _mapped(basis, down.bins, across.bins)), bin_scales(down, across)[0]
    means = np.zeros(bins)
    for t in range(frames):
        for cell in range(bins):
            rest[t, cell] = sketch[t, cell] * scales[cell] - rest[t, cell]
            means[cell] += rest[t, cell]
    lagged = np.zeros(bins, np.float32)
    for t in range(frames):
        for cell in range(bins):
            rest[t, cell] -= means[cell] / frames
        for cell in range(bins if t else 0):
            lagged[cell] += rest[t, cell] * rest[t - 1, cell]
    products, spreads = times(rest.T, rest), np.empty((1, bins), np.float32)
    for cell in range(bins):
        squares = products[cell, cell]
        spreads[0, cell] = np.sqrt(max(squares - lagged[cell], 0.1 * squares) / frames + 1e-30)
    values, vectors = leading_eigenvectors(
        products.astype(np.float64) / spreads / spreads.T, min(_MOST_FAINT, bins), frames / 2
    )
    leading = vectors.astype(np.float32)
    found = times(rest, (leading / spreads).T).T.copy()
    count = 0
    for k in range(len(leading)):
        if values[k] <= (np.sqrt(frames) + np.sqrt(bins)) ** 2:
            break
        # Row noise is above the edge too, but is white in time.
        lasts = dot(found[k, 1:], found[k, :-1]) > 4 * values[k] / np.sqrt(frames)
        if lasts or _peak(found[k]) > 36 * values[k] / frames:
            copy_into(leading[count:], leading[k : k + 1] * spreads)
            count += 1
    # Only as many cosines as there are bins, or the bins' edges would show.
    from_rows, from_columns = down.bins.T.copy(), across.bins.T.copy()
    from_rows[:, len(from_rows) :] = from_columns[:, len(from_columns) :] = 0
    return _mapped(leading[:count], from_rows, from_columns)


@kernel
def smooth_courses(
    basis: np.ndarray,
    courses: np.ndarray,
    by_frame: np.ndarray,
    by_bin: np.ndarray,
    colour: np.ndarray,
    window: np.ndarray,
    down: Axis,
    across: Axis,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return what the courses' means add to the mean (1, h·w), and the basis and smoothed courses left.

    The noise's variance is `by_frame` (T,) times `by_bin` (bins,) times `colour` (h·w,).
    """
    offset = times(centre(courses), basis)
    turn = _principal_axes(courses)
    basis, courses = times(turn, basis), times(turn, courses)
    binned, count = _mapped(basis, down.bins, across.bins), 0
    for k in range(len(basis)):
        local = binned[k] * binned[k]
        share = dot(basis[k] * basis[k], colour) * (dot(local, by_bin) + max(1 - local.sum(), 0))
        variance = by_frame * np.float32(share)
        smooth_course(courses[k], variance, window)
        if _stands_out(courses[k], variance.sum() / len(variance)):
            copy_into(basis[count:], basis[k : k + 1])
            copy_into(courses[count:], courses[k : k + 1])
            count += 1
    return offset, basis[:count], courses[:count]


@kernel
def crop(
    mean: np.ndarray, basis: np.ndarray, courses: np.ndarray, least_variance: float, down: Axis, across: Axis
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and basis, stacked, and the courses, for the part of the window that the tile keeps."""
    spectra = stacked(mean, basis)
    if down.crop.shape[1] * across.crop.shape[1] == spectra.shape[1]:
        return spectra, courses
    kept = _mapped(spectra, down.crop, across.crop)
    # The images are orthonormal no longer, and some hold next to nothing.
    basis = orthonormal(kept[1:], 0.0)
    courses = times(inner(basis, kept[1:]), courses)
    turn = _principal_axes(courses)
    courses, count = times(turn, courses), len(turn)
    while count and not _stands_out(courses[count - 1], least_variance):
        count -= 1
    return stacked(kept[:1], times(turn[:count], basis)), courses[:count]


@kernel
def _principal_axes(courses: np.ndarray) -> np.ndarray:
    return eigenvectors(inner(courses, courses))[1]


@kernel
def _stands_out(smoothed: np.ndarray, variance: float) -> bool | np.bool:
    return dot(smoothed, smoothed) > 0.1 * len(smoothed) * variance or _peak(smoothed) > 25 * variance


@kernel
def _peak(course: np.ndarray) -> np.float32:
    """Return the largest square."""
    peak = np.float32(0)
    for t in range(len(course)):
        peak = max(peak, course[t] * course[t])
    return peak
