"""Movies saved as one array, by NumPy or MATLAB."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from acquisition.errors import UserError
from acquisition.files.pages import named_errors
from acquisition.files.raw import read_bytes, read_raw
from acquisition.files.stack import Choice, Frames, Stack, check_size, numbered, positive

_SLAB_BYTES = 256 << 20  # frames gathered at a time where they are interleaved on disk
_MAPPED_BYTES = 64 << 20
_RATE_NAMES = {"fps", "framerate", "frame_rate", "fs"}
_NUMERIC = {"double", "single", "logical"} | {f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)}


class _Layout:
    """Which axis of an array is time, which are the frame's, and which channel is wanted."""

    def __init__(self, path: Path, shape: Sequence[int], choice: Choice, *, usual: str) -> None:
        if choice.time_axis not in (None, "first", "last"):
            raise UserError(f"--time-axis is {choice.time_axis!r}; give first or last")
        if not 2 <= len(shape) <= 4:
            raise UserError(f"{path} holds an array of shape {tuple(shape)}. Save frames × rows × columns")
        self.shape = tuple(shape)
        self.index: list[Any] = [slice(None)] * len(shape)
        axes = list(range(len(shape)))
        if len(axes) == 4:
            channels = min(reversed(axes), key=shape.__getitem__)
            check_size(path, shape[channels], 1)
            self.index[channels] = choice.pick(path, {"channel": numbered(shape[channels])})["channel"]
            axes.remove(channels)
        self.first = (choice.time_axis or usual) == "first"
        self.time = axes.pop(0 if self.first else -1) if len(axes) == 3 else None
        self.count = 1 if self.time is None else shape[self.time]
        self.frame = height, width = shape[axes[0]], shape[axes[1]]
        outer, middle = (width, height) if self.first else (height, width)
        sides = sorted((middle, self.count))  # of a frame, if time were at the other end
        if not choice.time_axis and sides[0] >= 16 and outer > 2 * sides[1] <= 4 * sides[0]:
            raise UserError(
                f"{path} holds an array of shape {self.shape}: {self.count} frames of {width}x{height}, or "
                f"rather {outer} frames? Say where time is with --time-axis first or --time-axis last"
            )
        check_size(path, height, width)

    def read(self, take: Callable[[tuple], np.ndarray], itemsize: int) -> Frames:
        """Yield the frames, which `take(index)` fetches a slab at a time."""
        if self.time is None:
            yield take(tuple(self.index))
            return
        # The first slab is small, since opening a movie reads one frame.
        start, step, most = 0, 1, max(1, _SLAB_BYTES // (math.prod(self.frame) * itemsize))
        while start < self.count:
            index = [*self.index[: self.time], slice(start, start + step), *self.index[self.time + 1 :]]
            slab = np.moveaxis(take(tuple(index)), 0 if self.first else -1, 0)
            yield from (frame.copy() for frame in slab)  # a view would hold on to the slab
            del slab
            start, step = start + step, most


def open_npy(path: Path, choice: Choice) -> Stack:
    """Open a NumPy array, with time first unless `choice` says otherwise."""
    with named_errors(path, "a NumPy array"), path.open("rb") as stream:
        old = np.lib.format.read_magic(stream) == (1, 0)
        header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = header(stream)
        start, size = stream.tell(), path.stat().st_size
    if dtype.kind not in "buif":
        raise UserError(f"{path} holds {dtype} values. Save it as integers or real numbers")
    layout = _Layout(path, shape, choice, usual="first")
    frame_bytes = math.prod(layout.frame) * dtype.itemsize
    if len(shape) == 3 and layout.first and not fortran:
        count = min(layout.count, (size - start) // frame_bytes)
        offsets = range(start, start + count * frame_bytes, frame_bytes)
        read = partial(read_raw, path, offsets, layout.frame, dtype)
    else:
        count = layout.count if size - start >= math.prod(shape) * dtype.itemsize else 0
        take = partial(_gather, path, start, shape[::-1] if fortran else shape, dtype)
        read = partial(layout.read, _transposed(take) if fortran else take, dtype.itemsize)
    damage = f"it is truncated: it holds {count} whole frames of {layout.count}"
    return Stack(files=[path], count=count, read=read, damage=damage if count < layout.count else None)


def open_mat(path: Path, choice: Choice) -> Stack:
    """Open the movie in a MATLAB file, with time last unless `choice` says otherwise."""
    from scipy.io import matlab

    with named_errors(path, "a MATLAB file"):
        if matlab.matfile_version(str(path))[0] == 2:
            return _open_hdf5(path, choice)
        shapes = {name: shape for name, shape, kind in matlab.whosmat(path) if kind in _NUMERIC}
        name, layout, rate_name = _variables(path, shapes, choice)
        # This older format is compressed as a whole, and holds at most 2 GB in a variable.
        values = matlab.loadmat(path, variable_names=[name, rate_name])
    return Stack(
        files=[path],
        count=layout.count,
        read=partial(layout.read, values[name].__getitem__, values[name].itemsize),
        fps=positive(values[rate_name].item()) if rate_name else None,
    )


def _open_hdf5(path: Path, choice: Choice) -> Stack:
    """Open a file saved with -v7.3: HDF5, with the axes reversed."""
    import h5py

    def read() -> Frames:
        with named_errors(path, "a MATLAB file"), h5py.File(path, "r") as file:
            yield from layout.read(_transposed(file[name].__getitem__), file[name].dtype.itemsize)

    with h5py.File(path, "r") as file:
        arrays = {key: item for key, item in file.items() if isinstance(item, h5py.Dataset)}
        shapes = {key: item.shape[::-1] for key, item in arrays.items() if item.dtype.kind in "uif"}
        name, layout, rate_name = _variables(path, shapes, choice)
        fps = positive(arrays[rate_name][()].item()) if rate_name else None
    return Stack(files=[path], count=layout.count, read=read, fps=fps)


def _variables(path: Path, shapes: Mapping[str, Sequence[int]], choice: Choice) -> tuple[str, _Layout, str]:
    """Return the movie's name and layout, and the name of the frame rate if there is one."""
    movies = [name for name, shape in shapes.items() if len(shape) > 2]
    if not movies:
        raise UserError(
            f"{path} holds no array of rows × columns × frames. Save one as a variable of its own"
        )
    if len(movies) > 1:
        movies = [movies[choice.pick(path, {"position": movies})["position"]]]
    rates = [
        name for name, shape in shapes.items() if name.casefold() in _RATE_NAMES and math.prod(shape) == 1
    ]
    return movies[0], _Layout(path, shapes[movies[0]], choice, usual="last"), rates[0] if rates else ""


def _transposed(take: Callable[[tuple], np.ndarray]) -> Callable[[tuple], np.ndarray]:
    return lambda index: take(index[::-1]).T


def _gather(path: Path, start: int, shape: tuple[int, ...], dtype: np.dtype, index: tuple) -> np.ndarray:
    """Return `array[index]` of the C-ordered array in a file, mapping one row of it at a time."""
    if math.prod(shape) * dtype.itemsize <= _MAPPED_BYTES:
        stop = start + math.prod(shape) * dtype.itemsize
        return np.ndarray(shape, dtype, read_bytes(path, start, stop))[index].copy()
    row_bytes, rows = math.prod(shape[1:]) * dtype.itemsize, range(shape[0])[index[0]]
    if isinstance(rows, int):
        return _gather(path, start + rows * row_bytes, shape[1:], dtype, index[1:])
    slab = np.empty(np.broadcast_to(0, shape)[index].shape, dtype)
    for i, row in enumerate(rows):
        slab[i] = _gather(path, start + row * row_bytes, shape[1:], dtype, index[1:])
    return slab
