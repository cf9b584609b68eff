"""Opens a recording as a movie that slices like a NumPy array."""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from typing import Self

import numpy as np

from acquisition.errors import UserError
from acquisition.source import Gap
from streamer.recording.contents import Contents, Damage, SpectrumHistory
from streamer.svd.movie import Movie
from streamer.svd.segment import Segment


class Recording(Movie):
    """A denoised movie of shape (T, H, W), computed on demand, and what is known of its run."""

    def __init__(self, contents: Contents, *, skip_damaged: bool = False) -> None:
        self.contents = contents
        self.path, self.info, self.fps = contents.path, contents.info, contents.info.fps
        self.complete, self.notes, self.markers = contents.complete, contents.notes, contents.markers
        skipped = contents.damaged if skip_damaged else []
        self._parts = [part for part in contents.parts if (part.start, part.frames) not in skipped]
        kept = np.ones(contents.frames, bool)
        for first, count in skipped:
            kept[first : first + count] = False
        self.indices = np.flatnonzero(kept)  # each frame's place in the file
        self.times, self.numbers = contents.times[kept], contents.numbers[kept]
        self.gaps = sorted([*contents.gaps, *map(self._as_gap, skipped)], key=lambda gap: gap.first)
        super().__init__(self._read_segment, lengths=[p.frames for p in self._parts], shape=self.info.shape)

    def _as_gap(self, damage: Damage) -> Gap:
        number = self.contents.numbers[damage.first]
        if number < 0:
            number = max(self.contents.numbers[: damage.first], default=-1) + 1
        return Gap(int(number), damage.count, "damaged on disk")

    def _read_segment(self, index: int) -> Segment:
        part = self._parts[index]
        fields = self.contents.factors(part)
        if fields is None:
            raise UserError(
                f"Frames {Damage(part.start, part.frames)} of {self.path} are damaged. Read the others by "
                "their index, or open it with skip_damaged=True to leave these out"
            )
        return Segment(**fields)

    @property
    def damaged(self) -> list[Damage]:
        """The frames that fail their checksum, by their index in the file. The first use reads it all."""
        return self.contents.damaged

    @property
    def spectrum_history(self) -> SpectrumHistory:
        return self.contents.spectrum_history

    @cached_property
    def warnings(self) -> list[str]:
        """Sentences to show to the user: that it is incomplete, damaged or predicted."""
        return self.contents.warnings(self.damaged)

    def close(self) -> None:
        self.contents.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open(path: str | PathLike[str], *, without: Sequence[int] = (), skip_damaged: bool = False) -> Recording:
    """Open a recording, finished or not. One that is growing shows the frames that it had at this call.

    `without` leaves out field components, counted from 0. Reading a damaged frame raises an error that
    names it; with `skip_damaged`, damaged frames are left out instead and listed among the gaps.
    """
    contents = Contents(path)
    try:
        recording = Recording(contents, skip_damaged=skip_damaged)
        return recording.without(without) if len(without) else recording
    except BaseException:
        contents.close()
        raise
