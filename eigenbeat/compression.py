"""One movie file into one recording."""

import glob
import os
import secrets
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from acquisition.errors import UserError
from acquisition.files import FileSource, open_movie
from acquisition.source import Frame, StreamInfo
from streamer.recording.container import journal_path
from streamer.recording.contents import Contents
from streamer.recording.summary import summarise
from streamer.svd.options import Options

if TYPE_CHECKING:
    from streamer.cardiac.monitor import Monitor
    from streamer.svd.segment import Segment

Progress = Callable[[int, int], None]  # takes the frames done and their total
_REPORTED = (
    *("path", "complete", "frames_produced", "frames_recorded", "frames_dropped", "fps", "clock"),
    *("height", "width", "bytes_on_disk", "ratio", "beats", "enough_at_beat"),
)


@dataclass(frozen=True)
class Job:
    """All that another process or computer needs to compress a movie."""

    movie: Path
    out: Path
    reading: dict[str, Any]  # the keywords of `open_movie`
    engine: Options
    passes: int = 1


def compress_movie(job: Job, progress: Progress = lambda done, total: None) -> dict[str, Any]:
    """Write the recording, unless this very job has written it before; return its facts as JSON values."""
    with closing(open_movie(job.movie, **job.reading)) as source:
        fingerprint = _fingerprint(source, job)
        if not (existed := os.path.lexists(job.out)):
            with _written_aside(job.out) as partial:
                _record(source, partial, job, fingerprint, progress)
    with Contents(job.out) as contents:
        whole = contents.complete and (contents.frames == source.info.frames or source.salvage)
        if not whole or contents.notes.get("compressed") != fingerprint:
            raise UserError(
                f"{job.out} exists, but is not {job.movie} compressed with these options. "
                "It is never overwritten; move it away, or choose another --out"
            )
        facts = summarise(contents)
    if facts["damaged"]:
        raise UserError(f"{job.out} is damaged. Delete it, and compress {job.movie} again")
    return {
        "input": str(job.movie),
        "status": "skipped" if existed else "compressed",
        **{key: facts[key] for key in _REPORTED},
        "warnings": facts["notes"].get("text", "").splitlines(),
    }


def _fingerprint(source: FileSource, job: Job) -> dict[str, Any]:
    """Tell this job from another plate's well of the same name, however the files have moved since."""
    return {
        "first_frame_crc32": zlib.crc32(source.first_frame.astype(np.float32).data),
        "frames": source.info.frames,
        "fps": round(source.info.fps, 6),
        "tile": job.engine.tile,
        "rank": job.engine.rank,
        "passes": job.passes,
    }


@contextmanager
def _written_aside(out: Path) -> Iterator[Path]:
    """Yield a name to write under, which becomes `out` on success. So whatever is at `out` is finished."""
    for left_over in out.parent.glob(f"{glob.escape(out.name)}.{'[0-9a-f]' * 8}.partial*"):
        with suppress(OSError):
            left_over.unlink()
    if file := next(filter(Path.is_file, out.parents), None):
        raise UserError(f"{file} is a file, so nothing can be saved in it; choose another --out")
    partial = out.with_name(f"{out.name}.{secrets.token_hex(4)}.partial")
    try:
        yield partial
        if os.path.lexists(out):
            raise UserError(f"{out} appeared meanwhile and is never overwritten; choose another name")
        partial.rename(out)
    except UserError as error:  # the writer's messages name the partial file, and promise to keep it
        raise UserError(str(error).replace(str(partial), str(out)).partition(" The first ")[0]) from error
    finally:
        for path in (partial, journal_path(partial)):
            with suppress(OSError):
                path.unlink()


def _record(
    source: FileSource, path: Path, job: Job, fingerprint: dict[str, Any], progress: Progress
) -> None:
    from streamer.recording.recorder import Recorder  # brings Numba, which a skipped job never needs

    total, lost = source.info.frames or 0, 0
    refine = _second_pass(source) if job.passes == 2 else None
    with (
        closing(_BeatCounter(source.info)) as counter,
        Recorder(path, source.info, job.engine, on_segment=counter.update, refine=refine) as recorder,
    ):
        try:
            for item in source.frames():
                if isinstance(item, Frame):
                    recorder.append(item)
                    if recorder.frames % 32 == 0:
                        progress(recorder.frames, total)
                else:
                    recorder.skip(item)
                    lost += item.count
            recorder.finish()
        except UserError:
            raise
        except ValueError as error:
            raise UserError(f"{job.movie}: {error}") from error
        warnings = (
            [f"The input is damaged, and this is its beginning only. {source.damage}."]
            if source.damage
            else []
        )
        warnings += [f"By the camera's counter, {lost} frames are missing from the input."] if lost else []
        try:
            status = counter.monitor().status
            recorder.note("beats", status.beat_count)
            recorder.note("enough_at_beat", status.enough_at_beat)
        except Exception as error:  # the movie is worth having without the count
            warnings.append(f"The beats could not be counted ({error}).")
        recorder.note("compressed", fingerprint)
        if warnings:
            recorder.note("text", "\n".join(warnings))
    progress(total, total)


def _second_pass(source: FileSource) -> Callable[["Segment"], "Segment"]:
    """Return what refits each closed segment, in order, to its frames read again."""
    from streamer.svd.refit import refit

    frames = (item.pixels for item in source.frames() if isinstance(item, Frame))
    return lambda segment: refit(segment, islice(frames, segment.frames), source.info.fps)


class _BeatCounter:
    """Runs the cardiac monitor on a thread of its own, imports included, so that the engine never waits."""

    def __init__(self, info: StreamInfo) -> None:
        self._thread = ThreadPoolExecutor(1, "beats")
        self._newest: Future[Monitor] = self._thread.submit(self._start, info)

    @staticmethod
    def _start(info: StreamInfo) -> "Monitor":
        from streamer.cardiac.monitor import Monitor

        return Monitor(fps=info.fps, saturation=info.saturation)

    def update(self, segment: "Segment", times_s: np.ndarray, closed: bool) -> None:
        before = self._newest
        before.exception()  # waits, so that segments cannot pile up in memory

        def follow() -> "Monitor":
            monitor = before.result()
            monitor.update(segment, times_s, closed)
            return monitor

        self._newest = self._thread.submit(follow)

    def monitor(self) -> "Monitor":
        """Wait for the last segment, and raise whatever went wrong with any."""
        return self._newest.result()

    def close(self) -> None:
        self._thread.shutdown()
