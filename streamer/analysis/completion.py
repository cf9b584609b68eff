"""Predicts a missing movie from one of another kind, through a shared basis (Woodhams 2017, section 2.4)."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.interpolate import Akima1DInterpolator

from streamer.analysis.prediction import Prediction
from streamer.analysis.spectra import times_of, usual_step_s
from streamer.analysis.synchronise import synchronise
from streamer.svd.movie import Movie

_MOST_COMPONENTS = 40
_LEAST_FRAMES = 64
_LEAST_EXPLAINED = 0.5
_DELAYS = (-0.5, 0, 0.5, 1, 2)  # in widths of a beat; contraction depends on the calcium just before
_WEIGHTS = (1.0, 0.3, 0.03)  # of the wanted half in the shared SVD, with both halves at equal variance


@dataclass(frozen=True)
class SharedBasis:
    """What a short pair of recordings has taught. The two kinds may differ in frame size and rate."""

    lag_s: float  # time t of the given kind goes with t + lag_s of the wanted kind
    rank: int
    delays_s: tuple[float, ...]  # how much earlier the given frames are that go into one prediction
    held_out_frames: int
    held_out_explained: float  # share of the wanted movie's denoised variance about each pixel's mean
    held_out_rms: float  # the error, in counts
    given_mean: np.ndarray
    given_images: np.ndarray  # (j, h, w)
    wanted_mean: np.ndarray
    wanted_noise: np.ndarray
    wanted_images: np.ndarray  # (k, H, W)
    transfer: np.ndarray  # (delays × j, k), from the weights of one set of images to those of the other

    def predict(self, movie: Movie, *, fps: float | None = None) -> Prediction:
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
        times_s = times_of(movie, fps)
        weights = _delayed(weights, times_s, times_s, self.delays_s)
        coefficients = ((weights - weights.mean(axis=0)) @ self.transfer).astype(np.float32)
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
    b, beat_s = theirs.coefficients[paired].astype(float), _width_s(ours.coefficients[:, 0], given_s)
    choices = {
        delays_s: _delayed(ours.coefficients, given_s, wanted_s[paired] - lag_s, delays_s)
        for delays_s in ((0.0,), tuple(beat_s * delay for delay in _DELAYS))
    }
    half, most = len(b) // 2, 3 * len(b) // 4
    errors = {}
    for (delays_s, a), weight in product(choices.items(), _WEIGHTS):
        ranks = np.unique(np.geomspace(1, min(a.shape[1], half // 2), 12).round().astype(int)).tolist()
        for rank, error in zip(ranks, _errors(a[:most], b[:most], half, ranks, weight), strict=True):
            errors[rank, weight, delays_s] = error
    # Of the fits that are about as good, the simplest holds up best on another recording.
    enough = min(errors.values()) + 0.005 * np.sum(b[half:most] ** 2)
    rank, weight, delays_s = min(choice for choice, error in errors.items() if error <= enough)
    a = choices[delays_s]
    (error,) = _errors(a, b, most, [rank], weight)
    explained = float(1 - error / max(np.sum((b[most:] - b[most:].mean(axis=0)) ** 2), 1e-30))
    if explained < _LEAST_EXPLAINED:
        raise ValueError(
            f"the pair is not related: the prediction explains {max(explained, 0):.0%} of held-out frames, "
            f"and {_LEAST_EXPLAINED:.0%} is needed; both must show the same beats, four or more"
        )
    return SharedBasis(
        lag_s=lag_s,
        rank=rank,
        delays_s=delays_s,
        held_out_frames=len(a) - most,
        held_out_explained=explained,
        held_out_rms=float(np.sqrt(error / (len(a) - most) / wanted.mean.size)),
        given_mean=given.mean,
        given_images=given.combine(ours.weights),
        wanted_mean=wanted.mean,
        wanted_noise=wanted.noise,
        wanted_images=wanted.combine(theirs.weights),
        transfer=transfer_matrices(a, b, [rank], weight)[0],
    )


def _width_s(trace: np.ndarray, times_s: np.ndarray) -> float:
    """Return the lag at which a centred trace's autocorrelation has fallen to a half."""
    likeness = np.fft.irfft(abs(np.fft.rfft(trace, 2 * len(trace))) ** 2)
    return int(np.argmax(likeness < likeness[0] / 2)) * usual_step_s(times_s)


def _delayed(
    values: np.ndarray, times_s: np.ndarray, at_s: np.ndarray, delays_s: tuple[float, ...]
) -> np.ndarray:
    """Return `values` (T, j) at each delay before the times `at_s`, side by side; the ends are held."""
    between = Akima1DInterpolator(times_s, values)
    return np.hstack([between(np.clip(at_s - delay_s, times_s[0], times_s[-1])) for delay_s in delays_s])


def _paired(given_s: np.ndarray, wanted_s: np.ndarray) -> np.ndarray:
    """Return the wanted frames that lie between two successive given frames."""
    if len(given_s) < 2:
        return np.zeros(0, int)
    inside = np.flatnonzero((wanted_s >= given_s[0]) & (wanted_s <= given_s[-1]))
    steps = np.diff(given_s)
    before = np.maximum(np.searchsorted(given_s, wanted_s[inside]) - 1, 0)
    return inside[steps[before] < 1.5 * np.median(steps)]


def transfer_matrices(
    a: np.ndarray, b: np.ndarray, ranks: list[int], weight: float = 1.0
) -> list[np.ndarray]:
    """Return, for each rank, the (j, k) map from centred rows of `a` (n, j) to those of `b` (n, k).

    The shared basis is the SVD of both side by side. Its `a` half is not orthonormal by itself, so
    the least-squares fit is its pseudoinverse, not the transpose of the thesis' equation 8.
    """
    a, b = a - a.mean(axis=0), b - b.mean(axis=0)
    scale = weight * (np.linalg.norm(a) or 1) / (np.linalg.norm(b) or 1)
    joined = np.hstack([a, scale * b])
    top, bottom = np.split(np.linalg.eigh(joined.T @ joined)[1][:, ::-1], [a.shape[1]])
    return [(bottom[:, :rank] @ np.linalg.pinv(top[:, :rank])).T / scale for rank in ranks]


def _errors(a: np.ndarray, b: np.ndarray, seen: int, ranks: list[int], weight: float) -> list[float]:
    """Fit the first `seen` rows at each rank, and return the squared error on the others."""
    new_a, new_b = a[seen:] - a[:seen].mean(axis=0), b[seen:] - b[:seen].mean(axis=0)
    return [
        float(np.sum((new_a @ m - new_b) ** 2)) for m in transfer_matrices(a[:seen], b[:seen], ranks, weight)
    ]
