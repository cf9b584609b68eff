"""The cardiac analysis of a whole recording: the monitor's beats, and maps for each condition."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from streamer.cardiac.definitions import MEASURES
from streamer.cardiac.maps import map_beats
from streamer.cardiac.monitor import Monitor
from streamer.cardiac.results import Beat, Gauge, Maps, Status
from streamer.cardiac.settings import Settings
from streamer.cardiac.sheet import Transient
from streamer.cardiac.timeline import median
from streamer.svd.movie import Movie

_MOST_TILES = 1400  # every tile of a 2560×2160 sensor


@dataclass(frozen=True)
class Condition:
    """The run from one marker to the next."""

    name: str
    start_s: float
    stop_s: float
    beats: tuple[Beat, ...]
    gauge: Gauge
    maps: Maps
    transient: Transient | None

    @property
    def measures(self) -> dict[str, float]:
        """Medians over the regular beats, or over all where none is, and durations corrected for rate."""
        beats = [beat for beat in self.beats if beat.regular] or self.beats
        names = [name for name in MEASURES if name not in ("activation_s", "captured")]
        found = {name: typical(beats, name) for name in names}
        # Noise alone gives single beats a little alternans; it cancels in the means of odd and even beats.
        if np.isfinite(mapped := float(median(np.abs(self.maps.maps["alternans"].values.ravel())))):
            found["alternans"] = mapped
        cube_root = math.cbrt(found["cycle_length_ms"] / 1000)
        found["rate_hz"] = 1000 / found["cycle_length_ms"]
        found |= {f"catd{level}_corrected_ms": found[f"catd{level}_ms"] / cube_root for level in (50, 80, 90)}
        key = next(key for key in self.maps.maps if key.startswith("cv_"))
        return found | {key: float(median(self.maps.maps[key].values.ravel()))}


def typical(beats: Sequence[Beat], name: str) -> float:
    """Return the mean of the odd beats' median and the even beats', which alternans cannot tip."""
    values = np.array([getattr(beat, name) for beat in beats], float)
    odd = np.array([beat.number % 2 for beat in beats], bool)
    halves = [values[odd], values[~odd]] if min(odd.sum(), (~odd).sum()) >= 2 else [values]
    return float(np.mean([median(half, least=0.4) for half in halves]))


@dataclass(frozen=True)
class Study:
    settings: Settings
    status: Status  # with every beat and event
    trace: np.ndarray  # (T,) in which the beats were found, pointing as the pixels do
    conditions: tuple[Condition, ...]  # those with beats, or the whole run if there are none


def follow(
    movie: Movie,
    times_s: np.ndarray,
    settings: Settings,
    *,
    markers: Iterable[tuple[float, str]] = (),
    mask: np.ndarray | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> tuple[Monitor, np.ndarray]:
    """Run a monitor over a movie, or the region `mask` (H, W) of it. Return it and the (T,) beat trace."""
    if len(times_s) != len(movie) or not len(movie):
        raise ValueError(f"there are {len(movie)} frames and {len(times_s)} times; each frame needs one")
    monitor = Monitor(mask=mask, most_tiles=_MOST_TILES, most_beats=sys.maxsize, **asdict(settings))
    for time_s, text in markers:
        monitor.mark(time_s, text)
    trace, start = np.empty(len(movie)), 0
    for segment in movie.segments():
        frames = slice(start, start := start + segment.frames)
        monitor.update(segment, times_s[frames], True)
        trace[frames] = monitor.trace
        progress(start, len(movie))
    return monitor, trace


def study(
    movie: Movie,
    times_s: np.ndarray,
    settings: Settings,
    *,
    markers: Iterable[tuple[float, str]] = (),
    beat: int | None = None,
    modes: int = 0,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Study:
    """Measure every beat and map each condition's mean beat, or in its condition the one numbered `beat`."""
    monitor, trace = follow(
        movie, times_s, settings, markers=markers, progress=lambda n, all: progress(n, 2 * all)
    )
    status, gauges = monitor.status, monitor.gauges()
    status = replace(status, gauge=replace(status.gauge, modes=modes))
    if beat is not None and not 1 <= beat <= status.beat_count:
        raise IndexError(f"there is no beat {beat}; the recording has {status.beat_count}")
    gauges[status.gauge.condition] = status.gauge
    starts = monitor.conditions if status.beats else monitor.conditions[:1]
    conditions = []
    for (start_s, name), (stop_s, _) in zip(starts, [*starts[1:], (math.inf, "")], strict=True):
        beats = tuple(one for one in status.beats if one.condition == name)
        if beats or not status.beats:
            only = beat if any(one.number == beat for one in beats) else None
            mapped = map_beats(
                movie, times_s, status.beats, status, settings, span_s=(start_s, stop_s), only=only
            )
            gauge = gauges.get(name, Gauge(condition=name, reason="no regular beat" if beats else "no beats"))
            span_s = max(start_s, float(times_s[0])), min(stop_s, float(times_s[-1]))
            conditions.append(Condition(name, *span_s, beats, gauge, *mapped))
        progress(len(movie) + int(np.searchsorted(times_s, stop_s)), 2 * len(movie))
    return Study(settings, status, trace, tuple(conditions))
