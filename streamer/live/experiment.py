"""Decides which frames go to which recording: preview, Record, Stop, pre-roll, limits and the account."""

import math
import time
from collections import deque
from concurrent.futures import Executor
from pathlib import Path
from typing import Protocol

from acquisition.errors import UserError
from acquisition.source import Frame, Gap, StreamInfo
from acquisition.stream import wire
from acquisition.stream.limit import Limit
from streamer.live.measures import Measures
from streamer.live.past import Past
from streamer.live.plan import Plan, Summary
from streamer.live.state import Outline
from streamer.live.take import Scribe, Take

NOTICE_S = 8.0
PREVIEW_ONLY = "this source misses frames, so it is for preview only; leave out --follow to record"


class Audience(Protocol):
    """Is shown the stream as it arrives."""

    @property
    def present(self) -> bool: ...

    @property
    def outlines(self) -> dict[str, Outline]: ...

    def clear(self, info: StreamInfo) -> None: ...

    def frame(self, frame: Frame, captured: float) -> None: ...

    def gap(self, gap: Gap) -> None: ...


class Experiment:
    """The receiver's sink. All of it runs in the consumer's loop."""

    def __init__(
        self, plan: Plan, scribe: Scribe, measuring: Executor, past: Past, audience: Audience
    ) -> None:
        self.take: Take | None = None  # the one that frames go to
        self.latest: Take | None = None  # the same, but it stays when the stream ends
        self.closing: list[Take] = []
        self.markers: deque[tuple[float, str]] = deque(maxlen=200)  # at the stream's times
        self.stop_when_enough = plan.until_enough
        self.over = False  # no more frames are wanted
        self.trouble: str | None = None  # why the last recording or stream ended badly
        self.summary = Summary()
        self.folder = plan.out.parent if plan.out else plan.folder
        self._plan, self._scribe, self._measuring = plan, scribe, measuring
        self._past, self._audience = past, audience
        self._keep_raw = plan.keep_raw
        self._armed = plan.records  # the next stream is recorded from its first frame
        self._notices: deque[tuple[float, str]] = deque(maxlen=8)
        self._time_s = 0.0
        self._produced = self._dropped = 0  # over all streams, recorded or not

    @property
    def ready(self) -> bool:
        return self._scribe.ready and not self.over

    @property
    def waiting_bytes(self) -> int:
        return self._scribe.waiting_bytes

    @property
    def recording(self) -> bool:
        return self.take is not None and self.take.folder is not None

    @property
    def notices(self) -> tuple[str, ...]:
        return tuple(text for said, text in self._notices if time.monotonic() - said < NOTICE_S)

    def say(self, notice: str) -> None:
        self._notices.append((time.monotonic(), notice))

    def begin(self, info: StreamInfo) -> None:
        self.trouble, self._time_s = None, 0.0
        self.summary.camera_losses_known &= info.counts_losses
        notices = info.settings.get("notices")
        for notice in notices if isinstance(notices, list) else []:
            self.say(f"Note: {notice}")
        if self._armed and info.settings.get("preview_only"):
            self._fail(PREVIEW_ONLY)
        elif not self.over:
            self._forget(info)
            self._start(info, record=self._armed, limit=self._plan.limit)

    def frame(self, frame: Frame, captured: float) -> None:
        if self.take:
            self._produced += 1
            self._time_s = frame.time_s
            if self._audience.present or not self.recording:
                self._past.add(frame)
            else:
                self._past.items.clear()
            self._feed(self.take, frame, captured)
            self._audience.frame(frame, captured)

    def gap(self, gap: Gap) -> None:
        if self.take:
            self._produced += gap.count
            self._dropped += gap.count
            if self._past.items:
                self._past.add(gap)
            self._audience.gap(gap)
            self._feed(self.take, gap)

    def end(self, failure: str | None, *, more: bool) -> None:
        if self.take:
            self._armed = self._plan.records or (self.recording and bool(more or failure))
            self.trouble = failure and f"The source failed: {failure}"
            self._finish(self.take, failure)
            if not more and (self._plan.once or self._plan.bounded):
                self.over, self.summary.failure = True, failure

    def record(self, folder: Path | None, keep_raw: bool | None) -> None:
        if self.recording:
            return
        self.folder = folder or self.folder
        self._keep_raw = self._keep_raw if keep_raw is None else keep_raw
        if self.take is None:
            self._armed = True
            self.say("No frames are coming. Recording will begin with the first one.")
        elif self.take.info.settings.get("preview_only"):
            self.say(f"Not recording: {PREVIEW_ONLY}.")
        else:
            self.trouble = None
            self._start(self.take.info, record=True)

    def stop(self) -> None:
        """Finish the recording, and with it the run if that was its one job."""
        self._armed = self._armed and self._plan.records
        if (take := self.take) and self.recording:
            self._finish(take)
            self.over |= self._plan.bounded
            if not self.over:
                self._start(take.info, record=False)

    def mark(self, text: str, time_s: float | None) -> None:
        if (take := self.take) is None or take.origin_s is None:
            return self.say(f"The marker “{text}” was not kept: no frames are coming.")
        now_s = self._time_s - take.origin_s
        time_s = now_s if time_s is None else min(max(time_s, 0.0), now_s)
        self.markers.append((take.origin_s + time_s, text))
        self._scribe.put(take, (time_s, text))

    def reset(self) -> None:
        if self.recording:
            self.say("Stop the recording before Reset: a recording holds one field of view.")
        elif self.take:
            self._forget(self.take.info)
            self._start(self.take.info, record=False)

    def tick(self, idle_s: float) -> None:
        """Act on what the other threads have found. `idle_s` is how long the source has given nothing."""
        if self._scribe.error:
            raise self._scribe.error
        self.summary.backlog_peak = max(self.summary.backlog_peak, self._scribe.backlog)
        if take := self.take:
            self._keep_regions(take)
            take.measures.decides = self.stop_when_enough and self.recording
            if take.error:
                self._finish(take)
                if take.folder and not self._plan.records:
                    self._start(take.info, record=False)
            elif (take.measures.decides and take.measures.status.stop_at_s is not None) or (
                idle_s > 1 and take.origin_s is not None and take.limit.passed(take.seconds + idle_s - 1)
            ):
                self.stop()
        while self.closing and self.closing[0].finished:
            self._account(self.closing.pop(0))

    def close(self) -> Summary:
        """Finish what is still open, and return the account of the whole run."""
        if self.take:
            self._finish(self.take, "the consumer failed")
        self._scribe.close()
        while self.closing:
            self._account(self.closing.pop(0))
        summary = self.summary
        if not summary.recordings:
            summary.frames_produced, summary.frames_dropped = self._produced, self._dropped
        summary.complete &= summary.failure is None
        return summary

    def _forget(self, info: StreamInfo) -> None:
        self._past.items.clear()
        self.markers.clear()
        self._audience.clear(info)

    def _start(self, info: StreamInfo, *, record: bool, limit: Limit | None = None) -> None:
        """Begin a take in place of the preview. Only one that begins with the stream has a `limit`."""
        if self.take:
            self.take.discarded = True
            self._scribe.put(self.take, None)
        expected = [] if limit is None else [n for n in (limit.expected(info.fps), info.frames) if n]
        self.take = self.latest = take = Take(
            info=info.model_copy(update={"frames": min(expected, default=None)}),
            measures=Measures(self._measuring, info, self._plan.cardiac),
            folder=self.folder if record else None,
            keep_raw=record and self._keep_raw,
            limit=limit or Limit(),
        )
        # A preview takes all that there is, or it would have to learn afresh.
        for item in self._past.last(self._plan.pre_roll_s if record else math.inf):
            self._feed(take, item)
        for time_s, text in self.markers:
            if take.origin_s is not None and time_s >= take.origin_s:
                self._scribe.put(take, (time_s - take.origin_s, text))

    def _feed(self, take: Take, item: Frame | Gap, captured: float | None = None) -> None:
        if isinstance(item, Gap):
            take.first = item.first if take.first is None else take.first
            count = take.limit.room(take.produced, item.count)
            take.produced += count
            take.dropped += count
            take.last_cause = item.cause
            self._scribe.put(take, Gap(item.first, count, item.cause))
        else:
            take.first = item.number if take.first is None else take.first
            if take.origin_s is None:
                take.origin_s = item.time_s - take.produced / take.info.fps
            if take.limit.passed(item.time_s - take.origin_s):
                return self.stop()
            take.produced += 1
            take.seconds = item.time_s - take.origin_s
            cost = 0 if captured is None else item.pixels.nbytes + wire.FRAME_OVERHEAD_BYTES
            self._scribe.put(take, item, captured=captured, cost=cost)
        if not take.limit.room(take.produced, 1):
            self.stop()

    def _keep_regions(self, take: Take) -> None:
        if take.produced and (outlines := self._audience.outlines) != take.outlines:
            take.outlines = outlines
            self._scribe.put(take, outlines)

    def _finish(self, take: Take, failure: str | None = None) -> None:
        self._keep_regions(take)
        take.failure, take.discarded = failure, not take.produced  # no frame, no file
        self.summary.backlog_at_end = self._scribe.backlog
        self._scribe.put(take, None)
        self.closing.append(take)
        self.take = None

    def _fail(self, failure: str) -> None:
        self.over, self.summary.failure = True, self.summary.failure or failure

    def _account(self, take: Take) -> None:
        summary, status = self.summary, take.measures.status
        if take.path or not summary.recordings:
            summary.beats, summary.enough_at_beat = status.beat_count, status.enough_at_beat
            summary.reason = take.measures.failure or status.gauge.reason
        if take.path:
            summary.recordings.append(str(take.path))
            summary.frames_produced += take.produced
            summary.frames_recorded += take.recorded
            summary.frames_dropped += take.produced - take.recorded if take.error else take.dropped
            summary.bytes_on_disk += take.bytes_on_disk
            summary.complete &= not (take.failure or take.error)
        if take.error:
            self.trouble = f"Recording stopped: {take.error}"
            if not isinstance(take.error, UserError | OSError):
                self._fail(f"the engine failed: {take.error!r}")
            elif self._plan.records or not take.folder:
                self._fail(str(take.error))
        elif take.path:
            beats = f"; enough at beat {status.enough_at_beat}" if status.enough_at_beat else ""
            self.say(f"Saved {take.path.name}: {take.recorded} frames, {take.dropped} dropped{beats}.")
