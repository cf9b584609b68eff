"""The singular values: as they are now, and over time."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Signal
from PySide6.QtGui import QMouseEvent

from streamer.live.state import Spectrum, State
from viewer.plots import Plot, extent, log10
from viewer.theme import BLUE, MUTED, RULE, TEXT, WARN, Card, Label, row
from viewer.words import number


class SpectrumPlot(Plot):
    """Filled dots for the components that are kept, rings for the rest, and the noise edge."""

    picked = Signal(int)  # a component, from 0

    def __init__(self) -> None:
        super().__init__()
        self.kept = pg.ScatterPlotItem(size=7, pen=None, brush=BLUE, antialias=True)
        self.rest = pg.ScatterPlotItem(size=5, pen=MUTED, brush=None, antialias=True)
        self.edge = self.curve(WARN, dashed=True)
        self.addItem(self.kept)
        self.addItem(self.rest)

    def draw(self, spectrum: Spectrum | None) -> None:
        known = spectrum is not None and len(spectrum.times_s) > 0
        logs = log10(spectrum.singular_values[-1]) if spectrum and known else np.empty(0)
        edge = log10(np.full(2, spectrum.noise_edge[-1] if spectrum and known else np.nan))
        logs[logs < extent(logs)[1] - 7] = np.nan  # rounding error would squash the scale
        numbers, rank = np.flatnonzero(np.isfinite(logs)) + 1, spectrum.rank if spectrum else 0
        for dots, chosen in ((self.kept, numbers[numbers <= rank]), (self.rest, numbers[numbers > rank])):
            dots.setData(chosen, logs[chosen - 1])
        right = 8 * -(-int(numbers.max(initial=1)) // 8) + 1
        self.edge.setData(np.array([0, right]), edge)
        self.getAxis("bottom").setTicks([[(n, str(n)) for n in (1, *range(8, right, 8))]])
        self.show_decades((0, right), np.append(logs, edge))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.picked.emit(max(round(self.box.mapSceneToView(event.position()).x()) - 1, 0))


class SpectrumPanel(Card):
    """The spectrum with the rank in words."""

    def __init__(self) -> None:
        self.plot = SpectrumPlot()
        self.plot.setToolTip("Click a component to look at it")
        self.rank, self.reach = Label("", BLUE, size=12), Label("", MUTED, size=12)
        edge = Label("╌ noise edge", WARN, size=12, fixed=True)
        super().__init__(
            row(Label("Singular values", fixed=True), (self.rank, 1), edge), (self.plot, 1), self.reach
        )
        self._drawn: Spectrum | None = None
        self.plot.draw(None)

    def draw(self, state: State) -> None:
        gauge = state.cardiac.gauge
        known = np.isfinite(gauge.faintest_mode)
        self.reach.say(
            f"{gauge.modes} modes resolved, down to {number(gauge.faintest_mode, 2)} counts" if known else ""
        )
        if state.spectrum is not self._drawn:
            self._drawn = state.spectrum
            self.plot.draw(state.spectrum)
            self.rank.say(f"● {state.spectrum.rank} kept" if state.spectrum else "")


class HistoryPlot(Plot):
    """Each singular value over time, with one of them picked out."""

    def __init__(self) -> None:
        super().__init__()
        self.rest, self.kept = self.curve(RULE), self.curve("#34708f")
        self.edge, self.chosen = self.curve(WARN, dashed=True), self.curve(TEXT)

    def draw(self, spectrum: Spectrum | None, index: int) -> None:
        if spectrum is None:
            for curve in (self.rest, self.kept, self.edge, self.chosen):
                curve.setData([], [])
            return
        logs, edge = log10(spectrum.singular_values), log10(spectrum.noise_edge)
        logs[logs < extent(logs)[1] - 7] = np.nan
        # A NaN after each value's history lets one curve draw many.
        times_s, rows = (
            np.append(spectrum.times_s, np.nan),
            np.pad(logs.T, ((0, 0), (0, 1)), constant_values=np.nan),
        )
        for curve, part in (
            (self.kept, rows[: spectrum.rank]),
            (self.rest, rows[spectrum.rank :]),
            (self.chosen, rows[index : index + 1]),
        ):
            curve.setData(np.tile(times_s, len(part)), part.ravel())
        self.edge.setData(spectrum.times_s, edge)
        self.show_decades(extent(spectrum.times_s), np.append(logs, edge))
