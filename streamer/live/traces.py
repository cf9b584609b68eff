"""The scrolling traces: the field's first component, and the mean of each region."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from acquisition.source import Frame
from streamer.live.state import MAX_TRACE_S

MAX_REGION_PIXELS = 4096  # a larger region is sampled: its noise is small by then
MAX_POINTS = 100_000


def region_pixels(outline: Sequence[tuple[float, float]], shape: tuple[int, int]) -> np.ndarray:
    """Return flat indices of the pixels whose centres lie in a polygon of (x, y), on a grid if many do."""
    corners = np.array(outline, float)
    (left, top), (right, bottom) = np.clip([corners.min(0), np.ceil(corners.max(0))], 0, shape[::-1]).astype(
        int
    )
    step = max(1, math.ceil(math.sqrt((right - left) * (bottom - top) / MAX_REGION_PIXELS)))
    rows, columns = np.mgrid[top + step // 2 : bottom : step, left + step // 2 : right : step]
    inside = np.zeros(rows.shape, bool)
    for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, 1, 0), strict=True):
        if y0 != y1:  # a ray from a point inside crosses the outline an odd number of times
            y = rows + 0.5
            inside ^= ((y0 > y) != (y1 > y)) & (columns + 0.5 < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    return rows[inside] * shape[1] + columns[inside]


def thin(
    times_s: np.ndarray, rows: np.ndarray, points: int, *, start: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return copies of `times_s` (n,) and `rows` (k, n) with about `points` columns, keeping every peak.

    `start` numbers the first sample, so that a scrolling trace keeps its buckets and does not shimmer.
    """
    size = -(-2 * len(times_s) // points)
    if size <= 2:
        return times_s.copy(), rows.copy()
    head = -start % size
    tail = head + (len(times_s) - 1 - head) // size * size  # the newest samples stay as they are
    buckets = rows[:, head:tail].reshape(len(rows), -1, size)
    firsts = np.arange(0, tail - head, size)
    low, high = (f.reduceat(rows[:, head:tail], firsts, axis=1) for f in (np.fmin, np.fmax))
    falling = buckets[..., 0] > buckets[..., -1]
    pairs = np.stack([np.where(falling, high, low), np.where(falling, low, high)], axis=-1)
    times = times_s[head:tail].reshape(-1, size)[:, [0, size // 2]]
    return np.append(times, times_s[tail:]), np.hstack([pairs.reshape(len(rows), -1), rows[:, tail:]])


def delay_ms(times_s: np.ndarray, field: np.ndarray, region: np.ndarray) -> float:
    """Return the median time by which a region's beats follow the field's; NaN unless they keep in step."""
    from streamer.cardiac.beats import measure_trace

    known = np.isfinite(field) & np.isfinite(region)
    if known.sum() < 8:
        return math.nan
    ours, theirs = (
        [b.activation_s for b in measure_trace(x[known], times_s[known])] for x in (region, field)
    )
    if min(len(ours), len(theirs)) < 3 or abs(len(ours) - len(theirs)) > 1 + len(theirs) // 10:
        return math.nan
    lags = np.subtract.outer(ours, theirs)
    lags = lags[np.arange(len(ours)), np.abs(lags).argmin(1)]
    steady = np.quantile(np.abs(lags - np.median(lags)), 0.8) < 0.05 * np.median(np.diff(theirs))
    return 1000 * float(np.median(lags)) if steady else math.nan


@dataclass(eq=False)
class Region:
    outline: tuple[tuple[float, float], ...]
    pixels: np.ndarray  # flat indices
    delay_ms: float = math.nan
    raw_since_s: float | None = None  # its history before this must come from the engine; None while new
    recalled_to_s: float = -math.inf  # how far the engine has given it


class Traces:
    """The last minute at the stream's times. Row 0 is the field, and the regions follow in order."""

    def __init__(self, fps: float) -> None:
        self.regions: dict[str, Region] = {}
        self.count = 0  # of samples ever added
        self._keep = min(math.ceil(MAX_TRACE_S * fps) + 2, MAX_POINTS)
        self._times_s = np.empty(2 * self._keep)
        self._rows = np.empty((1, 2 * self._keep), np.float32)
        self._end = 0
        self._gather()

    @property
    def times_s(self) -> np.ndarray:
        return self._times_s[: self._end]

    @property
    def rows(self) -> np.ndarray:
        return self._rows[:, : self._end]

    def add(self, frame: Frame, value: float) -> None:
        if self._end == len(self._times_s):
            self._times_s[: self._keep] = self._times_s[self._keep :]
            self._rows[:, : self._keep] = self._rows[:, self._keep :]
            self._end = self._keep
        self._times_s[self._end], self._rows[0, self._end] = frame.time_s, value
        if self.regions:
            self._rows[1:, self._end] = self._means(frame)
        self._end += 1
        self.count += 1

    def revise(self, times_s: np.ndarray, values: np.ndarray) -> None:
        """Take the engine's newer field trace for some frames, and bring the others to its scale."""
        places, found = self._find(times_s)
        old, new = self.rows[0, places], values[found]
        known = np.isfinite(old)
        if known.sum() > 1 and (spread := old[known].std()) > 0:
            old, both = old[known], new[known]
            scale = math.copysign(both.std() / spread, np.dot(old - old.mean(), both - both.mean()))
            self.rows[0] = (self.rows[0] - old.mean()) * scale + both.mean()
        self.rows[0, places] = new

    def fill(self, region: Region, times_s: np.ndarray, values: np.ndarray) -> None:
        """Fill in what is missing of a region's history, if it is still there."""
        for row, other in zip(self.rows[1:], self.regions.values(), strict=True):
            if other is region:
                places, found = self._find(times_s)
                row[places] = np.where(np.isnan(row[places]), values[found], row[places])

    def recall(self, frames: Iterable[Frame]) -> None:
        """Give the new regions their history from raw `frames`."""
        if new := [region for region in self.regions.values() if region.raw_since_s is None]:
            frames = list(frames)
            times_s = np.array([frame.time_s for frame in frames])
            for region in new:
                samples = np.array([frame.pixels.take(region.pixels) for frame in frames])
                self.fill(region, times_s, samples.reshape(-1, len(region.pixels)).mean(1))
                region.raw_since_s = min([*times_s, *self.times_s[-1:]], default=-math.inf)

    def lacking(self, end_s: float) -> list[Region]:
        """Return the regions whose history would gain from segments that reach to `end_s`."""
        return [
            region
            for region in self.regions.values()
            if region.raw_since_s is not None and region.recalled_to_s < min(region.raw_since_s, end_s)
        ]

    def set_regions(self, regions: dict[str, Region]) -> None:
        """Have these regions from now on. Those that were there before keep their history."""
        old = dict(zip(self.regions.values(), self._rows[1:], strict=True))
        blank = np.full_like(self._rows[0], np.nan)
        self._rows = np.stack([self._rows[0], *(old.get(region, blank) for region in regions.values())])
        self.regions = regions
        self._gather()

    def _gather(self) -> None:
        self._sizes = np.array([len(region.pixels) for region in self.regions.values()], int)
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._pixels = np.fromiter(itertools.chain(*(r.pixels for r in self.regions.values())), np.intp)

    def _means(self, frame: Frame) -> np.ndarray:
        return np.add.reduceat(frame.pixels.take(self._pixels), self._starts, dtype=float) / self._sizes

    def _find(self, times_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the columns of those `times_s` that are held, and which those are."""
        places = np.searchsorted(self.times_s, times_s - 1e-8)
        found = places < self._end
        found[found] = self.times_s[places[found]] - times_s[found] < 1e-8
        return places[found], found
