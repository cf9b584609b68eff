"""Fit time courses to a tile's filtered images, smooth them, and keep what is more than noise.

Spectra are flat here, (k, h·w), and courses are (k, T).
"""

import numpy as np

from streamer.svd.kernels import entry, kernel
from streamer.svd.kernels.directions import eigenvectors
from streamer.svd.kernels.filters import Axis, smooth_course
from streamer.svd.kernels.products import copy_into, dot, stacked

_MOST_FAINT = 12  # components that the sketch may add


@entry
def orthonormal(rows: np.ndarray, least_energy: float) -> np.ndarray:
    """Return an orthonormal basis for those rows that have more than `least_energy`."""
    precise = rows.astype(np.float64)
    products = precise @ precise.T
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
    return weights[:count] @ rows


@kernel
def _sketched(spectra: np.ndarray, down: Axis, across: Axis) -> np.ndarray:
    """Return the spectra in the sketch's orthonormal bins, (k, bins)."""
    out = np.empty((len(spectra), len(down.bins) * len(across.bins)), np.float32)
    for k in range(len(spectra)):
        copy_into(
            out[k:], (down.bins @ spectra[k].reshape(len(down.cosines), -1) @ across.bins.T).reshape(1, -1)
        )
    return out


@entry
def fit_courses(
    basis: np.ndarray,
    noisy: np.ndarray,
    tracked: np.ndarray,
    sketch: np.ndarray,
    scales: np.ndarray,
    down: Axis,
    across: Axis,
) -> np.ndarray:
    """Project on a basis all that is known of the frames.

    That is the tracked courses times their noisy images, and the sketch (T, bins) for what those miss:
    above all the time before each was found. `scales` make the sketch's sums orthonormal.
    """
    binned = _sketched(basis, down, across)
    missed = (binned * scales) @ sketch.T - (binned @ _sketched(noisy, down, across).T) @ tracked
    centre(missed)
    return (basis @ noisy.T) @ tracked + missed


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


@entry
def faint_images(
    basis: np.ndarray, courses: np.ndarray, sketch: np.ndarray, scales: np.ndarray, down: Axis, across: Axis
) -> np.ndarray:
    """Return the spectra of smooth images in the sketch that no single block showed."""
    frames, bins = sketch.shape
    rest = _sketched(basis, down, across).T @ courses
    for first in range(0, frames, 64):
        for cell in range(bins):
            for t in range(first, min(first + 64, frames)):
                rest[cell, t] = sketch[t, cell] * scales[0, cell] - rest[cell, t]
    centre(rest)
    spreads = np.empty(bins, np.float32)
    for cell in range(bins):
        row = rest[cell]
        squares = dot(row, row)
        spreads[cell] = np.sqrt(max(squares - dot(row[1:], row[:-1]), 0.1 * squares) / frames + 1e-30)
        for t in range(frames):
            row[t] /= spreads[cell]
    values, vectors = eigenvectors((rest @ rest.T).astype(np.float64))
    leading = vectors[:_MOST_FAINT].astype(np.float32)
    found = leading @ rest
    images, count = np.zeros((len(leading), len(down.cosines), len(across.cosines)), np.float32), 0
    for k in range(len(leading)):
        if values[k] <= (np.sqrt(frames) + np.sqrt(bins)) ** 2:
            break
        # Row noise is above the edge too, but is white in time.
        if (
            dot(found[k, 1:], found[k, :-1]) > 4 * values[k] / np.sqrt(frames)
            or _peak(found[k]) > 36 * values[k] / frames
        ):
            spectrum = down.bins.T @ (leading[k] * spreads).reshape(len(down.bins), -1) @ across.bins
            copy_into(images[count, : len(down.bins), : len(across.bins)], spectrum)
            count += 1
    return images.reshape(len(images), -1)[:count]


@entry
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
    offset = centre(courses) @ basis
    turn = _principal_axes(courses)
    basis, courses = turn @ basis, turn @ courses
    binned, count = _sketched(basis, down, across), 0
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


@entry
def crop(
    mean: np.ndarray, basis: np.ndarray, courses: np.ndarray, least_variance: float, down: Axis, across: Axis
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and basis, stacked, and the courses, for the part of the window that the tile keeps."""
    spectra = stacked(mean, basis)
    if len(down.crop) * len(across.crop) == spectra.shape[1]:
        return spectra, courses
    kept = np.empty((len(spectra), len(down.crop) * len(across.crop)), np.float32)
    for k in range(len(spectra)):
        copy_into(
            kept[k:], (down.crop @ spectra[k].reshape(len(down.cosines), -1) @ across.crop.T).reshape(1, -1)
        )
    # The images are orthonormal no longer, and some hold next to nothing.
    basis = orthonormal(kept[1:], 0.0)
    courses = (basis @ kept[1:].T) @ courses
    turn = _principal_axes(courses)
    courses, count = turn @ courses, len(turn)
    while count and not _stands_out(courses[count - 1], least_variance):
        count -= 1
    return stacked(kept[:1], turn[:count] @ basis), courses[:count]


@kernel
def _principal_axes(courses: np.ndarray) -> np.ndarray:
    precise = courses.astype(np.float64)
    return eigenvectors(precise @ precise.T)[1].astype(np.float32)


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
