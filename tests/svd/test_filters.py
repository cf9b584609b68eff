import numba
import numpy as np

from streamer.svd.grid import axis, to_cosines
from streamer.svd.kernels.filters import shrink_local


def test_the_tissue_around_a_bright_cell_is_not_cut_away_for_one_cancelled_cosine():
    y, x = np.indices((64, 64))
    truth = to_cosines(np.float32(3 * np.cos(x / 6) + 40 * np.exp(-((y - 20) ** 2 + (x - 30) ** 2) / 18)))
    noisy = truth + np.random.default_rng(0).standard_normal(truth.shape, np.float32)
    cancelled = np.unravel_index(np.abs(np.abs(truth) - 1).argmin(), truth.shape)
    noisy[cancelled] = 0.008
    side = axis(64, 0, 64)
    kept = numba.njit(shrink_local)(noisy, truth, np.ones_like(truth), 1.0, side, side)
    assert np.mean((kept - truth) ** 2) < 0.2
