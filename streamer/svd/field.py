"""The SVD of a whole movie, from its tiles' factors alone."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

_SPARE_DIRECTIONS = 16
_POWER_STEPS = 3
_NEGLIGIBLE = 2e-5  # of the largest singular value: float32 rounding


@dataclass(frozen=True)
class FieldSVD:
    """Leading terms of the mean-centred SVD; there is always one, even if it is zero."""

    singular_values: np.ndarray  # (k,)
    coefficients: np.ndarray  # (T, k)

    @property
    def weights(self) -> np.ndarray:
        """The weights of the frames that sum to each eigenimage, (k, T)."""
        centred = self.coefficients - self.coefficients.mean(axis=0, dtype=np.float64)
        return (centred / np.maximum(self.singular_values**2, 1e-300)).T


def field_svd(tiles: Iterable[list[tuple[np.ndarray, np.ndarray]]], frames: int, count: int) -> FieldSVD:
    """Decompose a movie given by tile, then segment, as courses (n, j) and spectra (j, h, w), mean first.

    Subspace iteration (Halko, Martinsson and Tropp 2011) on the tiles' own orthonormal coordinates.
    """
    movie = _Coordinates(tiles, frames)
    size = min(count + _SPARE_DIRECTIONS, frames, movie.size)
    if size:
        images = np.random.default_rng(0).standard_normal((movie.size, size))
        for _ in range(_POWER_STEPS):
            courses = np.linalg.qr(movie.times(images))[0]
            images = np.linalg.qr(movie.transposed_times(courses))[0]
        courses, values, _ = np.linalg.svd(movie.times(images), full_matrices=False)
        kept = min(count, int(np.sum(values > _NEGLIGIBLE * values[0])))
    if not size or not kept:
        return FieldSVD(np.zeros(1), np.zeros((frames, 1), np.float32))
    signs = np.where(movie.brightness @ courses[:, :kept] < 0, -1, 1)
    return FieldSVD(values[:kept], (courses[:, :kept] * values[:kept] * signs).astype(np.float32))


def orthonormalised(images: np.ndarray) -> np.ndarray:
    """Return eigenimages (k, H, W) with the rounding taken out that the strong ones leave in the faint."""
    flat = images.reshape(len(images), -1)
    if not flat.any():
        return np.full_like(images, max(flat.size, 1) ** -0.5)
    pieces = np.array_split(flat, max(1, flat.shape[1] >> 14), axis=1)
    products = sum((piece @ piece.T).astype(np.float64) for piece in pieces)
    correction = np.linalg.inv(np.linalg.cholesky(products)).astype(np.float32)
    for piece in pieces:
        piece[:] = correction @ piece
    return images


class _Coordinates:
    """The centred movie as a (T, size) operator, in an orthonormal basis of all that each tile ever shows."""

    def __init__(self, tiles: Iterable[list[tuple[np.ndarray, np.ndarray]]], frames: int) -> None:
        self.brightness = np.zeros(frames)  # the sum of each centred frame
        self._roots: list[np.ndarray] = []  # by tile: from its basis to the weights of its stacked spectra
        by_tile = [self._add_tile(pieces, frames) for pieces in tiles]
        self._courses = [np.hstack(segment) for segment in zip(*by_tile, strict=True)]
        self.size = sum(root.shape[1] for root in self._roots)
        # Weights are made tile by tile but used segment by segment.
        segments = [
            np.full(courses.shape[1], index) for tile in by_tile for index, courses in enumerate(tile)
        ]
        owner = np.concatenate([np.zeros(0, int), *segments])
        self._rows = [np.flatnonzero(owner == index) for index in range(len(self._courses))]

    def _add_tile(self, pieces: list[tuple[np.ndarray, np.ndarray]], frames: int) -> list[np.ndarray]:
        flat = [spectra.reshape(len(spectra), -1).astype(np.float64) for _, spectra in pieces]
        totals = [c.sum(axis=0, dtype=np.float64) @ s for (c, _), s in zip(pieces, flat, strict=True)]
        mean = np.sum(totals, axis=0) / frames
        for spectra in flat:
            spectra[0] -= mean
        sums = [courses @ spectra[:, 0] for (courses, _), spectra in zip(pieces, flat, strict=True)]
        self.brightness += np.concatenate(sums) * np.sqrt(len(mean))
        stacked = np.vstack(flat)
        norms = np.maximum(np.linalg.norm(stacked, axis=1, keepdims=True), 1e-300)
        stacked /= norms
        values, vectors = np.linalg.eigh(stacked @ stacked.T)
        self._roots.append(norms * vectors * np.sqrt(np.maximum(values, 0)))
        return [courses for courses, _ in pieces]

    def _by_tile(self, matrix: np.ndarray) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        return zip(
            self._roots, np.split(matrix, np.cumsum([len(root) for root in self._roots])[:-1]), strict=True
        )

    def times(self, images: np.ndarray) -> np.ndarray:
        weights = np.vstack([root @ part for root, part in self._by_tile(images)])
        return np.vstack(
            [courses @ weights[rows] for courses, rows in zip(self._courses, self._rows, strict=True)]
        )

    def transposed_times(self, series: np.ndarray) -> np.ndarray:
        weights = np.empty((self.size, series.shape[1]))
        parts = np.split(series, np.cumsum([len(courses) for courses in self._courses])[:-1])
        for courses, rows, part in zip(self._courses, self._rows, parts, strict=True):
            weights[rows] = courses.T @ part
        return np.vstack([root.T @ part for root, part in self._by_tile(weights)])
