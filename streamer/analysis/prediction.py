"""A predicted movie, and the segments in which a recording holds it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from streamer.svd.grid import SKETCH, cut, tile_slices, to_cosines
from streamer.svd.kernels.packing import rounding_steps
from streamer.svd.rounding import coarse_counts, coarse_frames, factor_fields, round_tile
from streamer.svd.segment import Segment, to_codes

_SEGMENT_FRAMES = 4096
_TILE = 64
_ROUNDING = 0.1  # variance, as a share of the rounding that a measured movie gets


@dataclass(frozen=True)
class Prediction:
    """A movie that was not measured: frame t is `mean + coefficients[t] @ images`."""

    mean: np.ndarray  # (H, W)
    images: np.ndarray  # (k, H, W)
    coefficients: np.ndarray  # (T, k), each with a mean of zero
    noise: np.ndarray  # (H, W), of a raw frame of the kind predicted
    covered: float  # share of the given recording's variance that the short pair had shown

    def __getitem__(self, frames: int | slice) -> np.ndarray:
        return self.mean + np.tensordot(self.coefficients[frames], self.images, 1)

    def segments(self, fps: float) -> Iterator[Segment]:
        """Yield the movie as a recording stores it. Nothing was left out as noise, so residuals are zero."""
        height, width = self.mean.shape
        edges = [cut(side, _TILE, 0, SKETCH).edges for side in (height, width)]
        root = np.linalg.qr(self.coefficients.astype(float) / np.sqrt(len(self.coefficients))).R
        tiles = [(place, *self._tile(place, root)) for place in tile_slices(*edges)]
        step, lone = coarse_frames(fps), np.zeros(0, np.int32)
        parts = -(-len(self.coefficients) // _SEGMENT_FRAMES)
        for start, stop in pairwise(np.linspace(0, len(self.coefficients), parts + 1).astype(int).tolist()):
            rounded = []
            for place, spectra, weights, variance in tiles:
                courses = weights @ self.coefficients[start:stop].T
                steps = rounding_steps(courses, len(courses), variance)
                rounded.append(round_tile(place, spectra.copy(), courses, steps, lone, step))
            yield Segment(
                start=start,
                frames=stop - start,
                height=height,
                width=width,
                row_edges=edges[0],
                col_edges=edges[1],
                noise_codes=to_codes(self.noise),
                top=np.zeros(1, np.float32),
                at_top=np.packbits(np.zeros(self.mean.size, bool)),
                coarse_frames=step,
                residual_rms=np.zeros(stop - start, np.float32),
                **factor_fields(rounded, coarse_counts((stop - start, height, width), step), None),
            )

    def _tile(self, place: tuple[slice, slice], root: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Return a tile's mean and own few images as DCTs, their weights (j, k), and its rounding."""
        spectra = to_cosines(self.images[:, *place])
        flat = spectra.reshape(len(spectra), -1).astype(float)
        scaled = root @ flat
        powers, turn = np.linalg.eigh(scaled @ scaled.T)
        variance = _ROUNDING * float(np.mean(self.noise[place] ** 2))
        kept = np.flatnonzero(powers > max(variance, 1e-10 * powers[-1]))[::-1]
        basis = (turn[:, kept] / np.sqrt(powers[kept])).T @ scaled
        own = np.vstack([to_cosines(self.mean[place])[None], basis.reshape(-1, *spectra.shape[1:])])
        return own.astype(np.float32), (basis @ flat.T).astype(np.float32), variance
