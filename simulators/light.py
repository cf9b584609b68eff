"""What a scene is made of, and the light that it gives at any moment."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numba import njit

from simulators.rhythm import TICK_S, Rhythm

Signal = Callable[[int, int], np.ndarray]  # (first tick, count) -> values


@dataclass(frozen=True)
class Layer:
    """Each pixel shows `gain * signals[kind](t - delay_s)`. The arrays are (H, W)."""

    gain: np.ndarray
    signals: Sequence[Signal]
    delay_s: np.ndarray | float = 0.0
    kind: np.ndarray | int = 0


@dataclass(frozen=True)
class Event:
    """Something out of the ordinary. `region` is an (H, W) mask."""

    kind: str
    time_s: float
    region: np.ndarray


@dataclass(frozen=True)
class Scene:
    """Light is `rest` plus the layers, moved by `strain` times `shift_px`, and bleached."""

    rest: np.ndarray
    layers: Sequence[Layer] = ()  # the first carries the beat
    rhythm: Rhythm | None = None
    strain: Layer | None = None
    shift_px: np.ndarray = field(default_factory=lambda: np.zeros((2, 0, 0), np.float32))  # down, right
    bleach_s: float = math.inf
    field_um: float = 20_000.0  # along the longer side
    events: Sequence[Event] = ()
    out_of_step: np.ndarray | None = None  # (H, W) labels from 1; 0 elsewhere


class _Lookup:
    """A layer with its signals tabulated `ticks` ahead, so that a pixel costs one look-up."""

    def __init__(self, layer: Layer, line_time_s: float, ticks: int) -> None:
        lit = layer.gain != 0
        rows, cols = (np.flatnonzero(lit.any(axis=axis)) for axis in (1, 0))
        self.box = np.s_[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1] if rows.size else np.s_[0:1, 0:1]
        delay_s = layer.delay_s - np.arange(len(lit))[:, None] * line_time_s
        delays = np.rint(np.broadcast_to(delay_s, lit.shape)[self.box] / TICK_S).astype(np.int64)
        kinds = np.broadcast_to(layer.kind, lit.shape)[self.box]
        used = np.bincount(kinds.ravel()) > 0
        self.signals = [layer.signals[kind] for kind in np.flatnonzero(used).tolist()]
        self.latest = int(delays.max())
        self.ticks, self.length = ticks, ticks + int(np.ptp(delays))
        self.index = ((np.cumsum(used) - 1)[kinds] * self.length + self.latest - delays).astype(np.uint32)
        self.gain = np.ascontiguousarray(layer.gain[self.box], np.float32)
        self.start: int | None = None
        self.table = np.empty(0, np.float32)

    def add(self, tick: int, base: np.ndarray, out: np.ndarray) -> None:
        """Set `out` to `base` plus this layer, inside the layer's box."""
        if self.start is None or not 0 <= tick - self.start < self.ticks:
            self.start = tick
            tables = [signal(tick - self.latest, self.length) for signal in self.signals]
            self.table = np.concatenate(tables, dtype=np.float32)
        top, left = self.box[0].start, self.box[1].start
        _add_layer(base, out, top, left, self.gain, self.index, self.table[tick - self.start :])


class Renderer:
    """Draws a scene, each row `line_time_s` later than the one above. For one thread at a time."""

    def __init__(self, scene: Scene, line_time_s: float, fps: float) -> None:
        ticks = round(1 / TICK_S) if fps > 4 else 1  # a table pays only if several frames use it
        self._scene = scene
        self._rest = np.ascontiguousarray(scene.rest, np.float32)
        self._layers = [_Lookup(layer, line_time_s, ticks) for layer in scene.layers]
        self._strain = scene.strain and _Lookup(scene.strain, line_time_s, ticks)
        self._light = self._rest.copy()
        self._zero, self._strained, self._moved = np.zeros((3, *self._rest.shape), np.float32)

    def __call__(self, time_s: float) -> tuple[np.ndarray, float]:
        """Return the (H, W) light, valid until the next call, and the share that bleaching leaves."""
        tick, light = round(time_s / TICK_S), self._light
        for layer in self._layers[1:]:
            light[layer.box] = self._rest[layer.box]
        for number, layer in enumerate(self._layers):
            layer.add(tick, light if number else self._rest, light)
        if self._strain:
            self._strain.add(tick, self._zero, self._strained)
            _warp(light, self._strained, self._scene.shift_px, self._moved)
            light = self._moved
        return light, math.exp(-time_s / self._scene.bleach_s)


@njit(cache=True, nogil=True, fastmath=True)
def _add_layer(
    base: np.ndarray,
    out: np.ndarray,
    top: int,
    left: int,
    gain: np.ndarray,
    index: np.ndarray,
    table: np.ndarray,
) -> None:
    for y in range(gain.shape[0]):
        before, after = base[top + y, left:], out[top + y, left:]
        gains, places = gain[y], index[y]
        for x in range(len(gains)):
            after[x] = before[x] + gains[x] * table[places[x]]


@njit(cache=True, nogil=True, fastmath=True)
def _warp(image: np.ndarray, strain: np.ndarray, shift_px: np.ndarray, out: np.ndarray) -> None:
    """Resample bilinearly. Each row's positions come first, in a loop that vectorises."""
    height, width = image.shape
    flat, zero = image.ravel(), np.float32(0)
    below, beside = np.uint32(width if height > 1 else 0), np.uint32(width > 1)
    corner, down, across = np.empty(width, np.uint32), np.empty_like(out[0]), np.empty_like(out[0])
    for y in range(height):
        for x in range(width):
            row = min(max(np.float32(y) - strain[y, x] * shift_px[0, y, x], zero), np.float32(height - 1))
            col = min(max(np.float32(x) - strain[y, x] * shift_px[1, y, x], zero), np.float32(width - 1))
            top = np.floor(min(row, np.float32(max(height - 2, 0))))
            left = np.floor(min(col, np.float32(max(width - 2, 0))))
            corner[x], down[x], across[x] = np.int32(top) * width + np.int32(left), row - top, col - left
        for x in range(width):
            at = corner[x]
            upper = flat[at] + across[x] * (flat[at + beside] - flat[at])
            lower = flat[at + below] + across[x] * (flat[at + below + beside] - flat[at + below])
            out[y, x] = upper + down[x] * (lower - upper)
