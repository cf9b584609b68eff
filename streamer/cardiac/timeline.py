"""An even time axis for frames that have gaps between them, and sampling between frames."""

from dataclasses import dataclass

import numpy as np

_BRIDGED_FRAMES = 2  # a gap up to this long is interpolated; a longer one breaks the trace


@dataclass(frozen=True)
class Timeline:
    """Samples one frame apart, except at breaks. A break takes two samples however long it lasted."""

    frames: np.ndarray  # (L,) each sample's place among the recorded frames; fractional inside a gap
    times_s: np.ndarray  # (L,)
    breaks: np.ndarray  # the samples that lie inside a long gap, in order
    step_s: float

    @classmethod
    def of(cls, times_s: np.ndarray, fps: float | None = None) -> "Timeline":
        steps = np.diff(times_s)
        usual = float(np.median(steps)) if len(steps) else 0.0
        step_s = float(steps[steps < 1.5 * usual].mean()) if usual > 0 else 1 / (fps or 1.0)
        missing = np.maximum(np.rint(steps / step_s) - 1, 0)
        places = np.concatenate([[0], np.cumsum(1 + np.minimum(missing, _BRIDGED_FRAMES))]).astype(int)
        frames = np.interp(np.arange(places[-1] + 1), places, np.arange(len(places)))
        before = places[:-1][missing > _BRIDGED_FRAMES]
        breaks = (before[:, None] + 1 + np.arange(_BRIDGED_FRAMES)).ravel()
        return cls(frames, np.interp(frames, np.arange(len(places)), times_s), breaks, step_s)

    def __len__(self) -> int:
        return len(self.frames)

    def even(self, traces: np.ndarray) -> np.ndarray:
        """Return (T, ...) recorded traces on this axis."""
        return traces if len(traces) == len(self) else sample(traces, self.frames)

    def seconds(self, samples: np.ndarray) -> np.ndarray:
        return np.interp(samples, np.arange(len(self)), self.times_s)

    def samples(self, times_s: np.ndarray) -> np.ndarray:
        return np.interp(times_s, self.times_s, np.arange(len(self)))

    def unbroken(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the first and the last sample of the unbroken stretch around each of `samples`."""
        edges = np.concatenate([[-1], self.breaks, [len(self)]])
        after = np.clip(np.searchsorted(edges, samples), 1, len(edges) - 1)
        return edges[after - 1] + 1, edges[after] - 1


def cubic_taps(places: np.ndarray, length: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return four (index, weight) pairs for Catmull-Rom interpolation, which keeps an upstroke steep."""
    whole = np.floor(places)
    t = (places - whole).astype(np.float32)
    weights = (
        t * (t * (2 - t) - 1) / 2,
        (t * t * (3 * t - 5) + 2) / 2,
        t * (t * (4 - 3 * t) + 1) / 2,
        t * t * (t - 1) / 2,
    )
    return [(np.clip(whole.astype(int) + i - 1, 0, length - 1), w) for i, w in enumerate(weights)]


def sample(traces: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return (T, ...) traces at fractional `places` of any shape; the ends are held."""
    spread = (..., *[None] * (traces.ndim - 1))
    return np.sum([traces[i] * weight[spread] for i, weight in cubic_taps(places, len(traces))], axis=0)


def box_mean(traces: np.ndarray, width: int) -> np.ndarray:
    """Return the centred running mean of (T, ...) traces, mirrored at the ends."""
    if width <= 1:
        return traces
    ends = [(width // 2 + 1, (width - 1) // 2), *[(0, 0)] * (traces.ndim - 1)]
    total = np.cumsum(np.pad(traces, ends, mode="symmetric"), axis=0, dtype=float)
    return ((total[width:] - total[:-width]) / width).astype(traces.dtype)


def white_noise(traces: np.ndarray) -> np.ndarray:
    """Return the frame-to-frame noise (sd) of (T, ...) traces, little moved by the beats in them."""
    if len(traces) < 3:
        return np.zeros(traces.shape[1:])
    return np.median(np.abs(np.diff(traces, 2, axis=0)), axis=0) / (0.6745 * np.sqrt(6))


def median(values: np.ndarray, axis: int = -1, least: float = 0.0) -> np.ndarray:
    """Return the median of the values that are not NaN, or NaN where their share is `least` or less."""
    ordered = np.moveaxis(np.sort(values, axis), axis, -1)
    if not ordered.shape[-1]:
        return np.full(ordered.shape[:-1], np.nan)
    count = np.count_nonzero(~np.isnan(ordered), axis=-1, keepdims=True)
    middle = np.take_along_axis(ordered, np.concatenate([(count - 1) // 2, count // 2], -1), -1)
    return np.where(count[..., 0] > least * ordered.shape[-1], middle.mean(-1), np.nan)


def nearby(values: np.ndarray, reach: int) -> np.ndarray:
    """Return for each of (n, ...) values the 2 * reach + 1 around it, along a new last axis.

    Near the ends the window slides inwards, so that it stays full.
    """
    width = min(2 * reach + 1, len(values))
    first = np.clip(np.arange(len(values)) - reach, 0, len(values) - width)
    return np.moveaxis(values[first[:, None] + np.arange(width)], 1, -1)
