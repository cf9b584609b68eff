"""Single pixels that no image filter suits: a hot or dead one, or a signal one pixel wide."""

import numpy as np

from streamer.svd.kernels import kernel
from streamer.svd.kernels.products import dot

_MOST_PIXELS = 48
_SIGMAS = 6.5


@kernel
def split_lone_pixels(
    images: np.ndarray, image_noise: np.ndarray, pixel_noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Level such pixels in the images (k, h, w); return their flat positions (s,) and former values (s, k).

    `image_noise` (k,) is each image's noise variance, and `pixel_noise` (h, w) each pixel's over the mean.
    """
    count, height, width = images.shape
    positions, values = np.empty(_MOST_PIXELS, np.int32), np.empty((_MOST_PIXELS, count), np.float32)
    usual, found = np.empty(count), 0
    for _ in range(4):  # the highest bumps hide the lower ones
        before = found
        for k in range(count):
            bumps = _bumps(images[k]).ravel()
            usual[k] = dot(bumps, bumps) / len(bumps)
            limit = np.float32(_SIGMAS**2 * usual[k])
            for p in range(len(bumps)):
                if bumps[p] * bumps[p] > limit and found < _MOST_PIXELS:
                    y, x = divmod(p, width)
                    alone = bumps[p] ** 2 > _SIGMAS**2 * image_noise[k] * pixel_noise[y, x]
                    for near in (p - width, p - 1, p + 1, p + width):
                        alone &= not 0 <= near < len(bumps) or abs(bumps[near]) < 0.6 * abs(bumps[p])
                    for s in range(found):
                        alone &= positions[s] != p
                    if alone:
                        for j in range(count):
                            values[found, j] = images[j, y, x]
                        positions[found], found = p, found + 1
        levelled = False
        for s in range(found):
            y, x = divmod(positions[s], width)
            for k in range(count):
                around = neighbours = 0.0
                for dy, dx in ((-1, 0), (1, 0), (0, -1), (0, 1)):
                    if 0 <= y + dy < height and 0 <= x + dx < width:
                        around, neighbours = around + images[k, y + dy, x + dx], neighbours + 1
                if (images[k, y, x] - around / neighbours) ** 2 > 6 * usual[k]:
                    images[k, y, x], levelled = around / neighbours, True
        if found == before and not levelled:
            break
    return positions[:found], values[:found]


@kernel
def _bumps(image: np.ndarray) -> np.ndarray:
    """Return each pixel's height above the mean of its four neighbours."""
    height, width = image.shape
    bumps = np.empty((height, width), np.float32)
    quarter = np.float32(0.25)
    for y in range(height):
        above, line, below = image[max(y - 1, 0)], image[y], image[min(y + 1, height - 1)]
        for x in range(width - 2):
            bumps[y, x + 1] = line[x + 1] - quarter * (above[x + 1] + below[x + 1] + line[x] + line[x + 2])
        for x in (0, width - 1):
            bumps[y, x] = line[x] - quarter * (
                above[x] + below[x] + line[max(x - 1, 0)] + line[min(x + 1, width - 1)]
            )
    return bumps
