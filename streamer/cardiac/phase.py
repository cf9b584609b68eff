"""Dominant frequency, phase and its singularities. They need no beats, so they serve in fibrillation."""

import numpy as np
from scipy import fft, ndimage

from streamer.cardiac.tissue import undrifted

Singularity = tuple[float, float, int]  # x, y, sense
_BAND_HZ = (0.08, 40.0)


def dominant_frequency(series: np.ndarray, step_s: float) -> np.ndarray:
    """Return the (h, w) frequency in Hz of the highest peak in each spectrum of (n, h, w) series."""
    flat, padded = undrifted(series.reshape(len(series), -1)), fft.next_fast_len(2 * len(series), True)
    hertz = fft.rfftfreq(padded, step_s)
    band = np.flatnonzero((hertz >= max(_BAND_HZ[0], 1.5 / (len(series) * step_s))) & (hertz <= _BAND_HZ[1]))[
        :-1
    ]
    if not len(band):
        return np.full(series.shape[1:], np.nan)
    spectra = fft.rfft(flat.T * np.hanning(len(flat)).astype("f4"), padded)[:, : band[-1] + 2]
    size = np.abs(spectra) + np.float32(1e-20)
    peak = band[size[:, band].argmax(1)]
    below, top, above = np.log(np.take_along_axis(size, peak[:, None] + [-1, 0, 1], 1)).T
    shift = 0.5 * (above - below) / np.maximum(2 * top - below - above, 1e-9)
    return np.where(np.abs(shift) <= 0.5, (peak + shift) * hertz[1], np.nan).reshape(series.shape[1:])


def phase(series: np.ndarray, cycle: float, tissue: np.ndarray) -> tuple[np.ndarray, list[Singularity]]:
    """Return the (h, w) phase in the middle of upward `series`, at a period of `cycle` frames.

    It is 0 at a pixel's peak and grows with time. Also return the singularities that are there a cycle
    earlier or later too: a change of pacemaker makes passing ones.
    """
    before, now, after = (_oscillation(series, len(series) // 2 + turn * cycle, cycle) for turn in (-1, 0, 1))
    others, reach = _singularities(before, tissue) + _singularities(after, tissue), max(tissue.shape) / 6
    return np.angle(now), [
        (x, y, sense)
        for x, y, sense in _singularities(now, tissue)
        if any(turning == sense and np.hypot(x - u, y - v) < reach for u, v, turning in others)
    ]


def _oscillation(series: np.ndarray, at: float, cycle: float) -> np.ndarray:
    offsets = np.arange(len(series)) - at
    taper = np.where(np.abs(offsets) < 1.5 * cycle, np.cos(np.pi * offsets / (3 * cycle)) ** 2, 0)
    wave = taper * np.exp(-2j * np.pi * offsets / cycle)
    wave -= taper * wave.sum() / taper.sum()
    return np.tensordot(wave[taper > 0], series[taper > 0], 1)


def _singularities(amplitude: np.ndarray, tissue: np.ndarray) -> list[Singularity]:
    """Return the points around which the phase winds, near them and further out."""
    blur = max(1.0, max(tissue.shape) / 40)
    smooth, reach = ndimage.gaussian_filter(np.where(tissue, amplitude, 0), blur), round(1 + 2 * blur)
    corners = [smooth[:-1, :-1], smooth[:-1, 1:], smooth[1:, 1:], smooth[1:, :-1]]
    winding = _winding(np.array(corners))
    side = np.arange(1 - reach, reach)
    ends = np.full(len(side), reach), np.full(len(side), 1 - reach)
    ring_y = np.concatenate([ends[1], side, ends[0], 1 - side])
    ring_x = np.concatenate([side, ends[0], 1 - side, ends[1]])
    found = []
    for y, x in np.argwhere(winding):
        if reach - 1 <= y < len(tissue) - reach and reach - 1 <= x < tissue.shape[1] - reach:
            ring = y + ring_y, x + ring_x
            if tissue[ring].mean() > 0.8 and _winding(smooth[ring]) == winding[y, x]:
                found.append((float(x + 1), float(y + 1), int(winding[y, x])))
    return found


def _winding(loop: np.ndarray) -> np.ndarray:
    """Return how many turns complex values make along the first axis and back to the start."""
    return np.rint(np.angle(np.roll(loop, -1, 0) * loop.conj()).sum(0) / (2 * np.pi))
