"""From a segment's tiles to the pixels, or the averages of pixels, that are asked for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from streamer.svd.grid import cosines
from streamer.svd.segment import Segment

# A box of the output, and the arguments of `expand` that give it.
Piece = tuple[tuple[slice, slice], np.ndarray, np.ndarray, np.ndarray, np.ndarray]
_VIEW_BYTES = 400e6
_RUN_VALUES = 2**17  # of a tile stay in the cache on their way out


@dataclass(frozen=True)
class Sampling:
    """Output position `targets[i]` gains `weights[i]` times pixel `sources[i]`; both ascend."""

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    @classmethod
    def picking(cls, positions: np.ndarray) -> Self:
        return cls(positions, np.arange(len(positions)), np.ones(len(positions), np.float32))

    @classmethod
    def binning(cls, length: int, factor: int) -> Self:
        targets = np.arange(length) // factor
        return cls(np.arange(length), targets, (1 / np.bincount(targets))[targets].astype(np.float32))

    @property
    def length(self) -> int:
        return int(self.targets[-1]) + 1 if len(self.targets) else 0

    @property
    def picks(self) -> bool:
        """Whether no output has more than one pixel."""
        return self.length == len(self.sources)

    @property
    def key(self) -> tuple[bytes, bytes]:
        return self.sources.tobytes(), self.targets.tobytes()

    def parts(self, edges: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """For each span of tiles, yield the outputs it reaches and the matrix from its cosines to them."""
        for begin, end in pairwise(edges.tolist()):
            inside = slice(*np.searchsorted(self.sources, [begin, end]))
            targets, firsts = np.unique(self.targets[inside], return_index=True)
            matrix = cosines(end - begin).T[self.sources[inside] - begin] * self.weights[inside, None]
            if len(targets):
                yield slice(targets[0], targets[-1] + 1), np.add.reduceat(matrix, firsts)
            else:
                yield inside, matrix


def expand(courses: np.ndarray, spectra: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left @ (courses · spectra) @ right.T`, transforming whichever images are fewer."""
    if len(courses) < len(spectra):
        return left @ (courses @ spectra.reshape(len(spectra), -1)).reshape(-1, *spectra.shape[1:]) @ right.T
    return (courses @ (left @ spectra @ right.T).reshape(len(spectra), -1)).reshape(-1, len(left), len(right))


class View:
    """A segment's tiles with their transforms undone, so that a frame is one small product for each."""

    def __init__(self, pieces: Iterable[Piece], *, disjoint: bool) -> None:
        self._disjoint = disjoint
        self._tiles = [
            (box, courses, (left @ spectra @ right.T).reshape(len(spectra), -1), (-1, len(left), len(right)))
            for box, courses, spectra, left, right in pieces
        ]

    @staticmethod
    def fits(segment: Segment, pixels: int) -> bool:
        terms = 1.0 + segment.ranks + segment.lone_counts
        return bool(4 * (terms.mean() * pixels + terms.sum() * segment.frames) < _VIEW_BYTES)

    def fill(self, out: np.ndarray, frames: np.ndarray) -> None:
        """Put the segment's `frames` (n,) into `out`, which holds zeros."""
        length = max(1, _RUN_VALUES // max((images.shape[1] for _, _, images, _ in self._tiles), default=1))
        for first in range(0, len(frames), length):
            run, chosen = slice(first, first + length), frames[first : first + length]
            for (rows, cols), courses, images, shape in self._tiles:
                values = np.dot(courses.take(chosen, axis=0), images).reshape(shape)
                if self._disjoint:
                    out[run, rows, cols] = values
                else:
                    out[run, rows, cols] += values
