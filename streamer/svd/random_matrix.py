"""Rank and noise from the Marchenko–Pastur law (Ding, Chung, Huang and Simonetti 2008)."""

from dataclasses import dataclass

import numpy as np

_LEAST_NOISE_MODES = 8
_PIXEL_FACTORS = np.geomspace(0.6, 1.6, 81)  # tried around the count that the eigenvalues' spread suggests


@dataclass(frozen=True)
class NoiseFit:
    """The split of a window's spectrum into signal and noise."""

    rank: int
    variance: float  # of the noise in one pixel
    effective_pixels: float  # fewer than the frame's if its noise is correlated or uneven
    distance: float  # Cramér–von Mises, between the noise's eigenvalues and the law
    eigenvalues: np.ndarray  # of the frames' covariance, the largest first

    @property
    def edge(self) -> float:
        """The largest eigenvalue of noise alone."""
        return self.variance * (1 + np.sqrt((len(self.eigenvalues) - self.rank) / self.effective_pixels)) ** 2


def marchenko_pastur_cdf(eigenvalues: np.ndarray, ratio: np.ndarray | float) -> np.ndarray:
    """Return the law's distribution function for unit variance and `ratio` = frames / pixels, below 1."""
    root = np.sqrt(ratio)
    # With λ = 1 + ratio − 2√ratio·cos θ, the density integrates in closed form.
    angle = np.arccos(np.clip((1 + ratio - eigenvalues) / (2 * root), -1, 1))
    turned = np.arctan2(root * np.sin(angle), 1 - root * np.cos(angle))
    return (angle + np.sin(angle) / root - (1 - ratio) / ratio * turned) / np.pi


def fit_noise(frames: np.ndarray, *, centre: bool = True) -> NoiseFit:
    """Fit the law, over rank and effective pixel count, to a window of raw frames (n, H, W).

    It needs the full spectrum, which a truncated SVD does not give, and more pixels than frames.
    """
    frames = np.asarray(frames)
    if frames.ndim != 3 or not 2 * _LEAST_NOISE_MODES <= len(frames) < frames[0].size:
        raise ValueError(
            f"the window is {frames.shape}; give (n, H, W) with n of 16 or more, and more pixels than n"
        )
    flat = frames.reshape(len(frames), -1)
    products = np.zeros((len(flat), len(flat)))
    for piece in np.array_split(flat, -(-flat.size // 2**22), axis=1):
        piece = piece - piece.mean(axis=0, dtype=float) if centre else piece.astype(float)
        products += piece @ piece.T
    if not np.isfinite(products).all():
        raise ValueError("the frames hold NaN or infinity; replace those pixels")
    values = np.maximum(
        np.linalg.eigvalsh(products / flat.shape[1])[int(centre) :], 0
    )  # centring empties one

    fits = []
    for rank in range(len(values) - _LEAST_NOISE_MODES + 1):
        noise = values[: len(values) - rank]
        if noise[-1] <= 1e-13 * values[-1]:
            return NoiseFit(rank, 0.0, flat.shape[1], 0.0, values[::-1])
        scaled, count = noise / noise.mean(), len(noise)
        ratios = np.clip(scaled.var() / _PIXEL_FACTORS, 1e-12, 0.999)
        gaps = marchenko_pastur_cdf(scaled, ratios[:, None]) - (np.arange(count) + 0.5) / count
        distances = np.sum(gaps**2, axis=1) + 1 / (12 * count)
        ratio = ratios[distances.argmin()]
        fits.append(
            NoiseFit(rank, float(noise.mean()), float(count / ratio), float(distances.min()), values[::-1])
        )
        # Cutting noise off the top fits hardly worse: stop at the first rank that leaves no eigenvalue out.
        sway = np.sqrt(ratio) * (1 + np.sqrt(ratio)) ** (4 / 3) * count ** (-2 / 3)  # Tracy–Widom
        if scaled[-1] < (1 + np.sqrt(ratio)) ** 2 + 1.5 * sway and distances.min() < 0.1:
            return fits[-1]
    return min(fits, key=lambda fit: fit.distance)
