"""The component browser's evidence, and cells as regions. For live and saved movies alike."""

from typing import TYPE_CHECKING

import numpy as np

from streamer.live.state import MAX_REGIONS, Component

if TYPE_CHECKING:
    from streamer.svd.movie import Movie


def describe(
    index: int,
    count: int,
    image: np.ndarray,
    bin: int,
    times_s: np.ndarray,
    time_course: np.ndarray,
    singular_value: float,
    noise_edge: float,
    fps: float,
) -> Component:
    """Return the field component `index` of `count`, with `image` (h, w) and `time_course` (n,), judged."""
    from streamer.svd.diagnostics import judge

    verdict = judge(image, time_course, singular_value, noise_edge)
    return Component(
        index=index,
        count=count,
        image=image,
        bin=bin,
        times_s=times_s,
        time_course=time_course,
        frequencies_hz=verdict.periodogram.frequencies * fps,
        cumulative=verdict.periodogram.cumulative,
        limit=float(verdict.periodogram.limit),
        signal=bool(verdict.signal),
        reason=verdict.reason,
    )


def cell_outlines(movie: "Movie") -> list[tuple[tuple[float, float], ...]]:
    """Return a convex outline of (x, y) for each cell, those that fire out of step first."""
    from scipy.spatial import ConvexHull

    from streamer.analysis.cells import find_cells

    outlines = []
    for cell in find_cells(movie)[:MAX_REGIONS]:
        pixels = np.argwhere(cell.inside)[:, ::-1] + (cell.box[1].start, cell.box[0].start)
        corners = (pixels[:, None] + [(0, 0), (0, 1), (1, 0), (1, 1)]).reshape(-1, 2)
        hull = corners[ConvexHull(corners).vertices]
        outlines.append(tuple((float(x), float(y)) for x, y in hull[:: len(hull) // 64 + 1]))
    return outlines
