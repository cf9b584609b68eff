"""Maps of one beat or of the mean beat, over the tissue."""

from collections.abc import Sequence

import numpy as np

from streamer.cardiac.mean_beat import Alignment, binned, survey
from streamer.cardiac.results import Beat, Maps, Status
from streamer.cardiac.settings import Settings
from streamer.cardiac.sheet import Sheet, Transient
from streamer.cardiac.timeline import Timeline, median
from streamer.cardiac.tissue import clipped, is_out_of_step, is_tissue
from streamer.svd.movie import Movie


def map_beats(
    movie: Movie,
    times_s: np.ndarray,
    beats: Sequence[Beat],
    status: Status,
    settings: Settings,
    *,
    span_s: tuple[float, float] = (-np.inf, np.inf),
    only: int | None = None,
    most_samples: int = 40_000_000,
) -> tuple[Maps, Transient | None]:
    """Map the mean of the regular `beats` within `span_s`, or the beat numbered `only`.

    Pixels are binned until the mean beat has at most `most_samples` values.
    """
    timeline = Timeline.of(times_s, settings.fps)
    inside = [b for b in beats if max(span_s[0], times_s[0]) < b.activation_s < min(span_s[1], times_s[-1])]
    chosen, remark = _choose(inside, only)
    aligned = Alignment.of(timeline, chosen, beats) if chosen else None
    frames, compared = slice(*np.searchsorted(times_s, span_s)), np.zeros((0, 1))
    if aligned:
        reached = aligned.frames(aligned.activation[[0, -1]] + aligned.offsets[[0, -1]])
        frames = slice(
            min(frames.start, int(reached[0]) - aligned.step - 2),
            max(frames.stop, int(reached[1]) + aligned.step + 3),
        )
        frames = slice(max(frames.start, 0), frames.stop)
        at = timeline.samples(np.array([beat.activation_s for beat in inside]))
        places = at[:, None] + np.linspace(-0.5 * aligned.reach, 1.1 * aligned.reach, 24)
        first, last = timeline.unbroken(at)
        compared = aligned.frames(places[(places[:, 0] >= first) & (places[:, -1] <= last)])
    found = survey(movie, frames, aligned, compared, most_samples)

    noise = np.sqrt(binned(movie.noise**2, found.bin))
    saturated = np.zeros(movie.shape[1:], bool)
    for segment in movie.segments():
        saturated |= clipped(segment, settings.saturation)
    tissue = is_tissue(found.activity, noise)
    sheet = Sheet(tissue, settings)
    if aligned and tissue.any():
        apart = is_out_of_step(*found.variances)
        sheet.put(
            "out_of_step", np.where(found.variances[0] > 0, apart, np.nan), empty="fewer than three beats"
        )
        usable = tissue & ~apart & (binned(saturated.astype("f4"), found.bin) == 0)
        sheet.measure(found, aligned, usable, noise, status, remark)
    cycle_s = float(median(np.array([beat.cycle_length_ms for beat in inside]))) / 1000
    sheet.add_phase(movie, times_s, frames, cycle_s, found.bin, status, most_samples // 4)
    return sheet.finish(
        found.bin, "no tissue is active" if not tissue.any() else "no beat was found"
    ), sheet.transient


def _choose(beats: list[Beat], only: int | None) -> tuple[list[Beat], str]:
    if only is not None:
        return [beat for beat in beats if beat.number == only], f"Beat {only} alone."
    regular = [beat for beat in beats if beat.regular]
    cycles = np.array([beat.cycle_length_ms for beat in regular])
    known = np.sort(cycles[~np.isnan(cycles)])
    usual = known[len(known) // 2] if len(known) else np.nan
    if regular := [
        beat for beat, cycle in zip(regular, cycles, strict=True) if not abs(cycle / usual - 1) > 0.25
    ]:
        return regular, ""
    measured = sorted((beat for beat in beats if beat.catd80_ms > 0), key=lambda beat: beat.amplitude)
    typical = measured[len(measured) // 2 :][:1]
    return typical, f"No beat is regular, so this is beat {typical[0].number} alone." if typical else ""
