"""Runs a source into the stream."""

import math
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acquisition.errors import UserError
from acquisition.source import MAX_SIDE, Frame, Gap, Source, StreamInfo
from acquisition.stream.limit import Limit
from acquisition.stream.link import Endpoint
from acquisition.stream.sender import Sender


def produce(source: Source, sender: Sender, *, limit: Limit, stop: threading.Event) -> None:
    """Start `source` once the consumer is ready, send it until one of them stops, and close both."""
    failure: str | None = "the producer was interrupted"
    try:
        with closing(source):  # first, as the light should be off while the last frames are delivered
            if sender.wait_for_consumer(stop):
                _pump(source, sender, limit, stop)
        failure = None
    except Exception as error:
        failure = str(error) or type(error).__name__
        raise
    finally:
        confirmed = sender.close(failure)
    if not confirmed:
        raise UserError("the consumer went away before it confirmed the last frames; check its recording")


def _pump(source: Source, sender: Sender, limit: Limit, stop: threading.Event) -> None:
    def running() -> bool:
        if sender.problem:
            raise UserError(sender.problem)
        return not stop.is_set() and sender.order != "stop"

    start = math.inf  # of frame 0
    for item in source.frames():
        if isinstance(item, Frame):
            if limit.passed(item.time_s) or not limit.room(item.number, 1):
                break
            if start == math.inf:
                start = time.perf_counter() - item.time_s
            while not source.self_timed and (early_s := start + item.time_s - time.perf_counter()) > 0:
                time.sleep(min(early_s, 0.1))
                if not running():
                    return
            sender.put(item)
        elif isinstance(item, Gap):
            sender.skip(Gap(item.first, limit.room(item.first, item.count), item.cause))
        elif limit.passed(time.perf_counter() - start - 1):  # the trigger has paused past the end
            break
        if not (running() and limit.room(sender.produced, 1)):
            break


class _Arrays:
    """The user's own frames as a source."""

    def __init__(self, frames: Iterable[ArrayLike], fps: float, camera: bool, facts: dict[str, Any]) -> None:
        self._frames = map(_pixels, frames)
        first = next(self._frames, None)
        if first is None:
            raise UserError("there are no frames to publish")
        self._first = first
        self.self_timed = camera
        known = {"source": "Python", "clock": "arrival in Python" if camera else "nominal rate"}
        found = {"height": first.shape[0], "width": first.shape[1], "dtype": first.dtype.name, "fps": fps}
        if unknown := facts.keys() - (StreamInfo.model_fields.keys() - found.keys()):
            raise TypeError(f"publish() got an unexpected keyword argument {min(unknown)!r}")
        self.info = StreamInfo.model_validate(known | {"counts_losses": not camera} | facts | found)

    def frames(self) -> Iterator[Frame]:
        yield Frame(0, 0.0, self._first)
        start = None  # set by the second frame, as the first was taken before the wait for the consumer
        for number, pixels in enumerate(self._frames, 1):
            now, nominal_s = time.perf_counter(), number / self.info.fps
            start = now - nominal_s if start is None else start
            yield Frame(number, now - start if self.self_timed else nominal_s, pixels)

    def close(self) -> None:
        pass  # the frames' owner closes what made them


def _pixels(frame: ArrayLike) -> np.ndarray:
    array = np.asarray(frame)
    if array.ndim != 2 or not 1 <= min(array.shape) <= max(array.shape) <= MAX_SIDE:
        raise UserError(f"a frame has the shape {array.shape}; give (height, width), each 1 to {MAX_SIDE}")
    if array.dtype.kind not in "buif":
        raise UserError(f"a frame is of type {array.dtype}; give integers or floats")
    kind = array.dtype.name if array.dtype.name in ("uint8", "uint16") else "float32"
    return np.array(array, kind, order="C")  # a copy, since camera libraries reuse their buffers


def publish(
    frames: Iterable[ArrayLike],
    *,
    fps: float,
    camera: bool = False,
    address: str | None = None,
    key: Path | str | None = None,
    **facts: Any,
) -> int:
    """Send frames (H, W) to `eigenbeat consume`, waiting for it if need be. Return how many were dropped.

    Frames are paced at `fps`. With `camera=True` they are sent as they come and timed by their arrival.
    `facts` are fields of `StreamInfo`, such as `pixel_size_um`.
    """
    endpoint = Endpoint.parse(address, key)
    source = _Arrays(frames, fps, camera, facts)
    sender = Sender(source.info, endpoint)
    produce(source, sender, limit=Limit(), stop=threading.Event())
    return sender.dropped
