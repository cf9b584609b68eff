"""The component browser: eigenimage, time course, periodogram and verdict."""

from typing import Any

import numpy as np
from PySide6.QtWidgets import QLayout, QSpinBox

from streamer.live.state import Component, Spectrum, State
from viewer.image import Field, ImagePane, ImageView, Layer
from viewer.pictures import Page
from viewer.plots import Plot, extent
from viewer.spectrum import HistoryPlot
from viewer.theme import GOOD, MUTED, WARN, Card, Label, column, control, row, shortcut


class ComponentsPage(Page):
    title = "Components"

    def __init__(self, field: Field) -> None:
        super().__init__()
        self.number = control(QSpinBox(minimum=1, maximum=999, prefix="Component "))
        self.number.setToolTip("Which component to look at (Up and Down)")
        shortcut(self, "Up", self.number.stepUp)
        shortcut(self, "Down", self.number.stepDown)
        self.pane = ImagePane(self.number, ImageView(field))
        self.verdict, self.reason = Label(size=19, fixed=True), Label("", MUTED, size=12)
        self.reason.setWordWrap(True)
        self.reason.setFixedHeight(30)
        self.course, self.periodogram, self.history = Plot(left=False), Plot(), HistoryPlot()
        self._course = self.course.curve()
        self._limits, self._cumulative = self.periodogram.curve(WARN, dashed=True), self.periodogram.curve()
        self.periodogram.getAxis("left").setTicks([[(0, "0"), (1, "1")]])
        evidence = column(
            (Card(row(self.verdict, (self.reason, 1), spacing=14), (self.course, 1)), 1),
            (
                Card(
                    _heading("Cumulative periodogram, Hz", "╌ limits of white noise"), (self.periodogram, 1)
                ),
                1,
            ),
        )
        history = Card(_heading("Singular values over time, s", "╌ noise edge"), (self.history, 1))
        self.setLayout(row((self.pane, 5), (evidence, 5), (history, 3)))
        self._drawn: tuple[Component | None, Spectrum | None] | None = None

    def wants(self) -> dict[str, Any]:
        return {"component": self.number.value() - 1}

    def draw(self, state: State, span_s: float) -> None:
        component = state.component
        if self._drawn and component is self._drawn[0] and state.spectrum is self._drawn[1]:
            return
        self._drawn = component, state.spectrum
        self.history.draw(state.spectrum, component.index if component else 0)
        if component is None:
            self.pane.view.show_layer(None, empty_text="No components yet")
            self.verdict.say("")
            self.reason.say("")
            for curve in (self._course, self._limits, self._cumulative):
                curve.setData([], [])
            return
        self.number.setMaximum(component.count)
        self.number.setSuffix(f" of {component.count}")
        reach = float(np.percentile(np.abs(component.image), 99.8) or np.abs(component.image).max())
        image = Layer(
            values=component.image, bin=component.bin, low=-reach, high=reach, unit="", colours="diverging"
        )
        self.pane.view.show_layer(image)
        self.verdict.say(*(("Signal", GOOD) if component.signal else ("Noise", WARN)))
        self.reason.say(f"Number {component.index + 1}: {component.reason}")
        self._course.setData(component.times_s, component.time_course)
        self.course.show_range(extent(component.times_s), extent(component.time_course))
        top_hz, limit = float(component.frequencies_hz.max(initial=1e-9)), component.limit
        self._cumulative.setData(component.frequencies_hz, component.cumulative)
        self._limits.setData(
            top_hz * np.array([0, 1, np.nan, 0, 1]), np.array([limit, 1 + limit, np.nan, -limit, 1 - limit])
        )
        self.periodogram.show_range((0, top_hz), (-0.1, 1.1))


def _heading(title: str, key: str) -> QLayout:
    return row((Label(title), 1), Label(key, WARN, size=12, fixed=True))
