"""A movie's principal components in each of many overlapping windows, from its tiles' factors."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from streamer.analysis.unmixing import MAX_JADE_SOURCES
from streamer.svd.grid import SKETCH, cut
from streamer.svd.movie import Movie

Box = tuple[slice, slice]
_HALF_WINDOW = 64  # binned pixels
_LEAST_SIGNAL = 2.0  # times the noise of a time course


@dataclass(frozen=True)
class Neighbourhood:
    """`courses @ images` is the movie in `box`, about its mean. All is in binned pixels."""

    box: Box
    images: np.ndarray  # (k, h, w)
    courses: np.ndarray  # (n, k)


def overlap(first: Box, second: Box) -> tuple[Box, Box] | None:
    """Return the part that two boxes share, counted from the corner of each."""
    top, bottom = max(first[0].start, second[0].start), min(first[0].stop, second[0].stop)
    left, right = max(first[1].start, second[1].start), min(first[1].stop, second[1].stop)
    if top >= bottom or left >= right:
        return None
    a, b = (
        np.s_[top - r.start : bottom - r.start, left - c.start : right - c.start] for r, c in (first, second)
    )
    return a, b


def neighbourhoods(movie: Movie, frames: slice, factor: int) -> Iterator[Neighbourhood]:
    """Yield the windows that have any activity, with at most 30 components each."""
    tiles = list(_tiles(movie, frames, factor))
    edges = [-(-cut(side, _HALF_WINDOW * factor, 0, SKETCH).edges // factor) for side in movie.shape[1:]]
    spans = [[slice(int(e[i]), int(e[: i + 3][-1])) for i in range(max(len(e) - 2, 1))] for e in edges]
    for box in product(spans[0], spans[1]):
        parts = [(tile, shared) for tile in tiles if (shared := overlap(tile.box, box))]
        courses = np.hstack([tile.courses for tile, _ in parts])
        images = np.zeros((courses.shape[1], *(span.stop - span.start for span in box)), np.float32)
        first = 0
        for tile, (source, target) in parts:
            images[first : (first := first + len(tile.images)), *target] = tile.images[:, *source]
        window = _principal(Neighbourhood(box, images, courses), movie, factor)
        if len(window.images):
            yield window


def _tiles(movie: Movie, frames: slice, factor: int) -> Iterator[Neighbourhood]:
    """Yield each tile with one basis for all its segments."""
    pieces = defaultdict(list)
    for patch in movie.patches(frames):
        images = np.concatenate([patch.mean[None], patch.images])
        for axis in (1, 2) if factor > 1 else ():
            starts = np.arange(0, images.shape[axis], factor)
            images = np.add.reduceat(images, starts, axis) / np.float32(factor)
        pieces[patch.rows.start // factor, patch.cols.start // factor].append((patch, images))
    while pieces:
        (top, left), held = pieces.popitem()
        images = np.concatenate([images for _, images in held])
        courses, first = np.zeros((frames.stop - frames.start, len(images)), np.float32), 0
        for patch, own in held:
            during = slice(patch.frames.start - frames.start, patch.frames.stop - frames.start)
            courses[during, first] = 1
            courses[during, first + 1 : first + len(own)] = patch.coefficients
            images[first] -= held[0][1][0]  # or the resting light would swamp the sums in float32
            first += len(own)
        box = np.s_[top : top + images.shape[1], left : left + images.shape[2]]
        yield _principal(Neighbourhood(box, images, courses - courses.mean(axis=0)), movie, factor)


def _principal(local: Neighbourhood, movie: Movie, factor: int) -> Neighbourhood:
    """Return the same movie in its orthonormal leading components, down to the noise."""
    flat = local.images.reshape(len(local.images), np.prod(local.images.shape[1:]))
    sizes = np.maximum(np.linalg.norm(local.courses, axis=0), 1e-20)
    unit = local.courses / sizes
    values, vectors = np.linalg.eigh((unit.T @ unit).astype(float))
    kept = values > 1e-5
    roots = np.sqrt(values[kept])
    flat = ((vectors[:, kept] * roots).T * sizes).astype(np.float32) @ flat
    squares, turn = np.linalg.eigh((flat @ flat.T).astype(float))
    noise = movie.noise[*(slice(span.start * factor, span.stop * factor) for span in local.box)]
    floor = _LEAST_SIGNAL**2 * np.mean(noise**2) * len(unit) / factor**2
    best = np.flatnonzero(squares > max(floor, 1e-6 * squares.max(initial=0)))[::-1][:MAX_JADE_SOURCES]
    strengths = np.sqrt(squares[best])
    images = (turn[:, best] / strengths).T.astype(np.float32) @ flat
    courses = unit @ (vectors[:, kept] / roots @ turn[:, best] * strengths).astype(np.float32)
    return Neighbourhood(local.box, images.reshape(len(best), *local.images.shape[1:]), courses)
