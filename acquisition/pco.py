"""The frame counter and clock that pco cameras write into each frame's top left corner."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

STAMP_PIXELS = 14
COUNTER_LIMIT = 10**8  # eight decimal digits, after which it starts again
_TEXT_ROWS, _TEXT_START, _TEXT_END = 8, 17, 289  # where "Binary + ASCII" draws its text
_SHIFT_OF_CENTURY = {0x20 << shift: shift for shift in range(9)}  # cameras may align their bits at the top


@dataclass(frozen=True, slots=True)
class Stamp:
    """A frame's number and time, as the camera knew them."""

    counter: int  # from 1
    time: datetime  # to the microsecond


def read_stamp(pixels: np.ndarray) -> Stamp | None:
    """Return the stamp of an uncropped, unbinned (H, W) frame, or None if it has none."""
    values = pixels[0, :STAMP_PIXELS].tolist()
    if len(values) < STAMP_PIXELS or (shift := _SHIFT_OF_CENTURY.get(values[4])) is None:
        return None
    if any(value % (1 << shift) for value in values):
        return None
    try:
        digits = bytes(int(value) >> shift for value in values).hex()  # two decimal digits in each pixel
        month, day, hour, minute, second = (int(digits[i : i + 2]) for i in range(12, 22, 2))
        time = datetime(int(digits[8:12]), month, day, hour, minute, second, int(digits[22:]))
        return Stamp(int(digits[:8]), time)
    except ValueError:
        return None


@dataclass(frozen=True, slots=True)
class Cover:
    """A patch of constant brightness over the stamp, which would otherwise fill the SVD's components.

    It is constant because pixels copied from nearby would pass for signal where none was measured.
    """

    rows: int
    columns: int
    counts: int

    @classmethod
    def fitting(cls, pixels: np.ndarray) -> "Cover":
        """Return the cover for a run whose first stamped frame is `pixels`, (H, W)."""
        under_text = pixels[_TEXT_ROWS - 1 : _TEXT_ROWS, _TEXT_START:_TEXT_END]
        has_text = under_text.size > 0 and not under_text.any()  # a real pixel has a dark offset
        rows, columns = (_TEXT_ROWS, _TEXT_END) if has_text else (1, STAMP_PIXELS)
        below = pixels[rows : rows + 1, :columns]
        return cls(rows, columns, int(np.median(below)) if below.size else 0)

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """Return the (H, W) frame with its stamp covered: itself, or a copy if it is read-only."""
        if not pixels.flags.writeable:
            pixels = pixels.copy()
        pixels[: self.rows, : self.columns] = self.counts
        return pixels
