"""What the windows remember from one day to the next."""

import contextlib
from typing import Literal

import platformdirs
from pydantic import BaseModel, Field

from streamer.live.state import Mode

Kind = Literal["camera", "window", "file", "simulator"]
PATH = platformdirs.user_config_path("eigenbeat", appauthor=False) / "viewer.json"


class Choice(BaseModel):
    """What the start window asks."""

    kind: Kind = "camera"
    mm_config: str = ""
    movie: str = ""
    fps: float | None = Field(default=None, gt=0)
    scene: str = "culture"
    folder: str = str(platformdirs.user_documents_path() / "eigenbeat")
    keep_raw: bool = False

    @property
    def source(self) -> str:
        """The source as the command line names it."""
        return {"camera": "mm", "window": "mm-gui", "file": self.movie, "simulator": f"sim:{self.scene}"}[
            self.kind
        ]


class Layout(BaseModel):
    """How a window was left."""

    geometry: str = ""  # this and the next: Qt's own record, in hexadecimal
    split: str = ""
    modes: tuple[Mode, ...] = ()
    span_s: int = 10


class Memory(BaseModel):
    choice: Choice = Choice()
    bytes_per_s: dict[str, float] = {}  # the raw rate that each kind of source last had
    layouts: dict[str, Layout] = {}


def recall() -> Memory:
    """Return what was remembered. A lost or damaged file only means the defaults."""
    try:
        return Memory.model_validate_json(PATH.read_bytes())
    except (OSError, ValueError):
        return Memory()


def remember(memory: Memory) -> None:
    """Store `memory` if that can be done; it is never worth interrupting an experiment for."""
    with contextlib.suppress(OSError):
        PATH.parent.mkdir(parents=True, exist_ok=True)
        PATH.write_bytes(memory.model_dump_json(indent=1).encode())
