"""The movie files that labs already have, as sources of frames."""

from os import PathLike
from pathlib import Path
from typing import Any

from acquisition.errors import UserError
from acquisition.files.arrays import open_mat, open_npy
from acquisition.files.find import find_movies, holds_frames, movie_name
from acquisition.files.folder import frame_files, open_frames
from acquisition.files.micromanager import open_mmstack, open_ndtiff
from acquisition.files.ome import open_ome
from acquisition.files.pages import Tiff, named_errors
from acquisition.files.source import FileSource
from acquisition.files.stack import Choice, ChoiceNeeded, Stack
from acquisition.files.tiff import SUFFIXES, open_tiff

__all__ = ["ChoiceNeeded", "FileSource", "find_movies", "movie_name", "open_movie"]


def open_movie(
    path: str | PathLike[str],
    *,
    fps: float | None = None,
    loop: bool = False,
    channel: str | int | None = None,
    position: str | int | None = None,
    z: str | int | None = None,
    time_axis: str | None = None,
    salvage: bool = False,
) -> FileSource:
    """Open a movie in any of the formats of docs/files.md.

    `fps` overrides the file's own times. `channel`, `position` and `z` choose among several movies, by
    name or by number from 0. `time_axis` is "first" or "last" in a .npy or .mat array. With `salvage`,
    a damaged movie ends at the damage instead of being refused.
    """
    chosen = {"channel": channel, "position": position, "z": z, "time_axis": time_axis}
    names: dict[str, Any] = {axis: str(value) for axis, value in chosen.items() if value is not None}
    choice = Choice(**names)
    path = Path(path)
    with named_errors(path, "a movie"):
        return FileSource(path, _open_stack(path, choice), choice, fps=fps, loop=loop, salvage=salvage)


def _open_stack(path: Path, choice: Choice) -> Stack:
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the name, and put it in quotes if it has spaces")
    if path.is_dir():
        if holds_frames(path):
            return open_frames(path, frame_files(path), choice)
        movies = find_movies([path])
        if movies == [path]:
            raise UserError(f"{path} holds no TIFF, PNG, .npy or .mat files. Give the folder that does")
        if len(movies) > 1:
            names = ", ".join(str(movie.relative_to(path)) for movie in movies[:5])
            raise UserError(f"{path} holds {len(movies)} movies, such as {names}. Give one of them")
        return _open_stack(movies[0], choice)
    match path.suffix.casefold():
        case ".npy":
            return open_npy(path, choice)
        case ".mat":
            return open_mat(path, choice)
        case ".png":
            return open_frames(path, [path], choice)
        case suffix if suffix not in SUFFIXES:
            raise UserError(f"{path} is not a TIFF, .pcoraw, PNG, .npy or .mat file. Export it as TIFF")
    tiff = Tiff(path)
    if tiff.micro_manager.get("MajorVersion", 0) >= 2:
        return open_ndtiff(tiff, choice)
    if tiff.micro_manager.get("Summary"):
        return open_mmstack(tiff, choice)
    return (open_ome(tiff, choice) if tiff.first.is_ome else None) or open_tiff(tiff, choice)
