"""Responses to a repeated stimulus (Barriga, Ts'o, Pattichis and Soliz 2003), with a test of significance.

A response of 0.1% is too faint for any tile to keep, so this works on the undenoised coarse averages.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, optimize

from streamer.analysis.independent import separate
from streamer.analysis.spectra import Spectra, power_spectra, times_of
from streamer.analysis.trials import Trials, cut_trials
from streamer.svd.grid import COARSE
from streamer.svd.movie import Movie

_MOST_COMPONENTS = 20
_FLIPS = 1999


@dataclass(frozen=True)
class Component:
    """A part of the movie that is independent in time of the others, or the faint remainder."""

    image: np.ndarray  # (h, w) over the coarse bins; the value furthest from zero is +1
    average: np.ndarray  # (L,), its trial average less the baseline, as a share of the light at that bin
    following: float  # share of its variance that repeats from trial to trial
    p_value: float  # allows for every component, place and delay that was tried
    peak_hz: float
    sinusoidal: bool  # like a pulse, breathing or a lamp
    remainder: bool


@dataclass(frozen=True)
class Epochs:
    """Changes are shares of the mean light above the dark offset. h and w count 16×16 bins."""

    trials: Trials
    average: np.ndarray  # (L, h, w), the trial average less the baseline, with its artefacts
    components: list[Component]  # those that follow the stimulus best come first
    responds: bool
    p_value: float
    response_map: np.ndarray  # (H, W), the change at the peak of the response; NaN if there is none
    response: np.ndarray  # (L,), its time course at the map's strongest bin; NaN if there is none
    caution: str


def epochs(
    movie: Movie,
    onsets_s: Sequence[float] | np.ndarray,
    *,
    before_s: float | None = None,
    after_s: float | None = None,
    pairs: bool = False,
    alpha: float = 0.05,
    dark_offset: float | None = None,
    fps: float | None = None,
) -> Epochs:
    """Average the trials, and say whether and where anything follows the stimulus.

    A trial runs from `before_s` before an onset, its baseline, to `after_s` after it; by default a fifth
    and four fifths of the shortest interval. `pairs` first averages each two frames.
    """
    if not 1 / (_FLIPS + 1) < alpha < 1:
        raise ValueError(f"the significance level is {alpha}; it must be between {1 / (_FLIPS + 1)} and 1")
    frames_s = times_of(movie, fps)
    counts, edges = movie.coarse()
    trials = cut_trials(frames_s, edges, onsets_s, before_s=before_s, after_s=after_s, pairs=pairs)
    if len(trials.onsets_s) < (least := int(np.log2(2 / alpha)) + 1):
        raise ValueError(
            f"{len(trials.onsets_s)} whole trials lie within the recording, and a test at the "
            f"{alpha:g} level needs {least}; record more, or check the onsets (seconds from the first frame)"
        )
    if dark_offset is None:
        dark_offset = getattr(getattr(movie, "info", None), "dark_offset", None) or 0.0
    grid, mean = counts.shape[1:], counts.mean(axis=0, dtype=np.float64)
    noise = _noise_of_bins(movie.noise) / np.sqrt(np.median(np.diff(edges)))
    noise = np.maximum(noise, max(0.1 * np.median(noise), 1e-6 * abs(mean).max(), 1e-12))
    to_share = (noise / np.maximum(mean - dark_offset, noise)).ravel()
    values = trials.without_drift(((counts - mean) / noise).reshape(len(counts), -1).astype(np.float32))

    images, courses = _strong_components(values)
    rest = values - courses @ images
    spectra = power_spectra(np.column_stack([courses, rest[:, 0]]), trials.samples_s)
    at_stimulus_rate = abs(spectra.peak_hz - trials.rate_hz) < spectra.frequencies_hz[1]
    candidates = ~(spectra.sinusoidal & ~at_stimulus_rate)[:-1]
    p_values, window = _test(trials, courses, candidates, rest, grid)

    # The remainder is one more component: where it differs in the window that stood out most.
    contrast = window @ trials.cut(rest).mean(axis=0)
    contrast = _shrink(contrast, np.linalg.norm(window) / np.sqrt(trials.samples.size / len(window)), grid)
    weights = contrast / max(contrast @ contrast, 1e-30)
    images, courses = np.vstack([images, contrast]), np.column_stack([courses, rest @ weights])
    spectra = power_spectra(courses, trials.samples_s)
    components = _describe(trials, images * to_share, courses, p_values, spectra, grid)
    ranked = sorted(components, key=lambda c: (c.p_value > alpha, c.sinusoidal, c.p_value, -c.following))

    best, caution = ranked[0], ""
    response_map = np.full(movie.shape[1:], np.nan, np.float32)
    response = np.full(len(trials.offsets_s), np.nan)
    if responds := best.p_value <= alpha:
        shape = best.average / best.average[abs(best.average).argmax()]
        doubtful = np.flatnonzero([_is_artefact(one, best, alpha) for one in components[:-1]])
        change = _response(trials, values, shape, courses[:, doubtful], grid) * to_share
        response_map = _enlarge(change.reshape(grid), movie.shape[1:])
        response = shape * change[abs(change).argmax()]
        if best.sinusoidal:
            caution = "The response is a sinusoid at the stimulus rate, as a pulse in step with it would be."
    average = (trials.average(values) * to_share).reshape(-1, *grid).astype(np.float32)
    return Epochs(trials, average, ranked, responds, float(p_values.min()), response_map, response, caution)


def _noise_of_bins(noise: np.ndarray) -> np.ndarray:
    sums = np.stack([noise**2, np.ones_like(noise)])
    for axis in (1, 2):
        sums = np.add.reduceat(sums, np.arange(0, sums.shape[axis], COARSE), axis)
    return np.sqrt(sums[0]) / sums[1]


def _strong_components(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the images (k, bins) and independent courses (n, k) of all that stands above unit noise."""
    from sklearn.utils.extmath import randomized_svd

    courses, strengths, images = randomized_svd(values, min(_MOST_COMPONENTS, *values.shape), random_state=0)
    count = int(np.sum(strengths > 1.2 * np.sqrt(values.shape).sum()))
    images, courses = images[:count], (courses * strengths)[:, :count]
    return separate(images, courses, domain="temporal") if count else (images, courses)


def _windows(offsets_s: np.ndarray) -> np.ndarray:
    """Return (w, L) contrasts, each of one stretch after the onset against the rest of the trial."""
    first = int(np.sum(offsets_s < 0))
    length, spans = len(offsets_s) - first, set()
    for width in {max(1, round(length / parts)) for parts in (1, 2, 4, 8)}:
        spans |= {
            (start, start + width) for start in range(first, first + length - width + 1, -(-width // 2))
        }
    inside = np.array([[start <= i < stop for i in range(len(offsets_s))] for start, stop in sorted(spans)])
    return inside / inside.sum(axis=1, keepdims=True) - ~inside / (~inside).sum(axis=1, keepdims=True)


def _test(
    trials: Trials, courses: np.ndarray, candidates: np.ndarray, rest: np.ndarray, grid: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return p for each course and for the remainder, (k + 1,), and the remainder's best contrast, (L,).

    With no response, a trial's contrast is as likely to point down as up. So the largest t statistic over
    all windows, courses and bins is compared with the largest under random flips of the trials' signs.
    """
    smooth = ndimage.gaussian_filter(rest.reshape(-1, *grid), (0, 0.6, 0.6)).reshape(len(rest), -1)
    series = trials.cut(np.hstack([courses * candidates, smooth]).astype(np.float32))
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (_FLIPS + 1, len(series)))
    signs[0] = 1
    windows, observed, largest = _windows(trials.offsets_s), [], np.zeros(len(signs), np.float32)
    for window in windows.astype(np.float32):
        contrasts = window @ series
        flipped = abs(signs @ (contrasts / np.maximum(np.linalg.norm(contrasts, axis=0), 1e-20)))
        observed.append(flipped[0].copy())
        np.maximum(largest, flipped.max(axis=1), out=largest)
    of_courses, of_bins = np.split(np.array(observed), [courses.shape[1]], axis=1)
    statistics = np.append(of_courses.max(axis=0), of_bins.max())
    p_values = np.mean(largest[:, None] >= statistics * (1 - 1e-6), axis=0)
    return p_values, windows[of_bins.max(axis=1).argmax()]


def _describe(
    trials: Trials,
    images: np.ndarray,
    courses: np.ndarray,
    p_values: np.ndarray,
    spectra: Spectra,
    grid: tuple[int, ...],
) -> list[Component]:
    cut = trials.cut(courses)
    cut -= cut.mean(axis=1, keepdims=True)
    varying = cut.var(axis=0, ddof=1).mean(axis=0) / np.maximum(np.mean(cut**2, axis=(0, 1)), 1e-30)
    following = np.where(cut.any(axis=(0, 1)), np.clip(1 - varying, 0, 1), 0)
    extremes = images[np.arange(len(images)), abs(images).argmax(axis=1)]
    averages, sinusoidal = trials.average(courses) * extremes, spectra.sinusoidal
    return [
        Component(
            (image / (extremes[i] or 1)).reshape(grid).astype(np.float32),
            averages[:, i],
            float(following[i]),
            float(p_values[i]),
            float(spectra.peak_hz[i]),
            bool(sinusoidal[i]),
            remainder=i == len(images) - 1,
        )
        for i, image in enumerate(images)
    ]


def _is_artefact(component: Component, best: Component, alpha: float) -> bool:
    """An artefact can be significant too: by keeping step, or by holding a little of the response."""
    lesser = component.following < best.following / 2 or (component.sinusoidal and not best.sinusoidal)
    return lesser or component.p_value > alpha


def _response(
    trials: Trials, values: np.ndarray, shape: np.ndarray, artefacts: np.ndarray, grid: tuple[int, ...]
) -> np.ndarray:
    """Return how much of the time course `shape` (L,) each bin shows, beside the `artefacts` (n, k)."""
    shape, cut = shape - shape.mean(), trials.cut(artefacts)
    cut -= cut.mean(axis=1, keepdims=True)
    design = np.column_stack([np.tile(shape, len(cut)), cut.reshape(len(cut) * len(shape), -1)])
    fitted = np.linalg.pinv(design).astype(np.float32) @ trials.cut(values).reshape(len(design), -1)
    change, images = fitted[0], fitted[1:]
    error = 1 / np.linalg.norm(shape) / np.sqrt(trials.samples.size / len(shape))
    # Unmixing cannot tell what an artefact did in step with the stimulus by chance, so some of its image
    # is still in the map. The bins that do not respond tell how much; the trials' scatter sets a limit.
    leaks = shape @ cut / (shape @ shape)
    limit = 4 * leaks.std(axis=0, ddof=1) / np.sqrt(len(leaks)) + abs(leaks.mean(axis=0)) + 1e-9
    rest, trust = change, np.ones(len(change))
    for _ in range(15 if len(images) else 0):
        fit = optimize.lsq_linear((images * trust).T, change * trust, (-limit, limit), "bvls")
        rest = change - fit.x @ images
        trust = 1 / np.hypot(1, rest / (2 * error))
    return _shrink(rest, error, grid)


def _shrink(change: np.ndarray, error: float, grid: tuple[int, ...]) -> np.ndarray:
    """Fade each bin as far as it and its neighbours could be noise of standard deviation `error`."""
    energy = ndimage.gaussian_filter((change / error).reshape(grid) ** 2, 0.6).ravel()
    return change * energy**2 / (energy**2 + 5**2)


def _enlarge(coarse: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    fine = ndimage.zoom(coarse.astype(np.float32), COARSE, order=1, mode="nearest", grid_mode=True)
    return fine[: shape[0], : shape[1]]
