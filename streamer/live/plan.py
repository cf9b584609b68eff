"""What the consumer is asked to do, and what it reports at the end."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from acquisition.stream.limit import Limit
from streamer.svd.options import Options


@dataclass(frozen=True, kw_only=True)
class Plan:
    """With `out`, a `limit` or `until_enough`, recording begins with the first frame."""

    out: Path | None = None  # later recordings count up from this name
    folder: Path = Path()  # for dated names
    keep_raw: bool = False
    limit: Limit = field(default_factory=Limit)
    until_enough: bool = False
    once: bool = False  # end with the first producer, in place of waiting for another
    pre_roll_s: float = 3.0
    buffer_bytes: int | None = None
    engine: Options = field(default_factory=Options)
    cardiac: dict[str, Any] = field(default_factory=dict)  # the Monitor's settings

    @property
    def bounded(self) -> bool:
        """Whether the consumer ends with its recording."""
        return bool(self.limit) or self.until_enough

    @property
    def records(self) -> bool:
        return self.bounded or self.out is not None


@dataclass(kw_only=True)
class Summary:
    """The frames are those of all recordings together, or of the preview if nothing was recorded."""

    frames_produced: int = 0
    frames_recorded: int = 0
    frames_dropped: int = 0
    camera_losses_known: bool = True
    malformed_messages: int = 0
    fps: float | None = None  # at which frames arrived
    latency_ms_p95: float | None = None  # from capture to the screen, or to the engine without a window
    viewer_fps: float | None = None
    trace_latency_ms_p95: float | None = None
    backlog_peak: int = 0  # frames
    backlog_at_end: int = 0
    bytes_on_disk: int = 0
    beats: int = 0  # this and the next two: of the last recording
    enough_at_beat: int | None = None
    reason: str = ""  # the gauge's
    complete: bool = True
    recordings: list[str] = field(default_factory=list)
    failure: str | None = None
