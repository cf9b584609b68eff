"""The cardiac maps, with isochrones, velocity arrows and phase singularities."""

from typing import Any

import contourpy
import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen, QTransform
from PySide6.QtWidgets import QComboBox

from streamer.cardiac.results import Map, Maps
from streamer.live.state import State
from viewer.image import Field, ImagePane, ImageView, Layer, round_length
from viewer.pictures import Page
from viewer.plots import extent
from viewer.theme import control, row


def limits(shown: Map) -> tuple[float, float]:
    """Return the ends of the colour scale, which a few wild pixels do not stretch."""
    known = shown.values[np.isfinite(shown.values)]
    if shown.style == "flag" or not known.size:
        return 0.0, 1.0
    low, high = extent(known if shown.style == "cyclic" else np.percentile(known, [1, 99]))
    return (-max(-low, high), max(-low, high)) if shown.style == "diverging" else (low, high)


def isochrones(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the contours of `values` (h, w) as points (n, 2) in map pixels, with NaN between lines."""
    if min(values.shape) < 2:
        return np.empty((0, 2))
    lines: Any = contourpy.contour_generator(z=values).multi_lines(levels)
    return np.vstack(
        [np.empty((0, 2)), *(np.vstack([line, [np.nan] * 2]) for level in lines for line in level)]
    )


def arrows(velocity: np.ndarray) -> np.ndarray:
    """Return arrows along `velocity` (2, h, w), in the same form as `isochrones`."""
    step = max(max(velocity.shape[1:]) // 18, 2)
    y, x = np.mgrid[step // 2 : velocity.shape[1] : step, step // 2 : velocity.shape[2] : step]
    flow = velocity[0, y, x] + 1j * velocity[1, y, x]
    moving = np.abs(flow) > 0
    arrow = 0.35 * step * np.array([-1, 1, 0.3 + 0.4j, np.nan, 1, 0.3 - 0.4j, np.nan])
    points = (x + 1j * y)[moving, None] + (flow[moving] / np.abs(flow[moving]))[:, None] * arrow
    return np.column_stack([points.real.ravel(), points.imag.ravel()])


class MapPane(ImagePane):
    """One map, chosen from the list above it."""

    def __init__(self, field: Field, first: str) -> None:
        self.choice = control(QComboBox(placeholderText="No maps yet"), toolTip="Which map to show")
        self.choice.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        super().__init__(self.choice, ImageView(field))
        self.key = first
        self._maps: Maps | None = None
        self._lines = QPainterPath()
        self._points: list[tuple[QPointF, int]] = []
        self.choice.currentIndexChanged.connect(self._choose)
        self.view.decorate = self._decorate
        self.draw(None)

    def _choose(self) -> None:
        self.key = self.choice.currentData()
        self.draw(self._maps)

    def draw(self, maps: Maps | None) -> None:
        self._maps = maps
        self.choice.setEnabled(bool(maps and maps.maps))
        if not (maps and maps.maps):
            self.view.show_layer(None, empty_text="Maps appear once beats have been found")
            return
        key = self.key if self.key in maps.maps else next(iter(maps.maps))
        self.choice.blockSignals(True)
        if list(maps.maps) != [self.choice.itemData(index) for index in range(self.choice.count())]:
            self.choice.clear()
            for name, each in maps.maps.items():
                self.choice.addItem(each.title, name)
        self.choice.setCurrentIndex(self.choice.findData(key))
        self.choice.blockSignals(False)
        shown = maps.maps[key]
        if not np.isfinite(shown.values).any():
            self.view.show_layer(None, empty_text=shown.note or "Not resolved")
            return
        (low, high), note, points = limits(shown), shown.note, np.empty((0, 2))
        if key == "activation_ms":
            step = round_length((high - low) / 5)
            points = isochrones(shown.values, step * np.arange(np.ceil(low / step), high / step))
            note = f"Isochrones every {step:g} ms. {note}"
        elif key.startswith("cv_") and maps.velocity is not None:
            points = arrows(maps.velocity)
        self._lines = pg.arrayToQPath(*((points + 0.5) * maps.bin).T, connect="finite")
        self._points = [
            (QPointF(x, y), sense) for x, y, sense in maps.singularities if shown.style == "cyclic"
        ]
        self.view.show_layer(
            Layer(
                values=shown.values,
                bin=maps.bin,
                low=low,
                high=high,
                unit=shown.unit,
                colours=shown.style,
                note=note,
            )
        )

    def _decorate(self, painter: QPainter, to_screen: QTransform) -> None:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(QColor(255, 255, 255, 200), 0))
        painter.drawPath(to_screen.map(self._lines))
        painter.setBrush(QColor(0, 0, 0, 200))
        painter.setPen(QPen(QColor("white"), 1.5))
        for point, sense in self._points:
            centre = to_screen.map(point)
            painter.drawEllipse(centre, 8, 8)
            painter.drawLine(centre - QPointF(4, 0), centre + QPointF(4, 0))
            if sense > 0:
                painter.drawLine(centre - QPointF(0, 4), centre + QPointF(0, 4))


class MapsPage(Page):
    title = "Maps"

    def __init__(self, field: Field) -> None:
        super().__init__()
        self.panes = [MapPane(field, "activation_ms"), MapPane(field, "catd80_ms")]
        self.setLayout(row(*((pane, 1) for pane in self.panes)))
        self._drawn: Maps | None = None

    def wants(self) -> dict[str, Any]:
        return {"maps": True}

    def draw(self, state: State, span_s: float) -> None:
        if state.maps is not self._drawn:
            self._drawn = state.maps
            for pane in self.panes:
                pane.draw(state.maps)
