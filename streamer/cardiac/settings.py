"""What the cardiac analysis is told about the camera and the experiment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamer.cardiac.results import Polarity


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None means unknown. Times count from the first frame."""

    fps: float
    precision: float = 0.03  # of the mean beat, as a share of its amplitude
    min_beats: int = 5
    min_seconds: float = 30.0
    polarity: Polarity = "auto"
    saturation: float | None = None
    dark_offset: float | None = None
    line_time_s: float | None = None
    pixel_size_um: float | None = None
    pacing_ms: float | None = None  # a stimulus at time 0, then one every period
    stimuli_s: Sequence[float] | None = None
    onsets_s: Sequence[float] | None = None  # count these trials in place of beats

    def __post_init__(self) -> None:
        limits = {
            "fps": (1e-6, 1e6),
            "precision": (1e-4, 0.999),
            "min_beats": (3, 1e6),
            "min_seconds": (0, 1e7),
            "dark_offset": (-1e9, 1e9),
            "line_time_s": (-1, 1),
            "pixel_size_um": (1e-3, 1e5),
            "pacing_ms": (10, 1e6),
        }
        for name, (low, high) in limits.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise ValueError(
                    f"{name.replace('_', '-')} is {value:g}; it must be from {low:g} to {high:g}"
                )
        if self.polarity not in ("auto", "up", "down"):
            raise ValueError(f"polarity is {self.polarity!r}; it must be auto, up or down")
        if self.pacing_ms is not None and self.stimuli_s is not None:
            raise ValueError("give a pacing period or stimulus times, not both")
        for times in (self.stimuli_s, self.onsets_s):
            if times is not None and not (np.isfinite(times).all() and (np.diff(times) > 0).all()):
                raise ValueError("stimulus times must be finite and in rising order")
        if self.onsets_s is not None and len(self.onsets_s) < 2:
            raise ValueError("trials need at least two onsets")

    @property
    def sign(self) -> int:
        """1 for beats that point up, -1 for down, 0 to find out."""
        return {"auto": 0, "up": 1, "down": -1}[self.polarity]

    def stimuli_between(self, start_s: float, stop_s: float) -> np.ndarray | None:
        if self.pacing_ms is not None:
            period_s = self.pacing_ms / 1000
            return np.arange(max(math.ceil(start_s / period_s), 0), stop_s / period_s) * period_s
        if self.stimuli_s is None:
            return None
        times_s = np.asarray(self.stimuli_s, float)
        return times_s[(times_s >= start_s) & (times_s < stop_s)]
