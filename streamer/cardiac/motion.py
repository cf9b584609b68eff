"""Tells a picture that moves from one that brightens."""

import numpy as np
from scipy import ndimage

_WINDOW = 11


def motion_share(rest: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Return the (h, w) share of the change from `rest` to (n, h, w) `frames` that local shifts explain.

    A small shift changes a picture by a multiple of its gradient, whatever the dye does.
    """
    if min(rest.shape) < 5:
        return np.zeros(rest.shape)

    def local(image: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter(image, _WINDOW, output=float)

    def covariance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return local(a * b) - local(a) * local(b)

    explained, total = np.zeros((2, *rest.shape))
    for frame in frames.astype(float):
        change, (gy, gx) = frame - rest, np.gradient((frame + rest) / 2)
        xx, yy, xy = covariance(gx, gx), covariance(gy, gy), covariance(gx, gy)
        xc, yc = covariance(gx, change), covariance(gy, change)
        determinant = np.maximum(xx * yy - xy**2, 1e-3 * (xx + yy) ** 2 + 1e-30)
        explained += (yy * xc**2 - 2 * xy * xc * yc + xx * yc**2) / determinant
        total += local(change**2)
    return explained / np.maximum(total, 1e-30)
