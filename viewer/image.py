"""One image of the field, with zoom, colour bar, scale bar and pixel read-out."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PySide6.QtCore import QEvent, QObject, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QPixmap, QTransform, QWheelEvent
from PySide6.QtWidgets import QLabel, QWidget

from acquisition.source import StreamInfo
from viewer.theme import MUTED, PANEL, TEXT, WARN, Card, Label, colours, font, row
from viewer.words import number

FEWEST_PIXELS = 4  # along the longer side of the view


@dataclass(frozen=True, kw_only=True, eq=False)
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
        scale = 254 / (self.high - self.low or 1)
        scaled = self.values - np.float32(self.low - 1.5 / scale)
        scaled *= scale
        with np.errstate(invalid="ignore"):  # x86 and Arm both turn NaN into 0
            return scaled.clip(1, 255, out=scaled).astype(np.uint8)


def coloured(indices: np.ndarray, name: str) -> QImage:
    """Return uint8 `indices` (h, w) in the colours `name`, in the format that Qt scales fastest."""
    height, width = indices.shape
    indices = np.ascontiguousarray(indices)
    image = QImage(indices.data, width, height, width, QImage.Format.Format_Indexed8)
    image.setColorTable(colours(name))
    formats = QImage.Format
    return image.convertToFormat(
        formats.Format_ARGB32_Premultiplied if image.hasAlphaChannel() else formats.Format_RGB32
    )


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


class ImageView(QWidget):
    """The image itself. The wheel zooms, a drag pans and a double click shows the whole frame.

    A plain widget, as a graphics scene costs too much at 30 frames a second.
    """

    painted = Signal(object)  # the `token` that was given with the layer

    def __init__(self, field: Field) -> None:
        super().__init__(mouseTracking=True)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(120, 90)
        self.field = field
        self.layer: Layer | None = None
        self.decorate: Callable[[QPainter, QTransform], None] | None = None  # is given `to_screen`
        self._images: list[QImage] = []
        self._token: object = None
        self._empty_text = ""
        self._pointer: QPointF | None = None
        field.changed.connect(self.update)

    @property
    def magnification(self) -> float:
        """Screen points along one frame pixel."""
        return min(self.width() / self.field.in_view.width(), self.height() / self.field.in_view.height())

    @property
    def to_screen(self) -> QTransform:
        """From frame pixels to this widget's points."""
        scale = self.magnification
        shift = QRectF(self.rect()).center() - self.field.in_view.center() * scale
        return QTransform(scale, 0, 0, scale, shift.x(), shift.y())

    def to_frame(self, point: QPointF) -> QPointF:
        return self.to_screen.inverted()[0].map(point)

    def show_layer(self, layer: Layer | None, *, empty_text: str = "", token: object = None) -> None:
        if layer is not None or (self.layer, self._empty_text) != (None, empty_text):
            self.update()
        self.layer, self._empty_text, self._token, self._images = layer, empty_text, token, []
        if layer is not None:
            if layer.base is not None:
                self._images.append(coloured(np.maximum(layer.base, 1), "grey"))
            self._images.append(coloured(layer.indices(), layer.colours))

    def reading(self) -> str:
        """Return the place and value under the pointer, or nothing."""
        if self._pointer is None or self.layer is None:
            return ""
        point, layer, frame = self.to_frame(self._pointer), self.layer, self.field.frame
        x, y = math.floor(point.x()), math.floor(point.y())
        rows, columns = layer.values.shape
        if not (
            0 <= x < min(frame.width(), columns * layer.bin)
            and 0 <= y < min(frame.height(), rows * layer.bin)
        ):
            return ""
        value = number(layer.values[y // layer.bin, x // layer.bin], digits=4)
        binned = f" ({layer.bin}×{layer.bin} bin)" if layer.bin > 1 else ""
        return f"x {x}, y {y}: {value} {layer.unit}".rstrip() + binned

    def scale_bar(self) -> tuple[float, str]:
        """Return the bar's length in screen points, and its label."""
        size_um = self.field.pixel_size_um
        points = self.magnification / (size_um or 1)
        length = round_length(max(120 / points, 0 if size_um else 1))
        metric = f"{length:g} µm" if length < 1000 else f"{length / 1000:g} mm"
        return length * points, metric if size_um else f"{length:g} px"

    def wheelEvent(self, event: QWheelEvent) -> None:
        rect, centre = self.field.in_view, self.to_frame(event.position())
        factor = max(0.8 ** (event.angleDelta().y() / 120), FEWEST_PIXELS / max(rect.width(), rect.height()))
        self.field.look_at(QRectF(centre + (rect.topLeft() - centre) * factor, rect.size() * factor))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pointer = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if event.buttons() and self._pointer is not None:
            self.field.look_at(
                self.field.in_view.translated((self._pointer - event.position()) / self.magnification)
            )
        self._pointer = event.position()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.field.look_at(self.field.frame)

    def leaveEvent(self, event: QEvent) -> None:
        self._pointer = None

    def paintEvent(self, event: QPaintEvent) -> None:
        whole, to_screen = QRectF(self.rect()), self.to_screen
        with QPainter(self) as painter:
            painter.fillRect(whole, QColor(PANEL))
            if self.layer is not None:
                area = to_screen.mapRect(self.field.frame) & whole
                painter.setClipRect(area.toRect())  # the last bins may reach past the frame
                for image in self._images:
                    painter.drawImage(
                        to_screen.mapRect(QRectF(QPointF(), image.size() * self.layer.bin)), image
                    )
                painter.setClipping(False)
                if self.decorate:
                    painter.save()
                    self.decorate(painter, to_screen)
                    painter.restore()
                self._draw_scale_bar(painter, area)
            if self.field.stale:
                painter.fillRect(whole, QColor(18, 21, 26, 200))
                painter.setFont(font(20))
            if text := self.field.stale or self._empty_text:
                painter.setPen(QColor(WARN if self.field.stale else MUTED))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(whole.adjusted(20, 0, -20, 0), flags, text)
        if self._token is not None:
            self.painted.emit(self._token)

    def _draw_scale_bar(self, painter: QPainter, image: QRectF) -> None:
        length, label = self.scale_bar()
        left, bottom, width = image.left() + 6, image.bottom() - 6, max(length, 52) + 12
        painter.fillRect(QRectF(left, bottom - 27, width, 27), QColor(0, 0, 0, 175))
        painter.fillRect(QRectF(left + 6, bottom - 7, length, 2), QColor(TEXT))
        painter.setPen(QColor(TEXT))
        painter.drawText(QPointF(left + 6, bottom - 11), label)


class ImagePane(Card):
    """An image under its heading and colour bar, with a line below for the read-out."""

    def __init__(self, heading: QWidget, view: ImageView) -> None:
        self.view = view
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
                strip = coloured(np.arange(1, 256, dtype=np.uint8)[None], layer.colours)
                self.bar.setPixmap(QPixmap.fromImage(strip.scaled(110, 8)))
