"""Which movies a list of files and folders stands for."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from acquisition.errors import UserError
from acquisition.files import tiff
from acquisition.files.folder import is_single_frame
from acquisition.files.micromanager import dataset_name
from acquisition.files.stack import visible

MOVIE_SUFFIXES = tiff.SUFFIXES | {".npy", ".mat"}


def find_movies(paths: Iterable[Path]) -> list[Path]:
    """Return one path for each movie: folders are searched, and the parts of a movie count once."""
    movies: dict[object, Path] = {}
    for path in paths:
        for movie in (list(_search(path, set())) or [path]) if path.is_dir() else [path]:
            whole = dataset_name(movie) or (
                movie.resolve() if movie.is_dir() else tiff.first_part(movie).name
            )
            movies.setdefault((movie.resolve().parent, whole), movie)
    found = list(movies.values())
    if len(found) > 1 and all(map(_is_frame, found[:5])):
        raise UserError(f"{found[0]} and the others are single frames. Give their folder in their place")
    return found


def movie_name(path: Path) -> str:
    """Return what a movie is called, without the endings that its format adds."""
    if path.is_dir():
        return path.resolve().name
    name = re.sub(r"(?i)(_?MMStack.*|_?NDTiffStack.*|\.ome)$", "", tiff.first_part(path).stem)
    return name or path.resolve().parent.name


def holds_frames(folder: Path) -> bool:
    """Tell a folder of single frames from a folder of movies, by most of a few of its files."""
    files = [path for path in visible(folder) if path.suffix.casefold() in MOVIE_SUFFIXES | {".png"}]
    votes = [vote for vote in map(_is_frame, files[:: max(1, len(files) // 5)]) if vote is not None]
    return 2 * sum(votes) > len(votes)


def _is_frame(path: Path) -> bool | None:
    try:
        return not dataset_name(path) and is_single_frame(path)
    except (UserError, OSError):
        return None  # it is named when its turn comes


def _search(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:  # a link back to a folder above
        return
    seen.add(folder.resolve())
    if frames := holds_frames(folder):
        yield folder
    for path in visible(folder):
        if path.is_dir():
            if not path.name.startswith("Downsampled_x"):  # NDTiff's previews
                yield from _search(path, seen)
        elif path.suffix.casefold() in MOVIE_SUFFIXES and not frames:
            yield path
