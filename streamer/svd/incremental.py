"""The engine alone, with scikit-learn's names."""

from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from streamer.svd.engine import PIXEL_TYPES, Engine
from streamer.svd.kernels.tile import BLOCK
from streamer.svd.movie import Movie
from streamer.svd.options import Options
from streamer.svd.segment import Segment


class IncrementalSVD:
    """The mean-centred SVD of a denoised movie that arrives in pieces. How it is cut up makes no difference.

    `tile="whole"` takes one SVD of the frame, and `rank` a plain, unfiltered one of that rank. `fps` sets
    how far time courses may be smoothed and how long segments are.
    """

    def __init__(
        self,
        *,
        fps: float = 100.0,
        tile: int | Literal["whole"] = 64,
        rank: int | None = None,
        threads: int | None = None,
    ) -> None:
        if not 0 < fps < np.inf:
            raise ValueError(f"fps is {fps}; give the frames a second")
        self._fps, self._options = fps, Options(tile=tile, rank=rank, threads=threads)
        self._engine: Engine | None = None
        self._closed: list[Segment] = []
        self.n_samples_seen_ = 0

    def partial_fit(self, frames: ArrayLike) -> Self:
        """Take frames (n, H, W). If they are refused, nothing has changed."""
        frames = np.asarray(frames)
        if frames.ndim != 3 or 0 in frames.shape[1:] or frames.dtype.kind not in "buif":
            raise ValueError(
                f"frames are {frames.dtype} {frames.shape}; give real numbers (n, height, width)"
            )
        if self._engine and frames.shape[1:] != self._engine.shape:
            raise ValueError(f"frames are {frames.shape[1:]}, but those before were {self._engine.shape}")
        if (
            frames.dtype.kind == "f"
            and frames.size
            and not max(-float(frames.min()), float(frames.max())) < 1e15
        ):
            raise ValueError("frames hold NaN, infinity or values beyond 1e15; replace or rescale them")
        self._engine = self._engine or Engine(frames.shape[1:], self._fps, self._options)
        vars(self).pop("movie_", None)
        self.n_samples_seen_ += len(frames)
        first_waiting = len(frames) - self.n_samples_seen_ % BLOCK  # the caller may reuse these
        for index, frame in enumerate(frames):
            borrowed = index >= first_waiting and frame.dtype in PIXEL_TYPES
            if segment := self._engine.append(frame.copy() if borrowed else frame):
                self._closed.append(segment)
        return self

    @cached_property
    def movie_(self) -> Movie:
        """All frames so far, denoised."""
        if not self._engine or not self.n_samples_seen_:
            raise AttributeError("there are no frames yet; call partial_fit first")
        last = self._engine.peek()
        return Movie([*self._closed, last] if last else self._closed)

    @property
    def singular_values_(self) -> np.ndarray:
        """(k,), the largest first."""
        return self.movie_.singular_values

    @property
    def components_(self) -> np.ndarray:
        """(k, H, W), orthonormal."""
        return self.movie_.components

    @property
    def mean_(self) -> np.ndarray:
        """(H, W)."""
        return self.movie_.mean
