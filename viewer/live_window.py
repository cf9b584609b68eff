"""The window of a live run: Record, Stop, markers, and never a frozen picture that passes for a live one."""

import time
from typing import Protocol, get_args

from PySide6.QtCore import Qt
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QCheckBox, QLineEdit

from streamer.live.state import Mark, Mode, Record, Reset, Shown, Stop, StopWhenEnough, Trace
from viewer import words
from viewer.meter import Meter
from viewer.theme import button, control, row, shortcut
from viewer.window import Feed, Window
from viewer.words import Answer

LATE_S = 1.5


class LiveFeed(Feed, Protocol):
    @property
    def problem(self) -> str | None:
        """Why the consumer is not being heard, while it is not."""


class LiveWindow(Window):
    """With `attached`, the run goes on without this window."""

    feed: LiveFeed

    def __init__(self, feed: LiveFeed, *, attached: bool = False) -> None:
        super().__init__(feed, get_args(Mode), live=True)
        self.meter = Meter()
        self._attached = attached
        self._finishing = False
        self._marked_s: float | None = None  # when the marker whose note is being typed was set
        self._held_stop = False
        self.record = button(
            "●  Record", self._record, key="R", tip="Record, from a few seconds ago", name="record"
        )
        self.stop = button("■  Stop", self._stop, key="S", tip="Finish the recording", name="main")
        self.stop_when_enough = control(QCheckBox("Stop when enough"))
        self.stop_when_enough.clicked.connect(lambda on: self.send(StopWhenEnough(on=on)))
        self.marker = button("Marker", self._begin_marker, key="M", tip="Mark this moment, then type a note")
        self.note = QLineEdit(placeholderText="Note, then Enter; Esc cancels", maxLength=1000)
        self.note.setMaximumWidth(320)
        self.note.hide()
        self.note.returnPressed.connect(self._end_marker)
        shortcut(self.note, "Esc", lambda: self._end_marker(keep=False))
        self.reset = button(
            "Reset", lambda: self.send(Reset()), key="Ctrl+N", tip="Begin a new field of view"
        )
        self.arrange(
            row(self.record, self.stop, self.stop_when_enough, self.marker, (self.note, 9), None), self.reset
        )
        # Queued, so that the meter hears of a paint only when it has gone to the screen.
        for pane in (*self.pictures.panes, self.regions.pane):
            pane.view.painted.connect(self._frame_painted, Qt.ConnectionType.QueuedConnection)
        self.trace.plot.painted.connect(self._trace_painted, Qt.ConnectionType.QueuedConnection)
        self._stopping_when_enough = False
        self.write_words()

    def _frame_painted(self, shown: Shown) -> None:
        self.meter.frame(shown)

    def _trace_painted(self, shown: Shown, trace: Trace) -> None:
        self.meter.trace(shown, trace)

    @property
    def busy(self) -> bool:
        """Whether a recording is under way or being finished, as far as is known."""
        return self.state.status.phase == "recording" or self.state.status.saving

    def warnings(self) -> tuple[str, ...]:
        state, problem = self.state, self.feed.problem
        if problem:
            return (
                (problem,) if state.info or self._attached else ()
            )  # a run of our own may still be starting
        if state.status.live and state.info and state.shown:
            age_s = time.time() - state.shown.captured
            if age_s > LATE_S + 2 / state.info.fps:
                return f"The picture is {age_s:.0f} s behind the camera.", *state.status.warnings
        return state.status.warnings

    def answers(self) -> tuple[Answer, ...]:
        state = self.state
        if self.feed.problem and state.info:
            return (Answer("Unknown", "No connection", "warn"),) * 4
        preparation = (
            words.preparation(state, live=True) if state.status.live else Answer("No picture", tone="quiet")
        )
        return preparation, words.recording(state), words.losses(state), words.enough(state, live=True)

    def write_words(self) -> None:
        status, connected = self.state.status, self.feed.problem is None
        recording = status.phase == "recording"
        self.setWindowTitle(f"{self.state.info.source} – eigenbeat" if self.state.info else "eigenbeat")
        why = (
            "the connection is lost"
            if not connected
            else "the source has ended"
            if status.ended
            else "no frames"
        )
        self.field.set_stale(
            "" if (connected and status.live) or not self.state.shown else f"NOT LIVE\n{why}"
        )
        self.record.setEnabled(
            connected and status.phase == "preview" and status.can_record and not status.ended
        )
        self.reset.setEnabled(connected and status.phase == "preview")
        self.stop.setEnabled(connected and recording)
        self.marker.setEnabled(connected and self.state.shown is not None)
        self.stop_when_enough.setEnabled(connected and self._marked_s is None)
        if status.stop_when_enough != self._stopping_when_enough:
            self._stopping_when_enough = status.stop_when_enough
            self.stop_when_enough.setChecked(status.stop_when_enough)
        super().write_words()
        self.status_line.setVisible(connected)  # its figures would be old
        if self._finishing and not (self.busy and connected):
            self.leave()

    def _record(self) -> None:
        self._end_marker()
        self.send(Record())

    def _stop(self) -> None:
        self._end_marker()
        self.send(Stop())

    def _begin_marker(self) -> None:
        self._end_marker()
        self._marked_s = self.state.shown.time_s if self.state.shown else 0.0
        # A marker begins a new condition, so the run must not stop on the old one while its note is typed.
        self._held_stop = self.state.status.stop_when_enough and self.send(StopWhenEnough(on=False))
        self.note.show()
        self.note.setFocus()

    def _end_marker(self, *, keep: bool = True) -> None:
        if self._marked_s is None:
            return
        if keep and not self.send(Mark(text=self.note.text().strip() or "marker", time_s=self._marked_s)):
            return
        if self._held_stop:
            self.send(StopWhenEnough(on=True))
        self._marked_s = None
        self.setFocus()
        self.note.hide()
        self.note.clear()

    def closeEvent(self, event: QCloseEvent) -> None:
        self._end_marker()
        if self.leaving or not self.busy:
            super().closeEvent(event)
            return
        event.ignore()
        if self.state.status.phase != "recording":
            self._finishing = True
            return
        actions = {"Stop and close": self._finish} | (
            {"Close and let it run": self.leave} if self._attached else {}
        )
        self.ask("A recording is under way.", "Stopping finishes its file.", actions, "Keep recording")

    def _finish(self) -> None:
        self._finishing = True
        self.send(Stop())
