"""What a camera, a file and the simulator have in common."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, JsonValue

MAX_SIDE = 8192


class StreamInfo(BaseModel):
    """What holds for every frame of a run. None means unknown."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    source: str
    height: int = Field(ge=1, le=MAX_SIDE)
    width: int = Field(ge=1, le=MAX_SIDE)
    dtype: Literal["uint8", "uint16", "float32"]
    fps: float = Field(gt=0, le=1e6)
    frames: int | None = None  # how many will come
    saturation: float | None = None  # the count at which a pixel clips
    dark_offset: float | None = None  # counts with no light
    pixel_size_um: float | None = Field(default=None, gt=0)
    line_time_s: float | None = None  # each row's delay on the one above; negative if read upwards
    clock: str = "nominal rate"  # where the frame times come from
    counts_losses: bool = True  # False if frames can vanish in the camera unseen
    settings: dict[str, JsonValue] = {}

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width


@dataclass(frozen=True, slots=True)
class Frame:
    """One image. `pixels` is (H, W), C-ordered, and never changes once it is handed on."""

    number: int  # from 0; lost frames use up numbers too
    time_s: float  # since frame 0
    pixels: np.ndarray


@dataclass(frozen=True, slots=True)
class Gap:
    """Frames `first` to `first + count - 1` were lost."""

    first: int
    count: int
    cause: str


class Source(Protocol):
    """Opened by its constructor, started by `frames`, and always closed, also after a failure."""

    @property
    def info(self) -> StreamInfo: ...

    @property
    def self_timed(self) -> bool:
        """True for a camera. Other sources give frames at once, and a live run paces them."""

    def frames(self) -> Iterator[Frame | Gap | None]:
        """Yield frames and gaps in order, and None about every 0.1 s while there is neither."""

    def close(self) -> None: ...
