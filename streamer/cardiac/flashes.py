"""Finds a single cell that fires once between the beats. A region's mean would dilute it."""

import numpy as np

from streamer.cardiac.aftertransients import kind_of
from streamer.cardiac.probes import Tile
from streamer.cardiac.tissue import fold

_STEP, _SIDE = 4, 8  # of the overlapping squares that are judged
_LEAST_RISE = 0.2  # of the square's own beat
_SIGMAS = 6  # of a square's change from beat to beat, which is large in a cell that is always out of step
_LEAST_BEATS = 5

Finding = tuple[str, tuple[int, int, int, int]]  # kind, and x, y, width and height


def find_flashes(
    tiles: list[Tile], places: np.ndarray, upstroke: float, polarity: int
) -> list[tuple[int, Finding]]:
    """Return each tile's most unusual frame, if a part of it is far brighter than in any other beat.

    `places` (n, P) are the frames of the regular beats, whose first `upstroke` frames are passed over.
    """
    if len(places) < _LEAST_BEATS:
        return []
    places = np.rint(places).astype(int)
    starts = places[:, 0]
    frames = starts[:, None] + np.arange(round(upstroke), int(np.median(np.diff(starts))))
    # The last beat stops short of the end, where the next upstroke may have begun unseen.
    inside = frames < np.append(starts[1:], len(tiles[0].courses) - upstroke)[:, None]
    flashes = []
    for tile in tiles if inside.any() else ():
        squares = np.square(tile.courses[:, 1:])
        leverage = squares @ (1 / np.maximum(squares.sum(0), 1e-30))  # high where a component shows only once
        beat, phase = divmod(
            np.where(inside, leverage.take(frames, mode="clip"), -1).argmax(), frames.shape[1]
        )
        others = np.flatnonzero(inside[:, phase] & (np.arange(len(starts)) != beat))
        if len(others) >= 3 and (
            found := _judge(tile, frames[[beat, *others], phase], places[others], polarity)
        ):
            flashes.append((int(frames[beat, phase]), found))
    return flashes


def _judge(tile: Tile, frames: np.ndarray, others: np.ndarray, polarity: int) -> Finding | None:
    """Compare the first of `frames` with the rest: the same moment in the beats at frames `others` (n, P)."""
    images = polarity / 4 * tile.binned(_STEP)
    images = images[:, 1:] + images[:, :-1]
    images = images[:, :, 1:] + images[:, :, :-1]
    if not images.size:
        return None
    levels, usual = (np.tensordot(tile.courses[at], images, 1) for at in (frames, others[0]))
    height = np.ptp(usual, axis=0)
    excess = levels[0] - levels[1:].max(0)
    excess -= max(excess.mean(), 0)  # what the whole tile shares is a larger beat, or drift
    raised = excess > np.maximum(_LEAST_RISE * np.maximum(height, height.max() / 2), 4 * tile.noise / _SIDE)
    if raised.any():
        raised &= excess**2 > _SIGMAS**2 * fold(tile.courses, others, images)[2]
    if not raised.any():
        return None
    rows, cols = np.nonzero(raised)
    top, left = tile.rows.start + _STEP * int(rows.min()), tile.cols.start + _STEP * int(cols.min())
    bottom = min(top + _STEP * int(np.ptp(rows)) + _SIDE, tile.rows.stop)
    right = min(left + _STEP * int(np.ptp(cols)) + _SIDE, tile.cols.stop)
    return kind_of((levels[1] - usual[0])[raised].mean(), height[raised].mean()), (
        left,
        top,
        right - left,
        bottom - top,
    )
