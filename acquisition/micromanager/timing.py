"""Where each make of camera, and failing that the core, puts a frame's counter and time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np

from acquisition.clock import Clock, Reading, measure_period
from acquisition.pco import read_stamp

EPOCH = datetime(2020, 1, 1)  # near enough for a float to keep microseconds


@dataclass(frozen=True, slots=True)
class Shot:
    """A frame as the core hands it over."""

    pixels: np.ndarray
    tags: dict[str, Any]
    fetched_s: float
    waited: bool  # other frames were queued behind it


@dataclass(frozen=True)
class Timing:
    """A clock, and how to read its counter and seconds from a shot."""

    clock: Clock
    _read: Callable[[Shot], tuple[float | None, float | None]]

    def read(self, shot: Shot) -> Reading:
        counter, time_s = self._read(shot)
        return Reading(None if counter is None else int(counter), time_s, shot.fetched_s)


def _number(shot: Shot, tag: str, scale: float = 1.0) -> float | None:
    """Return the number that a tag starts with: Andor's reads `12.3 [0.0123 seconds]`."""
    try:
        value = float(str(shot.tags[tag]).split()[0])
    except (KeyError, IndexError, ValueError):
        return None
    return scale * value if math.isfinite(value) else None


def _pco(shot: Shot) -> tuple[float | None, float | None]:
    stamp = read_stamp(shot.pixels)
    return (stamp.counter, (stamp.time - EPOCH).total_seconds()) if stamp else (None, None)


def _pvcam(shot: Shot) -> tuple[float | None, float | None]:
    return _number(shot, "PVCAM-FrameNr"), _number(shot, "PVCAM-TimeStampBOF", 1e-4)


def _andor(shot: Shot) -> tuple[float | None, float | None]:
    tag = next((key for key in shot.tags if key.endswith("-ElapsedTime-ms")), "")
    return _number(shot, "ImageNumber"), _number(shot, tag, 1e-3)


def _received(shot: Shot) -> tuple[float | None, float | None]:
    try:
        time_s = (datetime.fromisoformat(shot.tags["TimeReceivedByCore"]) - EPOCH).total_seconds()
    except (KeyError, ValueError):
        time_s = None
    return _number(shot, "ImageNumber"), time_s


def _elapsed(shot: Shot) -> tuple[float | None, float | None]:
    return _number(shot, "ImageNumber"), _number(shot, "ElapsedTime-ms", 1e-3)


def _ours(shot: Shot) -> tuple[float | None, float | None]:
    return _number(shot, "ImageNumber"), None if shot.waited else shot.fetched_s


PCO = Timing(Clock(name="pco stamp", exact=True, in_camera=True, counts_losses=True), _pco)
PVCAM = Timing(Clock(name="PVCAM time stamp", in_camera=True, counts_losses=True), _pvcam)
ANDOR = Timing(Clock(name="Andor time stamp", in_camera=True), _andor)
RECEIVED = Timing(Clock(name="arrival in Micro-Manager"), _received)
ELAPSED = Timing(Clock(name="Micro-Manager's elapsed time"), _elapsed)
OURS = Timing(Clock(name="arrival in eigenbeat"), _ours)


def best_timing(shots: list[Shot]) -> tuple[Timing, float]:
    """Return the best timing whose clock runs in a trial of two shots or more, and the frame period."""
    for timing in (PCO, PVCAM, ANDOR, RECEIVED, ELAPSED, OURS):
        if period_s := measure_period([timing.read(shot) for shot in shots]):
            return timing, period_s
    return OURS, (shots[-1].fetched_s - shots[0].fetched_s) / (len(shots) - 1)


def expected_timing(adapter: str, *, stamped: bool) -> Timing:
    """Return the timing of a camera that cannot be tried, because it waits for a trigger."""
    return PCO if stamped else {"PVCAM": PVCAM, "AndorSDK3": ANDOR}.get(adapter, RECEIVED)


def line_time_s(properties: dict[str, str]) -> float | None:
    """Return each row's delay on the one above, where the camera tells both its size and its direction."""
    sign = {"Down": 1, "Up": -1}.get(properties.get("ScanDirection", ""))
    line_ns, rows = properties.get("ScanLineTime", ""), properties.get("Binning", "1").rpartition("x")[2]
    return (
        sign * 1e-9 * int(line_ns) * int(rows) if sign and line_ns.isdecimal() and rows.isdecimal() else None
    )
