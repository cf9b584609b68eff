"""Regions drawn with the mouse or found as cells, each with its own trace and delay."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPen, QPolygonF, QTransform, QWheelEvent
from PySide6.QtWidgets import QScrollBar

from streamer.live.state import Command, FindCells, Mode, RegionTrace, RemoveRegion, SetRegion, State
from viewer.image import Field
from viewer.pictures import Page, PicturePane
from viewer.plots import extent
from viewer.theme import MUTED, SERIES, TEXT, Card, Label, button, row
from viewer.trace import TimePlot
from viewer.words import number, plural

LANES = 8
CORNERS = 64
HINT = "Drag around a region on the picture to follow it"


def polygon(outline: Any) -> QPolygonF:
    return QPolygonF([QPointF(x, y) for x, y in outline])


class Lasso(pg.ViewBox):
    """A view in which the left button draws. The middle button still pans."""

    dragged = Signal(QPointF, QPointF, bool)  # from, to, and whether the button is up again
    clicked = Signal(QPointF)

    def mouseDragEvent(self, event: Any, axis: int | None = None) -> None:
        if event.button() != Qt.MouseButton.LeftButton:
            super().mouseDragEvent(event, axis)
            return
        event.accept()
        self.dragged.emit(
            self.mapToView(event.buttonDownPos()), self.mapToView(event.pos()), event.isFinish()
        )

    def mouseClickEvent(self, event: Any) -> None:
        self.clicked.emit(self.mapToView(event.pos()))


class Lanes(TimePlot):
    """The regions' traces one above the other, each on its own scale."""

    lane_picked = Signal(int)

    def __init__(self, *, scrolling: bool) -> None:
        super().__init__(scrolling=scrolling, left=True)
        self.scroll = QScrollBar(pageStep=LANES, maximum=0)
        self.lines = [self.curve() for _ in range(LANES)]
        self.getAxis("left").setWidth(132)
        self.getAxis("left").setStyle(tickLength=0)
        self._dressed: object = None

    def draw(self, state: State, span_s: float, selected: str | None) -> None:
        regions = state.trace.regions if state.trace else ()
        self.scroll.setMaximum(max(len(regions) - LANES, 0))
        self.scroll.setVisible(len(regions) > LANES)
        first = self.scroll.value()
        regions = regions[first : first + LANES]
        x = self.place(state, span_s, (-max(len(regions), 2), 0.2))
        for lane, (line, region) in enumerate(itertools.zip_longest(self.lines, regions)):
            line.setVisible(region is not None)
            if region is not None:
                low, high = extent(region.values)
                line.setData(x, (region.values - low) * (0.85 / (high - low)) - lane - 0.95)
        labels = [self._label(region) for region in regions]
        if (first, labels, selected) != self._dressed:
            self._dressed = first, labels, selected
            self.getAxis("left").setTicks([[(-lane - 0.5, label) for lane, label in enumerate(labels)]])
            for index, (line, region) in enumerate(zip(self.lines, regions, strict=False), first):
                line.setPen(TEXT if region.name == selected else SERIES[index % len(SERIES)])

    @staticmethod
    def _label(region: RegionTrace) -> str:
        delay = f"{round(region.delay_ms):+} ms".replace("-", "−") if math.isfinite(region.delay_ms) else "–"
        return f"{region.name[:10]}   {delay}"

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.lane_picked.emit(self.scroll.value() + int(-self.box.mapSceneToView(event.position()).y()))

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.scroll.setValue(self.scroll.value() - int(np.sign(event.angleDelta().y())))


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
        self._sketch = QPolygonF()  # the outline that is being drawn or moved
        lasso = Lasso(enableMenu=False)
        lasso.dragged.connect(self._drag)
        lasso.clicked.connect(self._click)
        self.pane = PicturePane(field, offered, "denoised", lasso)
        self.pane.view.decorate = self._draw_outlines
        self.pane.view.viewport().setCursor(Qt.CursorShape.CrossCursor)
        self.lanes = Lanes(scrolling=scrolling)
        self.lanes.lane_picked.connect(self._pick_lane)
        self.lanes.scroll.actionTriggered.connect(
            lambda: self._select(self.selected), Qt.ConnectionType.QueuedConnection
        )
        self.find_cells = button(
            "Find cells", lambda: send(FindCells()), key="F", tip="Turn the components so far into cells"
        )
        self.remove = button("Remove", lambda: send(RemoveRegion(name=self.selected)), key="Del")
        self.clear = button("Remove all", lambda: send(RemoveRegion()))
        self.count, self.caption = Label(), Label("", MUTED, size=12)
        heading = row((self.count, 1), self.find_cells, self.remove, self.clear)
        traces = Card(heading, (row((self.lanes, 1), self.lanes.scroll), 1), self.caption)
        self.setLayout(row((self.pane, 1), (traces, 1)))

    def wants(self) -> dict[str, Any]:
        return {"modes": (self.pane.mode,)}

    def draw(self, state: State, span_s: float) -> None:
        self._state, self._span_s = state, span_s
        regions = state.trace.regions if state.trace else ()
        if [(r.name, r.outline) for r in regions] != [(r.name, r.outline) for r in self._regions]:
            self._shapes = {region.name: polygon(region.outline) for region in regions}
            self.pane.view.viewport().update()
        self._regions = regions
        chosen = next((region for region in regions if region.name == self.selected), None)
        self.pane.draw(state)
        self.lanes.draw(state, span_s, self.selected)
        self.count.say(plural(len(regions), "region"))
        self.remove.setEnabled(chosen is not None)
        self.clear.setEnabled(bool(regions))
        if chosen:
            low, high = extent(chosen.values)
            self.caption.say(f"{chosen.name}: {number(low)} to {number(high)} counts. Drag it to move it.")
        else:
            self.caption.say("Delays are behind the first component; – means unlike it." if regions else HINT)

    def _select(self, name: str | None) -> None:
        self.selected = name
        self.pane.view.viewport().update()
        self.draw(self._state, self._span_s)

    def _pick_lane(self, index: int) -> None:
        self._select(self._regions[index].name if 0 <= index < len(self._regions) else None)

    def _click(self, point: QPointF) -> None:
        names = list(self._shapes)
        hits = [name for name in names if self._shapes[name].containsPoint(point, Qt.FillRule.OddEvenFill)]
        if hits:
            self.lanes.scroll.setValue(names.index(hits[-1]))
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
            outline, self._sketch = [(point.x(), point.y()) for point in self._sketch], QPolygonF()
            if name is None:
                name = next(f"region {n}" for n in itertools.count(1) if f"region {n}" not in self._shapes)
                outline = close_stroke(outline)
            self._send(SetRegion(name=name, outline=tuple(outline)))
        self.pane.view.viewport().update()

    def _draw_outlines(self, painter: QPainter, to_screen: QTransform) -> None:
        for index, (name, shape) in enumerate(self._shapes.items()):
            shape, chosen = to_screen.map(shape), name == self.selected
            painter.setPen(
                QPen(QColor(TEXT if chosen else SERIES[index % len(SERIES)]), 2.5 if chosen else 1)
            )
            painter.drawPolygon(shape)
            painter.drawText(shape.boundingRect().topRight() + QPointF(1, 6), name.rsplit(maxsplit=1)[-1][:4])
        painter.setPen(QPen(QColor(TEXT), 1.5, Qt.PenStyle.DashLine))
        painter.drawPolygon(to_screen.map(self._sketch))


def close_stroke(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Return the outline that a stroke means: itself if it goes round, and a box if it is about straight."""
    (left, top), (right, bottom) = np.min(points, axis=0), np.max(points, axis=0)
    x, y = np.transpose(points)
    area = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    if area > 0.25 * (right - left) * (bottom - top):
        return points[:: len(points) // CORNERS + 1]
    right, bottom = max(right, left + 1), max(bottom, top + 1)
    return [(left, top), (right, top), (right, bottom), (left, bottom)]
