"""Regions drawn with the mouse or found as cells, each with its own trace and delay."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPen, QPixmap, QPolygonF, QTransform, QWheelEvent
from PySide6.QtWidgets import QScrollBar

from streamer.live.state import Command, FindCells, Mode, RegionTrace, RemoveRegion, SetRegion, State, Trace
from viewer.image import Field, ImageView
from viewer.pictures import Page, PicturePane
from viewer.plots import extent
from viewer.theme import MUTED, SERIES, TEXT, Card, Label, button, control, row
from viewer.trace import TimePlot
from viewer.words import number, plural

LANES = 8
CORNERS = 64
HINT = "Drag around a region on the picture to follow it"


def polygon(outline: Any) -> QPolygonF:
    return QPolygonF([QPointF(x, y) for x, y in outline])


class Lasso(ImageView):
    """An image on which the left button draws. The other buttons still pan."""

    dragged = Signal(
        QPointF, QPointF, bool
    )  # from and to in frame pixels, and whether the button is up again
    clicked = Signal(QPointF)
    _pressed, _dragging = QPointF(), False

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        self._pressed, self._dragging = event.position(), False

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() != Qt.MouseButton.LeftButton:
            super().mouseMoveEvent(event)
        elif self._dragging or (event.position() - self._pressed).manhattanLength() > 5:
            self._dragging = True
            self.dragged.emit(self.to_frame(self._pressed), self.to_frame(event.position()), False)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if self._dragging:
            self._dragging = False
            self.dragged.emit(self.to_frame(self._pressed), self.to_frame(event.position()), True)
        elif event.button() == Qt.MouseButton.LeftButton:
            self.clicked.emit(self.to_frame(event.position()))


class Lanes(TimePlot):
    """The regions' traces one above the other, each on its own scale."""

    lane_picked = Signal(int)
    margin = 136

    def __init__(self, *, scrolling: bool) -> None:
        super().__init__(scrolling=scrolling)
        self.selected: str | None = None
        self.scroll_bar = control(QScrollBar(), pageStep=LANES, maximum=0)
        self.scroll_bar.valueChanged.connect(lambda: self.update())
        self._lane_height = 1.0

    def paint_curves(self, painter: QPainter, trace: Trace, x: np.ndarray) -> None:
        first, area = self.scroll_bar.value(), self.area
        regions = trace.regions[first : first + LANES]
        self._lane_height = height = area.height() / max(len(regions), 2)
        for lane, region in enumerate(regions):
            colour = TEXT if region.name == self.selected else SERIES[(first + lane) % len(SERIES)]
            (low, high), bottom = extent(region.values), area.top() + (lane + 1) * height
            self.stroke(painter, x, bottom - (region.values - low) * (0.85 * height / (high - low)), colour)
            label = QRectF(0, bottom - height, self.margin - 8, height)
            delay = f"{round(region.delay_ms):+} ms" if math.isfinite(region.delay_ms) else "–"
            painter.drawText(label, Qt.AlignmentFlag.AlignVCenter, region.name[:10])
            painter.drawText(label, Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignRight, delay)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        lane = (event.position().y() - self.area.top()) // self._lane_height
        self.lane_picked.emit(self.scroll_bar.value() + int(lane))

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.scroll_bar.setValue(self.scroll_bar.value() - int(np.sign(event.angleDelta().y())))


class RegionsPage(Page):
    title = "Regions"

    def __init__(
        self, field: Field, offered: tuple[Mode, ...], send: Callable[[Command], object], *, scrolling: bool
    ) -> None:
        super().__init__()
        self._send = send
        self.selected: str | None = None
        self._state, self._span_s = State(), 1.0
        self._regions: tuple[RegionTrace, ...] = ()
        self._shapes: dict[str, QPolygonF] = {}
        self._numbers = itertools.count(1)  # never reused: the last region may not have come back yet
        self._sketch = QPolygonF()  # the outline that is being drawn or moved
        self._outlines: tuple[object, QPixmap] = None, QPixmap()
        lasso = Lasso(field)
        lasso.dragged.connect(self._drag)
        lasso.clicked.connect(self._click)
        self.pane = PicturePane(lasso, offered, "denoised")
        self.pane.view.decorate = self._draw_outlines
        self.pane.view.setCursor(Qt.CursorShape.CrossCursor)
        self.lanes = Lanes(scrolling=scrolling)
        self.lanes.lane_picked.connect(self._pick_lane)
        self.find_cells = button(
            "Find cells", lambda: send(FindCells()), key="F", tip="Turn the components so far into cells"
        )
        self.remove = button("Remove", lambda: send(RemoveRegion(name=self.selected)), key="Del")
        self.clear = button("Remove all", lambda: send(RemoveRegion()))
        self.count, self.caption = Label(), Label("", MUTED, size=12)
        heading = row((self.count, 1), self.find_cells, self.remove, self.clear)
        traces = Card(heading, (row((self.lanes, 1), self.lanes.scroll_bar), 1), self.caption)
        self.setLayout(row((self.pane, 1), (traces, 1)))

    def wants(self) -> dict[str, Any]:
        return {"modes": (self.pane.mode,)}

    def draw(self, state: State, span_s: float) -> None:
        self._state, self._span_s = state, span_s
        regions = state.trace.regions if state.trace else ()
        if [(r.name, r.outline) for r in regions] != [(r.name, r.outline) for r in self._regions]:
            self._shapes = {region.name: polygon(region.outline) for region in regions}
            self.pane.view.update()
        self._regions = regions
        chosen = next((region for region in regions if region.name == self.selected), None)
        self.pane.draw(state)
        self.lanes.scroll_bar.setMaximum(max(len(regions) - LANES, 0))
        self.lanes.scroll_bar.setVisible(len(regions) > LANES)
        self.lanes.draw(state, span_s)
        self.count.say(plural(len(regions), "region"))
        self.remove.setEnabled(chosen is not None)
        self.clear.setEnabled(bool(regions))
        if chosen:
            low, high = extent(chosen.values)
            self.caption.say(f"{chosen.name}: {number(low)} to {number(high)} counts. Drag it to move it.")
        else:
            self.caption.say(
                "Delays count from the field's beats; a dash means out of step." if regions else HINT
            )

    def _select(self, name: str | None) -> None:
        self.selected = self.lanes.selected = name
        self.pane.view.update()
        self.draw(self._state, self._span_s)

    def _pick_lane(self, index: int) -> None:
        self._select(self._regions[index].name if 0 <= index < len(self._regions) else None)

    def _click(self, point: QPointF) -> None:
        names = list(self._shapes)
        hits = [name for name in names if self._shapes[name].containsPoint(point, Qt.FillRule.OddEvenFill)]
        if hits:
            self.lanes.scroll_bar.setValue(names.index(hits[-1]))
        self._select(hits[-1] if hits else None)

    def _drag(self, start: QPointF, end: QPointF, finished: bool) -> None:
        frame = self.pane.view.field.frame
        end = QPointF(min(max(end.x(), 0), frame.width()), min(max(end.y(), 0), frame.height()))
        held = self._shapes.get(self.selected or "")
        if held is not None and held.containsPoint(start, Qt.FillRule.OddEvenFill):
            name, self._sketch = self.selected, held.translated(end - start)
        else:
            name = None
            if self._sketch.isEmpty():
                self._sketch.append(
                    QPointF(min(max(start.x(), 0), frame.width()), min(max(start.y(), 0), frame.height()))
                )
            self._sketch.append(end)
        if finished:
            outline, self._sketch = [(point.x(), point.y()) for point in self._sketch.toList()], QPolygonF()
            if name is None:
                name = next(f"region {n}" for n in self._numbers if f"region {n}" not in self._shapes)
                outline = close_stroke(outline)
            self._send(SetRegion(name=name, outline=tuple(outline)))
        self.pane.view.update()

    def _draw_outlines(self, painter: QPainter, to_screen: QTransform) -> None:
        view = self.pane.view
        key = self._shapes, self.selected, to_screen, view.size(), view.devicePixelRatioF()
        if key != self._outlines[0]:  # wide smooth lines are too slow to draw for every frame
            self._outlines = key, self._render_outlines(to_screen)
        painter.drawPixmap(0, 0, self._outlines[1])
        painter.setPen(QPen(QColor(TEXT), 1.5, Qt.PenStyle.DashLine))
        painter.drawPolygon(to_screen.map(self._sketch))

    def _render_outlines(self, to_screen: QTransform) -> QPixmap:
        view = self.pane.view
        sheet = QPixmap(view.size() * view.devicePixelRatioF())
        sheet.setDevicePixelRatio(view.devicePixelRatioF())
        sheet.fill(Qt.GlobalColor.transparent)
        with QPainter(sheet) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for index, (name, shape) in enumerate(self._shapes.items()):
                shape, chosen = to_screen.map(shape), name == self.selected
                colour = QColor(TEXT if chosen else SERIES[index % len(SERIES)])
                for pen in (QPen(QColor(0, 0, 0, 160), 3.5), QPen(colour, 2.5 if chosen else 1.5)):
                    painter.setPen(pen)
                    painter.drawPolygon(shape)
                corner = max(shape.toList(), key=lambda point: point.x() - point.y())
                tag = QRectF(corner.x() + 2, max(corner.y() - 12, 0), 19, 14)
                painter.fillRect(tag, QColor(0, 0, 0, 170))
                painter.drawText(tag, Qt.AlignmentFlag.AlignCenter, name.rpartition(" ")[2][:2])
        return sheet


def close_stroke(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Return the outline that a stroke means: itself if it goes round, and a box if it is about straight."""
    (left, top), (right, bottom) = np.min(points, axis=0), np.max(points, axis=0)
    x, y = np.transpose(points)
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    if area > 0.25 * (right - left) * (bottom - top):
        return points[:: len(points) // CORNERS + 1]
    right, bottom = max(right, left + 1), max(bottom, top + 1)
    return [(left, top), (right, top), (right, bottom), (left, bottom)]
