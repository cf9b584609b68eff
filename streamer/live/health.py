"""The status and the warnings, in plain words."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from acquisition.stream import wire
from acquisition.stream.receiver import Receiver
from streamer.live.experiment import Experiment
from streamer.live.stage import Stage
from streamer.live.state import Phase, Status
from streamer.live.take import Scribe

LOW_DISK_BYTES = 2**30
COMPILING = "Preparing the engine. The first time on a computer this takes a minute or two; no frame is lost."


class Health:
    """Reads the other parts of the consumer."""

    def __init__(self, receiver: Receiver, experiment: Experiment, scribe: Scribe, stage: Stage) -> None:
        self.malformed = 0
        self._receiver, self._experiment, self._scribe, self._stage = receiver, experiment, scribe, stage
        self._fault: str | None = None
        self._began = time.monotonic()
        self._disk_due, self._bytes_on_disk = 0.0, 0
        self._free_bytes: int | None = None

    def weigh_load(self) -> None:
        """Have optional work give way once more waits than the closing of a segment explains."""
        scribe, info = self._scribe, self._receiver.info
        half_full = 2 * scribe.waiting_bytes > self._receiver.buffer_bytes
        allowed_s = 0.5 if scribe.hurry else 1.5  # apart, or it would flicker
        scribe.hurry = info is not None and (half_full or self._backlog > allowed_s * info.fps + 2)

    @property
    def _backlog(self) -> int:
        return self._scribe.backlog + self._receiver.unread

    @property
    def _stalled(self) -> bool:
        info = self._receiver.info
        return info is not None and self._receiver.idle_s > max(1.0, 3 / info.fps)

    @contextmanager
    def optional(self) -> Iterator[None]:
        """Turn a fault in the display into a warning: it must not end an experiment."""
        try:
            yield
        except Exception as error:
            self._fault = f"The display has failed ({error!r}). The recording is not affected."

    def status(self) -> Status:
        experiment, receiver, scribe = self._experiment, self._receiver, self._scribe
        take, recording = experiment.latest, experiment.recording
        self._look_at_disk()
        phase: Phase = "recording" if recording else "preview" if experiment.take else "waiting"
        frames = take.produced - take.dropped if take else 0
        size = self._bytes_on_disk if recording else 0
        recorder = take.recorder if take else None
        saved_bytes = recorder.frames_saved * wire.frame_bytes(recorder.info) if recorder else 0
        slow_start = not scribe.ready and time.monotonic() - self._began > 4
        return Status(
            phase=phase if scribe.ready else "starting",
            path=str(take.path) if recording and take and take.path else None,
            saving=any(take.folder for take in experiment.closing),
            last_saved=next(reversed(experiment.summary.recordings), None),
            can_record=not (take and take.info.settings.get("preview_only")),
            stop_when_enough=experiment.stop_when_enough,
            seconds=take.seconds if take else 0.0,
            frames=frames,
            dropped=take.dropped if take else 0,
            fps=self._stage.measured_fps(),
            latency_ms=scribe.latency_ms,
            backlog=self._backlog,
            malformed=self.malformed,
            bytes_on_disk=size,
            ratio=saved_bytes / size if saved_bytes and size else None,
            free_bytes=self._free_bytes,
            live=bool(experiment.take and self._stage.newest and not (receiver.silent or self._stalled)),
            ended=take is not None and receiver.info is None,
            warnings=tuple(filter(None, self._warnings())),
            notices=(COMPILING,) if slow_start else experiment.notices,
        )

    def _look_at_disk(self) -> None:
        if time.monotonic() >= self._disk_due:
            self._disk_due = time.monotonic() + 0.5
            take, folder = self._experiment.take, self._experiment.folder.absolute()
            with suppress(OSError, StopIteration):  # the drive may be gone, which the recorder will report
                self._bytes_on_disk = take.path.stat().st_size if take and take.path else 0
                self._free_bytes = shutil.disk_usage(
                    next(p for p in (folder, *folder.parents) if p.exists())
                ).free

    def _warnings(self) -> list[str | None]:
        receiver, take = self._receiver, self._experiment.take
        warnings = [self._experiment.trouble, self._fault]
        if receiver.silent:
            warnings.append(
                f"The producer has been silent for {receiver.silent_s:.0f} s: the picture is old."
            )
        elif self._stalled and receiver.info:
            cause = (
                "Waiting for a trigger"
                if receiver.info.settings.get("triggered")
                else "The camera has stalled"
            )
            warnings.append(f"{cause}: no frame for {receiver.idle_s:.0f} s.")
        if take and take.dropped:
            warnings.append(f"FRAMES LOST: {take.dropped} so far ({take.last_cause}).")
        if self._scribe.hurry:
            share = self._scribe.waiting_bytes / receiver.buffer_bytes
            warnings.append(
                f"Falling behind: the buffer is {share:.0%} full, and the display is slowed to catch up. "
                "A smaller region, binning or a lower rate would help."
            )
        if self._free_bytes is not None and self._free_bytes < LOW_DISK_BYTES:
            warnings.append(f"The disk is nearly full: {self._free_bytes / 1e6:.0f} MB are free.")
        if take:
            warnings += [take.measures.failure, take.measures.maps_failure, *take.measures.status.warnings]
        return warnings
