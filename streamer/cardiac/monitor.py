"""Follows a run segment by segment: its beats, what was abnormal, and whether there are enough.

Closed segments are settled once. A checkpoint is judged afresh on top of them and leaves no trace,
so a live run and a reading of its recording end with the same beats.
"""

import bisect
import math
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np

from streamer.cardiac.aftertransients import find_aftertransients
from streamer.cardiac.beats import measure_beats, with_capture
from streamer.cardiac.enough import Tally
from streamer.cardiac.results import Beat, Event, Gauge, Maps, Status
from streamer.cardiac.rhythm import LATE, PAUSE, PREMATURE
from streamer.cardiac.settings import Settings
from streamer.cardiac.timeline import median
from streamer.cardiac.window import Choices, Tail, Window
from streamer.svd.movie import Movie
from streamer.svd.segment import Segment, from_codes

_FIRST_CONDITION = "baseline"
_LIVE_MAP_SAMPLES = 2**21  # pixels times frames in the mean beat


@dataclass(frozen=True)
class _Ledger:
    count: int = 0
    until_s: float = -math.inf  # beats before this are counted
    beats: tuple[Beat, ...] = ()
    events: tuple[Event, ...] = ()
    tallies: tuple[Tally, ...] = ()  # one for each condition that has regular beats
    upset: tuple[float, str] = (-math.inf, "")  # the latest reason to hold off the stop
    enough_at_beat: int | None = None
    first_amplitude: float = math.nan


class Monitor:
    """Takes the keywords of `Settings`. For one thread; `status` may be read from any.

    `mask` (H, W) confines it to a region. It reads at most `most_tiles` tiles of a frame and lists the
    newest `most_beats` beats and events, which bounds its cost.
    """

    def __init__(
        self, *, mask: np.ndarray | None = None, most_tiles: int = 160, most_beats: int = 512, **settings: Any
    ) -> None:
        if mask is not None and not mask.any():
            raise ValueError("the region holds no pixel")
        self.settings = Settings(**settings)
        self.status = Status()
        self.trace = np.zeros(0)  # the beat trace during the newest segment
        self._now_s = math.inf
        self._mask, self._most_tiles, self._most_beats = mask, most_tiles, most_beats
        self.conditions = [(-math.inf, _FIRST_CONDITION)]  # each one's start and name
        self._settled = self._ledger = _Ledger()
        self._tail: Tail | None = None
        self._known: Choices | None = None
        self._mappable: tuple[Segment, np.ndarray, Status] | None = None
        self._frames = 0  # in closed segments

    def mark(self, time_s: float, text: str) -> None:
        """Begin a new condition at `time_s`. A name that was used before gets a number."""
        names, name, count = {name for _, name in self.conditions}, text or "marker", 1
        while name in names:
            name = f"{text or 'marker'} ({(count := count + 1)})"
        bisect.insort(self.conditions, (time_s, name))
        if time_s >= self._now_s:
            gauge = Gauge(condition=name, reason="no regular beat yet")
            self.status = replace(self.status, gauge=gauge, stop_at_s=None)

    def update(self, segment: Segment, times_s: np.ndarray, closed: bool, *, modes: int = 0) -> None:
        """Take a checkpoint of the open segment, or a closed one, with its frames' times (T,).

        `modes` is the engine's count of field components, which the gauge shows.
        """
        times_s = np.asarray(times_s, float)
        known = None if closed else self._known
        window = Window(segment, times_s, self.settings, self._tail, self._mask, self._most_tiles, known)
        self._known = None if closed else window.known
        self.trace, self._now_s = window.own_trace, window.end_s
        beats, events = self._findings(window, closed)
        # The last beat may go on in the next segment, and what follows it is not known yet.
        last_s = beats[-1].activation_s if beats else math.inf
        cycle_s = float(median(window.train.rhythm.usual_s[-1:])) if beats else math.nan
        if closed:
            over = window.end_s - last_s > 3 * np.fmax(cycle_s, 5.0)
            count = len(beats) if over else max(len(beats) - 1, 0)
            ready = [e for e in events if count == len(beats) or e.time_s < last_s - _margin_s(window)]
            self._settled = self._entered(self._settled, window, beats[:count], ready)
            self._tail = window.next_tail()
            beats, events = beats[count:], [event for event in events if event not in ready]
        self._ledger = self._entered(self._settled, window, beats, events)
        frames = self._frames + segment.frames
        self._frames = frames if closed else self._frames
        self.status = self._status(window, frames, modes)
        own = sum(beat.regular and beat.activation_s > times_s[0] for beat in self.status.beats[-12:])
        if own >= 3 or not self._mappable or segment.frames >= self._mappable[0].frames:
            self._mappable = segment, times_s, self.status

    def gauges(self) -> dict[str, Gauge]:
        """Return the gauge of each condition that has regular beats, as it stood at its last one."""
        return {t.condition: t.gauge(self.settings, t.last_s, "", t.upset) for t in self._ledger.tallies}

    def maps(self) -> Maps:
        """Return coarse maps of the mean of the newest beats."""
        from streamer.cardiac.maps import map_beats  # brings scipy.ndimage, which `compress` has no use for

        if not self._mappable:
            return Maps()
        segment, times_s, status = self._mappable
        newest = status.beats[-1].condition if status.beats else None
        beats = [beat for beat in status.beats[-12:] if beat.condition == newest]
        movie = Movie([segment])
        return map_beats(movie, times_s, beats, status, self.settings, most_samples=_LIVE_MAP_SAMPLES)[0]

    def _findings(self, window: Window, closed: bool) -> tuple[list[Beat], list[Event]]:
        """Return the window's beats and events that are not settled yet."""
        train, recipe, settled = window.train, window.recipe, self._settled
        if recipe.contraction or not len(window.probes):
            beats = measure_beats(train, window.trace[:, None], 1, None)
        else:
            pixels = window.pixels[:, window.unclipped]
            beats = measure_beats(
                train, pixels[:, :: 1 + pixels.shape[1] // 129], recipe.polarity, self.settings.dark_offset
            )
        beats, events = with_capture(beats, train, self.settings)
        first = int(np.searchsorted(train.activation_s, settled.until_s))
        # Until a few beats have shown which cells are out of step, their firing would pass for events.
        informed = closed or self._tail is not None or len(train) > 5
        if informed and self.settings.onsets_s is None and recipe.weights is None and not recipe.contraction:
            events += find_aftertransients(
                train, window.region_traces, window.boxes, window.region_noise, first
            )
            for flash in window.flashes:  # one event may show in several tiles, and in a region too
                apart_s = np.median(train.span) * window.timeline.step_s / 5
                if all(abs(flash.time_s - event.time_s) > apart_s for event in events):
                    events.append(flash)
        for before, beat in list(zip([None, *beats], beats, strict=False))[first:]:
            begins = "irregular" in beat.flags and not (before and "irregular" in before.flags)
            raised = {
                "irregular rhythm": begins,
                "premature beat": "premature" in beat.flags,
                "pause": "pause" in beat.flags,
            }
            events += [Event(time_s=beat.activation_s, kind=kind) for kind in raised if raised[kind]]
        beats = [
            replace(beat, number=settled.count + i, condition=self._condition_at(beat.activation_s)[1])
            for i, beat in enumerate(beats[first:], 1)
        ]
        newest_s = settled.events[-1].time_s + 2 * window.timeline.step_s if settled.events else -math.inf
        events = [event for event in events if event.time_s > max(newest_s, settled.until_s)]
        return beats, sorted(events, key=lambda event: event.time_s)

    def _entered(self, ledger: _Ledger, window: Window, beats: list[Beat], events: list[Event]) -> _Ledger:
        """Return `ledger` with more of the window's beats and events."""
        upsets = [ledger.upset, *((event.time_s, event.kind) for event in events)]
        upsets += [(beat.activation_s, "irregular rhythm") for beat in beats if "irregular" in beat.flags]
        upsets.sort()
        train, tallies = window.train, list(ledger.tallies)
        first = int(np.searchsorted(train.activation_s, beats[0].activation_s)) if beats else 0
        regular = [first + i for i, beat in enumerate(beats) if beat.regular and len(window.probes)]
        enough_at_beat = ledger.enough_at_beat
        for tally, group in groupby(regular, _Epochs(self, window, tallies[-1] if tallies else None)):
            new = list(group)
            usable = np.flatnonzero(train.usable[: new[0]] & (train.activation_s[: new[0]] > tally.first_s))
            chain = np.concatenate([usable, new]).astype(int)
            evidence = window.evidence(chain, len(new), chain - first + beats[0].number)
            tally = tally.after(evidence, upsets, self.settings)
            tallies = [*(other for other in tallies if other.condition != tally.condition), tally]
            enough_at_beat = enough_at_beat or tally.enough_at_beat
        amplitudes = np.array([beat.amplitude for beat in beats[:4]])
        return _Ledger(
            ledger.count + len(beats),
            beats[-1].activation_s + _margin_s(window) if beats else ledger.until_s,
            (*ledger.beats, *beats)[-self._most_beats :],
            (*ledger.events, *events)[-self._most_beats :],
            tuple(tallies),
            upsets[-1],
            enough_at_beat,
            float(median(amplitudes)) if math.isnan(ledger.first_amplitude) else ledger.first_amplitude,
        )

    def _condition_at(self, time_s: float) -> tuple[float, str]:
        since_s, name = self.conditions[bisect.bisect(self.conditions, time_s, key=lambda c: c[0]) - 1]
        return max(since_s, 0.0), name

    def _status(self, window: Window, frames: int, modes: int) -> Status:
        ledger, (since_s, name) = self._ledger, self._condition_at(window.end_s)
        tally = next((t for t in ledger.tallies if t.condition == name), Tally(name, since_s))
        gauge = tally.gauge(self.settings, window.end_s, self._trouble(window), ledger.upset)
        codes = window.segment.noise_codes
        noise = float(np.sqrt(np.mean(from_codes(codes[:: 1 + len(codes) // 64]) ** 2)))
        warnings = []
        recent = median(np.array([beat.amplitude for beat in ledger.beats[-4:]]))
        if (left := recent / ledger.first_amplitude) < 0.7:
            warnings.append(f"Beats have faded to {left:.0%} of their first size: the dye may be bleaching.")
        if (share := np.count_nonzero(window.clipped) / window.clipped.size) >= 0.001:
            warnings.append(f"{share:.1%} of the pixels are saturated and left out of the measures.")
        return Status(
            beat_count=ledger.count,
            beats=ledger.beats,
            events=ledger.events,
            # Ding: a mode is resolved once its variance exceeds σ² √(N / T), summed over the N pixels.
            gauge=replace(gauge, modes=modes, faintest_mode=noise / (codes.size * frames) ** 0.25),
            polarity=window.recipe.polarity,
            contraction=window.recipe.contraction,
            enough_at_beat=ledger.enough_at_beat,
            stop_at_s=tally.stop_at_s if gauge.enough else None,
            warnings=tuple(warnings),
        )

    def _trouble(self, window: Window) -> str:
        """Return why regular beats are not coming, if they are not."""
        beats = self._ledger.beats
        if self.settings.onsets_s is not None:
            return "no response is resolved yet" if beats and not len(window.probes) else ""
        if not beats:
            return "no beats"
        cycle_s = median(np.array([beat.cycle_length_ms for beat in beats[-9:]])) / 1000
        timeline = window.timeline
        watched_s = timeline.times_s[timeline.unbroken(np.array(len(timeline) - 1))[0]]
        if window.end_s - max(beats[-1].activation_s, watched_s) > PAUSE * cycle_s + _margin_s(window):
            return f"no beat for {window.end_s - beats[-1].activation_s:.1f} s"
        if "irregular" in beats[-1].flags:
            return "irregular rhythm"
        return "" if window.unclipped.any() else "the signal is too weak, or saturated, in single pixels"


class _Epochs:
    """Gives each regular beat its tally. A new condition or a new rate begins a new mean."""

    def __init__(self, monitor: Monitor, window: Window, tally: Tally | None) -> None:
        self._condition_at, self._tally = monitor._condition_at, tally
        self._times_s, self._cycles_s = window.train.activation_s, window.train.rhythm.usual_s

    def __call__(self, beat: int) -> Tally:
        since_s, name = self._condition_at(self._times_s[beat])
        tally, cycle_s = self._tally, float(self._cycles_s[beat])
        if not tally or tally.condition != name or not PREMATURE < cycle_s / tally.cycle_s < LATE:
            tally = self._tally = Tally(name, since_s, cycle_s)
        return tally


def _margin_s(window: Window) -> float:
    """More than a beat's time can move when it is measured again, and less than any cycle."""
    return float(window.train.lead[-1] / 2 + 1) * window.timeline.step_s if len(window.train) else 0.0
