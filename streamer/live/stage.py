"""The newest frame, the traces and the spectrum, kept up as frames arrive and drawn on request."""

import itertools
import math
import time
from collections import deque

import numpy as np

from acquisition.source import Frame, Gap, StreamInfo
from streamer.live import images
from streamer.live.past import Past
from streamer.live.state import Mode, Outline, Picture, RegionTrace, Shown, Spectrum, Trace, Watch
from streamer.live.take import Look
from streamer.live.traces import Traces, thin

TRACE_POINTS = 1600
SPECTRUM_ROWS = 240
REPROJECTED = 64  # newest frames that are projected again on each new basis


class Stage:
    """The experiment's audience. With nobody `present` it only notes the times of the frames."""

    def __init__(self, past: Past) -> None:
        self.present = False
        self.view = 0
        self.arrived = 0  # frames, over all views
        self._past = past
        self._streaming_s, self._intervals = 0.0, 0
        self.clear(None)

    def clear(self, info: StreamInfo | None) -> None:
        self.info = info
        self.view += 1
        self.look: Look | None = None
        self.spectrum: Spectrum | None = None
        self.newest: Frame | None = None
        self.traces = Traces(info.fps if info else 1)
        self._captured = self._arrival = 0.0
        self._painter = images.Painter(dark_offset=info.dark_offset if info else None)
        self._drawn: dict[str, np.ndarray] = {}  # of the newest frame, shared by the modes and the viewers
        self._gaps: deque[tuple[float, float]] = deque(maxlen=200)
        self._lost = False  # since the newest frame
        self._spectra: list[tuple[float, np.ndarray, float]] = []
        self._arrivals: deque[tuple[float, int]] = deque(maxlen=9)

    def frame(self, frame: Frame, captured: float) -> None:
        now = time.perf_counter()
        if self.newest:
            self._streaming_s += now - self._arrival
            self._intervals += 1
            if self._lost:
                self._gaps.append((self.newest.time_s, frame.time_s))
        self.newest, self._captured, self._lost, self._drawn = frame, captured, False, {}
        self.arrived, self._arrival = self.arrived + 1, now
        self.traces.add(
            frame, self.look.preview.project(frame.pixels) if self.present and self.look else math.nan
        )

    def gap(self, gap: Gap) -> None:
        self._lost = True

    @property
    def outlines(self) -> dict[str, Outline]:
        return {name: region.outline for name, region in self.traces.regions.items()}

    @property
    def mean_fps(self) -> float | None:
        """The rate at which frames have arrived over the whole run."""
        return round(self._intervals / self._streaming_s, 2) if self._streaming_s > 0 else None

    def measured_fps(self) -> float:
        """Return the rate at which frames have arrived over the last two seconds."""
        now = time.monotonic()
        if not self._arrivals or now - self._arrivals[-1][0] >= 0.25:
            self._arrivals.append((now, self.arrived))
        (began, before), (ended, after) = self._arrivals[0], self._arrivals[-1]
        return (after - before) / (ended - began) if ended > began else 0.0

    def adopt(self, look: Look, origin_s: float) -> None:
        """Draw with a newer basis from now on."""
        self.look, self._drawn = look, {}
        self.traces.revise(look.times_s, look.preview.time_courses[:, 0])
        unabsorbed = itertools.takewhile(
            lambda frame: frame.time_s > look.times_s[-1], self._past.backwards()
        )
        for back, frame in enumerate(itertools.islice(unabsorbed, REPROJECTED), 1):
            self.traces.rows[0, -back] = look.preview.project(frame.pixels)
        self._note_spectrum(look, origin_s)

    def _note_spectrum(self, look: Look, origin_s: float) -> None:
        rows = [row for row in self._spectra if origin_s <= row[0] < look.times_s[-1]]
        if len(rows) > 2 and rows[-1][0] - rows[-2][0] < (rows[-1][0] - rows[0][0]) / SPECTRUM_ROWS:
            rows.pop()
        rows = rows[::2] if len(rows) >= SPECTRUM_ROWS else rows
        self._spectra = rows = [
            *rows,
            (look.times_s[-1], look.spectrum.singular_values, look.spectrum.noise_edge),
        ]
        values = np.full((len(rows), max(len(row[1]) for row in rows)), np.nan, np.float32)
        for padded, row in zip(values, rows, strict=True):
            padded[: len(row[1])] = row[1]
        times_s, edges = np.array([(row[0] - origin_s, row[2]) for row in rows]).T
        self.spectrum = Spectrum(
            times_s=times_s, singular_values=values, noise_edge=edges, rank=look.spectrum.rank
        )

    def shown(self, watch: Watch, origin_s: float) -> Shown | None:
        if not (self.newest and self.info):
            return None
        bin = self.look.bin if self.look else images.screen_bin(self.info.shape, watch.size)
        modes = [mode for mode in watch.modes if self.look or mode in ("raw", "saturated")]
        pictures = {mode: self._picture(mode, self.newest, self.info, bin) for mode in modes}
        time_s = self.newest.time_s - origin_s
        return Shown(number=self.newest.number, time_s=time_s, captured=self._captured, pictures=pictures)

    def trace(self, watch: Watch, origin_s: float, markers: deque[tuple[float, str]]) -> Trace | None:
        if not self.newest:
            return None
        traces, since_s = self.traces, self.newest.time_s - watch.trace_s
        first = int(np.searchsorted(traces.times_s, since_s))
        start = traces.count - len(traces.times_s) + first
        times_s, rows = thin(traces.times_s[first:], traces.rows[:, first:], TRACE_POINTS, start=start)
        return Trace(
            times_s=times_s - origin_s,
            values=rows[0],
            markers=tuple((time_s - origin_s, text) for time_s, text in markers if time_s >= since_s),
            gaps=tuple(
                (began - origin_s, ended - origin_s) for began, ended in self._gaps if ended >= since_s
            ),
            regions=tuple(
                RegionTrace(name=name, outline=region.outline, values=row, delay_ms=region.delay_ms)
                for (name, region), row in zip(traces.regions.items(), rows[1:], strict=True)
            ),
        )

    def _picture(self, mode: Mode, frame: Frame, info: StreamInfo, bin: int) -> Picture:
        painter, look, drawn = self._painter, self.look, self._drawn
        if look is None:
            raw = images.binned(frame.pixels, bin)
        else:
            raw = drawn["raw"] = drawn["raw"] if "raw" in drawn else look.preview.shrink(frame.pixels)
        if mode == "saturated":
            note = "The count at which this source clips is unknown." if info.saturation is None else ""
            return painter.saturated(images.clipped(frame.pixels, info.saturation, bin), raw, bin, note=note)
        if mode == "raw" or look is None:
            return painter.counts("raw", raw, bin)
        if (denoised := drawn.get("denoised")) is None:
            denoised = drawn["denoised"] = look.preview.denoise(raw)
        if mode == "dff":
            return painter.dff(denoised, look.preview.mean, bin, note="F is each pixel's recent mean.")
        if mode == "residual":
            return painter.residual(raw, denoised, bin)
        if mode == "overlay":
            old = (
                f for f in self._past.backwards() if frame.time_s - f.time_s >= 0.99 * images.OVERLAY_LAG_S
            )
            earlier = next(old, frame)
            before = look.preview.denoise(look.preview.shrink(earlier.pixels))
            return painter.overlay(denoised, before, frame.time_s - earlier.time_s, bin)
        return painter.counts(mode, denoised, bin)
