"""The scenes, by name. Scenes with the same seed show the same tissue and the same beats."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from simulators.light import Event, Layer, Scene
from simulators.rhythm import Rhythm, Train, Transient
from simulators.tissue import (
    Monolayer,
    Shape,
    distance_from,
    grow_monolayer,
    illumination,
    offsets_from,
    sheet_brightness,
    smooth_field,
)

_DURATIONS = np.linspace(0.85, 1.15, 31)  # relative to the tissue's usual transient
_MOST_OUT_OF_STEP = 24


@dataclass(frozen=True, kw_only=True)
class Physiology:
    """What can be varied in a scene. Each scene uses the settings that apply to it."""

    period_s: float = 1.0  # transients shorten in proportion below 1 s
    amplitude: float = 0.8  # usual ΔF/F0 of calcium
    interval_cv: float = 0.0
    amplitude_cv: float = 0.0
    crossing_s: float | None = None  # the wave's time along the longer side; by default 15% of a cycle
    bleach_s: float = math.inf  # time constant
    alternans: float = 0.25  # 1 - small/large
    event_beat: int = 5  # the beat after which something happens
    event_size: float | None = None  # relative to a beat; each scene has its default
    motion_px: float | None = None  # at the frame's edge; by default 0.6% of the longer side, at least 1.5

    def __post_init__(self) -> None:
        limits = {
            "period_s": (0.02, 60),
            "amplitude": (0, 100),
            "interval_cv": (0, 1),
            "amplitude_cv": (0, 1),
            "crossing_s": (0, 10),
            "bleach_s": (0.01, math.inf),
            "alternans": (0, 1),
            "event_beat": (0, 1e6),
            "event_size": (0, 100),
            "motion_px": (0, 1000),
        }
        for name, (low, high) in limits.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise ValueError(f"{name} is {value}; it must be from {low:g} to {high:g}")


@dataclass(frozen=True)
class Recipe:
    """A scene's size, seed and physiology, and the parts that most scenes share."""

    shape: Shape
    seed: int
    heart: Physiology

    def rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, 0, purpose])

    def but(self, **changes: float) -> "Recipe":
        return replace(self, heart=replace(self.heart, **changes))  # type: ignore[arg-type]

    @property
    def pace_s(self) -> float:
        return min(self.heart.period_s, 1.0)

    @property
    def rhythm(self) -> Rhythm:
        heart = self.heart
        return Rhythm(
            heart.period_s, 0.3 * self.pace_s, heart.interval_cv, heart.amplitude_cv, seed=self.seed
        )

    @property
    def calcium(self) -> Transient:
        return Transient(0.035 * self.pace_s**0.7, 0.13 * self.pace_s, 0.14 * self.pace_s)

    @property
    def event_s(self) -> float:
        """When the beat numbered `event_beat` starts."""
        numbers, times_s, _ = self.rhythm.beats(0, (self.heart.event_beat + 20) * 2 * self.heart.period_s)
        return float(times_s[numbers == self.heart.event_beat][0])

    def event_size(self, default: float) -> float:
        return default if self.heart.event_size is None else self.heart.event_size

    def wave_from(self, row: float, col: float) -> np.ndarray:
        """Return each pixel's delay in a wave that spreads evenly from a point."""
        crossing_s = 0.15 * self.pace_s if self.heart.crossing_s is None else self.heart.crossing_s
        distance = distance_from(self.shape, row, col)
        return (distance - distance.min()) * (crossing_s / max(self.shape))

    def trains(self, rhythm: Rhythm, shape: Transient, *, alternating: bool = False) -> list[Train]:
        return [Train(rhythm, shape.stretched(factor), alternating) for factor in _DURATIONS]

    def beating(self, rest: np.ndarray, response: np.ndarray, duration_z: np.ndarray) -> Scene:
        kind = np.clip(np.rint(15 + 6 * duration_z), 0, len(_DURATIONS) - 1).astype(np.int32)
        rest, trains = rest / rest.mean(), self.trains(self.rhythm, self.calcium)
        beat = Layer(self.heart.amplitude * rest * response, trains, self.wave_from(0.2, -0.3), kind)
        return Scene(rest, [beat], self.rhythm, bleach_s=self.heart.bleach_s)

    def patch(self, row: float, col: float, radius: float) -> np.ndarray:
        """Return a disc with a soft rim. Its radius is a share of the shorter side."""
        radius_px = max(radius * min(self.shape), 1.5)
        return np.clip(4.5 - 4 * distance_from(self.shape, row, col) / radius_px, 0, 1)


def _with_beat(scene: Scene, *more: Layer, **changes: object) -> Scene:
    return replace(scene, layers=[replace(scene.layers[0], **changes), *more])  # type: ignore[arg-type]


def wave(recipe: Recipe) -> Scene:
    rng, shape = recipe.rng(0), recipe.shape
    rest = sheet_brightness(rng, shape)
    response = np.exp(0.12 * smooth_field(rng, shape, max(shape) / 5))
    return recipe.beating(rest, response, smooth_field(rng, shape, max(shape) / 2.5))


def _cells(recipe: Recipe) -> tuple[Scene, Monolayer]:
    rng = recipe.rng(1)
    cells = grow_monolayer(rng, recipe.shape)
    response, duration_z = rng.standard_normal((2, len(cells.silent)), np.float32)
    response = (np.exp(0.18 * response) * ~cells.silent)[cells.labels] * cells.cytoplasm * 1.2
    return replace(recipe.beating(cells.brightness, response, duration_z[cells.labels]), field_um=3000), cells


def culture(recipe: Recipe) -> Scene:
    (scene, cells), rng = _cells(recipe), recipe.rng(2)
    margin = cells.cell_px / 2
    whole = ((cells.centres > margin) & (cells.centres < np.subtract(recipe.shape, margin))).all(axis=1)
    eligible = np.flatnonzero(whole & ~cells.silent)
    count = min(math.ceil(0.035 * len(eligible)), _MOST_OUT_OF_STEP) if len(eligible) > 3 else 0
    numbers = np.zeros(len(cells.silent), np.int32)
    numbers[rng.choice(eligible, count, replace=False)] = np.arange(1, count + 1)
    labels, beat = numbers[cells.labels], scene.layers[0]
    own = []
    for period_s in rng.uniform(1.25, 2.6, count) * recipe.heart.period_s:
        rhythm = Rhythm(period_s, rng.uniform(0, period_s), 0.15, 0.05, seed=int(rng.integers(2**63)))
        own.append(Train(rhythm, recipe.calcium.stretched(rng.uniform(0.9, 1.3))))
    kind = np.where(labels, len(beat.signals) + labels - 1, beat.kind)
    scene = _with_beat(scene, signals=[*beat.signals, *own], kind=kind, delay_s=beat.delay_s * (labels == 0))
    return replace(scene, out_of_step=labels)


def moving(recipe: Recipe) -> Scene:
    (scene, _), rng, shape = _cells(recipe), recipe.rng(3), recipe.shape
    motion_px = max(0.006 * max(shape), 1.5) if recipe.heart.motion_px is None else recipe.heart.motion_px
    shift_px = np.stack(
        [
            motion_px * (0.3 * smooth_field(rng, shape, max(shape) / 4) - 2 * offset / max(shape))
            for offset in offsets_from(shape, 0.5, 0.5)
        ]
    )
    twitch = Transient(*(recipe.pace_s * np.array([0.11, 0.2, 0.07])))
    delay_s = scene.layers[0].delay_s + 0.07 * recipe.pace_s
    strain = Layer(np.ones(shape), [Train(recipe.rhythm, twitch)], delay_s)
    return replace(scene, strain=strain, shift_px=shift_px.astype(np.float32))


def brightfield(recipe: Recipe) -> Scene:
    scene, lamp = moving(recipe), illumination(recipe.shape)
    thickness = np.log(scene.rest / lamp)
    relief = thickness - np.pad(thickness, ((1, 0), (1, 0)), mode="edge")[:-1, :-1]
    rest = lamp * np.exp(0.3 * relief - 0.25 * thickness)
    return replace(scene, rest=rest / rest.mean(), layers=(), bleach_s=math.inf)


def _rotor_delay(shape: Shape, cores: np.ndarray, period_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the delays around rotors at (row, column) fractions, and a taper into their cores."""
    offsets = [offsets_from(shape, row, col) for row, col in cores]
    nearest = np.min([np.hypot(*offset) for offset in offsets], axis=0) / max(shape)
    turns = sum((-1) ** i * np.arctan2(*offset) for i, offset in enumerate(offsets)) / (2 * np.pi)
    return (turns + 2.2 * nearest) % 1 * period_s, np.tanh(nearest / 0.03 + 0.05)


def spiral(recipe: Recipe) -> Scene:
    recipe = recipe.but(period_s=max(recipe.heart.period_s / 3, 0.02))
    scene = wave(recipe)
    delay_s, taper = _rotor_delay(recipe.shape, np.array([[0.5, 0.45]]), recipe.heart.period_s)
    return _with_beat(scene, delay_s=delay_s, gain=scene.layers[0].gain * taper)


def fibrillation(recipe: Recipe) -> Scene:
    rng, shape = recipe.rng(4), recipe.shape
    scene, layers = wave(recipe), []
    shares = np.exp([1.5 * smooth_field(rng, shape, max(shape) / 4) for _ in range(4)])
    for share, period_s in zip(shares / shares.sum(axis=0), (0.11, 0.13, 0.155, 0.18), strict=True):
        delay_s, taper = _rotor_delay(shape, rng.uniform(0.1, 0.9, (4, 2)), period_s)
        rhythm = Rhythm(period_s, 0.0, 0.2, 0.3, seed=int(rng.integers(2**63)))
        train = Train(rhythm, recipe.but(period_s=period_s).calcium)
        layers.append(Layer(0.7 * scene.layers[0].gain * share * taper, [train], delay_s))
    return replace(scene, layers=layers, rhythm=None)


def voltage(recipe: Recipe) -> Scene:
    scene = wave(recipe)
    action_potential = Transient(0.008 * recipe.pace_s**0.5, 0.25 * recipe.pace_s, 0.04 * recipe.pace_s)
    trains = recipe.trains(recipe.rhythm, action_potential)
    return _with_beat(scene, gain=-0.15 * scene.layers[0].gain, signals=trains)


def alternans(recipe: Recipe, sign: np.ndarray | float = 1.0) -> Scene:
    scene, depth = wave(recipe), recipe.heart.alternans / (2 - recipe.heart.alternans)
    beat, trains = scene.layers[0], recipe.trains(recipe.rhythm, recipe.calcium, alternating=True)
    return _with_beat(scene, replace(beat, gain=beat.gain * depth * sign, signals=trains))


def discordant(recipe: Recipe) -> Scene:
    return alternans(recipe, np.tanh(-12 * offsets_from(recipe.shape, 0.5, 0.5)[1] / recipe.shape[1]))


def _with_rhythm(recipe: Recipe, rhythm: Rhythm, kind: str, time_s: float) -> Scene:
    scene = _with_beat(wave(recipe), signals=recipe.trains(rhythm, recipe.calcium))
    return replace(scene, rhythm=rhythm, events=[Event(kind, time_s, np.ones(recipe.shape, bool))])


def pause(recipe: Recipe) -> Scene:
    rhythm = replace(recipe.rhythm, skipped=(recipe.heart.event_beat + 1,))
    return _with_rhythm(recipe, rhythm, "pause", recipe.event_s + recipe.heart.period_s)


def stopped(recipe: Recipe) -> Scene:
    stop_s = recipe.event_s + 0.1 * recipe.heart.period_s
    return _with_rhythm(recipe, replace(recipe.rhythm, stop_s=stop_s), "stop", stop_s)


def ectopic(recipe: Recipe) -> Scene:
    scene, time_s = pause(recipe), recipe.event_s + 0.62 * recipe.heart.period_s
    beat, trains = scene.layers[0], recipe.trains(Rhythm.once(time_s), recipe.calcium)
    early = Layer(recipe.event_size(0.8) * beat.gain, trains, recipe.wave_from(0.75, 0.7), beat.kind)
    return replace(
        _with_beat(scene, early), events=[replace(scene.events[0], kind="premature", time_s=time_s)]
    )


def drug(recipe: Recipe) -> Scene:
    time_s = recipe.event_s + 0.7 * recipe.heart.period_s
    scene = _with_rhythm(recipe, replace(recipe.rhythm, stop_s=time_s), "drug", time_s)
    longer = recipe.calcium.stretched(1 + recipe.event_size(0.3))
    after = replace(scene.layers[0], signals=recipe.trains(replace(recipe.rhythm, start_s=time_s), longer))
    return replace(_with_beat(scene, after), rhythm=recipe.rhythm)


def _local_event(recipe: Recipe, kind: str, after_s: float, size: float, radius: float) -> Scene:
    scene, patch = wave(recipe), recipe.patch(0.6, 0.65, radius)
    beat = scene.layers[0]
    time_s = recipe.event_s + float(np.average(beat.delay_s, weights=patch)) + after_s
    train = Train(Rhythm.once(time_s), recipe.calcium.stretched(0.4))
    scene = _with_beat(scene, Layer(recipe.event_size(size) * beat.gain * patch, [train]))
    return replace(scene, events=[Event(kind, time_s, patch >= 0.5)])


SCENES: dict[str, Callable[[Recipe], Scene]] = {
    "wave": wave,
    "culture": culture,
    "moving": moving,
    "brightfield": brightfield,
    "voltage": voltage,
    "spiral": spiral,
    "fibrillation": fibrillation,
    "alternans": alternans,
    "discordant": discordant,
    "irregular": lambda r: wave(
        r.but(interval_cv=r.heart.interval_cv or 0.25, amplitude_cv=r.heart.amplitude_cv or 0.1)
    ),
    "ectopic": ectopic,
    "pause": pause,
    "stopped": stopped,
    "drug": drug,
    "ead": lambda r: _local_event(r, "ead", 0.27 * r.pace_s, 0.3, 0.2),
    "dad": lambda r: _local_event(r, "dad", 0.68 * r.heart.period_s, 0.2, 0.2),
    "flash": lambda r: _local_event(r, "flash", 0.7 * r.heart.period_s, 1.0, 0.05),
    "bleaching": lambda r: wave(r.but(bleach_s=30.0) if math.isinf(r.heart.bleach_s) else r),
    "quiet": lambda r: replace(wave(r), layers=(), rhythm=None),
}
