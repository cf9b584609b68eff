"""Assemble a segment from its tiles."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from streamer.svd.grid import SKETCH, Cuts, tile_bounds, tile_slices
from streamer.svd.kernels.factorise import Treatment, close_tile
from streamer.svd.kernels.tile import Tiles
from streamer.svd.rounding import (
    Rounded,
    coarse_counts,
    coarse_frames,
    factor_fields,
    round_tile,
    smoothing_window,
)
from streamer.svd.segment import Segment, to_codes

Spread = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]  # `map`, over threads


def treatment(fps: float, *, thorough: bool, automatic: bool) -> Treatment:
    """Return how a segment of frames at this rate is filtered."""
    return Treatment(thorough, automatic, smoothing_window(fps), coarse_frames(fps))


def close_segment(
    tiles: Tiles, cuts: tuple[Cuts, Cuts], spread: Spread, start: int, frames: int, how: Treatment
) -> Segment:
    """Return the segment that the tiles hold."""
    places = tile_slices(cuts[0].edges, cuts[1].edges)
    binned_places = tile_bounds(*(-(-side.bin_edges // SKETCH) for side in cuts))
    axes = list(product(*(side.axes for side in cuts)))
    shape, step = (int(cuts[0].edges[-1]), int(cuts[1].edges[-1])), how.coarse_frames
    variances, peak = np.empty((2, *shape), np.float32)

    def close(index: int) -> tuple[Rounded, np.ndarray, np.ndarray]:
        down, across = axes[index]
        spectra, courses, steps, lone, sums, leftover = close_tile(
            tiles, index, binned_places[index], down, across, how, variances, peak
        )
        return round_tile(places[index], spectra, courses, steps, lone, step), sums, leftover

    rounded, sums, leftovers = zip(*spread(close, range(len(places))), strict=True)
    counts = coarse_counts((frames, *shape), step)
    raw_sums = np.zeros_like(counts)
    for own, (top, bottom, left, right) in zip(sums, binned_places.tolist(), strict=True):
        raw_sums[top // 2 : (bottom + 1) // 2, left // 2 : (right + 1) // 2] += own
    fraction, exponent = np.frexp(np.sqrt(sum(leftovers) / peak.size))
    residual_rms = np.ldexp(np.rint(fraction * 256) / 256, exponent).astype(np.float32)  # short, to pack well
    return Segment(
        start=start,
        frames=frames,
        height=shape[0],
        width=shape[1],
        row_edges=cuts[0].edges,
        col_edges=cuts[1].edges,
        noise_codes=to_codes(np.sqrt(variances, out=variances)),
        top=peak.max().reshape(1),
        at_top=np.packbits(peak == peak.max()),
        coarse_frames=step,
        residual_rms=residual_rms,
        **factor_fields(list(rounded), counts, raw_sums),
    )
