"""Independent components of a whole movie (Barriga, Ts'o, Pattichis and Soliz 2003)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from streamer.analysis.spectra import Spectra, power_spectra, times_of
from streamer.analysis.unmixing import MAX_JADE_SOURCES, Method, unmix
from streamer.svd.field import FieldSVD
from streamer.svd.movie import Movie
from streamer.svd.options import MAX_RANK

Domain = Literal["spatial", "temporal"]


@dataclass(frozen=True)
class Sources:
    """Strongest first. `time_courses @ maps` is the movie's first k components, about its mean."""

    maps: np.ndarray  # (k, H, W); the value furthest from zero in each is +1
    time_courses: np.ndarray  # (T, k), in counts at that pixel
    spectra: Spectra


def ica(
    movie: Movie,
    n_components: int | None = None,
    *,
    method: Method = "jade",
    domain: Domain = "spatial",
    fps: float | None = None,
) -> Sources:
    """Unmix the leading components into independent maps ("spatial") or time courses ("temporal").

    By default these are the components above the noise, at most 30. Spectra use a recording's own
    times, else `fps`, else they are in cycles a frame.
    """
    if n_components is not None and not 1 <= n_components <= MAX_RANK:
        raise ValueError(f"{n_components} components were asked for; choose from 1 to {MAX_RANK}")
    if len(movie) < 2:
        raise ValueError(f"independent components need at least two frames, and there are {len(movie)}")
    times_s = times_of(movie, fps if fps is not None or hasattr(movie, "times") else 1.0)
    field = movie.field(n_components or MAX_JADE_SOURCES)
    count = n_components or int(np.sum(field.singular_values > movie.noise_edge))
    if not count or not field.singular_values.any():
        raise ValueError("no component stands above the noise, so there is nothing to unmix")
    if count > len(field.singular_values):
        raise ValueError(f"only {len(field.singular_values)} components were kept; ask for at most that many")
    maps, courses = separate_field(movie, field, count, method=method, domain=domain)
    return Sources(maps, courses, power_spectra(courses, times_s))


def separate_field(
    movie: Movie, field: FieldSVD, count: int, *, method: Method, domain: Domain = "spatial"
) -> tuple[np.ndarray, np.ndarray]:
    """Return maps (count, H, W) and courses (T, count) from the first terms of the movie's SVD."""
    images = movie.combine(field.weights[:count]).reshape(count, -1)
    maps, courses = separate(images, field.coefficients[:, :count], method=method, domain=domain)
    return maps.reshape(count, *movie.shape[1:]), courses


def separate(
    images: np.ndarray, courses: np.ndarray, *, method: Method = "jade", domain: Domain = "spatial"
) -> tuple[np.ndarray, np.ndarray]:
    """Refactor `courses @ images`, (T, k) by (k, pixels), into maps and courses scaled as in `Sources`."""
    if domain == "spatial":
        to_maps = unmix(images, method=method)
    elif domain == "temporal":
        to_maps = np.linalg.inv(
            unmix((courses / courses.std(axis=0)).T, method=method) / courses.std(axis=0)
        ).T
    else:
        raise ValueError(f"the domain is {domain!r}; choose 'spatial' or 'temporal'")
    maps, courses = to_maps.astype(np.float32) @ images, courses @ np.linalg.inv(to_maps)
    extremes = maps[np.arange(len(maps)), abs(maps).argmax(axis=1)]
    order = np.argsort(-np.linalg.norm(maps, axis=1) * np.linalg.norm(courses, axis=0))
    return (maps / extremes[:, None])[order], (courses * extremes)[:, order].astype(np.float32)
