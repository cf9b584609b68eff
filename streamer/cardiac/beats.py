"""From traces to measured beats."""

from dataclasses import dataclass, replace

import numpy as np

from streamer.cardiac.results import Beat, Event, Polarity
from streamer.cardiac.rhythm import PREMATURE, Rhythm, capture
from streamer.cardiac.settings import Settings
from streamer.cardiac.timeline import Timeline, box_mean, median, nearby, sample, white_noise
from streamer.cardiac.transients import LEVELS, blur_for, blur_needed, measure_transients
from streamer.cardiac.upstrokes import Upstrokes, find_upstrokes

_STEEPEST = 0.9  # of the highest slope


@dataclass(frozen=True)
class Train:
    """The beats of one trace. Lengths and places are in samples of `timeline`."""

    timeline: Timeline
    activation: np.ndarray  # (n,)
    size: np.ndarray  # (n,) amplitude on the trace
    rhythm: Rhythm
    rise: float  # of the trace, so it includes the wave's travel
    span: np.ndarray  # (n,) the usual cycle, less a long rest
    lead: np.ndarray  # (n,) how long before its activation a beat's span begins

    @classmethod
    def of(cls, trace: np.ndarray, timeline: Timeline, found: Upstrokes) -> "Train":
        """Time the beats that were `found` in an upward (L,) trace."""
        column = (trace - trace.mean())[:, None]
        windows = windows_around(timeline, found.samples, 1.5 * found.width + 2)
        blur = blur_for(column, windows, found.width)
        drift = baseline_drift(column, timeline, found.samples - 2.0 * found.width)
        own = {name: v[:, 0] for name, v in measure_transients(column, windows, drift, blur=blur).items()}
        timed = ~np.isnan(own["steepest"])
        own = {name: values[timed] for name, values in own.items()}
        activation = _steadied(column, own, found.width)
        rise = float(np.nan_to_num(median(own["rise"]), nan=found.width))
        rhythm = _rhythm(timeline, activation)
        longest = np.maximum(4 * median(own["duration80"]), 6 * rise)
        span = np.nan_to_num(np.fmin(rhythm.usual_s / timeline.step_s, longest), nan=20 * rise)
        lead = np.minimum(1.5 * rise + 2, 0.4 * span)
        return cls(timeline, activation, own["amplitude"], rhythm, rise, span, lead)

    @classmethod
    def of_trials(cls, timeline: Timeline, onsets_s: np.ndarray, shortest_s: float) -> "Train":
        """Treat given onsets as the beats of a steady rhythm."""
        inside = (onsets_s >= timeline.times_s[0]) & (onsets_s < timeline.times_s[-1])
        onsets = timeline.samples(onsets_s[inside])
        steady = np.full(len(onsets), shortest_s)
        rhythm = Rhythm(steady, steady, np.zeros(len(onsets), bool))
        return cls(timeline, onsets, np.ones(len(onsets)), rhythm, 1.0, steady / timeline.step_s, 0 * steady)

    def __len__(self) -> int:
        return len(self.activation)

    @property
    def activation_s(self) -> np.ndarray:
        return self.timeline.seconds(self.activation)

    def places(self, beats: np.ndarray, most: int = 48) -> np.ndarray:
        """Return (n, P) samples of some beats, up to the earliest that the next regular one can begin."""
        length, lead = PREMATURE * np.median(self.span[beats]), np.median(self.lead[beats])
        return self.activation[beats, None] + np.linspace(0, length, int(np.clip(length, 4, most))) - lead

    @property
    def whole(self) -> np.ndarray:
        """True for the beats that were recorded from their foot to the end of `places`."""
        first, last = self.timeline.unbroken(self.activation)
        start = self.activation - self.lead
        return (start + 0.3 * self.lead >= first) & (start + PREMATURE * self.span <= last)

    @property
    def usable(self) -> np.ndarray:
        """True for the beats that belong in a mean beat."""
        return self.whole & self.rhythm.regular & (self.size > 0)


def windows_around(timeline: Timeline, places: np.ndarray, reach: np.ndarray | float) -> np.ndarray:
    """Return windows for `measure_transients` that look within `reach` of each beat, short of the next."""
    begin, end = timeline.unbroken(places)
    before, after = np.diff(places, prepend=-np.inf), np.diff(places, append=np.inf)
    if len(places) > 1:
        after[-1] = before[-1] if len(places) == 2 else np.median(before[1:])
    after = np.minimum(after, len(timeline))
    first, last = places - np.minimum(reach, before / 2), places + np.minimum(reach, after / 2)
    return np.stack([begin, first, last, end, after], axis=1)


def baseline_drift(traces: np.ndarray, timeline: Timeline, feet: np.ndarray) -> np.ndarray:
    """Return the (n, N) change a sample of the level at `feet`, two beats apart for alternans' sake."""
    if len(feet) < 5:
        return np.zeros((len(feet), traces.shape[1]))
    levels = sample(traces, feet[:, None] - np.arange(3)).mean(1)
    elapsed = (timeline.seconds(feet[2:]) - timeline.seconds(feet[:-2])) / timeline.step_s
    slopes = (levels[2:] - levels[:-2]) / np.maximum(elapsed, 1)[:, None]
    return np.pad(median(nearby(slopes, 3)), ((1, 1), (0, 0)), mode="edge")


def _steadied(column: np.ndarray, own: dict[str, np.ndarray], width: int) -> np.ndarray:
    """Return each beat's steepest point, taken from the mean upstroke unless the beat is unlike it.

    The half-way crossing is far less noisy than the top of a broad slope, and aligns the beats.
    """
    steepest, half = own["steepest"], own["half_rise"]
    known = half[~np.isnan(half)]
    if len(known) < 3:
        return steepest
    reach, rise = 2 * width + 4, float(median(own["rise"]))
    offsets = np.arange(-reach, reach, 0.125)
    before, after = (sample(column[:, 0], known[:, None] + offsets + side).mean(0) for side in (-0.5, 0.5))
    share = white_noise(column[:, 0]) / median(own["amplitude"]) / np.sqrt(len(known))
    slope = box_mean(after - before, round(8 * 3.5 * blur_needed(4 * share, rise)) | 1)
    # A wave that crosses steadily gives the slope a flat top, whose highest point is a matter of chance.
    top = np.maximum(slope - _STEEPEST * slope.max(), 0)
    common = top @ offsets / max(top.sum(), 1e-30)
    departure = np.abs(own["rise"] - rise)
    alike = departure <= max(0.15 * rise, 6 * median(departure))
    return np.where(alike, half + common, steepest)


def _rhythm(timeline: Timeline, activation: np.ndarray) -> Rhythm:
    after_gap = np.diff(np.searchsorted(timeline.breaks, activation), prepend=0) > 0
    return Rhythm.of(timeline.seconds(activation), after_gap)


def measure_beats(train: Train, traces: np.ndarray, sign: int, dark_offset: float | None) -> list[Beat]:
    """Return the beats of `train` with the medians over (L, N) traces, each aligned on its own upstroke."""
    if not len(train):
        return []
    timeline, level = train.timeline, traces.mean(0)
    upward = sign * (traces - level)
    windows = windows_around(timeline, train.activation, np.maximum(2 * train.rise + 2, train.span / 2))
    drift = baseline_drift(upward, timeline, train.activation - train.lead)
    local = measure_transients(upward, windows, drift, blur=blur_for(upward, windows, train.rise))
    amplitude, ms = local["amplitude"], 1000 * timeline.step_s
    resting = level + sign * local["baseline"] - (np.nan if dark_offset is None else dark_offset)
    measures = {
        "amplitude": amplitude,
        "dff": amplitude / np.where(resting > 0, resting, np.nan),
        "rise_ms": ms * local["rise"],
        "max_slope_per_s": local["slope"] / timeline.step_s,
        "tau_ms": ms * local["tau"],
        "alternans": _alternans(amplitude),
        **{f"catd{level}_ms": ms * local[f"duration{level}"] for level in LEVELS},
        **{f"width{level}_ms": ms * local[f"width{level}"] for level in (50, 80)},
    }
    # Where most transients were cut off, the rest are the short ones, and their median would mislead.
    medians = {name: median(values, least=0.6).tolist() for name, values in measures.items()}
    rhythm, cut, usable = train.rhythm, ~train.whole, train.usable.tolist()
    first, last = timeline.unbroken(train.activation)
    at_gap = np.where(train.activation - train.lead < first, first > 0, last < len(timeline) - 1)
    flags = {"premature": rhythm.premature, "pause": rhythm.pause, "irregular": rhythm.irregular}
    flags |= {"gap": cut & at_gap, "cut short": cut & ~at_gap}
    return [
        Beat(
            number=i + 1,
            activation_s=activation_s,
            cycle_length_ms=1000 * float(rhythm.cycle_s[i]),
            regular=usable[i],
            flags=tuple(name for name, raised in flags.items() if raised[i]),
            **{name: values[i] for name, values in medians.items()},
        )
        for i, activation_s in enumerate(train.activation_s.tolist())
    ]


def _alternans(amplitude: np.ndarray) -> np.ndarray:
    """Return 1 - small/large against the mean of both neighbours, in which steady bleaching cancels."""
    padded = np.pad(amplitude, ((1, 1), (0, 0)), constant_values=np.nan)
    others = median(np.stack([padded[:-2], padded[2:]], axis=-1))
    return 1 - np.minimum(amplitude, others) / np.maximum(amplitude, others)


def with_capture(beats: list[Beat], train: Train, settings: Settings) -> tuple[list[Beat], list[Event]]:
    """Return the beats with latency and capture, and an event for each stimulus that no beat followed."""
    timeline = train.timeline
    stimuli_s = settings.stimuli_between(timeline.times_s[0] - 1, timeline.times_s[-1])
    if stimuli_s is None:
        return beats, []
    found = capture(train.activation_s, stimuli_s)
    due, room = timeline.samples(found.lost_s), 2 * train.rise + 0.1 / timeline.step_s
    first, last = timeline.unbroken(due)
    seen = (due - 2 * train.rise > first) & (due + room < last)
    paced = [
        replace(beat, latency_ms=1000 * float(latency_s), captured=bool(captured))
        for beat, latency_s, captured in zip(beats, found.latency_s, found.captured, strict=True)
    ]
    return paced, [Event(time_s=float(time_s), kind="lost capture") for time_s in found.lost_s[seen]]


def measure_trace(
    trace: np.ndarray, times_s: np.ndarray, *, polarity: Polarity = "auto", dark_offset: float | None = None
) -> tuple[Beat, ...]:
    """Return the beats of any (T,) trace with its frames' times."""
    trace, times_s = np.asarray(trace, float), np.asarray(times_s, float)
    if trace.ndim != 1 or trace.shape != times_s.shape:
        raise ValueError(f"the trace is {trace.shape} and its times are {times_s.shape}; both must be (T,)")
    if not (np.isfinite(trace).all() and (np.diff(times_s) >= 0).all()):
        raise ValueError("the trace must be finite and its times must not go back")
    if not len(trace):
        return ()
    timeline = Timeline.of(times_s)
    trace = timeline.even(trace)
    found = find_upstrokes(trace, timeline.breaks, sign=Settings(fps=1, polarity=polarity).sign)
    if not found.sign:
        return ()
    train = Train.of(found.sign * trace, timeline, found)
    return tuple(measure_beats(train, trace[:, None], found.sign, dark_offset))
