"""The second level: an incremental SVD of the tiles' coefficients, for the live view."""

from dataclasses import dataclass

import numpy as np

from streamer.svd.kernels.tile import BLOCK, FIELD_RANK, history_share

_REMEMBERED_FRAMES = 4096


@dataclass(frozen=True)
class Spectrum:
    """The whole field's singular values after `frames` frames, with the noise's share taken out."""

    frames: int
    singular_values: np.ndarray  # at most 32
    noise_edge: float  # the largest that white noise of the raw frames' level would give

    @property
    def rank(self) -> int:
        return int(np.sum(self.singular_values > self.noise_edge))


class LiveField:
    """Knows the field's time courses only; its images are spread over the tiles."""

    def __init__(self, pixels: int) -> None:
        self.spectrum = Spectrum(0, np.zeros(0), 0.0)
        self.turn = np.zeros(
            (BLOCK + FIELD_RANK, FIELD_RANK), np.float32
        )  # from block and old courses to new
        self.courses = np.zeros((0, FIELD_RANK), np.float32)  # of unit length, over the latest frames
        self._pixels = pixels
        self._noise_energy = 0.0

    def absorb(self, products: np.ndarray, frames: int, noise_energy: float) -> None:
        """Take the tiles' Gram matrix of a block and the old courses, and a frame's noise energy."""
        values, vectors = np.linalg.eigh(products.astype(np.float64))
        values, turn = values[::-1][:FIELD_RANK], vectors[:, ::-1][:, :FIELD_RANK]
        turn = turn * np.where(np.diag(turn[BLOCK:]) < 0, -1, 1)  # no sign flips from block to block
        self.turn = np.ascontiguousarray(turn, np.float32)

        before = self.spectrum.frames
        share, new = history_share(before, frames), self.turn[:frames]
        old = self.courses[frames - _REMEMBERED_FRAMES :] @ self.turn[BLOCK:] - share * new.sum(axis=0) / max(
            before, 1
        )
        self.courses = np.vstack([old, new - (1 - share) * new.mean(axis=0)], dtype=np.float32)

        self._noise_energy += noise_energy * frames
        after = before + frames
        edge = np.sqrt(self._noise_energy / after / self._pixels) * (np.sqrt(self._pixels) + np.sqrt(after))
        self.spectrum = Spectrum(after, np.sqrt(values[values > max(1e-6 * values[0], 0)]), float(edge))

    def flip_first(self) -> None:
        """Change the first component's sign."""
        self.turn[:, 0] *= -1
        self.courses[:, 0] *= -1
