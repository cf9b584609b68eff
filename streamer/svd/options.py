"""What an expert may override."""

from dataclasses import dataclass
from typing import Literal

MAX_RANK = 200


@dataclass(frozen=True, kw_only=True)
class Options:
    """The engine's settings. The defaults need no tuning."""

    tile: int | Literal["whole"] = 64  # the side of a tile in pixels
    rank: int | None = None  # fixed, for a plain truncated SVD of each tile; None chooses and filters
    threads: int | None = None  # None uses every core

    def __post_init__(self) -> None:
        if self.tile != "whole" and not (isinstance(self.tile, int) and self.tile >= 16):
            raise ValueError(f"tile is {self.tile!r}; give a side of at least 16 pixels, or 'whole'")
        if self.rank is not None and not 1 <= self.rank <= MAX_RANK:
            raise ValueError(f"rank is {self.rank}; give 1 to {MAX_RANK}, or leave it out")
        if self.threads is not None and self.threads < 1:
            raise ValueError(f"threads is {self.threads}; give at least 1, or leave it out")
