"""Assemble a segment from its tiles."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np

from streamer.svd.grid import COARSE, RUN, cosines, tile_slices
from streamer.svd.kernels.closing import close_tile, coarse_sums, statistics
from streamer.svd.kernels.filters import Axis
from streamer.svd.kernels.packing import Packed, pack
from streamer.svd.kernels.tile import SKETCH, Tiles
from streamer.svd.segment import Segment, from_codes, to_codes

_COARSE_FPS = 25


@cache
def axis(length: int) -> Axis:
    """Return the matrices for a tile's side."""
    distance = np.subtract.outer(np.arange(length), np.arange(length))
    blur = np.exp(-0.5 * (distance / 1.8) ** 2) * (np.abs(distance) <= 5)
    blur = (blur / blur.sum(axis=1, keepdims=True)).astype(np.float32)
    return Axis(cosines(length), blur, _summing(length, SKETCH) @ cosines(length).T)


def smoothing_window(fps: float) -> np.ndarray:
    """Return the cosines over which time courses are smoothed: about a seventh of a second."""
    return cosines(16 if fps <= 150 else 32 if fps <= 400 else 64)


@cache
def _summing(length: int, side: int) -> np.ndarray:
    """Return the matrix (bins, length) that sums runs of `side`."""
    return (np.arange(length) // side == np.arange(-(-length // side))[:, None]).astype(np.float32)


@dataclass(frozen=True)
class Rounded:
    """One tile's share of a segment."""

    packed: Packed
    rank: int
    lone: np.ndarray
    coarse: np.ndarray  # (n, rows, columns), raw minus denoised


def round_tile(
    spectra: np.ndarray, courses: np.ndarray, variances: np.ndarray, lone: np.ndarray, raw_sums: np.ndarray, step: int
) -> Rounded:
    """Round a tile's factors; `raw_sums` (n, rows, columns) are its 16×16 sums over runs of `step` frames."""
    packed = pack(spectra, courses, variances, cosines(RUN))
    _, height, width = spectra.shape
    down, across = _summing(height, COARSE), _summing(width, COARSE)
    sums = (down @ cosines(height).T) @ spectra @ (cosines(width) @ across.T)
    sums = np.vstack([sums, down.T[lone // width, :, None] * across.T[lone % width, None]])
    starts = np.arange(0, courses.shape[1], step)
    frames = np.minimum(step, courses.shape[1] - starts)[:, None, None]
    denoised = frames * sums[0] + np.tensordot(np.add.reduceat(courses, starts, axis=1), sums[1:], (0, 0))
    coarse = (raw_sums - denoised) / (frames * np.outer(down.sum(axis=1), across.sum(axis=1)))
    return Rounded(packed, len(spectra) - 1, lone, coarse.astype(np.float32))


def factor_fields(tiles: list[Rounded], columns: int) -> dict[str, np.ndarray]:
    """Return the fields of a segment that follow from its tiles' factors."""
    names = ("extents", "steps", "values", "large")
    fields = dict(zip(names, map(np.concatenate, zip(*(tile.packed for tile in tiles), strict=True)), strict=True))
    coarse = np.block([[tile.coarse for tile in tiles[at : at + columns]] for at in range(0, len(tiles), columns)])
    rms = np.sqrt(np.einsum("t...,t...->...", coarse, coarse) / len(coarse))
    codes = to_codes(np.maximum(rms, np.abs(coarse).max(axis=0) / 100))
    coarse /= np.maximum(from_codes(codes), 1e-9)
    return fields | {
        "ranks": np.array([tile.rank for tile in tiles], np.uint16),
        "lone_counts": np.array([len(tile.lone) for tile in tiles], np.uint16),
        "lone_pixels": np.concatenate([tile.lone for tile in tiles]),
        "coarse_values": np.rint(coarse, out=coarse).astype(np.int8),
        "coarse_codes": codes,
    }


def close_segment(
    tiles: Tiles,
    edges: tuple[np.ndarray, np.ndarray],
    spread: Callable[..., Iterable[Rounded]],
    *,
    start: int,
    frames: int,
    fps: float,
    thorough: bool,
    automatic: bool,
) -> Segment:
    """Return the segment that the tiles hold. `spread` maps a function over threads."""
    places = tile_slices(*edges)
    shape = int(edges[0][-1]), int(edges[1][-1])
    step = max(1, round(fps / _COARSE_FPS))
    noise_codes, peak = np.empty(shape, np.uint8), np.empty(shape, np.float32)
    leftovers: list[np.ndarray] = [np.empty(0)] * len(places)

    def close(index: int) -> Rounded:
        variance, peak[places[index]], leftovers[index], sketch = statistics(tiles, index)
        noise_codes[places[index]] = to_codes(np.sqrt(variance))
        height, width = variance.shape
        factors = close_tile(tiles, index, axis(height), axis(width), smoothing_window(fps), thorough, automatic)
        return round_tile(*factors, coarse_sums(sketch, -(-width // COARSE), step), step)

    fields = factor_fields(list(spread(close, range(len(places)))), len(edges[1]) - 1)
    fraction, exponent = np.frexp(np.sqrt(sum(leftovers) / peak.size))
    return Segment(
        start=start,
        frames=frames,
        height=shape[0],
        width=shape[1],
        row_edges=edges[0],
        col_edges=edges[1],
        noise_codes=noise_codes,
        top=peak.max().reshape(1),
        at_top=np.packbits(peak == peak.max()),
        coarse_frames=step,
        residual_rms=np.ldexp(np.rint(fraction * 256) / 256, exponent).astype(np.float32),  # short, to pack well
        **fields,
    )
