"""A movie on disk as a source of frames."""

import math
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from acquisition.errors import UserError
from acquisition.files.stack import Choice, Frames, Stack
from acquisition.files.timing import counted, stamp_rate, steady_times
from acquisition.pco import Cover, read_stamp
from acquisition.source import Frame, Gap, StreamInfo

_BATCH_BYTES, _BATCH_FRAMES, _BATCHES_AHEAD = 16 << 20, 64, 6
_STAMPS_FOR_RATE = 33
_KEPT_TYPES: dict[str, Any] = {"uint8": "uint8", "uint16": "uint16"}
_COLOURS = ["red", "green", "blue"]
_SALVAGE = "add --salvage to take the {} frames before that"


class FileSource:
    """Checks a stack's frames, numbers and times them, and reads ahead of whoever takes them."""

    self_timed = False

    def __init__(
        self, path: Path, stack: Stack, choice: Choice, *, fps: float | None, loop: bool, salvage: bool
    ) -> None:
        if fps is not None and not 0 < fps <= 1e6:
            raise UserError(f"--fps is {fps:g}; give the frames a second, above 0 and up to a million")
        if not stack.count:
            raise UserError(f"{path}: {stack.damage or 'it holds no frames'}. Copy or export it again")
        if stack.damage and not salvage:
            raise UserError(f"{path}: {stack.damage}. Copy it again, or {_SALVAGE.format(stack.count)}")
        self.path, self.files = path, stack.files
        self.damage = stack.damage  # why a salvaged movie ends early; may be set as it is read
        self._stack, self._loop, self.salvage, self._fps_given = stack, loop, salvage, fps is not None
        self._running: list[Generator] = []

        with closing(stack.read()) as stored:
            first = next(stored)
        if first.dtype.kind not in "buif":
            raise UserError(f"{path} holds {first.dtype} values. Save it as integers or real numbers")
        self._like = first.shape, first.dtype.name
        self._dtype = _KEPT_TYPES.get(first.dtype.name, "float32")
        self._colour = None  # also for grey that was saved as colour
        if first.ndim == 3 and (choice.channel is not None or not _is_grey(first)):
            self._colour = choice.pick(path, {"channel": _COLOURS[: first.shape[2]]})["channel"]
        choice.check_all_used(path)

        self.first_frame = first = self._checked(first, 0).copy()  # as stored, stamp and all
        self._cover = Cover.fitting(first) if read_stamp(first) else None
        self._stamp_step = 0  # stays 0 without a usable stamp
        self._times: np.ndarray | None = None
        rate, clock = self._choose_clock(fps)
        self.info = StreamInfo(
            source=str(path),
            height=first.shape[0],
            width=first.shape[1],
            dtype=self._dtype,
            fps=rate,
            frames=None if loop else stack.count,
            saturation=2**stack.bit_depth - 1 if stack.bit_depth else None,
            pixel_size_um=stack.pixel_size_um,
            clock=clock,
            counts_losses=self._stamp_step > 0,
            settings=choice.given(),
        )

    def frames(self) -> Iterator[Frame | Gap]:
        """Yield the frames, and a gap wherever the camera's counter skips. Each call starts afresh."""
        size = math.prod(self.info.shape) * np.dtype(self._dtype).itemsize
        items = _read_ahead(self._passes(), min(_BATCH_FRAMES, max(1, _BATCH_BYTES // size)))
        self._running.append(items)
        return items

    def close(self) -> None:
        while self._running:
            self._running.pop().close()

    def _choose_clock(self, fps: float | None) -> tuple[float, str]:
        """Return the frame rate and where the times come from."""
        stack, stamp_fps = self._stack, None
        if self._cover:
            with closing(self._pixels()) as frames:
                stamps = [read_stamp(pixels) for pixels in islice(frames, _STAMPS_FOR_RATE)]
            self._stamp_step, stamp_fps = stamp_rate(stamps) or (0, None)
        if fps:
            return fps, "nominal rate"
        if stamp_fps:
            return stamp_fps, "pco stamp"
        if stack.times_ms and (steady := steady_times(stack.times_ms)):
            self._times = steady[0]
            return steady[1], "times in the file"
        if stack.fps and stack.fps <= 1e6:
            return stack.fps, "rate in the file"
        raise UserError(f"{self.path} does not say how fast it was recorded. Give its frame rate with --fps")

    def _passes(self) -> Generator[Frame | Gap, None, None]:
        """Yield the movie once, or over and over with numbers and times that carry on."""
        number, start_s = 0, 0.0
        while True:
            for item in self._timed(number, start_s):
                yield item
            if not self._loop:
                return
            assert isinstance(item, Frame)
            number, start_s = item.number + 1, item.time_s + 1 / self.info.fps

    def _timed(self, base: int, start_s: float) -> Iterator[Frame | Gap]:
        number, first, last, fps = -1, None, None, self.info.fps
        for index, pixels in enumerate(self._pixels()):
            number += 1
            stamp = read_stamp(pixels) if self._stamp_step else None
            step = counted(last, stamp) if last and stamp else 0
            if (lost := round(step / self._stamp_step) - 1 if step else 0) > 0:
                yield Gap(base + number, lost, "missing from the file, by the pco counter")
                number += lost
            first, last = first or stamp, stamp
            if self._times is not None:
                time_s = float(self._times[index])
            elif self._fps_given or not self._stamp_step or not index:
                time_s = number / fps
            elif first and stamp and step:
                time_s = (stamp.time - first.time).total_seconds()
            else:
                raise UserError(
                    f"{self.path}: the pco stamp of frame {index} is missing or does not follow the one "
                    "before. If these frames do belong together, give their rate with --fps"
                )
            yield Frame(base + number, start_s + time_s, self._cover.apply(pixels) if self._cover else pixels)

    def _pixels(self) -> Frames:
        index = 0
        try:
            with closing(self._stack.read()) as stored:
                for pixels in stored:
                    yield self._checked(pixels, index)
                    index += 1
        except UserError as error:
            if not index:
                raise
            if not self.salvage:
                raise UserError(f"{error}, or {_SALVAGE.format(index)}") from error
            self.damage = str(error)

    def _checked(self, pixels: np.ndarray, index: int) -> np.ndarray:
        """Return a stored frame as (H, W), C-ordered and of the stream's type."""
        if (pixels.shape, pixels.dtype.name) != self._like:
            found, usual = _describe(pixels.shape, pixels.dtype.name), _describe(*self._like)
            raise UserError(f"{self._name(index)} is {found}, but the first is {usual}. Export it again")
        if pixels.ndim == 3:
            if self._colour is None and not _is_grey(pixels):
                raise UserError(f"{self._name(index)} is in colour. Choose one with --channel")
            pixels = pixels[..., self._colour or 0]
        if pixels.dtype != self._dtype or not (pixels.flags.c_contiguous and pixels.flags.aligned):
            with np.errstate(over="ignore", invalid="ignore"):
                pixels = pixels.astype(self._dtype, order="C")
        if self._like[1].startswith("float") and not (finite := np.isfinite(pixels)).all():
            row, column = np.argwhere(~finite)[0]
            raise UserError(
                f"{self._name(index)} holds NaN or infinity at row {row}, column {column}. "
                "Replace such values with numbers"
            )
        return pixels

    def _name(self, index: int) -> str:
        one_file_each = len(self.files) == self._stack.count > 1
        return f"{self.files[index] if one_file_each else self.path}: frame {index}"


def _is_grey(pixels: np.ndarray) -> bool:
    """Tell whether (H, W, colours) is grey, with or without transparency."""
    return pixels.shape[2] < 3 or bool((pixels[..., 1:3] == pixels[..., :1]).all())


def _describe(shape: tuple[int, ...], dtype: str) -> str:
    return f"{shape[1]}x{shape[0]} {dtype}{' in colour' * (len(shape) > 2)}"


def _read_ahead(items: Generator[Frame | Gap, None, None], batch: int) -> Generator[Frame | Gap, None, None]:
    """Yield `items`, which a thread fetches a few batches ahead."""
    pool = ThreadPoolExecutor(1, thread_name_prefix="read-ahead")
    try:
        ahead = deque(pool.submit(lambda: list(islice(items, batch))) for _ in range(_BATCHES_AHEAD))
        while fetched := ahead.popleft().result():
            ahead.append(pool.submit(lambda: list(islice(items, batch))))
            yield from fetched
    finally:
        pool.shutdown(cancel_futures=True)
        items.close()
