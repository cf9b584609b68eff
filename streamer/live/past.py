"""The raw frames of the last few seconds: the pre-roll, and the display's short memory."""

import itertools
from collections import deque
from collections.abc import Iterator

from acquisition.source import Frame, Gap
from acquisition.stream import wire


class Past:
    """Bounded in time and in bytes. It starts with a frame."""

    def __init__(self, seconds: float, limit_bytes: int) -> None:
        self.items: deque[Frame | Gap] = deque()
        self._seconds, self._limit_bytes = seconds, limit_bytes

    def add(self, item: Frame | Gap) -> None:
        self.items.append(item)
        if isinstance(item, Frame):
            most = self._limit_bytes // (item.pixels.nbytes + wire.FRAME_OVERHEAD_BYTES)
            while self.items and (
                isinstance(oldest := self.items[0], Gap)
                or item.time_s - oldest.time_s >= self._seconds
                or len(self.items) > most
            ):
                self.items.popleft()

    def backwards(self) -> Iterator[Frame]:
        """Yield the frames, newest first."""
        return (item for item in reversed(self.items) if isinstance(item, Frame))

    def last(self, seconds: float) -> list[Frame | Gap]:
        """Return the frames and gaps from the first frame that is less than `seconds` old."""
        newest = next(self.backwards(), None)

        def older(item: Frame | Gap) -> bool:
            return isinstance(item, Gap) or not newest or newest.time_s - item.time_s >= seconds

        return list(itertools.dropwhile(older, self.items))
