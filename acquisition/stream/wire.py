"""The messages between producer and consumer: a tagged JSON header, then the pixels if there are any."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from acquisition.source import StreamInfo

TAG = b"eigenbeat-frames-1 "  # the number is the version
MAX_HEADER_BYTES = 2**20
FRAME_OVERHEAD_BYTES = 2048  # what a waiting frame costs besides its pixels

Order = Literal["wait", "busy", "go", "stop", "done"]
Count = Annotated[int, Field(ge=0, lt=2**48)]
Seconds = Annotated[float, Field(gt=-1e12, lt=1e12)]


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    run: str = Field(max_length=32)  # random, so that a restarted producer is told from the old one

    def header(self) -> bytes:
        return TAG + self.model_dump_json().encode()


class Hello(_Message):
    """The producer's greeting, heartbeat and farewell."""

    kind: Literal["hello"] = "hello"
    info: StreamInfo
    next: Count  # every frame before this one has been sent or reported lost
    sent: Seconds  # the producer's `time.time()`
    idle_s: Seconds = 0.0  # since the source last gave a frame
    ended: bool = False
    failure: str | None = Field(default=None, max_length=4000)


class Image(_Message):
    """Heads a frame: C-ordered, little-endian, of the shape and type in the last `Hello`."""

    kind: Literal["image"] = "image"
    number: Count
    time_s: Seconds
    captured: Seconds  # on the producer's `time.time()`


class Lost(_Message):
    """Frames that will not come."""

    kind: Literal["lost"] = "lost"
    first: Count
    count: Count = Field(ge=1)
    cause: str = Field(max_length=200)


class Reply(_Message):
    """The consumer's answer and heartbeat."""

    order: Order
    next: Count = 0  # every frame before this one is accounted for
    room_bytes: Count = 0  # for the frames from `next` on


FROM_PRODUCER: TypeAdapter[Hello | Image | Lost] = TypeAdapter(
    Annotated[Hello | Image | Lost, Field(discriminator="kind")]
)


def body(header: memoryview, tag: bytes) -> bytes:
    """Return the JSON in a header. Raise ValueError if it is too long or of another protocol."""
    if len(header) > MAX_HEADER_BYTES or header[: len(tag)] != tag:
        raise ValueError("not a header of this version")
    return bytes(header[len(tag) :])


def frame_bytes(info: StreamInfo) -> int:
    """Return the size of one frame's pixels."""
    return info.height * info.width * {"uint8": 1, "uint16": 2, "float32": 4}[info.dtype]
