"""Finds second rises between the beats, region by region."""

from dataclasses import dataclass

import numpy as np

from streamer.cardiac.beats import Train, baseline_drift
from streamer.cardiac.probes import Tile
from streamer.cardiac.results import Event
from streamer.cardiac.timeline import median, white_noise
from streamer.cardiac.tissue import fold, is_out_of_step

_LEAST_RISE = 0.035  # of the region's beat
_EARLY_ABOVE = 0.2  # of the beat still to recover
_STEPS = 50  # to a beat
_GRAIN = 8  # squares along the side of a region, each of which is in step or not


@dataclass(frozen=True)
class Regions:
    """Squares of the tiles that were read, less the parts that fire out of step."""

    side: int
    in_step: list[np.ndarray] | None = None  # for each tile, by grain

    @classmethod
    def for_tiles(cls, tiles: list[Tile], most: int) -> "Regions":
        area, side = sum(tile.spectra[0].size for tile in tiles), _GRAIN
        while area / side**2 > most or (side < 32 and area / (2 * side) ** 2 >= 16):
            side *= 2
        return cls(side)

    def refined(self, tiles: list[Tile], places: np.ndarray) -> "Regions":
        """Learn what is out of step from the beats sampled at frames `places` (n, P)."""
        in_step = []
        for tile in tiles:
            images = tile.binned(self.side // _GRAIN)
            apart = np.pad(is_out_of_step(*fold(tile.courses, places, images)), 1)
            apart = apart[:-2] | apart[1:-1] | apart[2:]  # with their rims
            in_step.append(~(apart[:, :-2] | apart[:, 1:-1] | apart[:, 2:]))
        return Regions(self.side, in_step)

    def read(self, tiles: list[Tile], mask: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the (T, R) traces, the (R, 4) left, top, right and bottom edges, and the (R,) raw noise."""
        traces, boxes, noise = [], [], []
        for index, tile in enumerate(tiles):
            grain = self.side // _GRAIN
            images = tile.binned(grain)
            kept = (
                np.ones(images.shape[1:], "f4") if self.in_step is None else self.in_step[index].astype("f4")
            )
            if mask is not None:
                kept *= mask[tile.rows, tile.cols][::grain, ::grain]
            down, across = (np.arange(0, length, _GRAIN) for length in kept.shape)
            sums, area = (
                np.add.reduceat(np.add.reduceat(a, down, -2), across, -1) for a in (images * kept, kept)
            )
            weights = np.where(area >= _GRAIN**2 / 4, sums / np.maximum(area, 1), 0)
            traces.append(tile.courses @ weights.reshape(len(weights), -1))
            noise.append(tile.noise / grain / np.sqrt(np.maximum(area, 1)).ravel())
            boxes += [
                (x, y, min(x + self.side, tile.cols.stop), min(y + self.side, tile.rows.stop))
                for y in tile.rows.start + grain * down
                for x in tile.cols.start + grain * across
            ]
        return np.hstack(traces), np.array(boxes), np.concatenate(noise)


def find_aftertransients(
    train: Train, traces: np.ndarray, boxes: np.ndarray, raw_noise: np.ndarray, first_beat: int
) -> list[Event]:
    """Return the second rises in (L, R) upward traces, from the beat with index `first_beat` on."""
    if len(train) <= first_beat:
        return []
    timeline, span = train.timeline, float(np.median(train.span))
    step = max(1, round(span / _STEPS))
    # Denoising can ring beside an upstroke, alike in every beat, but not far beyond the raw noise.
    noise = np.maximum(_noise(traces, train, step), 0.7 * raw_noise / np.sqrt(step))
    starts = train.activation - train.lead
    drift = baseline_drift(traces, timeline, starts)
    # The last beat's stretch stops short of the end, where the next upstroke may have begun unseen.
    stops = np.minimum(np.append(starts[1:], np.inf), timeline.unbroken(train.activation)[1] - 2 * train.lead)
    events = []
    for beat in range(first_beat, len(train)):
        places = np.arange(max(round(starts[beat]), 0), round(stops[beat]) - step, step)
        upstroke = max(2, round(min(2 * train.lead[beat], 0.7 * train.span[beat]) / step))
        if len(places) < upstroke + 4:
            continue
        levels = _steps(traces, places[0], len(places), step)
        levels -= np.outer((places - places[0]).astype("f4"), drift[beat].astype("f4"))
        amplitude = (levels - np.minimum.accumulate(levels))[: upstroke + 2].max(0)
        size, at, height = _second_rise(levels, amplitude)
        bar = np.maximum(_LEAST_RISE * np.maximum(amplitude, 0.5 * np.quantile(amplitude, 0.9)), 8 * noise)
        left = (size > bar) & (size < 2 * amplitude)  # a far larger rise is the region's own, late beat
        while left.any():
            strongest = np.argmax(np.where(left, size, 0))
            same = left & (np.abs(at - at[strongest]) <= _STEPS // 6)
            left &= ~same
            (x, y), (right, bottom) = boxes[same, :2].min(0).tolist(), boxes[same, 2:].max(0).tolist()
            kind = kind_of(height[strongest], amplitude[strongest])
            time_s = float(timeline.seconds(places[at[strongest]]))
            events.append(Event(time_s=time_s, kind=kind, box=(x, y, right - x, bottom - y)))
    return events


def kind_of(foot: float, amplitude: float) -> str:
    """Name a second rise by how far above rest it begins."""
    return f"{'early' if foot > _EARLY_ABOVE * amplitude else 'delayed'} after-transient"


def _steps(traces: np.ndarray, start: int, count: int, step: int) -> np.ndarray:
    return traces[start : start + count * step].reshape(count, step, -1).mean(1)


def _noise(traces: np.ndarray, train: Train, step: int) -> np.ndarray:
    """Return each region's noise over a few steps: denoising leaves slow noise, which one step would miss."""
    whole = np.flatnonzero(train.whole & (train.activation >= train.lead))[-12:]
    if len(whole) < 3:
        return white_noise(_steps(traces, 0, len(traces) // step, step)[::3])
    count = max(4, int(0.75 * train.span[whole].min() / step))
    starts = np.minimum(train.activation - train.lead, len(traces) - count * step)[whole].astype(int)
    beats = np.array([_steps(traces, start, count, step)[::3] for start in starts])
    return median(np.abs(np.diff(beats[2:] - beats[:-2], axis=1)).reshape(-1, traces.shape[1]), 0) / 1.35


def _second_rise(levels: np.ndarray, amplitude: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each column's largest quick rise after its decay has begun, its top, and its foot's height."""
    risen = np.logical_or.accumulate(levels - np.minimum.accumulate(levels) >= 0.9 * amplitude)
    top = np.maximum.accumulate(np.where(risen, levels, -np.inf))
    decaying = np.logical_or.accumulate(levels < top - 0.05 * amplitude)
    begun = np.where(decaying, levels, np.inf)
    foot = begun.copy()
    for lag in range(1, min(_STEPS // 6, len(levels))):
        np.minimum(foot[lag:], begun[:-lag], out=foot[lag:])
    rise = levels - foot
    at, columns = rise.argmax(0), np.arange(levels.shape[1])
    return rise[at, columns], at, foot[at, columns] - levels[0]
