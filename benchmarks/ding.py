"""Repeat the simulations of Ding et al. (2008) on `fit_noise`:  python -m benchmarks.ding [--seeds 100]"""

import argparse

import numpy as np
from scipy import fft, ndimage

from eigenbeat import fit_noise

KINDS = ("white", "correlated", "varying")
RANK = 20


def series(repeats: int, shape: tuple[int, int]) -> tuple[np.ndarray, float]:
    """Return 20 frames, repeated, and their covariance's smallest eigenvalue, over the paper's range."""
    rng = np.random.default_rng(0)
    images = ndimage.gaussian_filter(rng.standard_normal((RANK, *shape)), (0, 2, 2)).reshape(RANK, -1)
    images = np.linalg.qr(images.T)[0].T * np.sqrt(images.shape[1] * np.geomspace(2.65e5, 72, RANK))[:, None]
    cycle = np.linalg.qr(rng.standard_normal((RANK, RANK)))[0] @ images
    return np.tile(cycle.reshape(RANK, *shape), (repeats, 1, 1)), 72.0


def noise(kind: str, shape: tuple[int, ...], seed: int) -> tuple[np.ndarray, float]:
    """Return noise of unit variance, and its true number of independent pixels."""
    rng = np.random.default_rng(seed)
    white, pixels = rng.standard_normal(shape, np.float32), shape[1] * shape[2]
    if kind == "correlated":  # a quarter of the spectrum is kept
        return 2 * fft.idctn(
            white[:, : shape[1] // 2, : shape[2] // 2], s=shape[1:], axes=(1, 2), norm="ortho"
        ), pixels / 4
    if kind == "varying":
        template = rng.random(shape[1:])
        return white * template / np.sqrt(np.mean(template**2)), np.sum(template**2) ** 2 / np.sum(
            template**4
        )
    return white, pixels


def critical_variance(repeats: int, shape: tuple[int, int], seed: int) -> float:
    """Return the white noise's variance, over the smallest eigenvalue, at which that mode is lost."""
    frames, smallest = series(repeats, shape)
    white = noise("white", frames.shape, seed)[0]
    low, high = 1.0, 4096.0
    for _ in range(9):
        middle = np.sqrt(low * high)
        found = fit_noise(frames + white * np.sqrt(middle * smallest), centre=False).rank >= RANK
        low, high = (middle, high) if found else (low, middle)
    return float(np.sqrt(low * high))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    seeds = range(parser.parse_args().seeds)
    frames, smallest = series(4, (256, 208))
    for kind in KINDS:
        rows = []
        for seed in seeds:
            added, pixels = noise(kind, frames.shape, seed)
            fit = fit_noise(frames + added * np.sqrt(10 * smallest), centre=False)
            rows.append(
                (fit.rank == RANK, fit.variance / (10 * smallest) - 1, fit.effective_pixels / pixels - 1)
            )
        right, variance, count = np.mean(rows, axis=0)
        print(
            f"{kind:10} rank 20 in {right:.0%}, variance {variance:+.2%}, effective pixels {count:+.1%}",
            flush=True,
        )
    shape = (64, 52)  # the law is in pixels over frames, so small frames do
    for repeats in (2, 4, 8):
        critical = np.mean([critical_variance(repeats, shape, seed) for seed in seeds])
        print(f"β = {repeats}: c = {critical**2 / (shape[0] * shape[1] / RANK * repeats):.2f}", flush=True)


if __name__ == "__main__":
    main()
