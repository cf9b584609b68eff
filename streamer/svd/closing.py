"""Assemble a segment from its tiles."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from streamer.svd.factorise import Treatment, factorise
from streamer.svd.grid import COARSE, SKETCH, Cuts, tile_slices
from streamer.svd.kernels.history import sketches, statistics
from streamer.svd.kernels.tile import Tiles
from streamer.svd.rounding import (
    Rounded,
    coarse_counts,
    coarse_frames,
    factor_fields,
    round_tile,
    rounding_steps,
    summing,
)
from streamer.svd.segment import Segment, to_codes

Spread = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]  # `map`, over threads


def close_segment(
    tiles: Tiles, cuts: tuple[Cuts, Cuts], spread: Spread, start: int, frames: int, how: Treatment
) -> Segment:
    """Return the segment that the tiles hold."""
    places = tile_slices(cuts[0].edges, cuts[1].edges)
    binned_places = tile_slices(*(-(-side.bin_edges // SKETCH) for side in cuts))
    corners = list(product(*(side.windows[:, 0].tolist() for side in cuts)))
    shape = int(cuts[0].edges[-1]), int(cuts[1].edges[-1])
    step = coarse_frames(how.fps)
    noise_codes, peak = np.empty(shape, np.uint8), np.empty(shape, np.float32)

    def close(index: int) -> tuple[Rounded, np.ndarray, np.ndarray]:
        place, (top, left) = places[index], corners[index]
        kept = _moved(place, top, left)
        by_pixel, highest, by_frame, leftover = statistics(tiles, index)
        sketch, sums = sketches(tiles, index, step)
        spectra, courses, lone = factorise(tiles, index, kept, sketch, by_pixel, by_frame, how)
        noise_codes[place], peak[place] = to_codes(np.sqrt(by_pixel[kept])), highest[kept]
        steps = rounding_steps(courses, len(spectra) - 1, float(by_frame.mean()))
        sums = sums[:, *_moved(binned_places[index], top // SKETCH, left // SKETCH)]
        down, across = (summing(side.start, side.stop, COARSE // SKETCH) for side in binned_places[index])
        sums = np.tensordot(np.tensordot(sums, down, (1, 1)), across, (1, 1))
        return round_tile(place, spectra, courses, steps, lone, step), sums, leftover * spectra[0].size

    rounded, sums, leftovers = zip(*spread(close, range(len(places))), strict=True)
    counts = coarse_counts((frames, *shape), step)
    raw_sums = np.zeros_like(counts)
    for own, (rows, cols) in zip(sums, binned_places, strict=True):
        raw_sums[:, rows.start // 2 : (rows.stop + 1) // 2, cols.start // 2 : (cols.stop + 1) // 2] += own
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
        residual_rms=np.ldexp(np.rint(fraction * 256) / 256, exponent).astype(
            np.float32
        ),  # short, to pack well
        **factor_fields(list(rounded), counts, raw_sums),
    )


def _moved(place: tuple[slice, slice], top: int, left: int) -> tuple[slice, slice]:
    rows, cols = place
    return slice(rows.start - top, rows.stop - top), slice(cols.start - left, cols.stop - left)
