"""What the reader of each format returns, and the choice among channels, positions and slices."""

import math
import re
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from acquisition.errors import UserError
from acquisition.source import MAX_SIDE

Frames = Generator[np.ndarray, None, None]


@dataclass(kw_only=True)
class Stack:
    """One movie in one or more files, of which only the headers have been read."""

    files: list[Path]
    count: int  # whole frames, before any damage
    read: Callable[[], Frames]  # the frames as stored: (H, W), or (H, W, colours)
    damage: str | None = None  # why frames after `count` are missing
    times_ms: list[float] | None = None  # when each frame reached the computer
    fps: float | None = None
    pixel_size_um: float | None = None
    bit_depth: int | None = None


class ChoiceNeeded(UserError):
    """The file holds several movies. `options` has the names along each axis that is not yet chosen."""

    def __init__(self, path: Path, options: dict[str, list[str]]) -> None:
        listed = "; ".join(f"--{axis} ({', '.join(names)})" for axis, names in options.items())
        super().__init__(f"{path} holds several movies. Choose one with {listed}")
        self.options = options


@dataclass(frozen=True, kw_only=True)
class Choice:
    """Which movie to take from a file that has several: by name, or by number from 0."""

    channel: str | None = None
    position: str | None = None
    z: str | None = None
    time_axis: str | None = None  # "first" or "last", for arrays
    _offered: set[str] = field(default_factory=set)  # the axes that the file turned out to have

    def given(self) -> dict[str, Any]:
        return {axis: value for axis, value in vars(self).items() if isinstance(value, str)}

    def check_all_used(self, path: Path) -> None:
        """Refuse a choice along an axis that the file lacks, which would pass unnoticed otherwise."""
        for axis in ("channel", "position", "z"):
            if axis not in self._offered and (wanted := getattr(self, axis)) not in (None, "0"):
                raise UserError(f"{path} has no {axis} {wanted!r}: there is only one. Leave out --{axis}")

    def pick(self, path: Path, options: Mapping[str, Sequence[str]]) -> dict[str, int]:
        """Return the index chosen along each axis, given the names along it."""
        picked, open_axes = {}, {}
        for axis, names in options.items():
            wanted, folded = getattr(self, axis), [name.casefold() for name in names]
            if len(names) == 1 and (wanted is None or names[0] == "0"):
                picked[axis] = 0  # the choice may be meant for a colour
                continue
            self._offered.add(axis)
            if wanted is None:
                open_axes[axis] = list(names)
            elif wanted.casefold() in folded:
                picked[axis] = folded.index(wanted.casefold())
            elif wanted in map(str, range(len(names))) and not names[0].isdecimal():
                picked[axis] = int(wanted)
            else:
                raise UserError(f"{path} has no {axis} {wanted!r}. Give --{axis} one of: {', '.join(names)}")
        if open_axes:
            raise ChoiceNeeded(path, open_axes)
        return picked

    def among(self, path: Path, labels: Mapping[str, Sequence[str]]) -> list[int]:
        """Return the indices of the chosen images, given every image's label along each axis."""
        options = {axis: list(dict.fromkeys(each)) for axis, each in labels.items()}
        wanted = tuple(options[axis][index] for axis, index in self.pick(path, options).items())
        chosen = [i for i, label in enumerate(zip(*labels.values(), strict=True)) if label == wanted]
        if not chosen:
            raise UserError(f"{path} has no image of {', '.join(wanted)} together. Choose otherwise")
        return chosen


def numbered(count: int) -> list[str]:
    """Return names for options that have none."""
    return [str(i) for i in range(count)]


def in_time_order(chosen: list[int], time_points: Sequence[int]) -> tuple[list[int], str | None]:
    """Sort image indices by their time point; stop at the first that is missing, and describe it."""
    ordered = sorted(chosen, key=time_points.__getitem__)
    for i, index in enumerate(ordered):
        if time_points[index] != (expected := time_points[ordered[0]] + i):
            return ordered[:i], f"time point {expected} should come next, but {time_points[index]} does"
    return ordered, None


def check_size(path: Path, height: int, width: int) -> None:
    """Refuse a frame size before anything of that size is allocated."""
    if not (1 <= height <= MAX_SIDE and 1 <= width <= MAX_SIDE):
        raise UserError(
            f"{path} claims frames of {width}x{height} pixels; each side must be 1 to {MAX_SIDE}. "
            "Its header is damaged, or the frames need cropping or binning first"
        )


def positive(value: object, scale: float = 1.0) -> float | None:
    """Return a number from a header, scaled; None where it is absent, zero or nonsense."""
    try:
        number = float(str(value)) * scale
    except ValueError:
        return None
    return number if 0 < number < math.inf else None


def natural_key(path: Path) -> list[str | int]:
    """Sort 10.tif after 9.tif, in any letter case."""
    parts = re.split(r"(\d+)", str(path).casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def visible(folder: Path) -> list[Path]:
    """Return a folder's entries in natural order, without hidden ones such as macOS's ._ files."""
    return sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=natural_key)
