"""A sample of a segment whose size does not grow with the frame: some tiles, and pixels in them."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from streamer.cardiac.tissue import is_tissue, undrifted, variance
from streamer.svd.grid import cosines, to_cosines
from streamer.svd.segment import Factors, Segment, from_codes

_PIXELS = 256
_PIXEL_TILES = 36  # the pixels lie in at most this many tiles
_CANDIDATES = 4096


@dataclass(frozen=True)
class Tile:
    """`courses @ spectra` is the DCT of its frames. The first term is the mean."""

    rows: slice
    cols: slice
    courses: np.ndarray  # (T, 1 + k)
    spectra: np.ndarray  # (1 + k, h, w)
    noise: float  # RMS in a raw pixel

    def at(self, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
        """Return the (1 + k, n) images at pixels given in the frame's coordinates."""
        height, width = self.spectra.shape[1:]
        down, across = cosines(height)[:, ys - self.rows.start], cosines(width)[:, xs - self.cols.start]
        return ((self.spectra @ across) * down).sum(1)

    def binned(self, side: int) -> np.ndarray:
        """Return the images averaged over squares."""
        height, width = self.spectra.shape[1:]
        return _binning(height, side) @ self.spectra @ _binning(width, side).T


@cache
def _binning(length: int, side: int) -> np.ndarray:
    starts = np.arange(0, length, side)
    return np.add.reduceat(cosines(length).T, starts) / np.diff(starts, append=length).astype("f4")[:, None]


def read_tiles(segment: Segment, most: int, mask: np.ndarray | None) -> list[Tile]:
    """Decode the tiles that touch `mask`, or an even lattice of them if they are more than `most`."""
    factors, columns = Factors(segment), len(segment.col_edges) - 1
    wanted = [i for i, box in enumerate(factors.tiles) if mask is None or mask[box].any()]
    stride = math.ceil(len(wanted) / most)
    # Shifting each row against the last keeps the sample from lining up in columns.
    shift = math.isqrt(stride)
    spread = [i for i in wanted if (i % columns + shift * (i // columns)) % stride == 0] or wanted[:most]

    def noise(box: tuple[slice, slice]) -> float:
        return math.sqrt(np.mean(from_codes(segment.noise_codes[box][::3, ::3]) ** 2))

    return [
        Tile(*factors.tiles[i], factors.courses(i), factors.spectra(i), noise(factors.tiles[i]))
        for i in spread
    ]


def mean_trace(tiles: list[Tile], mask: np.ndarray | None) -> np.ndarray:
    """Return the (T,) mean over the tiles, or over their pixels in `mask`."""
    total, area = np.zeros(len(tiles[0].courses)), 0
    for tile in tiles:
        if mask is None:
            size = tile.spectra[0].size
            sums = tile.spectra[:, 0, 0] * math.sqrt(size)
        else:
            inside = mask[tile.rows, tile.cols]
            size, sums = inside.sum(), np.tensordot(tile.spectra, to_cosines(inside.astype("f4")))
        total += tile.courses[:, 1:] @ sums[1:] + np.float64(sums[0])
        area += size
    return total / area


@dataclass(frozen=True)
class Probes:
    """Pixels that stand for the tissue. Each array is (N,), ordered by tile."""

    tile: np.ndarray  # index into the tiles that were read
    ys: np.ndarray
    xs: np.ndarray

    @classmethod
    def choose(cls, tiles: list[Tile], segment: Segment, allowed: np.ndarray) -> "Probes":
        """Spread the pixels evenly over the active ones of (H, W) `allowed`."""
        rng, each = np.random.default_rng(0), max(16, _CANDIDATES // len(tiles))
        found = []
        for index, tile in enumerate(tiles):
            inside = np.flatnonzero(allowed[tile.rows, tile.cols])
            count = min(len(inside), 8 + each * len(inside) // tile.spectra[0].size)
            ys, xs = np.divmod(np.sort(rng.choice(inside, count, replace=False)), tile.spectra.shape[2])
            ys, xs = ys + tile.rows.start, xs + tile.cols.start
            signal = np.sqrt(variance(undrifted(tile.courses, 512)[:, 1:], tile.at(ys, xs)[1:]))
            found.append((np.full(len(ys), index), ys, xs, signal))
        owner, ys, xs, signal = map(np.concatenate, zip(*found, strict=True))
        if not len(owner):
            return cls(owner, ys, xs)
        active = is_tissue(signal, from_codes(segment.noise_codes[ys, xs]))
        active &= np.isin(owner, _evenly(np.unique(owner[active]), _PIXEL_TILES))
        chosen = _evenly(np.flatnonzero(active), _PIXELS)
        return cls(owner[chosen], ys[chosen], xs[chosen])

    def __len__(self) -> int:
        return len(self.tile)

    def read(self, tiles: list[Tile]) -> np.ndarray:
        """Return the (T, N) denoised traces."""
        traces = np.empty((len(tiles[0].courses), len(self)), np.float32)
        for index, start, count in zip(
            *np.unique(self.tile, return_index=True, return_counts=True), strict=True
        ):
            own = slice(start, start + count)
            traces[:, own] = tiles[index].courses @ tiles[index].at(self.ys[own], self.xs[own])
        return traces


def _evenly(items: np.ndarray, most: int) -> np.ndarray:
    count = min(most, len(items))
    return items[((np.arange(count) + 0.5) * len(items) / max(count, 1)).astype(int)]
