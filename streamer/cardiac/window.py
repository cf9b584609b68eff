"""The beats of one segment, seen together with the last few of the segments before it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamer.cardiac.aftertransients import Regions
from streamer.cardiac.basis_error import basis_error
from streamer.cardiac.beat_trace import BeatTrace, choose_trace
from streamer.cardiac.beats import Train
from streamer.cardiac.enough import Evidence, compare_beats
from streamer.cardiac.flashes import find_flashes
from streamer.cardiac.probes import Probes, mean_trace, read_tiles
from streamer.cardiac.results import Event
from streamer.cardiac.settings import Settings
from streamer.cardiac.timeline import Timeline, sample
from streamer.cardiac.tissue import clipped
from streamer.cardiac.upstrokes import Upstrokes, find_upstrokes
from streamer.svd.segment import Segment, from_codes

_TAIL_BEATS, _TAIL_S, _TAIL_FRAMES = 8, 70.0, 32768


@dataclass(frozen=True)
class Tail:
    """What is carried from closed segments, once they have shown beats."""

    probes: Probes
    recipe: BeatTrace
    regions: Regions
    size: float  # of the latest beats in the trace
    times_s: np.ndarray
    traces: tuple[np.ndarray, np.ndarray, np.ndarray]  # of the field, the pixels and the regions
    flashes: list[Event]  # which cannot be found again in those


@dataclass(frozen=True)
class Choices:
    """What later checkpoints of a segment may take over, as it costs a third of their time."""

    probes: Probes
    regions: Regions
    frames: int


@dataclass
class Window:
    """Traces are on `timeline`, which begins with the tail."""

    segment: Segment
    frame_times_s: np.ndarray
    settings: Settings
    tail: Tail | None
    mask: np.ndarray | None
    most_tiles: int
    known: Choices | None  # from an earlier checkpoint of this segment

    def __post_init__(self) -> None:
        segment, tail, self.found = self.segment, self.tail, Upstrokes()
        known = self.known if self.known and segment.frames < 1.5 * self.known.frames else None
        self.tiles = read_tiles(segment, self.most_tiles, self.mask)
        self.clipped = clipped(segment, self.settings.saturation)
        allowed = ~self.clipped if self.mask is None else self.mask & ~self.clipped
        self.probes = (
            given.probes if (given := known or tail) else Probes.choose(self.tiles, segment, allowed)
        )
        self.unclipped = allowed[self.probes.ys, self.probes.xs]
        self._times_s = np.concatenate([tail.times_s if tail else [], self.frame_times_s])
        self.timeline = Timeline.of(self._times_s, self.settings.fps)
        self._field = self._joined(0, mean_trace(self.tiles, self.mask))
        self._pixels = self._joined(1, self.probes.read(self.tiles))
        self.pixels = self.timeline.even(self._pixels)
        self._find_beats(self.timeline.even(self._field))

        self.regions = given.regions if given else Regions.for_tiles(self.tiles, 4 * self.most_tiles)
        if not known and len(own := self._own(np.flatnonzero(self.train.whole))) >= 3:
            self.regions = self.regions.refined(self.tiles, self._frames(self.train.places(own[-40:], 24)))
            self.known = Choices(self.probes, self.regions, segment.frames) if len(own) >= 5 else None
        region_traces, self.boxes, self.region_noise = self.regions.read(self.tiles, self.mask)
        if tail and len(tail.times_s):  # what is in step may have changed, and its level with it
            region_traces += tail.traces[2][-1] - region_traces[0]
        self._regions = self._joined(2, region_traces)

    def _find_beats(self, mean: np.ndarray) -> None:
        settings, timeline = self.settings, self.timeline
        if settings.onsets_s is not None:
            self.recipe, self.trace = BeatTrace(None, settings.sign or 1, settings.sign or 1), mean
            onsets_s = np.asarray(settings.onsets_s, float)
            self.train = Train.of_trials(timeline, onsets_s, np.diff(onsets_s).min())
            return
        if self.tail:
            self.recipe = self.tail.recipe
            self.trace = self.recipe.upward(mean, self.pixels)
            self.found = find_upstrokes(self.trace, timeline.breaks, sign=1, usual_size=self.tail.size)
        else:
            self.recipe, self.found = choose_trace(mean, self.pixels, timeline, settings.sign)
            self.trace = self.recipe.upward(mean, self.pixels)
        self.train = Train.of(self.trace, timeline, self.found)

    @property
    def region_traces(self) -> np.ndarray:
        """(L, R), upward."""
        return self.timeline.even(self._regions) * np.float32(self.recipe.polarity)

    @property
    def flashes(self) -> list[Event]:
        """Single cells' second rises, here and in the segment before."""
        return [*(self.tail.flashes if self.tail else ()), *self._own_flashes]

    @cached_property
    def _own_flashes(self) -> list[Event]:
        train, beats = self.train, self._own(np.flatnonzero(self.train.usable))
        if not len(beats) or self.recipe.contraction:
            return []
        places, upstroke = self._frames(train.places(beats, 24)), 2 * float(np.median(train.lead[beats]))
        return [
            Event(time_s=float(self.frame_times_s[frame]), kind=kind, box=(x, y, width, height))
            for frame, (kind, (x, y, width, height)) in find_flashes(
                self.tiles, places, upstroke, self.recipe.polarity
            )
            if self.mask is None or self.mask[y : y + height, x : x + width].any()
        ]

    @property
    def own_trace(self) -> np.ndarray:
        """The (T,) beat trace in the segment's frames, pointing as the pixels do."""
        trace = self.recipe.upward(self._field, self._pixels)[-self.segment.frames :]
        return trace * (self.recipe.direction or 1)

    @property
    def end_s(self) -> float:
        return float(self.frame_times_s[-1])

    def next_tail(self) -> Tail | None:
        if not (self.tail or len(self.train)):
            return None
        earlier_s = self.train.activation_s[:-_TAIL_BEATS]
        start_s = max(earlier_s[-1] if len(earlier_s) else -np.inf, self.end_s - _TAIL_S)
        kept = slice(max(np.searchsorted(self._times_s, start_s), len(self._times_s) - _TAIL_FRAMES), None)
        traces = self._field[kept].copy(), self._pixels[kept].copy(), self._regions[kept].copy()
        size = self.found.size or (self.tail.size if self.tail else 0.0)
        return Tail(
            self.probes, self.recipe, self.regions, size, self._times_s[kept], traces, self._own_flashes
        )

    def evidence(self, beats: np.ndarray, new: int, numbers: np.ndarray) -> Evidence:
        """Return what the last `new` of the regular `beats` (indices) add to their mean."""
        train, probes = self.train, self.probes
        places = train.places(beats)
        noise = from_codes(self.segment.noise_codes[probes.ys, probes.xs])
        trials = self.settings.onsets_s is not None
        aligned = sample(self.pixels, places)
        amplitude, changes, *rest = compare_beats(aligned, numbers, train.size[beats], noise, trials=trials)
        frames = self._frames(places[-new:])
        # A beat that straddles the join is as well known as one whole beat would be.
        lengths = np.clip(frames[:, -1] + 0.2 * np.median(train.span), np.ptp(places[0]) + 1, None)
        lengths[-1] = max(lengths[-1], self.segment.frames)
        shared = np.zeros((2, new, len(probes)))
        for index in np.unique(probes.tile):
            errors = basis_error(self.tiles[index], frames[-40:], lengths)
            shared[:, :, probes.tile == index] = np.array(errors)[..., None]
        start_s = self.timeline.seconds(places[-new:, 0])
        end_s = start_s + train.rhythm.usual_s[beats[-new:]]
        end_s = np.fmax(end_s, self.timeline.seconds(places[-new:, -1]))
        evidence = Evidence(
            numbers[-new:], start_s, end_s, amplitude[-new:], changes[-new:], *shared * noise**2, *rest
        )
        return replace(evidence, tissue=evidence.tissue & self.unclipped)

    def _joined(self, which: int, traces: np.ndarray) -> np.ndarray:
        return np.concatenate([self.tail.traces[which], traces]) if self.tail else traces

    def _frames(self, places: np.ndarray) -> np.ndarray:
        """Return places on the timeline as frames of the segment; those in the tail are negative."""
        frames = np.interp(places, np.arange(len(self.timeline)), self.timeline.frames)
        return frames - (len(self._times_s) - self.segment.frames)

    def _own(self, beats: np.ndarray) -> np.ndarray:
        return beats[self._frames(self.train.activation[beats] - self.train.lead[beats]) >= 0]
