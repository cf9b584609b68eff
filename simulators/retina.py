"""A retina's faint response to a pattern, as in Barriga, Ts'o, Pattichis and Soliz (2003)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from simulators.light import Layer, Scene, Signal
from simulators.rhythm import TICK_S, Rhythm, Train, Transient
from simulators.simulation import Simulation
from simulators.tissue import distance_from, illumination, offsets_from, smooth_field

SHAPE = 144, 192
FPS, TRIAL_S, ONSET_S, STIMULUS_S = 2.0, 10.0, 2.0, 3.0


@dataclass(frozen=True)
class Retina:
    """Trials of 20 frames, one after the other, each with a stimulus from its second 2 to its second 5."""

    simulation: Simulation
    onsets_s: np.ndarray
    frames: int
    response: np.ndarray  # (H, W), the change at its peak as a share of the light; negative


def retina(
    pattern: Literal["spot", "bar"], contrast: float, *, seed: int = 0, trials: int = 20, photons: float = 1e4
) -> Retina:
    """Return a fundus that darkens by `contrast` in a spot of radius 12 or a bar 16 pixels wide.

    Pulse, breathing and two lighting artefacts are each 0.3 to 1% deep. Their places and rates are
    drawn afresh for each seed, and nothing keeps them from falling in step with the stimulus.
    """
    rng = np.random.default_rng([seed, 2])
    vessels = np.exp(-((smooth_field(rng, SHAPE, 30) / 0.12) ** 2))
    rest = illumination(SHAPE) * np.exp(0.08 * smooth_field(rng, SHAPE, 12)) * (1 - 0.3 * vessels)
    rest /= rest.mean()
    row, col = rng.uniform(0.2, 0.8, 2)
    if pattern == "spot":
        lit = distance_from(SHAPE, row, col) <= 12
    else:
        lit = np.broadcast_to(abs(offsets_from(SHAPE, row, col)[rng.integers(2)]) <= 8, SHAPE)
    stripes = np.sin(sum(offsets_from(SHAPE, 0, 1)) / 7) * np.exp(-((distance_from(SHAPE, 0, 1) / 60) ** 2))
    artefacts = (
        (0.3 + vessels, _oscillation(rng, rng.uniform(2.0, 3.5), 0.01)),  # a cat's pulse, aliased
        (0.6 * smooth_field(rng, SHAPE, 70), _oscillation(rng, rng.uniform(0.2, 0.5), 0.02)),  # breathing
        (stripes, _oscillation(rng, rng.uniform(0.05, 0.9), 0)),  # a reflection of the display
        (np.ones(SHAPE), _wander(rng, 3.0)),  # the lamp
    )
    layers = [Layer(rest * image * rng.uniform(0.003, 0.01), [signal]) for image, signal in artefacts]
    stimulus = Train(Rhythm(TRIAL_S, ONSET_S + 0.7), Transient(0.7, STIMULUS_S - 0.7, 1.0))
    scene = Scene(rest, [Layer(-contrast * rest * lit, [stimulus]), *layers], field_um=5000)
    simulation = Simulation(scene, fps=FPS, seed=seed, photons=photons)
    return Retina(
        simulation, ONSET_S + TRIAL_S * np.arange(trials), round(trials * TRIAL_S * FPS), -contrast * lit
    )


def _wander(rng: np.random.Generator, scale_s: float) -> Signal:
    """Return a random signal of RMS 0.7 that changes over about `scale_s`, and repeats only after hours."""
    knots = rng.normal(0, 0.85, 8191)

    def signal(start: int, count: int) -> np.ndarray:
        whole, part = np.divmod(np.arange(start, start + count) * (TICK_S / scale_s), 1)
        before, after = (knots.take(whole.astype(int) + step, mode="wrap") for step in (0, 1))
        return before + part * (after - before)

    return signal


def _oscillation(rng: np.random.Generator, rate_hz: float, unsteadiness: float) -> Signal:
    """Return a sinusoid whose rate strays by about `unsteadiness` of itself over 20 s."""
    lateness, phase = _wander(rng, 20.0), rng.uniform(0, 2 * np.pi)

    def signal(start: int, count: int) -> np.ndarray:
        times_s = np.arange(start, start + count) * TICK_S + 20 * unsteadiness * lateness(start, count)
        return np.sin(2 * np.pi * rate_hz * times_s + phase)

    return signal
