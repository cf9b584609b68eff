"""When a run ends by itself."""

import math
from dataclasses import dataclass

from acquisition.errors import UserError


@dataclass(frozen=True, kw_only=True)
class Limit:
    """At most `frames` frames, lost ones included, and only those before `seconds`."""

    frames: int | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        if self.frames is not None and self.seconds is not None:
            raise UserError("give --seconds or --frames, not both")
        if self.frames is not None and self.frames < 1:
            raise UserError(f"--frames is {self.frames}; give at least 1")
        if self.seconds is not None and not 0 < self.seconds < 1e9:
            raise UserError(f"--seconds is {self.seconds}; give a time above 0")

    def __bool__(self) -> bool:
        return self.frames is not None or self.seconds is not None

    def room(self, number: int, count: int) -> int:
        """Return how many of `count` frames, from frame `number` on, are within the limit."""
        return count if self.frames is None else max(0, min(count, self.frames - number))

    def passed(self, time_s: float) -> bool:
        """Return whether a frame at `time_s` is too late."""
        return self.seconds is not None and time_s >= self.seconds * (1 - 1e-9)

    def expected(self, fps: float) -> int | None:
        """Return about how many frames there will be."""
        return self.frames if self.seconds is None else math.ceil(self.seconds * fps * (1 - 1e-9))
