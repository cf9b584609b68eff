"""Predicts a missing movie from one of another kind, through a shared basis (Woodhams 2017, section 2.4)."""

from dataclasses import dataclass

import numpy as np

from streamer.analysis.prediction import Prediction
from streamer.analysis.spectra import times_of
from streamer.analysis.synchronise import synchronise
from streamer.svd.movie import Movie

_MOST_COMPONENTS = 40
_LEAST_FRAMES = 64
_LEAST_EXPLAINED = 0.5
_WEIGHTS = (1.0, 0.3, 0.03)  # of the wanted half in the shared SVD, with both halves at equal variance


@dataclass(frozen=True)
class SharedBasis:
    """What a short pair of recordings has taught. The two kinds may differ in frame size and rate."""

    lag_s: float  # time t of the given kind goes with t + lag_s of the wanted kind
    rank: int
    held_out_frames: int
    held_out_explained: float  # share of the wanted movie's denoised variance about each pixel's mean
    held_out_rms: float  # the error, in counts
    given_mean: np.ndarray
    given_images: np.ndarray  # (j, h, w)
    wanted_mean: np.ndarray
    wanted_noise: np.ndarray
    wanted_images: np.ndarray  # (k, H, W)
    transfer: np.ndarray  # (j, k), from the weights of one set of images to those of the other

    def predict(self, movie: Movie) -> Prediction:
        """Return the missing movie for a recording of the given kind, frame for frame."""
        if movie.shape[1:] != self.given_mean.shape:
            sizes = ("x".join(map(str, shape[::-1])) for shape in (movie.shape[1:], self.given_mean.shape))
            raise ValueError("the long recording is {} but the short one of its kind is {}".format(*sizes))
        if len(movie) < 2:
            raise ValueError(f"the long recording has {len(movie)} frames; it needs at least two")
        weights = movie.project(self.given_images).astype(float)
        weights -= weights.mean(axis=0)
        total = np.sum(movie.field(len(self.given_images)).singular_values ** 2)
        covered = float(min(np.sum(weights**2) / total, 1)) if total else 0.0
        if covered < _LEAST_EXPLAINED or _other_view(movie, self.given_mean):
            raise ValueError(
                "the long recording does not show the field and activity of the short one of its kind "
                f"({covered:.0%} of its variance is in the basis); record all three without moving the stage"
            )
        coefficients = (weights @ self.transfer).astype(np.float32)
        return Prediction(self.wanted_mean, self.wanted_images, coefficients, self.wanted_noise, covered)


def _other_view(movie: Movie, mean: np.ndarray) -> bool:
    """Whether two mean frames show different things. Frames without texture cannot tell."""
    ours, theirs = movie.mean - movie.mean.mean(), mean - mean.mean()
    textured = min(ours.std(), theirs.std()) > 0.5 * movie.noise.mean()
    return bool(textured and np.mean(ours * theirs) < 0.9 * ours.std() * theirs.std())


def shared_basis(
    given: Movie, wanted: Movie, *, lag_s: float | None = None, fps: tuple[float, float] | None = None
) -> SharedBasis:
    """Learn from a short pair. Without `lag_s` they are aligned by `synchronise`.

    The last quarter of the pair is held out to measure the error, and joins the fit only afterwards.
    """
    from scipy.interpolate import Akima1DInterpolator

    rates = fps or (None, None)
    given_s, wanted_s = (times_of(m, rate) for m, rate in zip((given, wanted), rates, strict=True))
    lag_s = synchronise(given, wanted, fps=fps).lag_s if lag_s is None else lag_s
    paired = _paired(given_s + lag_s, wanted_s)
    if len(paired) < _LEAST_FRAMES:
        raise ValueError(
            f"the pair has {len(paired)} frames in common at a lag of {lag_s:g} s; record at least "
            f"{_LEAST_FRAMES}, and four beats or more"
        )
    ours, theirs = given.field(_MOST_COMPONENTS), wanted.field(_MOST_COMPONENTS)
    if not ours.singular_values.any() or not theirs.singular_values.any():
        raise ValueError("one recording of the pair shows no activity, so there is nothing to learn")
    a = Akima1DInterpolator(given_s + lag_s, ours.coefficients)(wanted_s[paired])
    b = theirs.coefficients[paired].astype(float)

    half, most = len(a) // 2, 3 * len(a) // 4
    _, rank, weight = min(
        (np.sum((_forecast(a, b, half, rank, weight)[half:most] - b[half:most]) ** 2), rank, weight)
        for rank in np.unique(np.geomspace(1, a.shape[1], 12).round().astype(int)).tolist()
        for weight in _WEIGHTS
    )
    error = np.sum((_forecast(a, b, most, rank, weight) - b)[most:] ** 2)
    explained = float(1 - error / max(np.sum((b[most:] - b[most:].mean(axis=0)) ** 2), 1e-30))
    if explained < _LEAST_EXPLAINED:
        raise ValueError(
            f"the pair is not related: the prediction explains {max(explained, 0):.0%} of held-out frames, "
            f"and {_LEAST_EXPLAINED:.0%} is needed; both must show the same beats, four or more"
        )
    return SharedBasis(
        lag_s=lag_s,
        rank=rank,
        held_out_frames=len(a) - most,
        held_out_explained=explained,
        held_out_rms=float(np.sqrt(error / (len(a) - most) / wanted.mean.size)),
        given_mean=given.mean,
        given_images=given.combine(ours.weights),
        wanted_mean=wanted.mean,
        wanted_noise=wanted.noise,
        wanted_images=wanted.combine(theirs.weights),
        transfer=transfer_matrix(a, b, rank, weight),
    )


def _paired(given_s: np.ndarray, wanted_s: np.ndarray) -> np.ndarray:
    """Return the wanted frames that lie between two successive given frames."""
    if len(given_s) < 2:
        return np.zeros(0, int)
    inside = np.flatnonzero((wanted_s >= given_s[0]) & (wanted_s <= given_s[-1]))
    steps = np.diff(given_s)
    before = np.maximum(np.searchsorted(given_s, wanted_s[inside]) - 1, 0)
    return inside[steps[before] < 1.5 * np.median(steps)]


def transfer_matrix(a: np.ndarray, b: np.ndarray, rank: int, weight: float = 1.0) -> np.ndarray:
    """Return the (j, k) map from centred rows of `a` (n, j) to those of `b` (n, k).

    The shared basis is the SVD of both side by side. Its `a` half is not orthonormal by itself, so
    the least-squares fit is its pseudoinverse, not the transpose of the thesis' equation 8.
    """
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    scale = weight * (np.linalg.norm(a) or 1) / (np.linalg.norm(b) or 1)
    joined = np.hstack([a, scale * b])
    basis = np.linalg.eigh(joined.T @ joined)[1][:, ::-1][:, :rank]
    return np.linalg.lstsq(basis[: a.shape[1]], np.eye(a.shape[1]))[0].T @ basis[a.shape[1] :].T / scale


def _forecast(a: np.ndarray, b: np.ndarray, seen: int, rank: int, weight: float) -> np.ndarray:
    return (a - a[:seen].mean(axis=0)) @ transfer_matrix(a[:seen], b[:seen], rank, weight) + b[:seen].mean(
        axis=0
    )
