"""The wave: when it reaches each pixel, and how fast it travels."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from streamer.cardiac.timeline import median

_RADII = (2, 3, 4, 6, 9, 14, 20, 30)
_WANTED, _LEAST = 9.0, 3.0  # gradient over its standard error: in the usual window, and in each
_SETTLED = 0.06  # the usual change of the gradient from one window to the next


def blurred(values: np.ndarray, blur: float) -> np.ndarray:
    """Return an (h, w) map smoothed over a square of sd `blur`; NaN stays NaN and does not spread."""
    known, side = np.isfinite(values), 2 * round(1.7 * blur) + 1
    sums, counts = (ndimage.uniform_filter(a, side, float) for a in (np.nan_to_num(values), known * 1.0))
    return np.where(known, sums / np.maximum(counts, 1e-9), np.nan)


def activation_map(steepest: np.ndarray, half_rise: np.ndarray, rise: float) -> np.ndarray:
    """Return the (h, w) times of steepest rise, from each pixel's own and its half-way crossing.

    A steepest point is drawn towards the frame times, which stripes a velocity map, and a crossing is
    not. So the crossing gives the fine detail, and the gap between the two is taken from the surroundings.
    Motion disturbs a crossing more, and then the steepest points serve as they are.
    """
    gap = steepest - half_rise
    gap[np.abs(gap - median(gap.ravel())) > rise / 2] = np.nan
    times = half_rise + blurred(gap, max(gap.shape) / 12)
    stray, plain = _stray(times), _stray(steepest)
    if np.mean(stray > rise / 20) > np.mean(plain > rise / 20) + 0.05 or np.isnan(times).all():
        times, stray = steepest, plain
    # A pixel far from its neighbours' time has locked on to motion or noise.
    return np.where(stray > max(rise / 2, 10 * median(stray.ravel())), np.nan, times)


def _stray(times: np.ndarray) -> np.ndarray:
    around = sliding_window_view(np.pad(times, 3, constant_values=np.nan), (7, 7))[..., ::2, ::2]
    return np.abs(times - median(around.reshape(*times.shape, -1)))


def conduction(activation_s: np.ndarray, noise_s: float) -> tuple[np.ndarray, int]:
    """Return the (2, h, w) velocity along x and y in pixels a second, and the radius of the fit.

    Bayly et al. (1998): a surface T(x, y) is fitted around each pixel, and v = ∇T / |∇T|². The surface
    is a plane, which in a full window has the gradient of their quadratic. The window is the smallest
    that resolves the usual gradient, given each pixel's timing error `noise_s`, and beyond which it steadies
    no more. The velocity is NaN where the gradient is lost in that error, or no plane fits, as at a block.
    """
    known = np.isfinite(activation_s)
    if not known.any():
        return np.full((2, *known.shape), np.nan), 0
    times = np.where(known, activation_s - np.nanmean(activation_s), 0).astype(float)
    narrower, before = np.full((2, *known.shape), np.nan), np.inf
    for radius in [r for r in _RADII if 4 * r <= max(known.shape)] or _RADII[:1]:
        gradient, leverage, misfit = _planes(times, known, radius)
        with np.errstate(divide="ignore", invalid="ignore"):
            slope = np.hypot(*gradient)
            clarity = slope / (np.maximum(misfit, noise_s) * leverage)
            fits = known & (misfit < np.maximum(0.6 * radius * slope, 2 * noise_s)) & (clarity > _LEAST)
            velocity = np.where(fits, gradient / slope**2, np.nan)
            resolved = np.mean(slope[known] / (noise_s * leverage[known]) > _WANTED) >= 0.5
            change = float(median((np.hypot(*(gradient - narrower)) / slope)[known]))
        # Denoising leaves errors that neighbours share, and only a wider window shows them.
        if resolved and (change < _SETTLED or change > 0.85 * before):
            break
        narrower, before = gradient, change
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
