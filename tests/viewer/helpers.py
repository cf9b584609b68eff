import time

import numpy as np
from PySide6.QtCore import QPointF, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QMessageBox

from streamer.live.state import Watch

PATIENCE_S = 250  # a first run compiles the engine
LEFT = Qt.MouseButton.LeftButton


class Script:
    """A feed that gives the states that it is handed, and keeps the commands."""

    def __init__(self):
        self.next, self.problem, self.watch, self.commands = None, None, None, []

    def poll(self):
        new, self.next = self.next, None
        return new

    def send(self, command):
        if isinstance(command, Watch):
            self.watch = command
        elif not self.problem:
            self.commands.append(command)
        return not self.problem


def until(condition):
    """Let the windows work until `condition()` is true, and return its value."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        QApplication.processEvents()
        time.sleep(0.02)
    return value


def shown(window):
    """Show `window` at a small laptop's size, with the keyboard."""
    window.resize(1366, 700)
    window.show()
    window.activateWindow()
    until(window.isActiveWindow)
    return window


def click(widget, at=None):
    QTest.mouseClick(widget, LEFT, pos=at or widget.rect().center())


def press(window, key):
    """Press a key as a user would: it goes to whatever has the focus."""
    QTest.keyClick(window.focusWidget() or window, key)


def at(view, x, y):
    """Return where the frame's point (x, y) is in an image view."""
    return view.to_screen.map(QPointF(x, y)).toPoint()


def drag(view, *points):
    QTest.mousePress(view, LEFT, pos=at(view, *points[0]))
    for point in points[1:]:
        QTest.mouseMove(view, at(view, *point))
    QTest.mouseRelease(view, LEFT, pos=at(view, *points[-1]))


def answer(window, label):
    """Click a button of the question that is open."""
    (box,) = [box for box in window.findChildren(QMessageBox) if box.isVisible()]
    click(next(button for button in box.buttons() if button.text() == label))


def choose_file(window, path):
    (dialog,) = [dialog for dialog in window.findChildren(QFileDialog) if dialog.isVisible()]
    dialog.focusWidget().setText(str(path))
    dialog.accept()


def pixels(widget):
    """Return what `widget` paints, as (h, w, 3) red, green and blue."""
    image = widget.grab().toImage()
    image.convertTo(image.Format.Format_RGBA8888)
    return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3].astype(int)


def colour_at(view, x, y):
    point = at(view, x, y)
    return pixels(view)[point.y(), point.x()]
