"""Writes segments, checkpoints and their logs to a new recording."""

import dataclasses
import errno
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from acquisition.errors import UserError
from acquisition.source import Gap, StreamInfo
from streamer.recording.container import STATES, NewContainer
from streamer.recording.contents import CHECKPOINT, Log, Marker
from streamer.recording.packing import pack
from streamer.svd.options import Options
from streamer.svd.segment import Segment

Fields = Mapping[str, Any]


@contextmanager
def explained(path: Path, kept: str = "") -> Iterator[None]:
    """Turn a failure to write `path` into a message that names the cause, the remedy and what is `kept`."""
    try:
        yield
    except FileExistsError as error:
        raise UserError(f"{error.filename} exists and is never overwritten; choose another name") from error
    except (OSError, sqlite3.Error) as error:
        full = getattr(error, "sqlite_errorname", None) == "SQLITE_FULL"
        full |= getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        with suppress(OSError):  # NumPy reports a short write without its cause
            full |= shutil.disk_usage(path.parent).free == 0
        if full:
            raise UserError(f"The disk that holds {path} is full; free some space on it.{kept}") from error
        cause = getattr(error, "strerror", None) or error
        raise UserError(
            f"{path} cannot be written ({cause}); check that the drive is connected, has room and "
            f"lets you write there.{kept}"
        ) from error


class Writer:
    """A new recording. Each call is one transaction, after which the file stands on its own."""

    def __init__(self, path: Path, info: StreamInfo, options: Options) -> None:
        self.path, self.frames, self._segments = path, 0, 0
        self._header = {
            "info": info.model_dump(mode="json"),
            "options": {"tile": options.tile, "rank": options.rank},
            "software": f"eigenbeat {version('eigenbeat')}",
            "created": datetime.now().astimezone().isoformat(timespec="seconds"),
        }
        self._fps = info.fps
        # Small pages waste little of a small file; large ones are faster.
        page_bytes = 1024 if info.height * info.width <= 512 * 512 else 8192
        with explained(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = NewContainer(path, self._state(self._empty_log(0), {}, 0), page_bytes=page_bytes)

    def _empty_log(self, start: int) -> Fields:
        return Log(start).fields(0, self._fps)

    def _state(self, fields: Fields, notes: Fields, segments: int, *, complete: bool = False) -> bytes:
        about = {"header": self._header, "complete": complete, "notes": notes, "segments": segments}
        return pack({**about, **fields})

    @contextmanager
    def _transaction(self, frames: int) -> Iterator[None]:
        kept = f" The first {self.frames} frames are saved in it, and it opens as it is."
        with explained(self.path, kept), self._file.transaction():
            yield
        self.frames = frames

    def add_segment(self, segment: Segment, log: Fields, notes: Fields) -> None:
        """Store a closed segment for good."""
        end, number = log["start"] + log["frames"], self._segments
        factors = pack(_fields(segment), lasting=True)
        state = self._state(self._empty_log(end), notes, number + 1)
        with self._transaction(end):
            self._file.put("factors", number, factors)
            self._file.put("log", number, pack({**log, "header": self._header} if number == 0 else log))
            self._file.replace_state(state)
        self._segments += 1

    def checkpoint(self, segment: Segment | None, log: Fields, notes: Fields) -> None:
        """Store the open segment so far, until the checkpoint after next takes its place."""
        factors = {CHECKPOINT + name: value for name, value in _fields(segment).items()} if segment else {}
        state = self._state({**log, **factors}, notes, self._segments)
        with self._transaction(log["start"] + log["frames"]):
            self._file.replace_state(state)

    def finish(self, log: Fields, notes: Fields, *, complete: bool) -> None:
        """Store the last state, whose `log` has no frames, and drop the checkpoints."""
        for _ in STATES:
            with self._transaction(self.frames):
                self._file.replace_state(self._state(log, notes, self._segments, complete=complete))
        with suppress(sqlite3.OperationalError):  # with no room to tidy up, the file is only a little larger
            self._file.compact()

    def close(self) -> None:
        self._file.close()


def _fields(segment: Segment) -> dict[str, Any]:
    return {field.name: getattr(segment, field.name) for field in dataclasses.fields(segment)}


def write(
    path: str | PathLike[str],
    info: StreamInfo,
    segments: Iterable[Segment],
    times_s: Iterable[float],
    *,
    numbers: Iterable[int] | None = None,
    gaps: Sequence[Gap] = (),
    markers: Sequence[tuple[float, str]] = (),
    notes: Fields | None = None,
) -> None:
    """Write a whole recording from segments that exist already, such as those of a predicted movie."""
    times = list(times_s)
    log = Log(0, list(range(len(times)) if numbers is None else numbers), times, list(gaps))
    log.markers = [Marker(float(time_s), text) for time_s, text in markers]
    with closing(Writer(Path(path), info, Options())) as writer:
        for segment in segments:
            if segment.frames > min(len(log.times_s), len(log.numbers)):
                raise ValueError(f"the segments hold more frames than the {len(times)} times given")
            writer.add_segment(segment, log.fields(segment.frames, info.fps), notes or {})
            log = log.after(segment.frames)
        if log.times_s:
            raise ValueError(f"the segments hold {log.start} frames, but {len(times)} times were given")
        writer.finish(log.fields(0, info.fps), notes or {}, complete=True)
