"""From tiles' factors to the fields of a segment."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from streamer.svd.grid import COARSE, RUN, cosines
from streamer.svd.kernels.packing import Packed, pack
from streamer.svd.segment import from_codes, to_codes

Place = tuple[slice, slice]
_IMAGE_STEP, _COURSE_STEP = 0.6, 0.7  # in units of their own noise
_COARSE_FPS = 25


def coarse_frames(fps: float) -> int:
    """Return how many frames each coarse average spans."""
    return max(1, round(fps / _COARSE_FPS))


@cache
def summing(begin: int, end: int, side: int) -> np.ndarray:
    """Return the matrix that sums positions `begin` to `end` into the bins of `side` that they touch."""
    bins = np.arange(begin, end) // side
    return (bins == np.arange(bins[0], bins[-1] + 1)[:, None]).astype(np.float32)


def rounding_steps(courses: np.ndarray, rank: int, variance: float) -> np.ndarray:
    """Return the steps for a tile's mean, images and courses (k + s, T), given a pixel's noise variance."""
    weights = np.append(courses.shape[1], np.einsum("kt,kt->k", courses[:rank], courses[:rank]) + 1e-30)
    return np.sqrt(variance) * np.append(_IMAGE_STEP / np.sqrt(weights), np.full(len(courses), _COURSE_STEP))


@dataclass(frozen=True)
class Rounded:
    """One tile's share of a segment."""

    place: Place
    packed: Packed
    rank: int
    lone: np.ndarray
    coarse: np.ndarray  # (n, rows, columns), its denoised sums in the coarse bins that it touches


def round_tile(
    place: Place, spectra: np.ndarray, courses: np.ndarray, steps: np.ndarray, lone: np.ndarray, run: int
) -> Rounded:
    """Round a tile's spectra (1 + k, h, w) and courses (k + s, T); sum what they give over `run` frames."""
    packed = pack(spectra, courses, steps, cosines(RUN))
    _, height, width = spectra.shape
    down, across = (summing(side.start, side.stop, COARSE) for side in place)
    sums = (down @ cosines(height).T) @ spectra @ (cosines(width) @ across.T)
    sums = np.vstack([sums, down.T[lone // width, :, None] * across.T[lone % width, None]])
    weights = np.vstack([np.ones(courses.shape[1]), courses])
    weights = np.add.reduceat(weights, np.arange(0, courses.shape[1], run), axis=1)
    coarse = (weights.T @ sums.reshape(len(sums), -1)).reshape(-1, *sums.shape[1:])
    return Rounded(place, packed, len(spectra) - 1, lone, coarse.astype(np.float32))


def coarse_counts(shape: tuple[int, ...], run: int) -> np.ndarray:
    """Return how many samples of a movie (T, H, W) fall in each coarse bin."""
    sides = zip(shape, (run, COARSE, COARSE), strict=True)
    lengths = (
        np.minimum(side, length - np.arange(0, length, side)).astype(np.float32) for length, side in sides
    )
    frames, rows, cols = np.ix_(*lengths)
    return frames * (rows * cols)


def factor_fields(tiles: list[Rounded], counts: np.ndarray, raw_sums: np.ndarray | None) -> dict[str, Any]:
    """Return the fields that follow from the tiles' factors. Any raw coarse sums are used up."""
    names = ("extents", "steps", "values", "large")
    fields = dict(
        zip(names, map(np.concatenate, zip(*(tile.packed for tile in tiles), strict=True)), strict=True)
    )
    rest = np.zeros_like(counts) if raw_sums is None else raw_sums
    for tile in tiles if raw_sums is not None else ():
        (rows, cols), (_, height, width) = tile.place, tile.coarse.shape
        rest[:, rows.start // COARSE :, cols.start // COARSE :][:, :height, :width] -= tile.coarse
    rest /= counts
    rms = np.sqrt(np.einsum("t...,t...->...", rest, rest) / len(rest))
    codes = to_codes(np.maximum(rms, np.maximum(rest.max(axis=0), -rest.min(axis=0)) / 100))
    rest /= np.maximum(from_codes(codes), 1e-9)
    return fields | {
        "ranks": np.array([tile.rank for tile in tiles], np.uint16),
        "lone_counts": np.array([len(tile.lone) for tile in tiles], np.uint16),
        "lone_pixels": np.concatenate([tile.lone for tile in tiles]).astype(np.int32),
        "coarse_values": np.rint(rest, out=rest).astype(np.int8),
        "coarse_codes": codes,
    }
