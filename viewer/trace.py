"""The first-component trace, with beats, markers and gaps."""

import bisect
import math
from operator import attrgetter

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QComboBox, QWidget

from streamer.live.state import State, Trace
from viewer.image import round_length
from viewer.plots import extent
from viewer.theme import BAD, BLUE, GOOD, MUTED, PANEL, RULE, TEXT, WARN, Card, Label, control, font, row
from viewer.words import unusual

SPANS_S = (1, 2, 5, 10, 30, 60)
AXIS, WORDS, TICKS = 17, 16, 11  # heights of the bands for the time axis, markers' notes and beats' ticks


class TimePlot(QWidget):
    """Curves against time. Live, the axis counts back from now and so stands still; a review has a cursor.

    A plain widget, as it is painted for every frame.
    """

    picked = Signal(float)  # a time that was clicked or dragged over
    margin = 8  # on the left

    def __init__(self, *, scrolling: bool) -> None:
        super().__init__(font=font(11))
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(self.margin + 100, 70)
        self.scrolling = scrolling
        self.state = State()
        self.start_s, self.end_s = 0.0, 1.0

    def draw(self, state: State, span_s: float) -> None:
        same_axis = self.scrolling and self.state.trace and math.isclose(span_s, self.end_s - self.start_s)
        self.state = state
        if self.scrolling:
            self.end_s = state.shown.time_s if state.shown else 0.0
            self.start_s = self.end_s - span_s
        elif state.trace and len(state.trace.times_s):
            self.start_s = float(state.trace.times_s[0])
            self.end_s = max(float(state.trace.times_s[-1]), self.start_s + 1e-3)
        self.update(self.rect().adjusted(0, 0, 0, -AXIS if same_axis and state.trace else 0))

    @property
    def area(self) -> QRectF:
        """Where the curves go."""
        return QRectF(self.rect()).adjusted(self.margin, WORDS, -8, -AXIS - TICKS)

    def screen_x(self, times_s: np.ndarray | list[float]) -> np.ndarray:
        area = self.area
        return area.left() + area.width() / (self.end_s - self.start_s) * (np.asarray(times_s) - self.start_s)

    def paint_curves(self, painter: QPainter, trace: Trace, x: np.ndarray) -> None:
        raise NotImplementedError

    def stroke(self, painter: QPainter, x: np.ndarray, y: np.ndarray, colour: str) -> None:
        """Draw a line, broken at NaN. Qt smooths hairlines many times faster than wider ones."""
        path = pg.arrayToQPath(x, y, connect="all" if np.isfinite(y).all() else "finite")
        painter.setPen(QPen(QColor(colour), 0))
        painter.drawPath(path)
        if self.devicePixelRatioF() > 1.4:  # where one would be too faint
            painter.drawPath(path.translated(0.4, 0.4))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(PANEL))
            if trace := self.state.trace:
                if event.rect().bottom() >= self.height() - AXIS:
                    self._paint_axis(painter)
                self._paint_events(painter, trace)
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                self.paint_curves(painter, trace, self.screen_x(trace.times_s))

    def _paint_axis(self, painter: QPainter) -> None:
        area, y = self.area, self.height() - AXIS
        painter.fillRect(QRectF(area.left(), y, area.width(), 1), QColor(RULE))
        painter.setPen(QColor(MUTED))
        step = round_length((self.end_s - self.start_s) * 180 / area.width())
        origin_s = self.end_s if self.scrolling else 0.0
        first = math.ceil((self.start_s - origin_s) / step + 0.05)
        ticks_s = step * np.arange(first, (self.end_s - origin_s) / step - 0.05)
        for tick_s, x in zip(ticks_s, self.screen_x(ticks_s + origin_s), strict=True):
            painter.drawLine(QPointF(x, y), QPointF(x, y + 2))
            painter.drawText(QRectF(x - 40, y + 3, 80, 14), Qt.AlignmentFlag.AlignCenter, f"{tick_s:g} s")
        if self.scrolling:
            painter.drawText(QRectF(area.right() - 40, y + 3, 44, 14), Qt.AlignmentFlag.AlignRight, "now")

    def _paint_events(self, painter: QPainter, trace: Trace) -> None:
        state, bottom = self.state, self.height() - AXIS
        for gap in trace.gaps:
            if gap[1] >= self.start_s and gap[0] <= self.end_s:
                left, right = self.screen_x(np.clip(gap, self.start_s, self.end_s))
                painter.fillRect(QRectF(left, 0, max(right - left, 2), bottom), QColor(244, 105, 75, 80))
        beats, when = state.cardiac.beats, attrgetter("activation_s")
        beats = beats[
            bisect.bisect(beats, self.start_s, key=when) : bisect.bisect(beats, self.end_s, key=when)
        ]
        for beat, x in zip(beats, self.screen_x([when(beat) for beat in beats]), strict=True):
            width, height, colour = (4, TICKS, WARN) if unusual(beat) else (2, 7, GOOD)
            painter.fillRect(QRectF(x - width / 2, bottom - height, width, height), QColor(colour))
        lines = [(time_s, text, WARN) for time_s, text in trace.markers]
        if state.status.phase == "recording":
            lines.append((0.0, "recording", BAD))
        if state.shown and not self.scrolling:
            lines.append((state.shown.time_s, "", TEXT))
        for time_s, text, colour in lines:
            if self.start_s <= time_s <= self.end_s:
                x, metrics = self.screen_x([time_s])[0], painter.fontMetrics()
                painter.fillRect(QRectF(x, 0, 1, bottom), QColor(colour))
                text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, 220)
                width = metrics.horizontalAdvance(text) + 5
                painter.setPen(QColor(colour))
                painter.drawText(QPointF(x + 5 if x + width < self.width() else x - width, 11), text)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        ends = self.start_s, self.end_s
        self.picked.emit(float(np.interp(event.position().x(), self.screen_x(list(ends)), ends)))


class TracePlot(TimePlot):
    """The field's trace, on a scale that holds still while the beats do."""

    painted = Signal(object, object)  # the Shown and the Trace
    _limits = 0.0, 1.0

    def paint_curves(self, painter: QPainter, trace: Trace, x: np.ndarray) -> None:
        (low, high), (bottom, top), area = extent(trace.values), self._limits, self.area
        if low < bottom or high > top or high - low < 0.7 * (top - bottom):
            self._limits = bottom, top = low - 0.04 * (high - low), high + 0.04 * (high - low)
        self.stroke(
            painter, x, area.bottom() - (trace.values - bottom) * (area.height() / (top - bottom)), BLUE
        )
        if self.state.shown:
            self.painted.emit(self.state.shown, trace)


class TracePanel(Card):
    """The trace with its key and the choice of how much of it to show."""

    def __init__(self, *, scrolling: bool) -> None:
        self.plot = TracePlot(scrolling=scrolling)
        self.span = control(QComboBox(), toolTip="How much of the trace to show")
        for seconds in SPANS_S:
            self.span.addItem(f"{seconds} s", seconds)
        key = [
            Label(text, colour, size=12, fixed=True)
            for text, colour in (("▮ beat", GOOD), ("▮ unusual beat", WARN), ("▮ lost frames", BAD))
        ]
        super().__init__(row(Label("First component", fixed=True), None, *key, self.span), (self.plot, 1))

    @property
    def span_s(self) -> int:
        return self.span.currentData()
