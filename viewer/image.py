"""One image of the field, with zoom, colour bar, scale bar and pixel read-out."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QEvent, QObject, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPixmap, QTransform
from PySide6.QtWidgets import QLabel, QWidget

from acquisition.source import StreamInfo
from viewer.theme import MUTED, TEXT, WARN, Card, Label, colours, row
from viewer.words import number


@dataclass(frozen=True, kw_only=True)
class Layer:
    """Values (h, w), each `bin` frame pixels wide, and how to colour them."""

    values: np.ndarray
    bin: int
    low: float
    high: float
    unit: str
    colours: str
    base: np.ndarray | None = None  # (h, w) uint8 grey underneath
    note: str = ""

    def indices(self) -> np.ndarray:
        """Return each value's row in the colour table: 1 to 255, and 0 for NaN."""
        scaled = self.values - np.float32(self.low)
        scaled *= 254 / (self.high - self.low or 1)
        scaled += 1.5
        np.clip(scaled, 1, 255, out=scaled)
        return np.fmax(scaled, 0, out=scaled).astype(np.uint8)


def round_length(most: float) -> float:
    """Return the largest of 1, 2 or 5 times a power of ten that is at most `most`."""
    decade = 10 ** math.floor(math.log10(most))
    return decade * max(step for step in (1, 2, 5) if step * decade <= most * 1.000001)


class Field(QObject):
    """What all the images share: the frame, the part of it that is in view, and whether it is live."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.frame = self.in_view = QRectF(0, 0, 16, 9)
        self.pixel_size_um: float | None = None
        self.stale = ""  # why the pictures are old, if they are

    def describe(self, info: StreamInfo) -> None:
        self.pixel_size_um = info.pixel_size_um
        if (frame := QRectF(0, 0, info.width, info.height)) != self.frame:
            self.frame = frame
            self.look_at(frame)

    def look_at(self, rect: QRectF) -> None:
        """Show `rect`, kept within the frame."""
        width, height = min(rect.width(), self.frame.width()), min(rect.height(), self.frame.height())
        x = min(max(rect.x(), 0), self.frame.width() - width)
        y = min(max(rect.y(), 0), self.frame.height() - height)
        self.in_view = QRectF(x, y, width, height)
        self.changed.emit()

    def set_stale(self, why: str) -> None:
        if why != self.stale:
            self.stale = why
            self.changed.emit()


class ImageView(pg.GraphicsView):
    """The image itself. The wheel zooms, a drag pans and a double click shows the whole frame."""

    painted = Signal(object)  # the `token` that was given with the layer

    def __init__(self, field: Field, box: pg.ViewBox | None = None) -> None:
        super().__init__()
        self.field = field
        self.layer: Layer | None = None
        self.token: Any = None
        self.empty_text = ""
        self.pointer: QPointF | None = None
        self.decorate: Callable[[QPainter, QTransform], None] | None = None  # gets frame-to-screen
        self.box = box or pg.ViewBox(enableMenu=False)
        self.box.setAspectLocked()
        self.box.invertY()
        self.box.setLimits(minXRange=1, minYRange=1)
        self._base, self._top = pg.ImageItem(), pg.ImageItem()
        self.box.addItem(self._base)
        self.box.addItem(self._top)
        self.setCentralItem(self.box)
        self.setMinimumSize(120, 90)
        self.box.sigRangeChangedManually.connect(lambda: field.look_at(self.box.viewRect()))
        self.box.sigResized.connect(self._follow)
        field.changed.connect(self._follow)
        self._follow()

    @property
    def magnification(self) -> float:
        """Screen points along one frame pixel."""
        return max(self.box.width(), 1) / self.box.viewRect().width()

    def show_layer(self, layer: Layer | None, *, empty_text: str = "", token: Any = None) -> None:
        if layer is None:
            self._top.clear()
        else:
            self._top.setImage(layer.indices(), autoLevels=False, lut=colours(layer.colours))
            self._top.setScale(layer.bin)
            if layer.base is not None:
                self._base.setImage(layer.base, autoLevels=False)
                self._base.setScale(layer.bin)
        self._base.setVisible(layer is not None and layer.base is not None)
        if (layer is None, empty_text) != (self.layer is None, self.empty_text):
            self.viewport().update()
        self.layer, self.empty_text, self.token = layer, empty_text, token

    def reading(self) -> str:
        """Return the place and value under the pointer, or nothing."""
        if self.pointer is None or self.layer is None:
            return ""
        point, layer = self.box.mapSceneToView(self.pointer), self.layer
        x, y = math.floor(point.x()), math.floor(point.y())
        height, width = layer.values.shape
        if not (0 <= x < min(self.field.frame.width(), width * layer.bin)):
            return ""
        if not (0 <= y < min(self.field.frame.height(), height * layer.bin)):
            return ""
        value = number(layer.values[y // layer.bin, x // layer.bin], digits=4)
        binned = f" ({layer.bin}×{layer.bin} bin)" if layer.bin > 1 else ""
        return f"x {x}, y {y}: {value} {layer.unit}".rstrip() + binned

    def _follow(self) -> None:
        self.box.setRange(self.field.in_view, padding=0)
        self.viewport().update()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.pointer = event.position()
        super().mouseMoveEvent(event)

    def leaveEvent(self, event: QEvent) -> None:
        self.pointer = None
        super().leaveEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.field.look_at(self.field.frame)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self.token is not None:
            self.painted.emit(self.token)

    def drawForeground(self, painter: QPainter, exposed: QRectF) -> None:
        whole = QRectF(self.viewport().rect())
        if self.layer is not None:
            to_screen = self.box.childTransform()
            if self.decorate:
                painter.save()
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                self.decorate(painter, to_screen)
                painter.restore()
            self._draw_scale_bar(painter, to_screen.mapRect(self.field.frame) & whole)
        if self.field.stale:
            painter.fillRect(whole, QColor(9, 11, 14, 190))
            font = self.font()
            font.setPixelSize(20)
            font.setBold(True)
            painter.setFont(font)
        if text := self.field.stale or self.empty_text:
            painter.setPen(QColor(WARN if self.field.stale else MUTED))
            flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
            painter.drawText(whole.adjusted(20, 0, -20, 0), flags, text)

    def scale_bar(self) -> tuple[float, str]:
        """Return the bar's length in screen points, and its label."""
        size_um = self.field.pixel_size_um
        points = self.magnification / (size_um or 1)
        length = round_length(max(120 / points, 0 if size_um else 1))
        label = (
            f"{length:g} px"
            if not size_um
            else f"{length:g} µm"
            if length < 1000
            else f"{length / 1000:g} mm"
        )
        return length * points, label

    def _draw_scale_bar(self, painter: QPainter, image: QRectF) -> None:
        length, label = self.scale_bar()
        left, bottom, width = image.left() + 6, image.bottom() - 6, max(length, 52) + 12
        painter.fillRect(QRectF(left, bottom - 27, width, 27), QColor(0, 0, 0, 130))
        painter.fillRect(QRectF(left + 6, bottom - 7, length, 2), QColor(TEXT))
        painter.setPen(QColor(TEXT))
        painter.drawText(QPointF(left + 6, bottom - 11), label)


class ImagePane(Card):
    """An image under its heading and colour bar, with a line below for the read-out."""

    def __init__(self, heading: QWidget, field: Field, box: pg.ViewBox | None = None) -> None:
        self.view = ImageView(field, box)
        self.low, self.high = (Label("", MUTED, size=12, fixed=True) for _ in range(2))
        self.bar = QLabel()
        self.caption = Label("", MUTED, size=12)
        self._bar_colours = ""
        super().__init__(
            row(heading, None, self.low, self.bar, self.high, spacing=6), (self.view, 1), self.caption
        )

    def write_labels(self) -> None:
        """Bring the words up to date, which need not happen for every frame."""
        layer = self.view.layer
        scaled = layer is not None and layer.colours != "mask"
        for part in (self.low, self.bar, self.high):
            part.setVisible(scaled)
        self.caption.say(self.view.reading() or (layer.note if layer else ""))
        if layer is not None and scaled:
            self.low.say(number(layer.low))
            self.high.say(f"{number(layer.high)} {layer.unit}")
            if layer.colours != self._bar_colours:
                self._bar_colours = layer.colours
                strip = QImage(colours(layer.colours)[1:].data, 255, 1, QImage.Format.Format_RGBA8888)
                self.bar.setPixmap(QPixmap.fromImage(strip.scaled(110, 8)))
