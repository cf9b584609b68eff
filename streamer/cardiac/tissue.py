"""Which pixels are tissue, which are clipped, and which keep a rhythm of their own."""

from functools import lru_cache

import numpy as np

from streamer.svd.segment import Segment

_FAINTEST_TISSUE = 0.2  # of the signal-to-noise ratio of the best


def variance(courses: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Return each pixel's mean square of `courses @ images`, for (n, k) and (k, ...)."""
    flat = images.reshape(len(images), int(np.prod(images.shape[1:])))
    gram = (courses.T @ courses / max(len(courses), 1)).astype(np.float32)
    return np.maximum(((gram @ flat) * flat).sum(0), 0).reshape(images.shape[1:])


def undrifted(courses: np.ndarray, most: int | None = None) -> np.ndarray:
    """Return (n, k) time courses less a cubic, which takes out bleaching; at most `most` frames of them."""
    frames, trends = _trends(len(courses), min(most or len(courses), len(courses)))
    courses = courses[frames]
    return courses - trends @ (trends.T @ courses)


@lru_cache(8)
def _trends(length: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    # At random, since evenly spaced frames could all fall between the beats.
    frames = np.sort(np.random.default_rng(0).choice(length, count, replace=False))
    return frames, np.linalg.qr(np.vander(2 * frames / length - 1, 4))[0].astype(np.float32)


def is_tissue(signal: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return where `signal` over `noise` is a fair share of the best. A few hot pixels do not set the bar."""
    usual = np.median(noise[noise > 0]) if (noise > 0).any() else 1.0
    ratio = signal / np.maximum(noise, 0.3 * usual)
    ordered = np.sort(ratio, axis=None)
    best = ordered[-1 - len(ordered) // 500]
    strong = ordered[ordered > _FAINTEST_TISSUE * best]
    return ratio > (_FAINTEST_TISSUE * np.quantile(strong, 0.9) if len(strong) else 0)


def fold(courses: np.ndarray, places: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Return (3, ...) variances of the beats at `places` (n, P): all, and changes one and two beats on."""
    beats = courses[np.clip(np.rint(places).astype(int), 0, len(courses) - 1)]
    beats -= beats.mean(1, keepdims=True)
    parts = beats, *((beats[lag:] - beats[:-lag]) * np.float32(0.5**0.5) for lag in (1, 2))
    return np.array([variance(part.reshape(-1, courses.shape[1]), images) for part in parts])


def is_out_of_step(total: np.ndarray, successive: np.ndarray, alternate: np.ndarray) -> np.ndarray:
    """Take the variances from `fold`. Alternans repeats every other beat; a cell at half the rate nearly."""
    return (alternate > 0.4 * total) | ((successive > 0.7 * total) & (alternate > 0.08 * total))


def clipped(segment: Segment, saturation: float | None) -> np.ndarray:
    """Return the (H, W) pixels that reached the camera's limit.

    A 12-bit camera in a 16-bit file clips below the stated limit, just under a power of two.
    """
    top, shape = float(segment.top[0]), (segment.height, segment.width)
    full_scale = top >= 255 and top + 1 >= 0.999 * 2 ** np.ceil(np.log2(top + 1))
    if full_scale or (saturation is not None and top >= saturation):
        return np.unpackbits(segment.at_top, count=shape[0] * shape[1]).reshape(shape).view(bool)
    return np.zeros(shape, bool)
