"""Still pictures of tissue: a smooth sheet, and a monolayer of cells."""

from dataclasses import dataclass

import numpy as np
from numba import njit

Shape = tuple[int, int]


def smooth_field(rng: np.random.Generator, shape: Shape, scale_px: float) -> np.ndarray:
    """Return an (H, W) Gaussian random field of unit variance with features `scale_px` wide."""

    def bumps(side: int) -> np.ndarray:
        offsets = np.arange(side)[:, None] / scale_px - np.arange(-2, side / scale_px + 2)
        weights = np.exp(-np.minimum(offsets**2, 30))
        return (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32)

    rows, cols = bumps(shape[0]), bumps(shape[1])
    return rows @ rng.standard_normal((rows.shape[1], cols.shape[1]), np.float32) @ cols.T


def offsets_from(shape: Shape, row: float, col: float) -> tuple[np.ndarray, np.ndarray]:
    """Return (H, 1) and (1, W) distances in pixels from a point given in fractions of the frame."""
    rows, cols = np.indices(shape, np.float32, sparse=True)
    return rows - np.float32(row * (shape[0] - 1)), cols - np.float32(col * (shape[1] - 1))


def distance_from(shape: Shape, row: float, col: float) -> np.ndarray:
    return np.hypot(*offsets_from(shape, row, col))


def illumination(shape: Shape) -> np.ndarray:
    return np.exp(-1.1 * (distance_from(shape, 0.48, 0.52) / max(shape)) ** 2)


def sheet_brightness(rng: np.random.Generator, shape: Shape) -> np.ndarray:
    """Return unevenly stained tissue whose cells are too small to see."""
    side = max(shape)
    stain = 0.12 * smooth_field(rng, shape, side / 8) + 0.06 * smooth_field(rng, shape, max(side / 80, 2))
    return illumination(shape) * np.exp(stain)


@dataclass(frozen=True)
class Monolayer:
    """Cells that tile the frame. Images are (H, W); `centres` and `silent` have one row a cell."""

    labels: np.ndarray
    centres: np.ndarray
    silent: np.ndarray  # fibroblasts
    brightness: np.ndarray
    cytoplasm: np.ndarray  # 1 where calcium rises in full, less in nuclei and between cells
    cell_px: float


def grow_monolayer(rng: np.random.Generator, shape: Shape) -> Monolayer:
    """Return elongated myocytes with nuclei, aligned in swirls around patches of fibroblasts."""
    cell_px = max(12.0, max(shape) / 26)
    grid = int(shape[0] / cell_px) + 1, int(shape[1] / cell_px) + 1
    centres = (np.moveaxis(np.indices(grid), 0, -1) + rng.uniform(0.08, 0.92, (*grid, 2))) * cell_px
    angles = rng.uniform(0, np.pi) + 0.7 * smooth_field(rng, grid, 6) + rng.normal(0, 0.2, grid)
    stretch = rng.uniform(1.2, 1.7, grid)
    axes = np.stack([np.sin(angles), np.cos(angles), stretch], axis=-1)
    wobble = np.stack([0.06 * cell_px * smooth_field(rng, shape, cell_px / 2.5) for _ in range(2)])
    labels, radius, margin, along = _nearest_cells(centres, axes, wobble, cell_px)

    patches = smooth_field(rng, grid, 2.5).ravel()
    silent = patches > np.quantile(patches, 0.88) if patches.size > 8 else np.zeros(patches.size, bool)
    inside = np.tanh(margin / 0.13)
    nucleus = 0.5 - 0.5 * np.tanh((radius - 0.15) / 0.03)
    body = inside * (0.62 + 0.6 * np.exp(-((radius / 0.45) ** 2)))
    grain = 0.07 * smooth_field(rng, shape, max(cell_px / 16, 1.5))
    if cell_px > 24:  # sarcomeres need a few pixels each
        grain += 0.06 * (1 - nucleus) * np.sin(along * np.float32(2 * np.pi * 7))
    stain = (np.exp(rng.normal(0, 0.2, silent.size)) * np.where(silent, 0.4, 1)).astype(np.float32)
    brightness = illumination(shape) * (0.2 + stain[labels] * (body + 0.45 * nucleus) * np.exp(grain))
    cytoplasm = (0.45 + 0.55 * inside) * (1 - 0.55 * nucleus)
    return Monolayer(labels, centres.reshape(-1, 2), silent, brightness, cytoplasm, cell_px)


@njit(cache=True, nogil=True)
def _nearest_cells(
    centres: np.ndarray, axes: np.ndarray, wobble: np.ndarray, cell_px: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each pixel: its cell and, in cell widths, its distance from the centre, border and waist."""
    height, width = wobble.shape[1:]
    labels = np.zeros((height, width), np.int32)
    radius = np.empty((height, width), np.float32)
    margin, along = np.empty_like(radius), np.empty_like(radius)
    for y in range(height):
        for x in range(width):
            best, second = 99.0, 99.0
            row, col = int(y / cell_px), int(x / cell_px)
            for i in range(max(row - 2, 0), min(row + 3, centres.shape[0])):
                for j in range(max(col - 2, 0), min(col + 3, centres.shape[1])):
                    dy = (y + wobble[0, y, x] - centres[i, j, 0]) * (1 / cell_px)
                    dx = (x + wobble[1, y, x] - centres[i, j, 1]) * (1 / cell_px)
                    long = dy * axes[i, j, 0] + dx * axes[i, j, 1]
                    short = dy * axes[i, j, 1] - dx * axes[i, j, 0]
                    squared = (long / axes[i, j, 2]) ** 2 + (short * axes[i, j, 2]) ** 2
                    second = min(second, max(best, squared))
                    if squared < best:
                        best = squared
                        labels[y, x], along[y, x] = i * centres.shape[1] + j, long
            radius[y, x], margin[y, x] = np.sqrt(best), np.sqrt(second) - np.sqrt(best)
    return labels, radius, margin, along
