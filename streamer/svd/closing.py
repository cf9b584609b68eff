"""Assemble a segment from its tiles."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from streamer.svd.grid import COARSE, SKETCH, Cuts, cosines, tile_slices
from streamer.svd.kernels.closing import close_tile, statistics
from streamer.svd.kernels.filters import Axis
from streamer.svd.kernels.tile import Tiles
from streamer.svd.rounding import Rounded, coarse_counts, coarse_frames, factor_fields, round_tile, rounding_steps, summing
from streamer.svd.segment import Segment, to_codes

Spread = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]  # `map`, over threads


@cache
def axis(length: int, begin: int, end: int) -> Axis:
    """Return the matrices for a side of a window, of which `begin` to `end` is kept."""
    distance = np.subtract.outer(np.arange(length), np.arange(length))
    blur = np.exp(-0.5 * (distance / 1.8) ** 2) * (np.abs(distance) <= 5)
    blur = (blur / blur.sum(axis=1, keepdims=True)).astype(np.float32)
    crop = cosines(end - begin) @ cosines(length).T[begin:end]
    return Axis(cosines(length), blur, summing(0, length, SKETCH) @ cosines(length).T, crop)


def smoothing_window(fps: float) -> np.ndarray:
    """Return the cosines over which time courses are smoothed: about a seventh of a second."""
    return cosines(16 if fps <= 150 else 32 if fps <= 400 else 64)


def close_segment(
    tiles: Tiles,
    cuts: tuple[Cuts, Cuts],
    spread: Spread,
    *,
    start: int,
    frames: int,
    fps: float,
    thorough: bool,
    automatic: bool,
) -> Segment:
    """Return the segment that the tiles hold."""
    places = tile_slices(cuts[0].edges, cuts[1].edges)
    binned_places = tile_slices(*(-(-side.bin_edges // SKETCH) for side in cuts))
    windows = list(product(*(side.windows.tolist() for side in cuts)))
    shape = int(cuts[0].edges[-1]), int(cuts[1].edges[-1])
    step = coarse_frames(fps)
    noise_codes, peak = np.empty(shape, np.uint8), np.empty(shape, np.float32)

    def close(index: int) -> tuple[Rounded, np.ndarray, np.ndarray]:
        place, ((top, bottom), (left, right)) = places[index], windows[index]
        rows, cols = _moved(place, top, left)
        variance, highest, leftover, sums = statistics(tiles, index, step)
        noise_codes[place], peak[place] = to_codes(np.sqrt(variance[rows, cols])), highest[rows, cols]
        sums = sums[:, *_moved(binned_places[index], top // SKETCH, left // SKETCH)]
        down, across = (summing(side.start, side.stop, COARSE // SKETCH) for side in binned_places[index])

        axes = axis(bottom - top, rows.start, rows.stop), axis(right - left, cols.start, cols.stop)
        spectra, courses, noise, lone = close_tile(tiles, index, *axes, smoothing_window(fps), thorough, automatic)
        if len(lone):
            y, x = lone // (right - left) - rows.start, lone % (right - left) - cols.start
            inside = (y >= 0) & (y < spectra.shape[1]) & (x >= 0) & (x < spectra.shape[2])
            lone, courses = (y * spectra.shape[2] + x)[inside], courses[np.r_[[True] * (len(spectra) - 1), inside] > 0]
        rounded = round_tile(place, spectra, courses, rounding_steps(courses, len(spectra) - 1, noise), lone, step)
        return rounded, (down @ sums @ across.T).astype(np.float32), leftover * spectra[0].size

    rounded, sums, leftovers = zip(*spread(close, range(len(places))), strict=True)
    counts = coarse_counts((frames, *shape), step)
    raw_sums = np.zeros_like(counts)
    for own, (rows, cols) in zip(sums, binned_places, strict=True):
        raw_sums[:, rows.start // 2 :, cols.start // 2 :][:, : own.shape[1], : own.shape[2]] += own
    fraction, exponent = np.frexp(np.sqrt(sum(leftovers) / peak.size))
    return Segment(
        start=start,
        frames=frames,
        height=shape[0],
        width=shape[1],
        row_edges=cuts[0].edges,
        col_edges=cuts[1].edges,
        noise_codes=noise_codes,
        top=peak.max().reshape(1),
        at_top=np.packbits(peak == peak.max()),
        coarse_frames=step,
        residual_rms=np.ldexp(np.rint(fraction * 256) / 256, exponent).astype(np.float32),  # short, to pack well
        **factor_fields(list(rounded), counts, raw_sums),
    )


def _moved(place: tuple[slice, slice], top: int, left: int) -> tuple[slice, slice]:
    rows, cols = place
    return slice(rows.start - top, rows.stop - top), slice(cols.start - left, cols.stop - left)
