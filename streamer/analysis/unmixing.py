"""Blind separation of mixed signals, by JADE or FastICA."""

import warnings
from typing import Literal

import numpy as np
from numba import njit

Method = Literal["jade", "fastica"]
MAX_JADE_SOURCES = 30
_MAX_SAMPLES = 2**17  # more do not sharpen the statistics enough to be worth their time
_MAX_SWEEPS = 60


def unmix(mixtures: np.ndarray, *, method: Method = "jade") -> np.ndarray:
    """Return the (k, k) matrix that turns `mixtures` (k, samples) into independent rows of variance 1."""
    count, samples = mixtures.shape
    if method not in ("jade", "fastica"):
        raise ValueError(f"the method is {method!r}; choose 'jade' or 'fastica'")
    if method == "jade" and count > MAX_JADE_SOURCES:
        raise ValueError(
            f"JADE separates at most {MAX_JADE_SOURCES} components, not {count}; ask for fewer, use the "
            "method 'fastica', or find cells by neighbourhood"
        )
    if samples > _MAX_SAMPLES:
        mixtures = _sample(mixtures)
    centred = mixtures - mixtures.mean(axis=1, keepdims=True, dtype=np.float64)
    # A mixture that is the same in every sample, such as an even change of light, has nothing to
    # separate. The floor leaves it alone, where whitening would blow up its rounding errors.
    variances, axes = np.linalg.eigh(centred @ centred.T / centred.shape[1])
    floor = max(1e-10 * float(np.mean(np.square(mixtures, dtype=np.float64))), 1e-300)
    matrix = axes.T / np.sqrt(np.maximum(variances, floor))[:, None]
    varied = variances > floor
    if varied.sum() > 1:
        white = (matrix[varied] @ centred).astype(np.float32)
        matrix[varied] = (_jade(white) if method == "jade" else _fastica(white)) @ matrix[varied]
    return matrix


def _sample(mixtures: np.ndarray) -> np.ndarray:
    """Draw at random, since a stride could fall in step with rows or beats."""
    chosen = np.random.default_rng(0).choice(mixtures.shape[1], _MAX_SAMPLES, replace=False)
    return mixtures[:, np.sort(chosen)]


def _fastica(white: np.ndarray) -> np.ndarray:
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        # Components that are only noise have no best rotation, so they never settle; the others do.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return FastICA(whiten=False, max_iter=100, random_state=0).fit(white.T).components_


def _jade(white: np.ndarray) -> np.ndarray:
    """Return the rotation that best diagonalises all fourth cumulants (Cardoso and Souloumiac 1993)."""
    count, samples = white.shape
    i, j = np.triu_indices(count)
    moments = np.zeros((len(i), len(i)))
    for chunk in np.array_split(white, -(-samples // 4096), axis=1):
        products = chunk[i] * chunk[j]
        moments += products @ products.T
    # For white data, cum(i, j, k, l) = E[ijkl] - δij δkl - δik δjl - δil δjk.
    same = i == j
    cumulants = moments / samples - np.outer(same, same) - np.diag(1.0 + same)
    matrices = np.empty((count, count, len(i)))
    matrices[i, j] = matrices[j, i] = cumulants * np.where(same, 1, np.sqrt(2))
    return _diagonalise(matrices, 0.1 / np.sqrt(samples))


@njit(cache=True, nogil=True, fastmath=True)
def _diagonalise(matrices: np.ndarray, least_angle: float) -> np.ndarray:
    """Jacobi sweeps over m symmetric matrices, (k, k, m), which are overwritten."""
    count = len(matrices)
    rotation = np.eye(count)
    for _ in range(_MAX_SWEEPS):
        turned = False
        for p in range(count):
            for q in range(p + 1, count):
                on, off = 0.0, 0.0
                for m in range(matrices.shape[2]):
                    gap, cross = matrices[p, p, m] - matrices[q, q, m], 2 * matrices[p, q, m]
                    on += gap * gap - cross * cross
                    off += 2 * gap * cross
                angle = np.arctan2(off, on) / 4
                if abs(angle) > least_angle:
                    turned, cosine, sine = True, np.cos(angle), np.sin(angle)
                    _turn(rotation[p], rotation[q], cosine, sine)
                    for r in range(count):
                        _turn(matrices[p, r], matrices[q, r], cosine, sine)
                    for r in range(count):
                        _turn(matrices[r, p], matrices[r, q], cosine, sine)
        if not turned:
            break
    return rotation


@njit(inline="always")
def _turn(first: np.ndarray, second: np.ndarray, cosine: float, sine: float) -> None:
    for n in range(len(first)):
        first[n], second[n] = cosine * first[n] + sine * second[n], cosine * second[n] - sine * first[n]
