"""Conduction velocity from an activation map."""

import numpy as np
from scipy import ndimage

_RADII = (2, 3, 4, 6, 9, 14, 20, 30)
_WANTED, _LEAST = 10.0, 3.0  # gradient over its standard error: in the usual window, and in each


def conduction(activation_s: np.ndarray, noise_s: float) -> tuple[np.ndarray, int]:
    """Return the (2, h, w) velocity along x and y in pixels a second, and the radius of the fit.

    Bayly et al. (1998): a surface T(x, y) is fitted around each pixel, and v = ∇T / |∇T|². The surface
    is a plane, which in a full window has the gradient of their quadratic. The window is the smallest
    that resolves the usual gradient, given each pixel's timing error `noise_s`. The velocity is NaN
    where the gradient is lost in that error, or no plane fits, as at a block or a collision.
    """
    known = np.isfinite(activation_s)
    if not known.any():
        return np.full((2, *known.shape), np.nan), 0
    times = np.where(known, activation_s - np.nanmean(activation_s), 0).astype(float)
    for radius in [r for r in _RADII if 4 * r <= max(known.shape)] or _RADII[:1]:
        gradient, leverage, misfit = _planes(times, known, radius)
        with np.errstate(divide="ignore", invalid="ignore"):
            slope = np.hypot(*gradient)
            clarity = slope / (np.maximum(misfit, noise_s) * leverage)
            fits = known & (misfit < np.maximum(0.6 * radius * slope, 2 * noise_s)) & (clarity > _LEAST)
            velocity = np.where(fits, gradient / slope**2, np.nan)
            if np.mean(slope[known] / (noise_s * leverage[known]) > _WANTED) >= 0.5:
                break
    return velocity, radius


def _planes(times: np.ndarray, known: np.ndarray, radius: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each window's gradient, its standard error for unit noise, and the RMS misfit."""
    offsets = np.arange(-radius, radius + 1.0)

    def moment(image: np.ndarray, x: int = 0, y: int = 0) -> np.ndarray:
        rows = ndimage.correlate1d(image, offsets**x, axis=1, mode="constant")
        return ndimage.correlate1d(rows, offsets**y, axis=0, mode="constant")

    weight = known.astype(float)
    n = moment(weight)
    n = np.where(n >= 0.25 * len(offsets) ** 2, n, np.nan)
    x, y, t = moment(weight, 1), moment(weight, 0, 1), moment(times)
    xx, yy, xy = (
        moment(weight, 2) - x * x / n,
        moment(weight, 0, 2) - y * y / n,
        moment(weight, 1, 1) - x * y / n,
    )
    xt, yt, tt = moment(times, 1) - x * t / n, moment(times, 0, 1) - y * t / n, moment(times**2) - t * t / n
    determinant = xx * yy - xy * xy
    determinant = np.where(determinant > 1e-6, determinant, np.nan)
    gradient = np.stack([yy * xt - xy * yt, xx * yt - xy * xt]) / determinant
    misfit = np.sqrt(np.maximum(tt - gradient[0] * xt - gradient[1] * yt, 0) / (n - 3))
    return gradient, np.sqrt((xx + yy) / (2 * determinant)), misfit
