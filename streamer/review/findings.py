"""What holds for a whole recording, in the form in which a viewer is sent it. Each takes a while."""

from dataclasses import dataclass

import numpy as np

from streamer.live import components, images, traces
from streamer.live.state import Component, Outline, Spectrum
from streamer.recording.contents import SPECTRUM_LENGTH
from streamer.recording.reader import Recording
from streamer.svd.field import FieldSVD

HISTORY_ROWS = 400


@dataclass(frozen=True)
class Overview:
    """The leading whole-field components."""

    field: FieldSVD
    spectrum: Spectrum

    @property
    def trace(self) -> np.ndarray:
        return self.field.coefficients[:, 0]


def overview(recording: Recording) -> Overview:
    """Return the whole recording's SVD, with the spectra that were seen live as its history."""
    field, edge, history = recording.field(SPECTRUM_LENGTH), recording.noise_edge, recording.spectrum_history
    rank = int(np.sum(field.singular_values > edge))
    rows = np.flatnonzero((history.frames > 0) & (history.frames <= recording.indices[-1]))
    rows = rows[:: len(rows) // HISTORY_ROWS + 1]
    last = np.full(SPECTRUM_LENGTH, np.nan)
    last[: len(field.singular_values)] = field.singular_values
    spectrum = Spectrum(
        times_s=np.append(recording.contents.times[history.frames[rows] - 1], recording.times[-1]),
        singular_values=np.vstack([history.singular_values[rows], last]),
        noise_edge=np.append(history.noise_edge[rows], edge),
        rank=rank if rank < SPECTRUM_LENGTH else recording.rank,
    )
    return Overview(field, spectrum)


def component(recording: Recording, seen: Overview, index: int, bin: int) -> Component:
    """Return the component `index`, or the last if there are fewer."""
    values = seen.field.singular_values
    index = min(index, len(values) - 1)
    image = images.binned(recording.combine(seen.field.weights[index : index + 1])[0], bin)
    course, edge = seen.field.coefficients[:, index], seen.spectrum.noise_edge[-1]
    return components.describe(
        index, len(values), image, bin, recording.times, course, values[index], edge, recording.fps
    )


def mask(outline: Outline, shape: tuple[int, int]) -> np.ndarray:
    """Return the pixels (H, W) that stand for a region, the same ones as in a live run."""
    chosen = np.zeros(shape, bool)
    chosen.put(traces.region_pixels(outline, shape), True)
    return chosen


def region_traces(
    recording: Recording, seen: Overview, outlines: tuple[Outline, ...]
) -> dict[Outline, tuple[np.ndarray, float]]:
    """Return each region's mean counts (T,) and its delay in ms."""
    masks = [mask(outline, recording.info.shape) for outline in outlines]
    courses = recording.project(np.array([each / np.float32(each.sum()) for each in masks])).T
    return {
        outline: (course, traces.delay_ms(recording.times, seen.trace, course))
        for outline, course in zip(outlines, courses, strict=True)
    }


def gap_spans(recording: Recording) -> tuple[tuple[float, float], ...]:
    """Return the times of the frames on either side of each gap."""
    after = np.searchsorted(recording.numbers, [gap.first for gap in recording.gaps])
    starts_s, ends_s = (recording.times.take(at, mode="clip").tolist() for at in (after - 1, after))
    return tuple(zip(starts_s, ends_s, strict=True))
