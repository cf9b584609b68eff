"""A denoised movie that exists only as its segments' factors."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise, product
from typing import Any, Self

import numpy as np

from streamer.svd.field import FieldSVD, field_svd, orthonormalised
from streamer.svd.grid import COARSE, cosines, to_cosines, to_pixels
from streamer.svd.indexing import split_key
from streamer.svd.options import MAX_RANK
from streamer.svd.rendering import Piece, Sampling, View, expand
from streamer.svd.segment import Factors, Segment, from_codes

_COMPONENT_PIXELS = 2**26  # the default number of eigenimages fits in 256 MiB
_MANY_FRAMES = 64


@dataclass(frozen=True)
class Patch:
    """One tile of one segment: `mean + coefficients @ images`."""

    frames: slice
    rows: slice
    cols: slice
    mean: np.ndarray  # (h, w)
    images: np.ndarray  # (k, h, w), nearly orthonormal
    coefficients: np.ndarray  # (n, k)


class Movie:
    """Slices like a (T, H, W) float32 array of counts, and computes only what is asked for."""

    ndim = 3
    dtype = np.dtype(np.float32)

    def __init__(
        self,
        segments: Sequence[Segment] | Callable[[int], Segment],
        *,
        lengths: Sequence[int] = (),
        shape: tuple[int, int] = (0, 0),
    ) -> None:
        """Take segments in order, or a function that loads each, with their `lengths` and frame `shape`."""
        if callable(segments):
            load = segments
        else:
            held = list(segments)
            load, lengths = held.__getitem__, [segment.frames for segment in held]
            shape = (held[0].height, held[0].width) if held else shape
        self._load_segment = load
        self._factors = lru_cache(2)(lambda index: Factors(load(index)))
        self._spans = [slice(*pair) for pair in pairwise(np.cumsum([0, *lengths]).tolist())]
        self._left_out: tuple[np.ndarray, np.ndarray] | None = None
        self._viewed: tuple[object, View | None] = None, None
        self.shape = (int(sum(lengths)), *shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        (frames, rows, cols), rest = split_key(key, self.shape)
        return self._render(frames, Sampling.picking(rows), Sampling.picking(cols))[rest]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def binned(self, factor: int, frames: slice = slice(None)) -> np.ndarray:
        """Return the averages over squares of `factor` pixels, (n, ceil(H/factor), ceil(W/factor))."""
        rows, cols = (Sampling.binning(length, factor) for length in self.shape[1:])
        (wanted,), rest = split_key(frames, self.shape[:1])
        return self._render(wanted, rows, cols)[rest]

    def combine(self, weights: np.ndarray) -> np.ndarray:
        """Return weighted sums of the frames, (m, H, W), for weights (m, T)."""
        weights = np.asarray(weights, np.float32)
        sums = np.zeros((len(weights), *self.shape[1:]), np.float32)
        for frames, rows, cols, courses, spectra in self._tiles(np.flatnonzero(weights.any(axis=0))):
            mixed = weights[:, frames] @ courses
            sums[:, rows, cols] += expand(mixed, spectra, *(cosines(n).T for n in spectra.shape[1:]))
        return sums

    def project(self, images: np.ndarray) -> np.ndarray:
        """Return each frame's inner product with images (m, H, W), as (T, m)."""
        images = np.asarray(images, np.float32)
        products = np.zeros((len(self), len(images)))
        touched = np.asarray(images.any(axis=0))
        for frames, rows, cols, courses, spectra in self._tiles(np.arange(len(self)), touched):
            overlaps = np.tensordot(to_pixels(spectra), images[:, rows, cols], ((1, 2), (1, 2)))
            products[frames[0] : frames[-1] + 1] += courses @ overlaps
        return products.astype(np.float32)

    def patches(self, frames: slice = slice(None), touched: np.ndarray | None = None) -> Iterator[Patch]:
        """Yield each segment's tiles, cut to a run of frames; with a mask (H, W), those that it touches."""
        for held, rows, cols, courses, spectra in self._tiles(np.arange(len(self))[frames], touched):
            images = to_pixels(spectra)
            yield Patch(
                slice(int(held[0]), int(held[-1]) + 1), rows, cols, images[0], images[1:], courses[:, 1:]
            )

    def coarse(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the raw frames' 16×16 averages, (n, h, w), and the frames that bound them, (n + 1,)."""
        whole = self.without([])
        averages, edges = [], [0]
        for index, span in enumerate(self._spans):
            segment = self._factors(index).segment
            cuts = np.append(np.arange(0, segment.frames, segment.coarse_frames), segment.frames)
            sums = np.add.reduceat(whole.binned(COARSE, span), cuts[:-1])
            denoised = sums / np.diff(cuts).astype(np.float32)[:, None, None]
            averages.append(denoised + segment.coarse_values * from_codes(segment.coarse_codes))
            edges.extend(span.start + cuts[1:])
        return np.concatenate(averages or [self.binned(COARSE)]), np.array(edges)

    def without(self, components: Sequence[int]) -> Self:
        """Return the movie less some whole-field components, counted from 0."""
        cached = {name for name in vars(self) if isinstance(getattr(Movie, name, None), cached_property)}
        other = copy.copy(self)
        for name in cached:
            delattr(other, name)
        other._left_out, other._viewed = None, (None, None)
        if chosen := sorted(set(components)):
            field = other.field(max(chosen[-1] + 1, 1))
            if chosen[0] < 0 or chosen[-1] >= len(field.singular_values):
                count = len(other.singular_values)
                raise ValueError(f"there are {count} components; choose among 0 to {count - 1}")
            other._left_out = field.coefficients[:, chosen], other.combine(field.weights[chosen])
        return other

    @cached_property
    def mean(self) -> np.ndarray:
        """The mean frame, (H, W)."""
        return self.combine(np.full((1, len(self)), 1 / max(len(self), 1)))[0]

    @cached_property
    def noise(self) -> np.ndarray:
        """The standard deviation of each pixel's noise in one raw frame, (H, W)."""
        variance = np.zeros(self.shape[1:], np.float32)
        for segment in self.segments():
            variance += from_codes(segment.noise_codes) ** 2 * (segment.frames / len(self))
        return np.sqrt(variance)

    @cached_property
    def peak(self) -> np.ndarray:
        """A segment's highest raw count at the pixels that reached it, and the mean elsewhere, (H, W)."""
        peak = self.mean.copy()
        for segment in self.segments():
            reached = np.unpackbits(segment.at_top, count=peak.size).reshape(peak.shape).astype(bool)
            np.maximum(peak, segment.top, out=peak, where=reached)
        return peak

    @cached_property
    def residual_rms(self) -> np.ndarray:
        """The RMS of what was taken for noise in each frame, (T,)."""
        return np.concatenate([np.zeros(0, np.float32), *(s.residual_rms for s in self.segments())])

    def field(self, count: int) -> FieldSVD:
        """Return at most `count` leading terms of the mean-centred SVD of the whole movie."""
        tiles = range(len(self._factors(0).tiles) if self._spans else 0)
        held = [Factors(segment) for segment in self.segments()]

        def pieces(tile: int) -> list[tuple[np.ndarray, np.ndarray]]:
            frames = (np.arange(span.start, span.stop) for span in self._spans)
            return [self._tile(one, tile, at, at[0]) for one, at in zip(held, frames, strict=True)]

        return field_svd(map(pieces, tiles), len(self), count)

    @cached_property
    def _leading(self) -> FieldSVD:
        return self.field(min(MAX_RANK, max(16, _COMPONENT_PIXELS // max(1, self.shape[1] * self.shape[2]))))

    @property
    def singular_values(self) -> np.ndarray:
        """Of the whole denoised movie less its mean, (k,)."""
        return self._leading.singular_values

    @property
    def coefficients(self) -> np.ndarray:
        """Each frame's weight of each of `components`, (T, k)."""
        return self._leading.coefficients

    @cached_property
    def components(self) -> np.ndarray:
        """The orthonormal eigenimages, (k, H, W), each with a sum that is not negative."""
        return orthonormalised(self.combine(self._leading.weights))

    @cached_property
    def trace(self) -> np.ndarray:
        """The first component's time course in RMS counts per pixel, (T,). It rises with brightness."""
        return self.field(1).coefficients[:, 0] / np.float32(max(1, self.shape[1] * self.shape[2]) ** 0.5)

    @property
    def noise_edge(self) -> float:
        """The largest singular value that white noise of the raw frames' level would give."""
        return float(np.sqrt(np.mean(self.noise**2)) * (np.sqrt(self.noise.size) + np.sqrt(len(self))))

    @property
    def rank(self) -> int:
        """How many whole-field components stand above `noise_edge`. The tiles keep fainter ones too."""
        return int(np.sum(self.singular_values > self.noise_edge))

    def segments(self) -> Iterator[Segment]:
        """Yield the segments in order."""
        return map(self._load_segment, range(len(self._spans)))

    def _tile(
        self, factors: Factors, tile: int, frames: np.ndarray, start: int
    ) -> tuple[np.ndarray, np.ndarray]:
        courses, spectra = factors.courses(tile, frames - start), factors.spectra(tile)
        if self._left_out is not None:
            coefficients, images = self._left_out
            courses = np.hstack([courses, -coefficients[frames]])
            spectra = np.vstack([spectra, to_cosines(images[:, *factors.tiles[tile]])])
        return courses, spectra

    def _tiles(
        self, frames: np.ndarray, touched: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, slice, slice, np.ndarray, np.ndarray]]:
        for index, span in enumerate(self._spans):
            if len(held := frames[slice(*np.searchsorted(frames, [span.start, span.stop]))]):
                factors = self._factors(index)
                for tile, (rows, cols) in enumerate(factors.tiles):
                    if touched is None or touched[rows, cols].any():
                        yield held, rows, cols, *self._tile(factors, tile, held, span.start)

    def _render(self, frames: np.ndarray, rows: Sampling, cols: Sampling) -> np.ndarray:
        out = np.zeros((len(frames), rows.length, cols.length), np.float32)
        for index, span in enumerate(self._spans):
            at = slice(*np.searchsorted(frames, [span.start, span.stop]))
            if at.start == at.stop:
                continue
            if view := self._view(index, rows, cols, many=at.stop - at.start > _MANY_FRAMES):
                view.fill(out[at], frames[at] - span.start)
                continue
            for box, courses, *rest in self._pieces(index, frames[at], rows, cols):
                out[at, *box] += expand(courses, *rest)
        return out

    def _pieces(self, index: int, frames: np.ndarray, rows: Sampling, cols: Sampling) -> Iterator[Piece]:
        factors, start = self._factors(index), self._spans[index].start
        parts = product(rows.parts(factors.segment.row_edges), cols.parts(factors.segment.col_edges))
        for tile, ((out_rows, left), (out_cols, right)) in enumerate(parts):
            if len(left) and len(right):
                yield (out_rows, out_cols), *self._tile(factors, tile, frames, start), left, right

    def _view(self, index: int, rows: Sampling, cols: Sampling, *, many: bool) -> View | None:
        """Decode all of a segment for `many` frames, or if the same pixels of it were asked for last."""
        key, (last, view) = (index, rows.key, cols.key), self._viewed
        view, segment = view if key == last else None, self._factors(index).segment
        if not view and (key == last or many) and View.fits(segment, rows.length * cols.length):
            frames = np.arange(self._spans[index].start, self._spans[index].stop)
            view = View(self._pieces(index, frames, rows, cols), disjoint=rows.picks and cols.picks)
        self._viewed = key, view
        return view
