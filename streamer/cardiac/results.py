"""What the cardiac analysis hands out. A NaN is a measure that could not be resolved."""

from dataclasses import dataclass, field
from math import nan
from typing import Literal

import numpy as np

Polarity = Literal["auto", "up", "down"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Beat:
    """One beat of the field or of a region. `definitions.MEASURES` defines each measure."""

    number: int  # from 1
    activation_s: float
    cycle_length_ms: float = nan
    amplitude: float = nan
    dff: float = nan
    rise_ms: float = nan
    max_slope_per_s: float = nan
    catd30_ms: float = nan
    catd50_ms: float = nan
    catd80_ms: float = nan
    catd90_ms: float = nan
    width50_ms: float = nan
    width80_ms: float = nan
    tau_ms: float = nan
    alternans: float = nan
    latency_ms: float = nan
    captured: bool | None = None  # None without stimulus times
    condition: str = "baseline"
    regular: bool = False  # on time and recorded whole, so it belongs in the mean beat
    flags: tuple[str, ...] = ()  # "premature", "pause", "irregular", "gap", "cut short"


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """Something abnormal, which holds off an automatic stop."""

    time_s: float
    kind: str  # "premature beat", "pause", "early after-transient", "lost capture", ...
    box: tuple[int, int, int, int] | None = None  # x, y, width, height in pixels; None: the field


@dataclass(frozen=True, slots=True, kw_only=True)
class Gauge:
    """How near the current condition's mean beat is to the precision asked for."""

    condition: str = "baseline"
    progress: float = 0.0  # 0 to 1
    enough: bool = False
    reason: str = "no beats yet"  # one plain sentence, fit to show as it is
    beats: int = 0  # regular beats in the mean
    error: float = nan  # of the mean beat, as a share of amplitude, that 90% of the tissue is within
    beats_needed: int | None = None  # still to come; None while it is not converging
    seconds_needed: float | None = None
    enough_at_beat: int | None = None
    modes: int = 0  # field components above the noise
    faintest_mode: float = nan  # RMS over the field in counts, by Ding's law


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """The monitor's findings so far."""

    beat_count: int = 0
    beats: tuple[Beat, ...] = ()  # the newest, in order
    events: tuple[Event, ...] = ()  # the newest, in order
    gauge: Gauge = Gauge()
    polarity: int = 0  # 1: beats point up, -1: down, 0: not known yet
    contraction: bool = False  # the signal is motion, as in bright field
    enough_at_beat: int | None = None  # the first beat at which the mean beat was precise enough
    stop_at_s: float | None = None  # set when the run may stop: the end of the beat that allows it
    warnings: tuple[str, ...] = ()  # bleaching, saturation; fit to show as they are


@dataclass(frozen=True, slots=True, kw_only=True)
class Map:
    """One measure over the field."""

    title: str
    unit: str
    values: np.ndarray  # (h, w) float32, NaN off the tissue
    style: Literal["sequential", "diverging", "cyclic", "flag"] = "sequential"
    note: str = ""  # why values are missing, or what is uncorrected


@dataclass(frozen=True, slots=True, kw_only=True)
class Maps:
    """The maps of one beat or of a mean beat, keyed as "activation_ms", "catd80_ms", ..."""

    maps: dict[str, Map] = field(default_factory=dict)
    bin: int = 1  # frame pixels along the side of one map pixel
    note: str = ""  # which beats are mapped, and what is left out
    velocity: np.ndarray | None = None  # (2, h, w): x and y, in the unit of the velocity map
    singularities: tuple[tuple[float, float, int], ...] = ()  # x and y in frame pixels, sense
