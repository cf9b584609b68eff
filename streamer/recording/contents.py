"""Everything about a recording but its pixels. Cheap to import: no Numba, no SciPy."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, pairwise
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from acquisition.errors import UserError
from acquisition.source import Gap, StreamInfo
from streamer.recording.container import Container
from streamer.recording.packing import Record

SPECTRUM_LENGTH = 32
CHECKPOINT = "checkpoint."  # prefix of the open segment's fields within a state


class Marker(NamedTuple):
    """The user's note on a moment of the run."""

    time_s: float
    text: str


class Damage(NamedTuple):
    """`count` frames from index `first` cannot be read."""

    first: int
    count: int  # type: ignore[assignment]

    def __str__(self) -> str:
        return f"{self.first} to {self.first + self.count - 1}"


class SpectrumHistory(NamedTuple):
    """The live whole-field spectrum, about once a second."""

    frames: np.ndarray  # (n,) frames absorbed by then
    singular_values: np.ndarray  # (n, 32), padded with NaN
    noise_edge: np.ndarray  # (n,)
    rank: np.ndarray  # (n,)


@dataclass
class Log:
    """What happened during one segment, which begins at frame index `start`."""

    start: int
    numbers: list[int] = field(default_factory=list)
    times_s: list[float] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    markers: list[Marker] = field(default_factory=list)
    spectra: list[np.ndarray] = field(default_factory=list)  # frames since start, edge, rank, values

    def add_spectrum(self, frames: int, singular_values: np.ndarray, noise_edge: float, rank: int) -> None:
        row = np.full(3 + SPECTRUM_LENGTH, np.nan, np.float32)
        known = [frames - self.start, noise_edge, rank, *singular_values[:SPECTRUM_LENGTH]]
        row[: len(known)] = known
        self.spectra.append(row)

    def fields(self, frames: int, fps: float) -> dict[str, Any]:
        """Return the record of the first `frames` frames. Regular numbers and times become zeros."""
        numbers = np.array(self.numbers[:frames], np.int64)
        return {
            "start": self.start,
            "frames": frames,
            "gaps": [[int(gap.first), int(gap.count), gap.cause] for gap in self.gaps],
            "markers": list(self.markers),
            "number_offsets": numbers - np.arange(self.start, self.start + frames),
            "time_offsets_ns": np.rint((self.times_s[:frames] - numbers / fps) * 1e9).astype(np.int64),
            "spectra": np.array(self.spectra, np.float32).reshape(-1, 3 + SPECTRUM_LENGTH),
        }

    def after(self, frames: int) -> "Log":
        """Return the next segment's log, with the frames that came after the first `frames`."""
        return Log(self.start + frames, self.numbers[frames:], self.times_s[frames:])


class Part(NamedTuple):
    """A segment's place in the recording."""

    start: int
    frames: int
    number: int | None  # of its records; None for the checkpoint, which is in the state
    log: Record | None  # None where it is damaged


class Contents:
    """A recording as it stood when it was opened."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self._container = Container(self.path)
        try:
            self._read()
        except BaseException:
            self.close()
            raise

    def _read(self) -> None:
        newest = self._container.state()
        # With both states destroyed, the first log still knows the camera.
        packed = newest or self._container.get("log", 0)
        if packed is None:
            raise UserError(f"{self.path} is damaged where it describes the camera; restore it from a copy")
        self._state = Record(packed)
        self.state_lost = newest is None
        header = self._state["header"]
        self.info = StreamInfo(**header["info"])
        self.software: str = header["software"]
        self.created: str = header["created"]
        self.options: dict[str, Any] = header["options"]
        self.complete: bool = self._state.get("complete", False)
        self.notes: dict[str, Any] = self._state.get("notes", {})

        promised = self._state.get("segments", 0)
        known: list[Part] = []
        for number in count():
            if log := self._container.get("log", number):
                record = Record(log)
                known.append(Part(record["start"], record["frames"], number, record))
            elif number >= max(promised, self._container.last("log") if self.state_lost else 0):
                break
        # A segment that closed after this state was written takes the place of its checkpoint.
        if newest and number == promised:
            known.append(Part(self._state["start"], self._state["frames"], None, self._state))
        self._logs = [part.log for part in known if part.log is not None]
        self.parts: list[Part] = []
        for before, part in pairwise([Part(0, 0, None, None), *known]):
            if (end := before.start + before.frames) < part.start:
                self.parts.append(Part(end, part.start - end, None, None))
            if part.frames:
                self.parts.append(part)
        self.frames = sum(part.frames for part in self.parts)

    def factors(self, part: Part) -> Record | dict[str, Any] | None:
        """Return the fields of a part's Segment, or None if they are damaged."""
        if part.log is None:
            return None
        if part.number is None:
            return {k.removeprefix(CHECKPOINT): part.log[k] for k in part.log if k.startswith(CHECKPOINT)}
        packed = self._container.get("factors", part.number)
        return None if packed is None else Record(packed)

    @cached_property
    def damaged(self) -> list[Damage]:
        """The frames that fail their checksum. The first use reads the whole file."""
        return [Damage(part.start, part.frames) for part in self.parts if self.factors(part) is None]

    @cached_property
    def numbers(self) -> np.ndarray:
        """(T,) each frame's number from the camera; -1 where damage destroyed it."""
        numbers = np.full(self.frames, -1, np.int64)
        for start, frames, _, log in self.parts:
            if log is not None:
                numbers[start : start + frames] = np.arange(start, start + frames) + log["number_offsets"]
        return numbers

    @cached_property
    def times(self) -> np.ndarray:
        """(T,) each frame's time in seconds; NaN where damage destroyed it."""
        times = self.numbers / self.info.fps
        for start, frames, _, log in self.parts:
            times[start : start + frames] += np.nan if log is None else log["time_offsets_ns"] / 1e9
        return times

    @cached_property
    def gaps(self) -> list[Gap]:
        return [Gap(*gap) for log in self._logs for gap in log["gaps"]]

    @cached_property
    def markers(self) -> list[Marker]:
        return sorted(Marker(*marker) for log in self._logs for marker in log["markers"])

    @cached_property
    def spectrum_history(self) -> SpectrumHistory:
        rows = np.concatenate([log["spectra"] for log in self._logs])
        frames = np.concatenate([log["start"] + log["spectra"][:, 0].astype(int) for log in self._logs])
        return SpectrumHistory(frames, rows[:, 3:], rows[:, 1], rows[:, 2].astype(int))

    def warnings(self, damaged: list[Damage]) -> list[str]:
        """Return what anyone who uses the recording should be told, in sentences."""
        spans = ", ".join(map(str, damaged))
        said = {
            "The recording is incomplete: it is still being written, or its run was cut short.": (
                not self.complete and not self.state_lost
            ),
            "The file is damaged: its notes are lost, and frames may be missing at its end.": self.state_lost,
            f"The file is damaged: frames {spans} cannot be read. The others are intact.": bool(damaged),
            "This movie was predicted from another, not measured.": bool(self.notes.get("predicted")),
        }
        return [sentence for sentence, applies in said.items() if applies]

    def close(self) -> None:
        self._container.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
