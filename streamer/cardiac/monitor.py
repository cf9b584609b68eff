"""Follows a run as it is recorded."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamer.cardiac.results import Beat, Maps, Polarity, Status


class Monitor:
    """Finds and measures beats in the engine's segments, and says when there are enough."""

    def __init__(
        self,
        *,
        fps: float,
        precision: float = 0.03,
        min_beats: int = 5,
        min_seconds: float = 30.0,
        polarity: Polarity = "auto",
        saturation: float | None = None,
        dark_offset: float | None = None,
        line_time_s: float | None = None,
        pixel_size_um: float | None = None,
        pacing_ms: float | None = None,
        stimuli_s: Sequence[float] | None = None,
        onsets_s: Sequence[float] | None = None,
    ) -> None:
        self.status = Status()

    def update(self, segment: Any, times_s: np.ndarray, closed: bool) -> None:
        """Take a checkpoint of the open segment, or a closed one, with its frames' times (T,)."""

    def finish(self) -> None:
        """Count the beats at the very end of the run."""

    def mark(self, time_s: float, text: str) -> None:
        """Begin a new condition at `time_s`."""

    def maps(self) -> Maps:
        """Return the maps of the newest beats."""
        return Maps()

    def region(self, mask: np.ndarray) -> tuple[Beat, ...]:
        """Return the beats of the pixels in `mask` (H, W) during the open segment."""
        return ()
