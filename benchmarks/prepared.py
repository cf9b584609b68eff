"""Beating tissue at any size and rate for no CPU, as from a camera.

Looping a few seconds of frames would not do: noise that repeats is signal to an SVD. Instead, a strip
of tissue 16 rows high is filmed many times, and the strips are stacked into one tall image. Any window
on that image is a frame of the same tissue with a wave crossing it, at a phase set by the window's
place and with other noise in every pixel. The price is that the tissue's texture repeats every 16 rows,
so use this for speed only, never for compression ratios or denoising gains.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from acquisition.simulated import SimulatedSource
from acquisition.source import Frame
from simulators import Camera

STRIP_ROWS = 16
CROSSING_S = 0.1  # from the bottom row to the top


class PreparedSource:
    """One beat a second. No pixel's noise repeats for `seconds`, which costs 32 bytes a column and frame."""

    self_timed = False

    def __init__(
        self,
        *,
        size: tuple[int, int],
        fps: float,
        frames: int | None = None,
        seconds: int = 60,
        seed: int = 0,
    ) -> None:
        width, height = size
        # A beat is cut into as many phases as there are windows. A frame advances by `seconds` of them and
        # a strip by `strip_step`; both are coprime with their number, so every window comes up in turn.
        self._windows = seconds * math.ceil(fps) + 1
        phase_s = 1 / (seconds * fps)
        wanted = max(1, int(STRIP_ROWS * CROSSING_S / max(height, 200) / phase_s))
        strip_step = next(n for n in itertools.count(wanted) if math.gcd(n, self._windows) == 1)
        self._stride = seconds * pow(strip_step, -1, self._windows)
        strip_s = strip_step * phase_s
        strips = SimulatedSource(
            "wave",
            size=(width, STRIP_ROWS),
            fps=1 / strip_s,
            seed=seed,
            frames=self._windows + height // STRIP_ROWS,
            camera=Camera(hot_share=0, line_time_s=min(strip_s / STRIP_ROWS, 1e-3)),
            period_s=self._windows * phase_s,
        )
        tall = np.fromiter(
            (f.pixels for f in strips.frames()), (np.uint16, (STRIP_ROWS, width)), strips.info.frames
        )
        self._tall = tall.reshape(-1, width)
        changes = {"source": "prepared", "height": height, "fps": fps, "frames": frames, "line_time_s": 0.0}
        self.info = strips.info.model_copy(update=changes)

    def frame(self, number: int) -> np.ndarray:
        """Return an (H, W) C-ordered view; nothing is copied."""
        top = number * self._stride % self._windows * STRIP_ROWS
        return self._tall[top : top + self.info.height]

    def frames(self) -> Iterator[Frame]:
        for number in itertools.islice(itertools.count(), self.info.frames):
            yield Frame(number, number / self.info.fps, self.frame(number))

    def close(self) -> None:
        """Nothing is held open."""
