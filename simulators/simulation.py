"""A scene in front of a camera: noisy frames, and the truth behind them."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from simulators.camera import Camera, Sensor
from simulators.light import Event, Layer, Renderer, Scene, Signal
from simulators.rhythm import Train
from simulators.scenes import SCENES, Physiology, Recipe


class Simulation:
    """Any frame of an endless, seeded movie. Maps are (H, W) and NaN where `mask` is False.

    `size` is (width, height). `photons` is the mean resting light of a pixel in one frame.
    Further keywords are those of `Physiology`. For one thread at a time.
    """

    def __init__(
        self,
        scene: str | Scene = "culture",
        *,
        size: tuple[int, int] = (128, 96),
        fps: float = 100.0,
        seed: int = 0,
        photons: float = 60.0,
        camera: Camera | None = None,
        **physiology: float,
    ) -> None:
        if isinstance(scene, str) and scene not in SCENES:
            raise ValueError(f"there is no scene {scene!r}; choose from {', '.join(SCENES)}")
        if min(size) < 1:
            raise ValueError(f"size is {size[0]}x{size[1]}; it must be at least 1x1")
        if not 1e-3 <= fps <= 1e6:
            raise ValueError(f"fps is {fps}; it must be from 0.001 to 1,000,000")
        if not 0 <= photons <= 1e6:
            raise ValueError(f"photons is {photons}; it must be from 0 to 1,000,000")
        if seed < 0:
            raise ValueError(f"seed is {seed}; it must be zero or more")
        # Two scenes of one seed show the same tissue, but must not share their noise.
        name = f"{scene if isinstance(scene, str) else ''} {seed}"
        self._key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
        if isinstance(scene, str):
            heart = Physiology(**physiology)  # type: ignore[arg-type]
            scene = SCENES[scene](Recipe((size[1], size[0]), seed, heart))
        self.scene, self.fps, self.shape = scene, fps, scene.rest.shape
        self.sensor = Sensor(camera or Camera(), self.shape, photons, seed)
        self.pixel_size_um = scene.field_um / max(self.shape)
        self._render = Renderer(scene, self.sensor.camera.line_time_s, fps)

    def frame(self, number: int) -> np.ndarray:
        """Return what the camera gives at `number / fps` seconds: (H, W) integers."""
        return self.sensor.expose(*self._render(number / self.fps), self._key + int(number))

    def clean_frame(self, number: int) -> np.ndarray:
        """Return that frame without noise: (H, W) float32 counts, fixed patterns included."""
        return self.sensor.expected(*self._render(number / self.fps))

    def movie(self, frames: int | Iterable[int]) -> np.ndarray:
        """Return the first `frames` frames, or those listed: (T, H, W)."""
        return np.stack([self.frame(number) for number in _numbers(frames)])

    def clean_movie(self, frames: int | Iterable[int]) -> np.ndarray:
        return np.stack([self.clean_frame(number) for number in _numbers(frames)])

    def beat_times_s(self, seconds: float) -> np.ndarray:
        """Return when each beat of the first `seconds` reaches its first pixel, premature ones too."""
        paced = self.scene.rhythm.beats(0, seconds)[1] if self.scene.rhythm else np.zeros(0)
        early = [event.time_s for event in self.events if event.kind == "premature"]
        return np.sort([*paced, *(time_s for time_s in early if time_s < seconds)])

    @property
    def events(self) -> Sequence[Event]:
        return self.scene.events

    @property
    def out_of_step(self) -> np.ndarray:
        """(H, W) labels of the cells that keep their own rhythm, from 1; 0 elsewhere."""
        return np.zeros(self.shape, np.int32) if self.scene.out_of_step is None else self.scene.out_of_step

    @property
    def mask(self) -> np.ndarray:
        """True where the tissue follows the beat."""
        return (self._beat.gain != 0) & (self.out_of_step == 0)

    @property
    def activation_ms(self) -> np.ndarray:
        """Each pixel's steepest rise after the beat's time, without the rolling shutter's delay."""
        return self._masked(1000 * self._beat.delay_s)

    def duration_ms(self, percent: float = 80) -> np.ndarray:
        """Return the time from steepest rise to `percent` recovery of a steady beat."""
        trains = self._beat.signals
        table = [train.duration_s(percent) if isinstance(train, Train) else math.nan for train in trains]
        return self._masked(1000 * np.array(table)[self._beat.kind])

    @property
    def velocity_px_s(self) -> np.ndarray:
        """Conduction speed; NaN too where a neighbour is off the mask or the frame is one pixel thin."""
        if min(self.shape) < 2 or self.scene.rhythm is None:
            return np.full(self.shape, np.nan)
        # As a phase, so that the line where a spiral's turn ends is no edge.
        cycle_s = self.scene.rhythm.period_s
        phase = 2 * np.pi * np.where(self.mask, self._beat.delay_s, 0).astype(float) / cycle_s
        steps = [np.gradient(np.unwrap(phase, axis=axis), axis=axis) for axis in (0, 1)]
        known = np.isfinite(np.hypot(*np.gradient(self.activation_ms)))
        with np.errstate(divide="ignore"):
            return self._masked(np.where(known, 2 * np.pi / cycle_s / np.hypot(*steps), np.nan))

    @property
    def velocity_cm_s(self) -> np.ndarray:
        return self.velocity_px_s * self.pixel_size_um * 1e-4

    def expected_beat(self, offsets_s: Iterable[float], beats: Sequence[int] = (0, 1)) -> np.ndarray:
        """Return the mean of the numbered `beats` at `offsets_s` from their times: (n, H, W) counts.

        It has no noise, beat-to-beat variation or events, and out-of-step cells are at their mean.
        Bleaching and alternans are in it, so choose the beats that were averaged.
        """
        rhythm = self.scene.rhythm
        if rhythm is None:
            raise ValueError("this scene has no regular beat")

        def steady(signal: Signal) -> Signal:
            if not isinstance(signal, Train):
                return signal
            if (signal.rhythm.period_s, signal.rhythm.first_s) != (rhythm.period_s, rhythm.first_s):
                return lambda _, count: np.full(count, signal.long_run_mean())
            if signal.rhythm == rhythm:
                return replace(signal, rhythm=rhythm.steady())
            span = replace(rhythm.steady(), start_s=signal.rhythm.start_s, stop_s=signal.rhythm.stop_s)
            return replace(signal, rhythm=span)  # the beats before a drug, or those after it

        def steadied(layer: Layer) -> Layer:
            return replace(layer, signals=[steady(signal) for signal in layer.signals])

        layers, strain = [steadied(layer) for layer in self.scene.layers], self.scene.strain
        scene = replace(self.scene, layers=layers, strain=strain and steadied(strain))
        render, offsets_s = Renderer(scene, self.sensor.camera.line_time_s, self.fps), list(offsets_s)
        total = np.zeros((len(offsets_s), *self.shape), np.float32)
        for beat in beats:
            for image, offset_s in zip(total, offsets_s, strict=True):
                image += self.sensor.expected(*render(rhythm.first_s + beat * rhythm.period_s + offset_s))
        return total / len(beats)

    @property
    def _beat(self) -> Layer:
        carriers = [*self.scene.layers, self.scene.strain] if self.scene.rhythm else [None]
        return carriers[0] or Layer(np.zeros(self.shape), [lambda _, count: np.zeros(count)])

    def _masked(self, values: np.ndarray | float) -> np.ndarray:
        return np.where(self.mask, values, np.nan)


def _numbers(frames: int | Iterable[int]) -> Iterable[int]:
    return frames if isinstance(frames, Iterable) else range(frames)
