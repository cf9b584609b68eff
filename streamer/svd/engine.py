"""Frames in, segments out. A camera, a file and the simulator all feed this one engine."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from streamer.svd.closing import close_segment, treatment
from streamer.svd.compiling import compile_kernels
from streamer.svd.grid import COARSE, SKETCH, cut
from streamer.svd.kernels.absorb import absorb, scratch_size
from streamer.svd.kernels.simd import LANES
from streamer.svd.kernels.tile import BLOCK, Tiles, begin_segments, copy_tiles, empty_tiles
from streamer.svd.live_field import LiveField, Spectrum
from streamer.svd.options import Options
from streamer.svd.preview import Preview
from streamer.svd.segment import Segment

PIXEL_TYPES = (np.uint8, np.uint16, np.float32)
_SEGMENT_SECONDS = 30
_SEGMENT_FRAMES = (1024, 16384)
_SKETCH_BYTES = 450e6  # shortens the segments of large frames: to 13 s for the full sensor
_MOST_RANK = 96  # of a tile; beyond it the segment closes, and the tile begins again
# Overlap hides the tiles' borders for a third more work, which a faster camera leaves no time for.
_OVERLAP_PIXELS_A_SECOND = 150e6
_BATCH_PIXELS = 2**17  # the tiles that one call absorbs


class Engine:
    """The two-level incremental SVD. One thread calls it, and it spreads the tiles over its own."""

    def __init__(self, shape: tuple[int, int], fps: float, options: Options) -> None:
        compile_kernels()
        self.shape, self.fps, self._options = shape, fps, options
        pixels = shape[0] * shape[1]
        side = max(shape) + LANES if options.tile == "whole" else options.tile
        overlap = SKETCH if pixels * fps <= _OVERLAP_PIXELS_A_SECOND else 0
        rows, cols = self._cuts = cut(shape[0], side, overlap, SKETCH), cut(shape[1], side, overlap, LANES)
        count = len(rows.windows) * len(cols.windows)
        self._window_pixels = int(np.prod([-(-side.windows[0, 1] // LANES) * LANES for side in self._cuts]))
        affordable = _SKETCH_BYTES / 4 * SKETCH**2 / (count * self._window_pixels)
        frames = min(np.clip(_SEGMENT_SECONDS * fps, *_SEGMENT_FRAMES), affordable)
        self._capacity = max(1, round(frames / BLOCK)) * BLOCK
        self._tiles = empty_tiles(rows, cols, self._capacity)
        self._rank = 0  # the highest of any tile
        self._scratch = threading.local()
        # The batches do not depend on the threads, so neither does the result.
        batches = min(count, max(32, pixels // _BATCH_PIXELS), max(1, pixels >> 14))
        self._batches = list(pairwise(count * batch // batches for batch in range(batches + 1)))
        self._field = LiveField(pixels)
        self._waiting: list[np.ndarray] = []
        self._start = 0
        self._threads = options.threads or os.cpu_count() or 1
        self._pool = ThreadPoolExecutor(self._threads, "tiles")

    @property
    def frames(self) -> int:
        """How many are absorbed."""
        return self._field.spectrum.frames

    @property
    def spectrum(self) -> Spectrum:
        return self._field.spectrum

    def append(self, pixels: np.ndarray) -> Segment | None:
        """Take a frame, which must not change until its block is absorbed; return a segment if one closes."""
        if pixels.shape != self.shape:
            raise ValueError(f"a frame is {pixels.shape}, but those before it were {self.shape}")
        if pixels.dtype not in PIXEL_TYPES:
            pixels = pixels.astype(np.float32)
        if self.shape[1] % LANES:
            padded = np.zeros((self.shape[0], -(-self.shape[1] // LANES) * LANES), pixels.dtype)
            padded[:, : self.shape[1]] = pixels
            pixels = padded
        self._waiting.append(np.ascontiguousarray(pixels))
        if len(self._waiting) < BLOCK:
            return None
        self._absorb_waiting()
        overgrown = self._rank > _MOST_RANK and not self._options.rank
        return self._close() if overgrown or self.frames - self._start == self._capacity else None

    def checkpoint(self) -> Segment | None:
        """Return the open segment so far, filtered in haste. A slow camera's waiting frames are in it."""
        return self._open_segment(thorough=False, with_waiting=self.fps < 2 * BLOCK)

    def peek(self) -> Segment | None:
        """Return what `finish` would, and carry on."""
        return self._open_segment(thorough=True, with_waiting=True)

    def finish(self) -> Segment | None:
        """Absorb the waiting frames and close the last segment."""
        if self._waiting:
            self._absorb_waiting()
        return self._close() if self.frames > self._start else None

    def preview(self, bin: int) -> Preview | None:
        """Return the present bases, binned by 1, 2, 4 or 8, or None before the first block."""
        return Preview(self._tiles, self._cuts, self._spread, self._field, bin) if self.frames else None

    def _spread(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Return `map` of the items. Each thread takes the next as it is free, with no future for each."""
        results: list[Any] = [None] * len(items)
        jobs = enumerate(items)

        def work() -> None:
            for index, item in jobs:
                results[index] = function(item)

        with _blas().limit(limits=1):
            helpers = [self._pool.submit(work) for _ in range(min(self._threads, len(items)) - 1)]
            try:
                work()
            finally:
                wait(helpers)
        for helper in helpers:
            helper.result()
        return results

    def _absorb(self, tiles: Tiles) -> tuple[np.ndarray, float, int]:
        frames = self._waiting
        if len({frame.dtype for frame in frames}) > 1:
            frames = [frame.astype(np.float32) for frame in frames]
        addresses = np.array([frame.ctypes.data for frame in frames], np.intp)
        layout = frames[0].itemsize, frames[0].itemsize * frames[0].shape[1]
        settings = self._options.rank or 0, self._field.turn
        size = scratch_size(-(-len(tiles) // len(self._batches)), self._window_pixels, self._rank)

        def run(batch: tuple[int, int]) -> tuple[np.ndarray, float, int]:
            if len(getattr(self._scratch, "memory", ())) < size:
                self._scratch.memory = np.empty(size, np.float32)
            return absorb(tiles, *batch, addresses, *layout, *settings, self._scratch.memory)

        shares = self._spread(run, self._batches)
        products, noise, ranks = zip(*shares, strict=True)
        if np.isnan(sum(noise)):
            span = f"{self.frames} to {self.frames + len(frames) - 1}"
            raise ValueError(
                f"frames {span} hold NaN, infinity or values beyond 1e15; replace or rescale them"
            )
        return np.sum(products, axis=0), sum(noise), max(ranks)

    def _absorb_waiting(self) -> None:
        products, noise, self._rank = self._absorb(self._tiles)
        with _blas().limit(limits=1):
            self._field.absorb(products, len(self._waiting), noise)
        self._waiting = []

    def _open_segment(self, *, thorough: bool, with_waiting: bool) -> Segment | None:
        tiles, frames = self._tiles, self.frames - self._start
        if with_waiting and self._waiting:
            tiles, frames = copy_tiles(tiles), frames + len(self._waiting)
            self._absorb(tiles)
        if not frames:
            return None
        how = treatment(self.fps, thorough=thorough, automatic=not self._options.rank)
        return close_segment(tiles, self._cuts, self._spread, self._start, frames, how)

    def _close(self) -> Segment | None:
        segment = self._open_segment(thorough=True, with_waiting=False)
        assert segment
        # A basis of which the segment used little is mostly left over from another scene.
        used = segment.ranks.astype(np.intp) + segment.lone_counts
        most = (
            np.full_like(used, self._options.rank)
            if self._options.rank
            else np.minimum(used * 3 // 2 + 4, _MOST_RANK)
        )
        begin_segments(self._tiles, most)
        self._start = self.frames
        return segment


@cache
def _blas() -> ThreadpoolController:
    """BLAS threads would fight those of the tiles."""
    import scipy.linalg.cython_lapack  # noqa: F401  # the kernels' own BLAS must be loaded to be found

    return ThreadpoolController()


def warm_up(*, closing: bool = True) -> None:
    """Load the compiled kernels, so that a run's first frames need not wait for them."""
    engine = Engine((COARSE, COARSE), 1, Options())
    frames = [np.zeros(engine.shape, kind) for kind in PIXEL_TYPES]
    for _ in range(BLOCK):
        engine.append(frames[0])
    preview = engine.preview(1)
    assert preview
    for frame in frames:
        preview.denoise(preview.shrink(frame))
        preview.project(frame)
    if closing:
        engine.finish()
