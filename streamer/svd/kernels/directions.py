"""Tell signal from noise in the small Gram matrix of a block's frames and the tile's images.

A direction is a unit vector of weights over those rows: a time course.
"""

import numpy as np

from streamer.svd.kernels import kernel, leaf
from streamer.svd.kernels.products import copy_into, dot, times

ROUNDING = 4e-7  # of an entry of the Gram matrix, which is summed in float32
MOST_SPREAD = 8.0  # what has far fewer independent pixels than that is no sensor's noise
_EDGE_MARGIN = 1.3  # over the Marchenko–Pastur edge
_SPARE_SHARE = 0.6  # of that


@kernel
def frame_noise(products: np.ndarray, frames: int, pixels: int, spread: float) -> np.ndarray:
    """Return the noise energy of each of the first `frames` rows. One pixel in `spread` is independent.

    The inverse of the Gram matrix is the projector onto the noise, over its energy. A projector is its
    own square, which gives that energy row by row, with no rank to choose first.
    """
    size = len(products)
    inverse = products.copy()
    for i in range(size):
        inverse[i, i] += ROUNDING * products[i, i] + 1e-60
    pivot_row, column = np.empty(size), np.empty(size)
    for k in range(size):
        scale = 1 / max(inverse[k, k], ROUNDING * products[k, k] + 1e-60)
        inverse[k, k] = 1
        for j in range(size):
            pivot_row[j] = inverse[k, j] * scale
        for i in range(size):  # in a loop of its own, or each row's vectors would wait for this store
            column[i], inverse[i, k] = inverse[i, k], 0
        for i in range(size):
            factor = column[i]
            for j in range(size):
                inverse[i, j] -= factor * pivot_row[j]
        for j in range(size):
            inverse[k, j] = pivot_row[j]
    bias = (
        1
        / max(1 - (size - frames) / pixels - min(frames * spread / pixels, max(frames / pixels, 0.2)), 0.25)
        ** 2
    )  # of an inverse Wishart matrix
    energy = np.empty(frames)
    for t in range(frames):
        ratio = inverse[t, t] / dot(inverse[t], inverse[t])
        energy[t] = bias * ratio if ratio > 0 else 0
    return energy


@kernel
def noise_edge(energy: float, frames: int, pixels: float) -> float:
    """Return how far above a frame's noise energy an eigenvalue of pure noise may come."""
    return _EDGE_MARGIN * energy * (2 * np.sqrt(frames / pixels) + frames / pixels)


@leaf
def orthonormalise(rows: np.ndarray) -> None:
    """Gram–Schmidt in place; twice, because the rows' sizes differ by many orders."""
    for i in range(len(rows)):
        for _ in range(2):
            for j in range(i):
                overlap = dot(rows[i], rows[j])
                for x in range(rows.shape[1]):
                    rows[i, x] -= overlap * rows[j, x]
            scale = 1 / np.sqrt(dot(rows[i], rows[i]) + 1e-300)
            for x in range(rows.shape[1]):
                rows[i, x] *= scale


@kernel
def with_row(rows: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Return orthonormal rows with one more."""
    longer = np.zeros((len(rows) + 1, rows.shape[1]))
    copy_into(longer, rows)
    for x in range(len(row)):
        longer[-1, x] = row[x]
    orthonormalise(longer)
    return longer


@kernel
def outside(matrix: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return the part of a symmetric matrix that lies outside orthonormal directions."""
    half = matrix - directions.T @ (directions @ matrix)
    return half - (half @ directions.T) @ directions


@kernel
def _shifted(matrix: np.ndarray, shift: float) -> np.ndarray:
    shifted = matrix.copy()
    for i in range(len(matrix)):
        shifted[i, i] += shift
    return shifted


@kernel
def _strongest(matrix: np.ndarray, shift: float) -> np.ndarray:
    """Return nearly the leading eigenvector, (1, size), of a matrix whose eigenvalues are above `-shift`."""
    power = _shifted(matrix, shift)
    power = (power * (1 / np.sqrt(dot(power.ravel(), power.ravel()) + 1e-300))).astype(np.float32)
    for _ in range(3):
        power = times(power, power)
    start = 0
    for i in range(len(power)):
        if power[i, i] > power[start, start]:
            start = i
    vector = times(times(power[start : start + 1], power), power).astype(np.float64)
    orthonormalise(vector)
    return vector


@kernel
def follow(
    signal: np.ndarray, frames: int, energy: float, pixels: int, most_spread: float, floor: float, spares: int
) -> tuple[np.ndarray, float]:
    """Return the directions that carry the old images on, and any that stand out of the noise beside them.

    `signal` is the Gram matrix less the noise's share, with the frames first. Correlated noise has
    fewer independent pixels (Ding et al. 2008); their spread, returned too, is read off what is left.
    Up to `spares` more are taken from just below the noise's edge.
    """
    size = len(signal)
    white_edge = max(noise_edge(energy, frames, pixels), floor)
    lifted = _shifted(signal, white_edge / 4)
    directions = np.zeros((size - frames, size))
    for k in range(size - frames):
        directions[k, frames + k] = 1
    spread = 1.0
    while True:
        for _ in range(2):
            directions = directions @ lifted
            orthonormalise(directions)
        free = size - len(directions)
        if free == 0:
            break
        rest = outside(signal, directions)
        candidate = _strongest(rest, white_edge / 2)
        value = dot((candidate @ rest)[0], candidate[0])
        scatter = (dot(rest.ravel(), rest.ravel()) - value**2) / max((free - 1) * (free - 2), 1)
        seen = scatter * pixels / (energy**2 + 1e-300)
        spread = min(max(seen, 1.0), most_spread)
        edge = noise_edge(energy, frames, pixels / spread) if seen < 3 * MOST_SPREAD else 0
        if not value > max(edge, floor):
            if spares <= 0 or free <= 8 or not value > max(_SPARE_SHARE * white_edge, floor):
                break
            spares -= 1
        directions = with_row(directions, candidate[0])
    if len(directions) > 1:
        directions = eigenvectors(directions @ signal @ directions.T)[1] @ directions
    return directions, spread


@kernel
def eigenvectors(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a symmetric matrix's eigenvalues and, as rows, its eigenvectors, the largest first."""
    if len(matrix) == 0:
        return np.zeros(0), matrix
    values, vectors = np.linalg.eigh(-matrix)
    return -values, np.ascontiguousarray(vectors.T)


@kernel
def leading_eigenvectors(matrix: np.ndarray, count: int, shift: float) -> tuple[np.ndarray, np.ndarray]:
    """As `eigenvectors`, but quickly and roughly, for the `count` eigenvalues farthest from `shift`."""
    lowered = _shifted(matrix, -shift)
    squared, rows = lowered @ lowered, np.empty((count, len(matrix)))
    for k in range(count):
        for x in range(len(matrix)):
            rows[k, x] = np.sin((k + 1.0) * (x + 1.0) ** 2)  # as good as random
    for _ in range(6):
        rows = rows @ squared
        orthonormalise(rows)
    values, vectors = eigenvectors(rows @ matrix @ rows.T)
    return values, vectors @ rows
