"""The first-component trace, with beats, markers and gaps."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QComboBox

from streamer.live.state import State
from viewer.plots import Plot, extent
from viewer.theme import BAD, BLUE, GOOD, MUTED, TEXT, WARN, Card, Label, row
from viewer.words import unusual

SPANS_S = (1, 2, 5, 10, 30, 60)


class TimePlot(Plot):
    """Curves against time. Live, the axis counts back from now and so stands still; a review has a cursor."""

    picked = Signal(float)  # a time that was clicked or dragged over

    def __init__(self, *, scrolling: bool, left: bool) -> None:
        super().__init__(left=left)
        self.scrolling = scrolling
        self.state = State()
        self.origin_s = 0.0

    def place(self, state: State, span_s: float, y: tuple[float, float]) -> np.ndarray:
        """Take `state`, set the axes, and return the x of each of its trace's points."""
        self.state = state
        times_s = state.trace.times_s if state.trace else np.empty(0)
        first, last = (float(times_s[0]), float(times_s[-1])) if len(times_s) else (0.0, 0.0)
        if self.scrolling:
            self.origin_s = state.shown.time_s if state.shown else last
            self.show_range((-span_s, span_s / 100), y)
        else:
            self.show_range((first, last if last > first else first + span_s), y)
        self.viewport().update(self.box.sceneBoundingRect().toAlignedRect())
        return times_s - self.origin_s

    def screen_x(self, time_s: float) -> float:
        area, (start, end) = self.box.sceneBoundingRect(), self.box.viewRange()[0]
        return area.left() + area.width() * (time_s - self.origin_s - start) / (end - start)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() & Qt.MouseButton.LeftButton:
            start, end = self.box.viewRange()[0]
            time_s = self.box.mapSceneToView(event.position()).x()
            self.picked.emit(self.origin_s + min(max(time_s, start), end))

    def drawForeground(self, painter: QPainter, exposed: QRectF) -> None:
        trace, area = self.state.trace, self.box.sceneBoundingRect()
        if trace is None:
            return
        painter.setClipRect(area)
        start_s, end_s = (self.origin_s + x for x in self.box.viewRange()[0])

        def line(time_s: float, colour: str, text: str = "") -> None:
            if start_s <= time_s <= end_s:
                x = self.screen_x(time_s)
                painter.fillRect(QRectF(x, area.top(), 1, area.height()), QColor(colour))
                text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, 220)
                width = painter.fontMetrics().horizontalAdvance(text)
                x = x + 5 if x + width + 5 < area.right() else x - width - 5
                painter.fillRect(QRectF(x, area.top() + 11, width, 17), self.backgroundBrush())
                painter.setPen(QColor(colour))
                painter.drawText(QPointF(x, area.top() + 24), text)

        for first_s, last_s in trace.gaps:
            if last_s >= start_s and first_s <= end_s:
                left, right = self.screen_x(max(first_s, start_s)), self.screen_x(min(last_s, end_s))
                shade = QRectF(left, area.top(), max(right - left, 2), area.height())
                painter.fillRect(shade, QColor(244, 105, 75, 80))
        for beat in self.state.cardiac.beats:
            if start_s <= beat.activation_s <= end_s:
                odd = unusual(beat)
                tick = QRectF(
                    self.screen_x(beat.activation_s) - 1, area.top(), 4 if odd else 2, 10 if odd else 7
                )
                painter.fillRect(tick, QColor(WARN if odd else GOOD))
        if self.scrolling and self.state.status.phase == "recording":
            line(0.0, BAD, "recording")
        for time_s, text in trace.markers:
            line(time_s, WARN, text)
        if not self.scrolling and self.state.shown:
            line(self.state.shown.time_s, TEXT)


class TracePlot(TimePlot):
    """The field's trace, on a scale that holds still while the beats do."""

    painted = Signal(object, object)  # the Shown and the Trace

    def __init__(self, *, scrolling: bool) -> None:
        super().__init__(scrolling=scrolling, left=False)
        self.line = self.curve(BLUE)
        self._y = (0.0, 1.0)

    def draw(self, state: State, span_s: float) -> None:
        values = state.trace.values if state.trace else np.empty(0)
        low, high = extent(values)
        bottom, top = self._y
        if low < bottom or high > top - 0.05 * (top - bottom) or high - low < 0.6 * (top - bottom):
            self._y = (low - 0.08 * (high - low), high + 0.18 * (high - low))
        self.line.setData(self.place(state, span_s, self._y), values)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.state.shown and self.state.trace:
            self.painted.emit(self.state.shown, self.state.trace)


class TracePanel(Card):
    """The trace with its key and the choice of how much of it to show."""

    def __init__(self, *, scrolling: bool) -> None:
        self.plot = TracePlot(scrolling=scrolling)
        self.span = QComboBox(focusPolicy=Qt.FocusPolicy.TabFocus, toolTip="How much of the trace to show")
        for seconds in SPANS_S:
            self.span.addItem(f"{seconds} s", seconds)
        key = [
            Label(text, colour, size=12, fixed=True)
            for text, colour in (("▮ beat", GOOD), ("▮ unusual beat", WARN), ("▮ lost frames", BAD))
        ]
        axis = Label("against seconds before now" if scrolling else "against seconds", MUTED, size=12)
        super().__init__(
            row(Label("First component", fixed=True), (axis, 1), *key, self.span), (self.plot, 1)
        )

    @property
    def span_s(self) -> int:
        return self.span.currentData()
