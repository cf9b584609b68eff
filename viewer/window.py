"""The window that a live run and a review share."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

from PySide6.QtCore import QByteArray, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QPixmap
from PySide6.QtWidgets import QFileDialog, QLayout, QMessageBox, QSplitter, QStackedWidget, QTabBar, QWidget

from acquisition.errors import UserError
from streamer.live.state import Command, Mode, State, Watch
from viewer import memory, words
from viewer.beats import BeatsPage
from viewer.components import ComponentsPage
from viewer.glance import Glance
from viewer.image import Field, ImagePane
from viewer.maps import MapsPage
from viewer.pictures import Page, PicturesPage
from viewer.regions import RegionsPage
from viewer.spectrum import SpectrumPanel
from viewer.theme import BLUE, MUTED, Label, button, column, control, row, shortcut
from viewer.trace import TracePanel

POLL_MS = 5
WORDS_MS = 200  # figures that change faster cannot be read
NOTICE_MS = 8000
MOST_WARNINGS = 4


class Feed(Protocol):
    """Where states come from: a running consumer, or a recording."""

    def poll(self) -> State | None:
        """Return the newest state at once, or None if there is nothing new."""

    def send(self, command: Command) -> bool: ...


class Window(QWidget):
    """Tiles, pages, trace, spectrum and status line. A subclass adds its controls by calling `arrange`."""

    closed = Signal()

    def __init__(self, feed: Feed, modes: tuple[Mode, ...], *, live: bool) -> None:
        super().__init__(focusPolicy=Qt.FocusPolicy.ClickFocus)
        self.feed, self.live = feed, live
        self.state = State()
        self.failure: UserError | None = None  # why the window closed by itself
        self.leaving = False
        self.field = Field()
        self.glance = Glance()
        self.banner = Label("", "#f5c765")
        self.banner.setObjectName("banner")
        self.banner.setWordWrap(True)
        self.banner.hide()
        self.pictures = PicturesPage(self.field, modes)
        self.regions = RegionsPage(self.field, modes, self.send, scrolling=live)
        self.components, self.maps, self.beats = ComponentsPage(self.field), MapsPage(self.field), BeatsPage()
        self.pages: tuple[Page, ...] = (self.pictures, self.regions, self.components, self.maps, self.beats)
        self.tabs = control(QTabBar(drawBase=False, usesScrollButtons=False))
        self._stack = QStackedWidget()
        for index, page in enumerate(self.pages):
            self.tabs.addTab(page.title)
            self.tabs.setTabToolTip(index, f"{page.title} ({index + 1})")
            self._stack.addWidget(page)
            shortcut(self, str(index + 1), partial(self.tabs.setCurrentIndex, index))
        self.tabs.currentChanged.connect(self._turn_page)
        self.trace, self.spectrum = TracePanel(scrolling=live), SpectrumPanel()
        self.spectrum.plot.picked.connect(self._browse)
        self.figure = button("Save figure", self._ask_for_figure, key="Ctrl+S")
        self.status_line, self.notice = Label("", MUTED, size=12, fixed=True), Label("", BLUE, size=12)
        self.status_line.setMinimumWidth(1)
        self.notice.setAlignment(Qt.AlignmentFlag.AlignRight)
        self._split = QSplitter(Qt.Orientation.Vertical, handleWidth=8, childrenCollapsible=False)
        self._watch: Watch | None = None
        self._said = ""
        self._poll_timer = QTimer(self, interval=POLL_MS, timerType=Qt.TimerType.PreciseTimer)
        self._words_timer = QTimer(self, interval=WORDS_MS)
        self._notice_timer = QTimer(self, interval=NOTICE_MS, singleShot=True)
        self._poll_timer.timeout.connect(self.poll)
        self._words_timer.timeout.connect(self.write_words)

    def arrange(self, left: QLayout, *right: QWidget) -> None:
        """Lay the window out with these controls on either side of the tabs, and start it."""
        lower = QWidget()
        lower.setLayout(row((self.trace, 3), (self.spectrum, 1)))
        self.spectrum.setMinimumWidth(300)
        self._split.addWidget(self._stack)
        self._split.addWidget(lower)
        self._split.setSizes([2000, 1000])
        controls = row((left, 1), self.tabs, *right, self.figure)
        layout = column(
            controls, self.glance, self.banner, (self._split, 1), row(self.status_line, (self.notice, 1))
        )
        layout.setContentsMargins(10, 8, 10, 6)
        self.setLayout(layout)
        self.resize(self.screen().availableSize().boundedTo(QSize(1600, 900)) * 0.94)
        self.trace.span.setCurrentText("10 s")
        self.setFocus()
        self._poll_timer.start()
        self._words_timer.start()

    @property
    def page(self) -> Page:
        return self.pages[self.tabs.currentIndex()]

    def send(self, command: Command) -> bool:
        if not (sent := self.feed.send(command)):
            self.say("Not connected, so nothing was done")
        return sent

    def say(self, notice: str) -> None:
        """Show a line at the foot of the window for a few seconds."""
        self._said = notice
        self._notice_timer.start()
        self.write_words()

    def poll(self) -> None:
        """Draw the newest state, if there is one."""
        try:
            state = self.feed.poll()
        except UserError as error:
            self.failure = error
            self.leave()
            return
        if state is None:
            return
        old, self.state = self.state, state
        if state.info is not old.info and state.info is not None:
            self.field.describe(state.info)
        self.page.draw(state, self.trace.span_s)
        self.trace.plot.draw(state, self.trace.span_s)
        self.spectrum.draw(state)
        if (state.status.phase, state.status.live, state.info) != (
            old.status.phase,
            old.status.live,
            old.info,
        ):
            self.write_words()

    def warnings(self) -> tuple[str, ...]:
        return self.state.status.warnings

    def write_words(self) -> None:
        """Bring all the text up to date, and tell the feed if something else is now in view."""
        state = self.state
        self.glance.progress.setValue(round(100 * state.cardiac.gauge.progress))
        warnings = self.warnings()
        self.banner.say("\n".join(f"⚠  {warning}" for warning in warnings[:MOST_WARNINGS]))
        self.banner.setVisible(bool(warnings))
        self.status_line.say(words.status_line(state, live=self.live))
        self.notice.say(self._said if self._notice_timer.isActive() else "".join(state.status.notices[-1:]))
        for tile, answer in zip(self.glance.tiles, self.answers(), strict=True):
            tile.answer(answer)
        panes = self.page.findChildren(ImagePane)
        for pane in panes:
            pane.write_labels()
        size = self._watch.size if self._watch else Watch().size
        if panes and state.info:
            scale = self.devicePixelRatioF() * panes[0].view.magnification
            size = round(scale * state.info.width), round(scale * state.info.height)
        watch = Watch(size=size, trace=True, trace_s=self.trace.span_s, **self.page.wants())
        if watch != self._watch:
            self._watch = watch
            self.feed.send(watch)

    def answers(self) -> tuple[words.Answer, ...]:
        """Return what the four tiles say."""
        raise NotImplementedError

    def _turn_page(self, index: int) -> None:
        self._stack.setCurrentIndex(index)
        self.page.draw(self.state, self.trace.span_s)
        self.write_words()

    def _browse(self, index: int) -> None:
        self.components.number.setValue(index + 1)
        self.tabs.setCurrentIndex(self.pages.index(self.components))

    def ask(self, text: str, detail: str, actions: dict[str, Callable[[], None]], cancel: str) -> None:
        """Put a question whose default answer does nothing. Frames go on being drawn behind it."""
        if not any(box.isVisible() for box in self.findChildren(QMessageBox)):
            box = QMessageBox(self, text=text, informativeText=detail)
            box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            for label, action in actions.items():
                box.addButton(label, QMessageBox.ButtonRole.AcceptRole).clicked.connect(action)
            box.setDefaultButton(box.addButton(cancel, QMessageBox.ButtonRole.RejectRole))
            box.open()

    def ask_for_file(self, title: str, name: Path, *, overwrite: bool = True) -> QFileDialog:
        """Ask where to save, suggesting `name`. Without `overwrite`, replacing a file is not offered."""
        dialog = QFileDialog(self, title, str(name), f"*{name.suffix}", defaultSuffix=name.suffix)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setOption(QFileDialog.Option.DontConfirmOverwrite, not overwrite)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.open()
        return dialog

    def _ask_for_figure(self) -> None:
        figure = QPixmap(self._split.size() * 2)  # of this moment, and sharp enough to print
        figure.setDevicePixelRatio(2)
        self._split.render(figure)
        status = self.state.status
        name = Path(status.path or status.last_saved or "figure").with_suffix(".png")
        dialog = self.ask_for_file("Save figure", name)
        dialog.fileSelected.connect(
            lambda path: self.say(f"Saved {path}" if figure.save(path, "PNG") else f"Could not write {path}")
        )

    def restore_layout(self) -> None:
        """Look as this kind of window did when it was last closed, and remember again on closing."""
        if layout := memory.recall().layouts.get(type(self).__name__):
            self.restoreGeometry(QByteArray.fromHex(layout.geometry.encode()))
            self._split.restoreState(QByteArray.fromHex(layout.split.encode()))
            self.trace.span.setCurrentText(f"{layout.span_s} s")
            for pane, mode in zip(self.pictures.panes, layout.modes, strict=False):
                pane.choose(mode)
        self.closed.connect(self._remember_layout)

    def _remember_layout(self) -> None:
        remembered = memory.recall()
        remembered.layouts[type(self).__name__] = memory.Layout(
            geometry=bytes(self.saveGeometry().data()).hex(),
            split=bytes(self._split.saveState().data()).hex(),
            modes=tuple(pane.mode for pane in self.pictures.panes),
            span_s=self.trace.span_s,
        )
        memory.remember(remembered)

    def leave(self) -> None:
        """Close without asking."""
        self.leaving = True
        self.close()

    def closeEvent(self, event: QCloseEvent) -> None:
        self._poll_timer.stop()
        self._words_timer.stop()
        self.closed.emit()
