"""Uncompressed frames, straight from the operating system's cache."""

import math
import mmap
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from acquisition.errors import UserError
from acquisition.files.stack import Frames

_WINDOW_BYTES = 16 << 20
_MAP_FROM_BYTES = 4 << 20  # each map holds a file descriptor, so small stretches are copied


def read_raw(path: Path, offsets: Iterable[int], shape: tuple[int, ...], dtype: np.dtype) -> Frames:
    """Yield the array of `shape` at each offset.

    Mapping costs a tenth of reading. Mapped pages count as memory in use, so the file is mapped in
    small windows, each of which goes when the last of its frames does.
    """
    size = math.prod(shape) * dtype.itemsize
    for run in _runs(offsets, size):
        window = read_bytes(path, run[0], run[-1] + size)
        window[:: mmap.PAGESIZE].max()  # wait for the disk in this thread, not in the engine's
        for offset in run:
            yield np.ndarray(shape, dtype, window, offset - run[0])


def read_bytes(path: Path, start: int, stop: int) -> np.ndarray:
    """Return a stretch of a file as uint8. Writing to it leaves the file as it is."""
    with path.open("rb") as file:
        if file.seek(0, 2) < stop:
            raise UserError(f"{path} is cut short: it should have at least {stop} bytes. Copy it again")
        if stop - start < _MAP_FROM_BYTES:
            file.seek(start)
            return np.fromfile(file, np.uint8, stop - start)
        base = start - start % mmap.ALLOCATIONGRANULARITY
        mapped = mmap.mmap(file.fileno(), stop - base, offset=base, access=mmap.ACCESS_COPY)
    return np.frombuffer(mapped, np.uint8, offset=start - base)


def _runs(offsets: Iterable[int], size: int) -> Iterator[list[int]]:
    """Group offsets that follow closely on each other into windows."""
    run: list[int] = []
    for offset in offsets:
        if run and not (0 < offset - run[-1] < size + (1 << 16) and offset - run[0] < _WINDOW_BYTES):
            yield run
            run = []
        run.append(offset)
    if run:
        yield run
