"""A second pass over the raw frames (Woodhams 2017, 4.3.4): fit every frame to its segment's final images."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from streamer.svd.grid import to_pixels
from streamer.svd.kernels.filters import smooth_course
from streamer.svd.kernels.tile import BLOCK
from streamer.svd.movie import Movie
from streamer.svd.rounding import coarse_counts, factor_fields, round_tile, smoothing_window
from streamer.svd.segment import Factors, Segment, from_codes


def refit(segment: Segment, frames: Iterable[np.ndarray], fps: float) -> Segment:
    """Return the segment with least-squares time courses for its own frames. Its images stay as they are."""
    factors, noise = Factors(segment), from_codes(segment.noise_codes) ** 2
    spectra = [factors.spectra(tile)[: 1 + rank] for tile, rank in enumerate(segment.ranks.tolist())]
    means = [to_pixels(own[0]) for own in spectra]
    lone = np.split(segment.lone_pixels, np.cumsum(segment.lone_counts)[:-1].astype(int))
    solvers = []
    for own, pixels, mean in zip(spectra, lone, means, strict=True):
        images = to_pixels(own[1:]).reshape(len(own) - 1, mean.size)
        images[:, pixels] = 0  # a lone pixel has a course of its own, and must not sway the others
        solvers.append(np.linalg.pinv(images @ images.T, rtol=1e-4, hermitian=True) @ images)

    courses = [np.ascontiguousarray(factors.courses(tile)[:, 1:].T) for tile in range(len(spectra))]
    block = np.empty((BLOCK, segment.height, segment.width), np.float32)
    for index, frame in zip(range(segment.frames), frames, strict=True):
        block[index % BLOCK] = frame
        if index % BLOCK == BLOCK - 1 or index == segment.frames - 1:
            count = index % BLOCK + 1
            for place, mean, solver, course in zip(factors.tiles, means, solvers, courses, strict=True):
                centred = (block[:count, *place] - mean).reshape(count, -1)
                course[: len(solver), index + 1 - count : index + 1] = solver @ centred.T

    brightness = segment.residual_rms**2 / max(float(np.mean(segment.residual_rms**2)), 1e-30)
    steps = np.split(
        segment.steps.astype(float), np.cumsum(1 + 2 * segment.ranks.astype(int) + segment.lone_counts)
    )
    tiles = []
    for tile, place in enumerate(factors.tiles):
        for course, variance in zip(courses[tile], solvers[tile] ** 2 @ noise[place].ravel(), strict=False):
            smooth_course(course, brightness * variance, smoothing_window(fps))
        tiles.append(
            round_tile(place, spectra[tile], courses[tile], steps[tile], lone[tile], segment.coarse_frames)
        )
    counts = coarse_counts((segment.frames, segment.height, segment.width), segment.coarse_frames)
    return replace(
        segment, **factor_fields(tiles, counts, Movie([segment]).coarse()[0].transpose(1, 2, 0) * counts)
    )
