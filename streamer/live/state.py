"""What a viewer is sent, and the commands that it sends back.

Times are seconds since the first frame of the current recording or preview, as in the saved file.
"""

from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from acquisition.source import MAX_SIDE, StreamInfo
from streamer.cardiac import results

MAX_REGIONS = 64
MAX_TRACE_S = 60.0

Mode = Literal["raw", "denoised", "dff", "residual", "saturated", "overlay"]
Phase = Literal["starting", "waiting", "preview", "recording"]  # starting: the engine is being compiled
Coordinate = Annotated[float, Field(ge=-4 * MAX_SIDE, le=4 * MAX_SIDE)]
Outline = Annotated[tuple[tuple[Coordinate, Coordinate], ...], Field(min_length=3, max_length=128)]


class _Command(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Watch(_Command):
    """What this viewer shows. Nothing else is computed or sent; the default is the status alone."""

    kind: Literal["watch"] = "watch"
    modes: tuple[Mode, ...] = Field(default=(), max_length=4)
    size: tuple[float, float] = (640, 360)  # screen pixels that the whole frame takes: width, height
    trace: bool = False  # with the spectrum; any mode brings them too
    trace_s: float = Field(default=10.0, gt=0, le=MAX_TRACE_S)
    component: int | None = Field(default=None, ge=0, lt=1000)
    maps: bool = False

    @property
    def follows_frames(self) -> bool:
        return bool(self.modes) or self.trace


class Record(_Command):
    """Record under the next free name. None leaves the consumer's own setting."""

    kind: Literal["record"] = "record"
    # A consumer that is open to other computers keeps to its own folder.
    folder: str | None = Field(default=None, max_length=4096, pattern=r"^[^\x00]*$")
    keep_raw: bool | None = None


class Stop(_Command):
    """Finish the recording and go back to the preview."""

    kind: Literal["stop"] = "stop"


class StopWhenEnough(_Command):
    """Have recordings stop by themselves once the mean beat is precise enough."""

    kind: Literal["stop_when_enough"] = "stop_when_enough"
    on: bool


class Mark(_Command):
    """Note what happened at `time_s`, or now."""

    kind: Literal["mark"] = "mark"
    text: str = Field(max_length=1000)
    time_s: float | None = None


class Reset(_Command):
    """Forget this field of view. Refused while recording."""

    kind: Literal["reset"] = "reset"


class SetRegion(_Command):
    """Add a region, or move the one of that name."""

    kind: Literal["set_region"] = "set_region"
    name: str = Field(min_length=1, max_length=100)
    outline: Outline  # (x, y) corners in frame pixels; pixel (0, 0) spans 0 to 1


class RemoveRegion(_Command):
    """Remove the region of that name, or all of them."""

    kind: Literal["remove_region"] = "remove_region"
    name: str | None = None


class FindCells(_Command):
    """Turn the components so far into regions named "cell 1", "cell 2", ..."""

    kind: Literal["find_cells"] = "find_cells"


Command = Watch | Record | Stop | StopWhenEnough | Mark | Reset | SetRegion | RemoveRegion | FindCells


@dataclass(frozen=True, kw_only=True)
class Status:
    """The essentials at a glance."""

    phase: Phase = "starting"
    path: str | None = None  # of the recording under way
    saving: bool = False  # a stopped recording is still being finished
    last_saved: str | None = None
    can_record: bool = True  # False for a source that is for preview only
    stop_when_enough: bool = False
    seconds: float = 0.0  # this and the next two: of the current recording or preview
    frames: int = 0
    dropped: int = 0
    fps: float = 0.0  # as measured
    latency_ms: float = 0.0  # from capture to the engine
    backlog: int = 0  # frames that wait for the engine
    malformed: int = 0
    bytes_on_disk: int = 0
    ratio: float | None = None  # the camera's bytes over those on disk
    free_bytes: int | None = None
    live: bool = False  # frames are arriving; otherwise the picture is an old one
    ended: bool = False  # the source has no more frames
    warnings: tuple[str, ...] = ()  # what is wrong now, worst first
    notices: tuple[str, ...] = ()  # what happened in the last few seconds


@dataclass(frozen=True, kw_only=True)
class Picture:
    """One image, binned to about the size of the screen."""

    mode: Mode
    values: np.ndarray  # (h, w) float32; 0 or 1 for "saturated"
    bin: int
    low: float  # low and high: steady automatic contrast, symmetric for signed modes
    high: float
    unit: str
    base: np.ndarray | None = None  # (h, w) uint8 grey, to draw under "saturated" and "overlay"
    note: str = ""  # what the values mean, where that needs saying


@dataclass(frozen=True, kw_only=True)
class Shown:
    """The newest frame."""

    number: int
    time_s: float
    captured: float  # on the viewer's `time.time()`
    pictures: dict[Mode, Picture]  # only "raw" and "saturated" until the first block is absorbed


@dataclass(frozen=True, kw_only=True)
class RegionTrace:
    """A region and its mean counts, NaN where they are not known."""

    name: str
    outline: tuple[tuple[float, float], ...]
    values: np.ndarray  # (n,) float32 at `Trace.times_s`
    delay_ms: float  # behind the field's trace; NaN if they are not alike


@dataclass(frozen=True, kw_only=True)
class Trace:
    """The first component up to the newest frame, thinned to the screen with its peaks kept."""

    times_s: np.ndarray  # (n,)
    values: np.ndarray  # (n,) float32, NaN until the first block is absorbed
    markers: tuple[tuple[float, str], ...] = ()
    gaps: tuple[tuple[float, float], ...] = ()  # start and end
    regions: tuple[RegionTrace, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Spectrum:
    """The field's singular values over time. The last row is the present."""

    times_s: np.ndarray  # (m,)
    singular_values: np.ndarray  # (m, k), padded with NaN
    noise_edge: np.ndarray  # (m,)
    rank: int


@dataclass(frozen=True, kw_only=True)
class Component:
    """One field component, with the evidence on whether it is signal."""

    index: int
    count: int  # how many there are to browse
    image: np.ndarray  # (h, w)
    bin: int
    times_s: np.ndarray  # (n,)
    time_course: np.ndarray  # (n,)
    frequencies_hz: np.ndarray  # (f,)
    cumulative: np.ndarray  # (f,) the normalised cumulative periodogram
    limit: float  # white noise stays this near the diagonal
    signal: bool
    reason: str


@dataclass(frozen=True, kw_only=True)
class State:
    """All that a viewer shows. A part that has not changed is the same object as in the state before."""

    status: Status = field(default_factory=Status)
    info: StreamInfo | None = None  # None until a producer has come
    view: int = 0  # counts up with each new field of view: Reset, a new producer or frame size
    shown: Shown | None = None
    trace: Trace | None = None
    spectrum: Spectrum | None = None
    cardiac: results.Status = field(default_factory=results.Status)
    component: Component | None = None  # only if watched
    maps: results.Maps | None = None  # only if watched
