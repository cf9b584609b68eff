"""From tiles' factors to the fields of a segment."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from streamer.svd.grid import COARSE, RUN, cosines, summing
from streamer.svd.kernels.packing import Packed, round_factors
from streamer.svd.segment import from_codes, to_codes

Place = tuple[slice, slice]
_COARSE_FPS = 25


def coarse_frames(fps: float) -> int:
    """Return how many frames each coarse average spans."""
    return max(1, round(fps / _COARSE_FPS))


def smoothing_window(fps: float) -> np.ndarray:
    """Return the cosines over which time courses are smoothed: about a seventh of a second."""
    return cosines(16 if fps <= 150 else 32 if fps <= 400 else 64)


@dataclass(frozen=True)
class Rounded:
    """One tile's share of a segment."""

    place: Place
    packed: Packed
    rank: int
    lone: np.ndarray
    coarse: np.ndarray  # (rows, columns, n), its denoised sums in the coarse bins that it touches


def round_tile(
    place: Place, spectra: np.ndarray, courses: np.ndarray, steps: np.ndarray, lone: np.ndarray, run: int
) -> Rounded:
    """Round a tile's spectra (1 + k, h, w) and courses (k + s, T); sum what they give over `run` frames."""
    down, across = (_to_coarse(side.start, side.stop) for side in place)
    packed, coarse = round_factors(spectra, courses, steps, lone, cosines(RUN), down, across, run)
    return Rounded(place, packed, len(spectra) - 1, lone, coarse)


@cache
def _to_coarse(begin: int, end: int) -> tuple[np.ndarray, np.ndarray]:
    sums = summing(begin, end, COARSE)
    return sums, cosines(end - begin) @ sums


def coarse_counts(shape: tuple[int, ...], run: int) -> np.ndarray:
    """Return how many samples of a movie (T, H, W) fall in each coarse bin, (rows, columns, n)."""
    frames, rows, cols = (
        np.minimum(side, length - np.arange(0, length, side)).astype(np.float32)
        for length, side in zip(shape, (run, COARSE, COARSE), strict=True)
    )
    return np.outer(rows, cols)[:, :, None] * frames


def factor_fields(tiles: list[Rounded], counts: np.ndarray, raw_sums: np.ndarray | None) -> dict[str, Any]:
    """Return the fields that follow from the tiles' factors. Any raw coarse sums are used up."""
    names = ("extents", "steps", "values", "large")
    fields = dict(
        zip(names, map(np.concatenate, zip(*(tile.packed for tile in tiles), strict=True)), strict=True)
    )
    rest = np.zeros_like(counts) if raw_sums is None else raw_sums
    for tile in tiles if raw_sums is not None else ():
        (rows, cols), (height, width, _) = tile.place, tile.coarse.shape
        rest[rows.start // COARSE :, cols.start // COARSE :][:height, :width] -= tile.coarse
    rest /= counts
    rms = np.sqrt(np.vecdot(rest, rest) / rest.shape[2])
    codes = to_codes(np.maximum(rms, np.maximum(rest.max(axis=2), -rest.min(axis=2)) / 100))
    rest /= np.maximum(from_codes(codes), 1e-9)[:, :, None]
    return fields | {
        "ranks": np.array([tile.rank for tile in tiles], np.uint16),
        "lone_counts": np.array([len(tile.lone) for tile in tiles], np.uint16),
        "lone_pixels": np.concatenate([tile.lone for tile in tiles]).astype(np.int32),
        "coarse_values": np.rint(rest, out=rest).astype(np.int8).transpose(2, 0, 1).copy(),
        "coarse_codes": codes,
    }
