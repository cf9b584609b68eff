"""Frames in, recording out: the one path that both a live run and `compress` take."""

import json
import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import Any, Self

import numpy as np

from acquisition.errors import UserError
from acquisition.source import Frame, Gap, StreamInfo
from streamer.recording.contents import Log, Marker
from streamer.recording.raw import RawWriter, raw_path
from streamer.recording.worker import Worker
from streamer.recording.writer import Writer
from streamer.svd.engine import Engine
from streamer.svd.options import Options
from streamer.svd.segment import Segment

SPECTRUM_INTERVAL_S = 1.0
LAG_S = 0.55  # of the newest frames, at most, may be missing from a checkpoint


def checkpoint_interval_s(pixels: int) -> float:
    """Return the time between checkpoints. A crash loses this, a block of frames and one write."""
    return float(np.interp(pixels, [2e6, 4e6], [1.0, 3.2]))


class Recorder:
    """Runs the engine and saves what it gives. With no `path` it is a preview that saves nothing.

    One thread calls it. `on_segment(segment, times_s, closed)` is called in that thread for each
    checkpoint and closed segment, and `refine` may replace a closed segment before it is stored.
    A failure of the disk is raised as a UserError by the next `append`, `tick` or `close`.
    """

    def __init__(
        self,
        path: str | PathLike[str] | None,
        info: StreamInfo,
        options: Options,
        *,
        live: bool = False,
        keep_raw: bool = False,
        on_segment: Callable[[Segment, np.ndarray, bool], None] | None = None,
        refine: Callable[[Segment], Segment] | None = None,
    ) -> None:
        self.path, self.info = None if path is None else Path(path), info
        self.engine = Engine(info.shape, info.fps, options)
        self.frames = 0  # appended so far
        self.checkpoints_wait = False
        self._on_segment, self._refine = on_segment, refine
        self._interval_s = checkpoint_interval_s(info.height * info.width) if live else math.inf
        self._log = Log(0)
        self._notes: dict[str, Any] = {}
        self._checkpointed = self._sampled = 0  # frames appended by the last checkpoint and spectrum
        self._saved_at, self._unsaved = monotonic(), False
        self._finished = self._closed = False
        self._writer: Writer | None = None
        self._raw: RawWriter | None = None
        if self.path is not None:
            self._open(self.path, options, keep_raw)

    def _open(self, path: Path, options: Options, keep_raw: bool) -> None:
        self._writer = Writer(path, self.info, options)
        if keep_raw:
            try:
                self._raw = RawWriter(raw_path(path), self.info)
            except UserError:
                self._writer.close()
                path.unlink()
                raise
        self._worker = Worker("recording", backlog=8)

    @property
    def frames_saved(self) -> int:
        """The frames that would survive a crash now."""
        return self._writer.frames if self._writer else 0

    @property
    def bytes_on_disk(self) -> int:
        """The recording's size, without the raw frames."""
        return self.path.stat().st_size if self.path and self.path.exists() else 0

    def append(self, frame: Frame) -> None:
        if self._finished:
            raise ValueError("the recording is finished and takes no more frames")
        if self._writer:
            self._worker.check()
        if self._raw:
            self._raw.append(frame)
        try:
            segment = self.engine.append(frame.pixels)
            self._log.numbers.append(frame.number)
            self._log.times_s.append(frame.time_s)
            self.frames += 1
            self._follow_engine(segment)
        except BaseException:
            self._finished = True  # stopped half-way, the engine could give wrong frames: keep what is saved
            raise

    def _follow_engine(self, segment: Segment | None) -> None:
        self._unsaved = True
        # By the frames' clock, so that catching up on a backlog makes no extra checkpoints.
        if segment:
            self._close_segment(segment)
        elif not self.checkpoints_wait and self._seconds_since(self._checkpointed) >= self._interval_s:
            self._checkpoint()
        if self.engine.frames == self.frames and self._seconds_since(self._sampled) >= SPECTRUM_INTERVAL_S:
            self._sample_spectrum()

    def tick(self) -> None:
        """Call this while no frame comes: it saves what a pause would otherwise leave in memory."""
        if self._writer:
            self._worker.check()
        if self._unsaved and not self._finished and monotonic() - self._saved_at >= self._interval_s + LAG_S:
            self._checkpoint(paused=True)

    def skip(self, gap: Gap) -> None:
        self._log.gaps.append(gap)
        self._unsaved = True

    def mark(self, time_s: float, text: str) -> None:
        self._log.markers.append(Marker(float(time_s), text))
        self._unsaved = True

    def note(self, key: str, value: Any) -> None:
        """Keep any JSON value under `key`, in place of an earlier one."""
        # Copied through JSON now: a value that cannot be stored must fail here, not in the writing thread.
        self._notes[key] = json.loads(json.dumps(value))

    def _seconds_since(self, frames: int) -> float:
        """Return the time spanned by the open segment's frames after the recording's first `frames`."""
        times, first = self._log.times_s, max(frames - self._log.start, 0)
        if first >= len(times):
            return 0.0
        # A clock that stalls must not stop the saving.
        return max(times[-1] - times[first] + 1 / self.info.fps, (len(times) - first) / self.info.fps)

    def _sample_spectrum(self) -> None:
        spectrum, self._sampled = self.engine.spectrum, self.engine.frames
        self._log.add_spectrum(spectrum.frames, spectrum.singular_values, spectrum.noise_edge, spectrum.rank)

    def _checkpoint(self, *, paused: bool = False) -> None:
        if self._writer or self._on_segment:
            segment = None if paused else self.engine.checkpoint()
            # Frames that wait for their block to fill may wait long if the camera is triggered.
            if paused or self._seconds_since(self._log.start + (segment.frames if segment else 0)) > LAG_S:
                segment = self.engine.peek()
            self._hand_on(segment, closed=False)

    def _close_segment(self, segment: Segment) -> None:
        self._sample_spectrum()
        self._hand_on(self._refine(segment) if self._refine else segment, closed=True)

    def _hand_on(self, segment: Segment | None, *, closed: bool) -> None:
        frames, log = segment.frames if segment else 0, self._log
        if self._writer:
            store: Callable = self._writer.add_segment if closed else self._writer.checkpoint
            job = partial(store, segment, log.fields(frames, self.info.fps), dict(self._notes))
            self._worker.submit(job, until_next=not closed)
        self._checkpointed, self._saved_at = self.frames, monotonic()
        self._unsaved = log.start + frames < self.frames
        if closed:
            self._log = log.after(frames)
        if segment and self._on_segment:
            self._on_segment(segment, np.array(log.times_s[:frames]), closed)

    def finish(self) -> None:
        """Close the last segment. Notes and markers may still follow."""
        if not self._finished:
            self._finished = True
            if segment := self.engine.finish():
                self._close_segment(segment)

    def close(self, complete: bool = True) -> None:
        """Save all that is left and release the files. `complete` is False for a run that was cut short."""
        if self._closed:
            return
        self._closed = True
        with ExitStack() as last:  # in reverse order, each step whether or not another fails
            if self._writer:
                last.callback(self._worker.check)
                last.callback(self._writer.close)
                last.callback(self._worker.close)
            if self._raw:
                last.callback(self._raw.close)
            self.finish()
            # Only if every frame reached a segment: otherwise the checkpoint is worth more than a tidy end.
            if self._writer and self._log.start == self.frames:
                log = self._log.fields(0, self.info.fps)
                self._worker.submit(partial(self._writer.finish, log, self._notes, complete=complete))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self.close(complete=error is None)
