"""One recording or preview, and the thread that works through its frames."""

import gc
import queue
import threading
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from acquisition.errors import UserError
from acquisition.source import Frame, Gap, StreamInfo
from acquisition.stream.limit import Limit
from streamer.live.measures import Measures
from streamer.live.names import next_name
from streamer.live.plan import Plan
from streamer.live.state import Outline

if TYPE_CHECKING:
    from streamer.recording.recorder import Recorder

LOOK_EVERY_S = 0.5


@dataclass(frozen=True, kw_only=True)
class Look:
    """What the engine knew at one moment. The display works from it and never waits for the engine."""

    preview: Any  # the engine's Preview
    spectrum: Any  # and its Spectrum
    bin: int
    times_s: np.ndarray  # (n,) the stream's times of the preview's time courses


@dataclass(kw_only=True, eq=False)
class Take:
    """A stretch of the stream with an engine of its own. Its numbers and times count from its start."""

    info: StreamInfo
    measures: Measures
    folder: Path | None  # None for a preview
    keep_raw: bool = False
    limit: Limit = field(default_factory=Limit)
    # Written by the consumer's loop:
    first: int | None = None  # the stream's number of our frame 0
    origin_s: float | None = None  # and its time
    produced: int = 0
    dropped: int = 0
    last_cause: str = ""  # of a gap
    seconds: float = 0.0
    outlines: dict[str, Outline] = field(default_factory=dict)  # of the regions, by name
    discarded: bool = False  # a preview that nobody needs any more
    failure: str | None = None  # why it was cut short
    # Written by the scribe:
    path: Path | None = None
    recorder: "Recorder | None" = None
    look: Look | None = None
    error: Exception | None = None
    finished: bool = False
    recorded: int = 0
    bytes_on_disk: int = 0
    times_s: deque[float] = field(default_factory=lambda: deque(maxlen=8192))


class Scribe:
    """The engine's thread. It may block for a second as a segment closes, so frames queue up before it."""

    def __init__(self, plan: Plan) -> None:
        self.ready = False  # the engine is compiled
        self.error: Exception | None = None
        self.look_bin: int | None = None  # set while somebody watches
        self.hurry = False  # set while optional work must give way
        self.latency_ms = 0.0
        self.latencies_ms: Counter[int] = Counter()
        self._plan, self._out_used = plan, False
        self._queue: queue.SimpleQueue[tuple[Take, Any, float | None, int] | None] = queue.SimpleQueue()
        self._put_frames = self._put_bytes = self._done_frames = self._done_bytes = 0  # one writer each
        self._look_due = 0.0
        self._thread = threading.Thread(target=self._run, name="engine", daemon=True)
        self._thread.start()

    @property
    def backlog(self) -> int:
        return self._put_frames - self._done_frames

    @property
    def waiting_bytes(self) -> int:
        return self._put_bytes - self._done_bytes

    def put(self, take: Take, item: Any, *, captured: float | None = None, cost: int = 0) -> None:
        """Queue a Frame, a Gap, a marker (time_s, text), the regions' outlines or None, which ends the take.

        Only frames that have just arrived have `captured` and a `cost` in bytes, and count as backlog.
        """
        self._put_frames += cost > 0
        self._put_bytes += cost
        self._queue.put((take, item, captured, cost))

    def close(self) -> None:
        """Wait for all that is queued. A first compilation, with nothing at stake, is not waited for."""
        self._queue.put(None)
        if self.ready:
            self._thread.join()

    def _run(self) -> None:
        try:
            from streamer.cardiac.transients import measure_transients
            from streamer.recording import recorder  # noqa: F401 (slow to import: not with frames waiting)
            from streamer.svd.engine import warm_up

            warm_up()
            measure_transients(np.zeros((8, 1)), np.zeros((0, 5)))  # compiled now, not during a first run
            threadpool_limits(1)  # BLAS threads would spin on the cores that the frames need
            gc.freeze()  # going through Numba's objects would hold up the display for a tenth of a second
        except Exception as error:
            self.error = error
            return
        self.ready = True
        take = None
        while True:
            try:
                job = self._queue.get(timeout=0.1)
            except queue.Empty:
                if take:
                    self._guarded(take, "idle")
                continue
            if job is None:
                gc.unfreeze()
                return
            take, item, captured, cost = job
            self._guarded(take, item)
            if captured is not None:
                self.latency_ms = 1000 * (time.time() - captured)
                self.latencies_ms[round(self.latency_ms)] += 1
            self._done_frames += cost > 0
            self._done_bytes += cost

    def _guarded(self, take: Take, item: Any) -> None:
        if take.finished:
            return
        try:
            if not take.discarded:
                self._work(take, take.recorder or self._open(take), item)
        except Exception as error:
            take.error = error
        if item is None or take.error or take.discarded:
            self._close(take)

    def _open(self, take: Take) -> "Recorder":
        from streamer.recording.recorder import Recorder

        def on_segment(segment: Any, times_s: np.ndarray, closed: bool) -> None:
            if take.recorder:
                take.measures.update(segment, times_s, closed, take.recorder.engine.spectrum.rank)
            _note_measures(take)

        plan = self._plan
        while take.recorder is None:
            as_given = plan.out is not None and not self._out_used
            if take.folder is not None:
                take.path = plan.out if as_given else next_name(take.folder, plan.out)
                self._out_used = True
            try:
                take.recorder = Recorder(
                    take.path,
                    take.info,
                    plan.engine,
                    live=True,
                    keep_raw=take.keep_raw,
                    on_segment=on_segment,
                )
            except UserError as error:
                another_run_was_quicker = isinstance(error.__cause__, FileExistsError)
                if as_given or not another_run_was_quicker:
                    take.path = None
                    raise
        take.recorder.note("cardiac", plan.cardiac)
        self._look_due = 0.0
        return take.recorder

    def _work(self, take: Take, recorder: "Recorder", item: Any) -> None:
        if isinstance(item, Frame):
            take.times_s.append(item.time_s)
            number, time_s = item.number - (take.first or 0), item.time_s - (take.origin_s or 0)
            recorder.checkpoints_wait = self.hurry and not take.path  # a preview has nothing to lose
            recorder.append(Frame(number, time_s, item.pixels))
            self._look(take, recorder)
        elif isinstance(item, Gap):
            recorder.skip(Gap(item.first - (take.first or 0), item.count, item.cause))
        elif isinstance(item, tuple):
            recorder.mark(*item)
            take.measures.mark(*item)
        elif isinstance(item, dict):
            recorder.note("regions", item)
        elif item is None:
            recorder.finish()
            self._look_due = 0.0
            self._look(take, recorder)
            take.measures.wait()
            _note_measures(take)
        else:
            recorder.tick()
            self._look(take, recorder)
        if not self.hurry:
            take.measures.judge()

    def _look(self, take: Take, recorder: "Recorder") -> None:
        engine, bin, old = recorder.engine, self.look_bin, take.look
        if (
            bin is None
            or not engine.frames
            or (old and (old.preview.frames, old.bin) == (engine.frames, bin))
        ):
            return
        began = time.monotonic()
        if began < self._look_due or not (preview := engine.preview(bin)):
            return
        absorbed = np.array(take.times_s)[: len(take.times_s) - (recorder.frames - preview.frames)]
        times_s = absorbed[len(absorbed) - len(preview.time_courses) :]
        take.look = Look(preview=preview, spectrum=engine.spectrum, bin=bin, times_s=times_s)
        cost_s = time.monotonic() - began
        self._look_due = began + (10 if self.hurry else 1) * max(LOOK_EVERY_S, min(5 * cost_s, 2.0))

    def _close(self, take: Take) -> None:
        if (recorder := take.recorder) and take.path:
            try:
                recorder.close(complete=not (take.failure or take.error))
            except Exception as error:
                take.error = take.error or error
            take.recorded = recorder.frames_saved
            with suppress(OSError):  # the drive may be gone
                take.bytes_on_disk = recorder.bytes_on_disk
        take.measures.abandon()
        take.recorder, take.finished = None, True


def _note_measures(take: Take) -> None:
    if take.recorder and not take.measures.failure:
        take.recorder.note("beats", take.measures.status.beat_count)
        take.recorder.note("enough_at_beat", take.measures.status.enough_at_beat)
