"""The engine's state at one moment, for showing frames that it has not absorbed yet."""

from typing import Any

import numpy as np

from streamer.svd.closing import Spread
from streamer.svd.grid import SKETCH, Cuts, axis, tile_bounds, tile_slices
from streamer.svd.kernels.preview import bin_image, denoise, preview_tile, weighted_sum
from streamer.svd.kernels.tile import Tiles
from streamer.svd.live_field import LiveField

_TRACE_PIXELS = 2**17  # of each frame; more would cost time and show nothing


class Preview:
    """Never changes, so any thread may use it. Images are averaged over squares of `bin` pixels."""

    def __init__(
        self,
        tiles: Tiles,
        cuts: tuple[Cuts, Cuts],
        spread: Spread,
        field: LiveField,
        bin: int,
    ) -> None:
        if SKETCH % bin:
            raise ValueError(f"bin is {bin}; give 1, 2, 4 or 8")
        edges = cuts[0].bin_edges, cuts[1].bin_edges
        places = tile_bounds(*edges)
        height, width = int(edges[0][-1]), int(edges[1][-1])
        self.frames, self.bin = field.spectrum.frames, bin
        self._stride = max(1, height * width // _TRACE_PIXELS)
        self._slices = tile_slices(-(-edges[0] // bin), -(-edges[1] // bin))

        def look(index: int) -> tuple[np.ndarray, ...]:
            down, across = (axis(side.stop - side.start, 0, 1) for side in self._slices[index])
            return preview_tile(tiles, index, places[index], bin, down, across, field.turn, self._stride)

        images, self._loadings, firsts, means = zip(*spread(look, range(len(self._slices))), strict=True)
        self._columns = len(edges[1]) - 1
        self._flat = np.concatenate([own.ravel() for own in images])
        self._images = [
            part.reshape(own.shape)
            for part, own in zip(
                np.split(self._flat, np.cumsum([own.size for own in images])), images, strict=False
            )
        ]
        self._places = np.array(
            [
                (y.start, x.start, *own.shape[1:], len(own) - 2)
                for (y, x), own in zip(self._slices, images, strict=True)
            ]
        )
        self.mean, self.noise = (self._joined([own[row] for own in images]) for row in (0, 1))

        # The first component rises with brightness; where it has hardly any, as in a spiral, its sign stays.
        first = self._joined(firsts)
        energy = float(np.vdot(first, first))
        if first.sum() < -0.1 * np.sqrt(energy * first.size):
            field.flip_first()
            first, self._loadings = (
                -first,
                tuple(own * np.r_[-1, np.ones(own.shape[1] - 1)] for own in self._loadings),
            )
        sizes = (field.spectrum.singular_values / np.sqrt(height * width)).astype(np.float32)
        sizes = sizes if len(sizes) else np.zeros(1, np.float32)
        self.time_courses = field.courses[:, : len(sizes)] * sizes  # (n, k) in RMS counts, up to `frames`
        self._weights = first * np.float32(sizes[0] / energy if energy else 0)
        self._offset = float(np.vdot(self._weights.astype(np.float64), self._joined(means)))

    def shrink(self, pixels: np.ndarray) -> np.ndarray:
        """Return a raw frame, binned."""
        return bin_image(pixels, self.bin)

    def denoise(self, binned: np.ndarray) -> np.ndarray:
        """Return a binned frame without its noise. What is new and clearly no noise stays."""
        if binned.shape != self.mean.shape:
            raise ValueError(f"the frame is {binned.shape}, not {self.mean.shape}; bin it with `shrink`")
        return denoise(np.ascontiguousarray(binned, np.float32), self._flat, self._places)

    def project(self, pixels: np.ndarray) -> float:
        """Return a raw frame's first component, on the scale of `time_courses`."""
        return weighted_sum(pixels, self._weights, self._stride) - self._offset

    def component(self, index: int) -> np.ndarray:
        """Return a whole-field eigenimage, of unit length."""
        parts = zip(self._loadings, self._images, strict=True)
        image = self._joined([np.tensordot(loadings[:, index], own[2:], 1) for loadings, own in parts])
        return (image / max(np.linalg.norm(image), 1e-30)).astype(np.float32)

    def _joined(self, parts: Any) -> np.ndarray:
        return np.vstack(
            [np.hstack(parts[at : at + self._columns]) for at in range(0, len(parts), self._columns)]
        )
