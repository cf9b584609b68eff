"""The dark-room look, and the few plain widgets that everything is built from."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QKeySequence, QPainter, QPaintEvent, QPalette, QShortcut
from PySide6.QtWidgets import (
    QApplication,
    QBoxLayout,
    QFrame,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QWidget,
)

BLACK, PANEL, RAISED, RULE = "#090b0e", "#12151a", "#1e232b", "#303743"
TEXT, MUTED = "#ccd2db", "#8791a0"
# After Okabe and Ito, whose colours stay apart for colour-blind eyes. Words always say the same.
BLUE, GOOD, WARN, BAD = "#56b4e9", "#2fc79b", "#e6a92f", "#f4694b"
SERIES = (BLUE, WARN, GOOD, "#cc79a7", "#f0e442", BAD)
Control = TypeVar("Control", bound=QWidget)

STYLE = f"""
#card {{ background: {PANEL}; border-radius: 6px; }}
#banner {{ background: #3a2a0a; border-radius: 6px; padding: 6px 12px; }}
QPushButton {{ background: {RAISED}; border: 1px solid {RAISED}; border-radius: 5px; padding: 6px 14px; }}
QPushButton:hover, QPushButton:focus {{ border-color: {MUTED}; }}
QPushButton:pressed {{ background: {RULE}; }}
QPushButton#main {{ background: #17425c; color: #e4f3fc; font-weight: bold; min-width: 84px; }}
QPushButton#record {{ background: #7e2b1c; color: #ffe9e3; font-weight: bold; min-width: 84px; }}
QPushButton:disabled, QPushButton#main:disabled, QPushButton#record:disabled
    {{ background: {PANEL}; border-color: {PANEL}; color: #535b68; }}
QComboBox, QAbstractSpinBox {{ min-height: 22px; }}
QLineEdit {{ background: {BLACK}; border: 1px solid {RULE}; border-radius: 4px; padding: 5px; }}
QLineEdit:focus {{ border-color: {BLUE}; }}
QCheckBox::indicator:unchecked, QRadioButton::indicator:unchecked
    {{ border: 1px solid {MUTED}; width: 12px; height: 12px; border-radius: 2px; }}
QRadioButton::indicator:unchecked {{ border-radius: 7px; }}
QRadioButton::indicator:checked
    {{ border: 1px solid {BLUE}; width: 12px; height: 12px; border-radius: 7px; background: {BLUE}; }}
QTabBar::tab {{ color: {MUTED}; padding: 7px 13px; border-bottom: 2px solid transparent; }}
QTabBar::tab:hover, QTabBar::tab:selected {{ color: {TEXT}; }}
QTabBar::tab:selected {{ border-bottom-color: {BLUE}; }}
QHeaderView::section {{ background: {PANEL}; color: {MUTED}; border: 0; padding: 4px; }}
QSplitter::handle {{ background: {BLACK}; }}
QProgressBar {{ background: {RULE}; border: 0; border-radius: 3px; }}
QProgressBar::chunk {{ background: {BLUE}; border-radius: 3px; }}
"""


def application() -> QApplication:
    """Return the one application, in the dark-room look."""
    app = pg.mkQApp("eigenbeat")
    if app.styleSheet() != STYLE:
        app.setStyle("Fusion")
        app.styleHints().setColorScheme(Qt.ColorScheme.Dark)  # the title bar too, where the system allows
        palette, role = QPalette(QColor(RAISED), QColor(BLACK)), QPalette.ColorRole
        for colour, roles in (
            (TEXT, (role.WindowText, role.Text, role.ButtonText, role.ToolTipText, role.HighlightedText)),
            (PANEL, (role.Base, role.ToolTipBase)),
            ("#171b21", (role.AlternateBase,)),
            ("#2b6f96", (role.Highlight, role.Accent)),
            (MUTED, (role.PlaceholderText,)),
        ):
            for each in roles:
                palette.setColor(each, QColor(colour))
        for each in (role.WindowText, role.Text, role.ButtonText):
            palette.setColor(QPalette.ColorGroup.Disabled, each, QColor("#535b68"))
        app.setPalette(palette)
        app.setFont(font(13))
        app.setStyleSheet(STYLE)
        pg.setConfigOptions(background=PANEL, foreground=MUTED)
    return app


@cache
def colours(name: str) -> list[int]:
    """Return a table of 256 colours. The first is the background, for values that are not known."""
    if name == "overlay":  # clear at no change, so that the tissue shows through
        stops = [(60, 150, 255, 255), (60, 150, 255, 0), (255, 110, 40, 0), (255, 110, 40, 255)]
        scale = pg.ColorMap([0, 0.47, 0.53, 1], stops)
    elif name == "diverging":  # dark in the middle, to keep the room dark
        scale = pg.ColorMap([0, 0.2, 0.5, 0.8, 1], ["#b5e0ff", "#2f84c9", "#1b1d21", "#c96d22", "#ffd9a0"])
    elif name == "mask":
        scale = pg.ColorMap([0, 1], [(255, 110, 40, 0), (255, 110, 40, 255)])
    elif name == "grey":
        scale = pg.ColorMap([0, 1], ["#000000", "#eeeeee"])
    else:
        scale = pg.colormap.get({"sequential": "viridis", "cyclic": "CET-CBC1", "flag": "cividis"}[name])
    unknown = 0 if name in ("overlay", "mask") else QColor(PANEL).rgba()
    return [
        unknown,
        *(colour.rgba() for colour in scale.getLookupTable(nPts=255, alpha=True, mode=scale.QCOLOR)),
    ]


def font(size: int) -> QFont:
    """Return the application's font at `size` points of the screen, bold if that is large."""
    chosen = QApplication.font()
    chosen.setPixelSize(size)
    chosen.setBold(size > 15)
    return chosen


class Label(QLabel):
    """Text that is never read as markup. Unless `fixed`, its length never pushes the layout about."""

    def __init__(self, text: str = "", colour: str = TEXT, *, size: int = 13, fixed: bool = False) -> None:
        super().__init__(text, textFormat=Qt.TextFormat.PlainText)
        self.setFont(font(size))
        self.colour = ""
        self.say(text, colour)
        if not fixed:
            self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def say(self, text: str, colour: str | None = None) -> None:
        self.setText(text)
        if colour and colour != self.colour:
            self.colour = colour
            self.setStyleSheet(f"color: {colour}")

    def paintEvent(self, event: QPaintEvent) -> None:
        fitting = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, self.width() + 1)
        if self.wordWrap() or fitting == self.text():
            super().paintEvent(event)
        else:
            QPainter(self).drawText(self.rect(), self.alignment(), fitting)


def control(widget: Control, **properties: object) -> Control:
    """Return `widget` with these Qt properties. A click does not focus it, so a stray Space is harmless."""
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    for name, value in properties.items():
        widget.setProperty(name, value)
    return widget


def button(
    text: str, action: Callable[[], object], *, key: str = "", tip: str = "", name: str = ""
) -> QPushButton:
    """Return a button that `key` presses too."""
    widget = control(QPushButton(text), objectName=name)
    widget.clicked.connect(lambda: action())
    widget.setToolTip(f"{tip or text} ({key})" if key else tip)
    if key:
        shortcut(widget, key, widget.click)
    return widget


def shortcut(widget: QWidget, key: str, action: Callable[[], object]) -> None:
    """Have `key` call `action` while `widget` is visible and enabled."""
    QShortcut(QKeySequence(key), widget).activated.connect(action)


Part = QWidget | QLayout | None | tuple[QWidget | QLayout, int]


def row(*parts: Part, spacing: int = 8) -> QBoxLayout:
    """Lay parts side by side. None is empty space; (part, n) takes n shares of the spare room."""
    layout = QBoxLayout(QBoxLayout.Direction.LeftToRight)
    layout.setSpacing(spacing)
    layout.setContentsMargins(0, 0, 0, 0)
    for entry in parts:
        part, stretch = entry if isinstance(entry, tuple) else (entry, 0)
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, QLayout):
            layout.addLayout(part, stretch)
        else:
            layout.addWidget(part, stretch)
    return layout


def column(*parts: Part, spacing: int = 8) -> QBoxLayout:
    """Stack parts, given as for `row`."""
    layout = row(*parts, spacing=spacing)
    layout.setDirection(QBoxLayout.Direction.TopToBottom)
    return layout


class Card(QFrame):
    """A panel that stacks its parts."""

    def __init__(self, *parts: Part, spacing: int = 4) -> None:
        super().__init__()
        self.setObjectName("card")
        layout = column(*parts, spacing=spacing)
        layout.setContentsMargins(12, 8, 12, 8)
        self.setLayout(layout)
