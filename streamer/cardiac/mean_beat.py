"""The aligned mean beat of every pixel, and how its beats differ, from one pass over the factors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from streamer.cardiac.results import Beat
from streamer.cardiac.timeline import Timeline, cubic_taps, median
from streamer.cardiac.tissue import fold, undrifted, variance
from streamer.svd.grid import summing
from streamer.svd.movie import Movie

_MOST_STEPS = 1024


@dataclass(frozen=True)
class Alignment:
    """Which frames make up the mean beat. Lengths are in samples of `timeline`."""

    timeline: Timeline
    activation: np.ndarray  # (n,)
    odd: np.ndarray  # (n,) by beat number
    offsets: np.ndarray  # (m,) from activation, `step` apart
    step: int
    reach: float  # how far from the field's activation a pixel's own may lie
    cycle: float  # until the next upstroke can begin

    @classmethod
    def of(cls, timeline: Timeline, chosen: Sequence[Beat], every: Sequence[Beat]) -> "Alignment":
        """Align `chosen` beats. Their neighbours among `every` bound them."""

        def usual(name: str) -> float:
            return float(median(np.array([getattr(beat, name) for beat in chosen]))) / 1000 / timeline.step_s

        at = timeline.samples(np.array([beat.activation_s for beat in chosen]))
        odd = np.array([beat.number % 2 == 1 for beat in chosen])
        following = {beat.number - 1: beat.cycle_length_ms / 1000 / timeline.step_s for beat in every}
        after = np.array([following.get(beat.number, np.nan) for beat in chosen])
        cycle = np.nanquantile(after, 0.1) if np.isfinite(after).any() else usual("cycle_length_ms")
        cycle = float(np.fmin(np.fmin(cycle, 4 * usual("catd80_ms") + 6), len(timeline)))
        reach = float(np.fmin(cycle, usual("cycle_length_ms"))) / 2
        if (room := at + cycle <= timeline.unbroken(at)[1]).sum() >= 3:
            at, odd = at[room], odd[room]
        if len(at) > 3 and odd[0] != odd[-1]:  # so that bleaching weighs the same on odd and even beats
            at, odd = at[:-1], odd[:-1]
        before = math.ceil(reach + np.fmin(3 * usual("rise_ms"), 0.4 * cycle) + 2)
        step = math.ceil((before + reach + cycle) / _MOST_STEPS)
        return cls(timeline, at, odd, np.arange(-before, reach + cycle + 2, step), step, reach, cycle)

    @property
    def window(self) -> np.ndarray:
        """The mean beat's one window for `measure_transients`."""
        first, last = (np.array([-self.reach, self.reach]) - self.offsets[0]) / self.step
        return np.array([[0, first, last, len(self.offsets) - 1, self.cycle / self.step]])

    def weights(self, frames: int) -> sparse.csc_array:
        """Return (halves * m, frames) weights: the mean of the odd beats, then of the even, less drift."""
        at, timeline = self.activation, self.timeline
        drift = sparse.csr_array((1, frames))
        last = np.flatnonzero(self.odd == self.odd[0])[-1]
        if last:
            rest = np.linspace(-1, -0.5, 8) * self.reach
            early, late = (self._averaging(at[[i]], rest, frames).mean(0) for i in (0, last))
            elapsed = np.ptp(timeline.seconds(at[[0, last]])) / timeline.step_s
            drift = sparse.csr_array((late - early)[None] / elapsed)
        ramp = sparse.csr_array(self.offsets[:, None]) @ drift
        halves = [half for half in (at[self.odd], at[~self.odd]) if len(half)]
        return sparse.vstack(
            [self._averaging(half, self.offsets, frames) - ramp for half in halves], "csc", "f4"
        )

    def _averaging(self, at: np.ndarray, offsets: np.ndarray, frames: int) -> sparse.csr_array:
        first, last = self.timeline.unbroken(at)
        within = offsets[:, None, None] + np.arange(self.step)[:, None] - (self.step - 1) / 2
        places = self.frames(np.clip(at + within, first, last))
        columns, weights = map(np.array, zip(*cubic_taps(places, frames), strict=True))
        rows = np.broadcast_to(np.arange(len(offsets))[:, None, None], columns.shape)
        entries = weights.ravel() / (len(at) * self.step), (rows.ravel(), columns.ravel())
        return sparse.csr_array(entries, shape=(len(offsets), frames))

    def frames(self, places: np.ndarray) -> np.ndarray:
        return np.interp(places, np.arange(len(self.timeline)), self.timeline.frames)


@dataclass(frozen=True)
class Survey:
    """Images are (h, w), averaged over squares of `bin` pixels."""

    bin: int
    halves: np.ndarray  # (0 to 2, m, h, w) the mean of the odd beats and of the even
    activity: np.ndarray  # RMS about the drift
    variances: np.ndarray  # (3, h, w) from `tissue.fold`; zero without enough beats


def bin_for(shape: tuple[int, ...], most_pixels: float) -> int:
    """Return the least power of two that leaves at most `most_pixels`."""
    return int(2 ** math.ceil(math.log2(max(shape[-2] * shape[-1] / most_pixels, 1)) / 2))


def binned(images: np.ndarray, side: int, corner: tuple[int, int] = (0, 0)) -> np.ndarray:
    """Return (..., H, W) images averaged over the frame's squares. They begin at `corner` of the frame."""
    if side == 1:
        return images
    down, across = (
        _squares(n, side, start % side) for n, start in zip(images.shape[-2:], corner, strict=True)
    )
    return (down / down.sum(1, keepdims=True)) @ images @ (across / across.sum(1, keepdims=True)).T


def _squares(length: int, side: int, start: int) -> np.ndarray:
    """Return the (squares, length) matrix that is 1 where a pixel lies in a square."""
    return summing(start, start + length, side).T


def enlarged(image: np.ndarray, side: int, shape: tuple[int, ...]) -> np.ndarray:
    """Return a binned (h, w) image at the `shape` it had before."""
    return image.repeat(side, 0).repeat(side, 1)[: shape[0], : shape[1]]


def survey(
    movie: Movie, frames: slice, aligned: Alignment | None, beats: np.ndarray, most_samples: int
) -> Survey:
    """Average the `aligned` beats. `beats` (n, P) are the frames of consecutive beats, to be compared."""
    steps = len(aligned.offsets) if aligned else 128
    side = bin_for(movie.shape, most_samples / steps)
    shape = -(-movie.shape[1] // side), -(-movie.shape[2] // side)
    weights = aligned.weights(len(movie)) if aligned else sparse.csc_array((0, len(movie)), dtype="f4")
    sums, variances = np.zeros((weights.shape[0], *shape), "f4"), np.zeros((3, *shape), "f4")
    activity = np.zeros(shape, "f4")
    span, count = None, 0
    areas = np.outer(*(_squares(length, side, 0).sum(1) for length in movie.shape[1:]))
    for patch in movie.patches(frames):
        if patch.frames != span:
            span, count = patch.frames, count + len(patch.coefficients)
            part = weights[:, span].tocsr()
            own = beats[(beats[:, 0] >= span.start) & (beats[:, -1] < span.stop)] - span.start
        box = tuple(slice(s.start // side, -(-s.stop // side)) for s in (patch.rows, patch.cols))
        images = binned(
            np.concatenate([patch.mean[None], patch.images]), side, (patch.rows.start, patch.cols.start)
        )
        # A square may lie across tiles, and each gives its share.
        rows, cols = (
            _squares(s.stop - s.start, side, s.start % side).sum(1) for s in (patch.rows, patch.cols)
        )
        share = np.outer(rows, cols) / areas[box]
        courses = np.hstack([np.ones((len(patch.coefficients), 1), "f4"), patch.coefficients])
        if part.nnz:
            sums[:, *box] += np.tensordot(part @ courses, share * images, 1)
        activity[box] += share * len(courses) * variance(undrifted(patch.coefficients, 1024), images[1:])
        if len(own) >= 3:
            variances[:, *box] += share * len(own) * fold(courses, own, images)
    return Survey(side, sums.reshape(-1, steps, *shape), np.sqrt(activity / max(count, 1)), variances)
