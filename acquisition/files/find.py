"""Which movies a list of files and folders stands for."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from acquisition.errors import UserError
from acquisition.files import tiff
from acquisition.files.folder import frame_files, is_single_frame
from acquisition.files.micromanager import dataset_name
from acquisition.files.stack import visible

MOVIE_SUFFIXES = tiff.SUFFIXES | {".npy", ".mat"}


def find_movies(paths: Iterable[Path]) -> list[Path]:
    """Return one path for each movie: folders are searched, and the parts of a movie count once."""
    movies: dict[object, Path] = {}
    for path in paths:
        for movie in (list(_search(path, set())) or [path]) if path.is_dir() else [path]:
            whole = dataset_name(movie) or tiff.first_part(movie.resolve()).name
            movies.setdefault((movie.resolve().parent, whole), movie)
    return list(movies.values())


def holds_frames(folder: Path) -> bool:
    """Tell a folder of single frames from a folder of movies, by most of a few of its images."""
    files = frame_files(folder)
    votes = []
    for path in files[:: max(1, len(files) // 5)]:
        try:
            votes.append(is_single_frame(path) and not dataset_name(path))
        except UserError:
            continue  # it is named when its turn comes
    return 2 * sum(votes) > len(votes)


def _search(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:  # a link back to a folder above
        return
    seen.add(folder.resolve())
    frames = set(frame_files(folder)) if holds_frames(folder) else set()
    if frames:
        yield folder
    for path in visible(folder):
        if path.is_dir():
            if not path.name.startswith("Downsampled_x") and path.suffix != ".eigenbeat":  # NDTiff's previews
                yield from _search(path, seen)
        elif path.suffix.casefold() in MOVIE_SUFFIXES and not frames:
            yield path
