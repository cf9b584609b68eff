"""A stretch of a movie as rounded factors, and how they decode."""

from dataclasses import dataclass

import numpy as np

from streamer.svd.grid import RUN, cosines, tile_slices

ESCAPE = -128


@dataclass(frozen=True, kw_only=True, eq=False)
class Segment:
    """Frames `start` to `start + frames - 1`, with one basis for each tile.

    A tile of rank k with s lone pixels owns 1 + k + k + s matrices, in this order: its mean, its k
    images, their k time courses, and the time courses of the lone pixels. Tiles follow row by row.
    Only the top left corner of a matrix is stored, row by row; the rest is zero. An image is (h, w):
    the orthonormal DCT-II over the tile. A time course is (64, ceil(frames / 64)): column j is the
    DCT of frames 64j to 64j + 63.

    A frame is the mean plus each image times its time course, plus each lone pixel's time course at
    that pixel.
    """

    start: int
    frames: int
    height: int
    width: int
    row_edges: np.ndarray  # int32, from 0 to height
    col_edges: np.ndarray  # int32, from 0 to width
    ranks: np.ndarray  # uint16 (tiles,)
    lone_counts: np.ndarray  # uint16 (tiles,)
    lone_pixels: np.ndarray  # int32 (sum of lone_counts,), y * w + x within the tile
    extents: np.ndarray  # uint16 (matrices, 2), the rows and columns of each stored corner
    steps: np.ndarray  # float32 (matrices,), by which its values are multiplied
    values: np.ndarray  # int8, all corners; -128 stands for the next number in `large`
    large: np.ndarray  # int32
    noise_codes: np.ndarray  # uint8 (H, W), the standard deviation of a raw frame; see `from_codes`
    top: np.ndarray  # float32 (1,), the highest raw count
    at_top: np.ndarray  # uint8, the (H, W) pixels that reached it, as numpy.packbits gives them
    coarse_frames: int  # frames in each coarse average; the last may have fewer
    coarse_values: np.ndarray  # int8 (n, ceil(H/16), ceil(W/16)), raw minus denoised 16×16 averages
    coarse_codes: np.ndarray  # uint8 (ceil(H/16), ceil(W/16)), their steps; see `from_codes`
    residual_rms: np.ndarray  # float32 (frames,), in counts, of what the tiles took for noise


def from_codes(codes: np.ndarray) -> np.ndarray:
    """Return 2^((code − 128) / 4), and 0 for code 0."""
    return np.where(codes > 0, np.exp2((codes.astype(np.float32) - 128) / 4), np.float32(0))


def to_codes(values: np.ndarray) -> np.ndarray:
    """Undo `from_codes`, to the nearest code."""
    return np.clip(np.rint(4 * np.log2(np.maximum(values, 1e-30)) + 128), 0, 255).astype(np.uint8)


class Factors:
    """A segment's tiles, decoded one at a time."""

    def __init__(self, segment: Segment) -> None:
        self.segment = segment
        self.tiles = tile_slices(segment.row_edges, segment.col_edges)
        self._escapes = np.flatnonzero(segment.values == ESCAPE)
        self._extents = segment.extents.tolist()
        self._starts = _starts(segment.extents.prod(axis=1, dtype=np.int64))
        self._first = _starts(1 + 2 * segment.ranks.astype(np.int64) + segment.lone_counts)
        self._first_lone = _starts(segment.lone_counts)

    def spectra(self, tile: int) -> np.ndarray:
        """Return the DCT of the mean, the images and the lone pixels, (1 + k + s, h, w)."""
        rows, cols = self.tiles[tile]
        height, width = rows.stop - rows.start, cols.stop - cols.start
        lone = self.segment.lone_pixels[self._first_lone[tile] : self._first_lone[tile + 1]]
        count = 1 + int(self.segment.ranks[tile])
        spectra = np.zeros((count + len(lone), height, width), np.float32)
        self._fill(spectra[:count], self._first[tile])
        for spectrum, pixel in zip(spectra[count:], lone, strict=True):
            np.outer(cosines(height)[:, pixel // width], cosines(width)[:, pixel % width], out=spectrum)
        return spectra

    def courses(self, tile: int, frames: np.ndarray | None = None) -> np.ndarray:
        """Return the weight of each of `spectra` in the given frames, (n, 1 + k + s)."""
        frames = np.arange(self.segment.frames) if frames is None else frames
        first = self._first[tile] + 1 + int(self.segment.ranks[tile])
        begin, end = frames.min() // RUN, frames.max() // RUN + 1
        runs = np.zeros((self._first[tile + 1] - first, RUN, end - begin), np.float32)
        self._fill(runs, first, begin)
        series = (runs.transpose(0, 2, 1) @ cosines(RUN)).reshape(len(runs), (end - begin) * RUN)
        courses = np.ones((len(frames), 1 + len(runs)), np.float32)
        courses[:, 1:] = series[:, frames - begin * RUN].T
        return courses

    def _fill(self, matrices: np.ndarray, first: int, column: int = 0) -> None:
        begin, end = self._starts[first], self._starts[first + len(matrices)]
        values = self.segment.values[begin:end].astype(np.float32)
        large = slice(*self._escapes.searchsorted((begin, end)))
        values[self._escapes[large] - begin] = self.segment.large[large]
        for index, matrix in enumerate(matrices, first):
            stored = values[self._starts[index] - begin : self._starts[index + 1] - begin].reshape(
                self._extents[index]
            )
            corner = stored[:, column : column + matrix.shape[1]]
            np.multiply(corner, self.segment.steps[index], out=matrix[: len(corner), : corner.shape[1]])


def _starts(lengths: np.ndarray) -> list[int]:
    return [0, *np.cumsum(lengths, dtype=np.int64).tolist()]
