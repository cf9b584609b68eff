"""The window of a finished recording: scrub, play, step and export."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QComboBox, QMenu, QSlider

from streamer.recording.export.movies import Kind
from streamer.review.model import Review
from viewer import words
from viewer.theme import MUTED, Label, button, control, row, shortcut
from viewer.window import Window
from viewer.words import Answer

SPEEDS = (0.02, 0.1, 0.25, 0.5, 1, 2, 5)
# The entry in the menu, the movie, and the end of the file's name.
EXPORTS: tuple[tuple[str, Kind, str], ...] = (
    ("Denoised movie for Fiji (TIFF)", "denoised", "-denoised.tif"),
    ("ΔF/F movie for Fiji (TIFF)", "dff", "-dff.tif"),
    ("Denoised movie for a talk (MP4)", "denoised", ".mp4"),
    ("ΔF/F movie for a talk (MP4)", "dff", "-dff.mp4"),
    ("Traces of the field and regions (CSV)", "denoised", "-traces.csv"),
    ("Components (HDF5)", "denoised", ".h5"),
    ("Components (MATLAB)", "denoised", ".mat"),
)


class ReviewWindow(Window):
    def __init__(self, review: Review) -> None:
        super().__init__(review, review.modes, live=False)
        self.review = review
        self.setWindowTitle(f"{review.recording.path.name} – eigenbeat")
        self.play = button("▶  Play", self._toggle, key="Space", tip="Play or pause", name="main")
        self.back = button("◂", lambda: self._step(-1), key="Left", tip="One frame back")
        self.forward = button("▸", lambda: self._step(1), key="Right", tip="One frame on")
        self.speed = control(QComboBox(), toolTip="Speed of play")
        for speed in SPEEDS:
            self.speed.addItem(f"{speed:g}×", speed)
        self.speed.setCurrentText("1×")
        self.speed.currentIndexChanged.connect(lambda: review.play(review.speed and self.speed.currentData()))
        self.slider = control(
            QSlider(Qt.Orientation.Horizontal), maximum=len(review.recording) - 1, minimumWidth=60
        )
        self.slider.setPageStep(max(round(review.recording.fps), 1))
        self.slider.valueChanged.connect(review.seek)
        self.position = Label("", MUTED, size=12, fixed=True)
        self.position.setFixedWidth(160)
        for key, frames in (("Home", -len(review.recording)), ("End", len(review.recording))):
            shortcut(self, key, partial(self._step, frames))
        self.trace.plot.picked.connect(self._go_to)
        self.beats.picked.connect(self._go_to)
        self.export = button("Export", lambda: None)
        self.export.setMenu(menu := QMenu(self))
        for text, movie, ending in EXPORTS:
            menu.addAction(text).triggered.connect(partial(self._ask_for_export, text, movie, ending))
        self.arrange(
            row(self.play, self.back, self.forward, self.speed, (self.slider, 1), self.position), self.export
        )

    def answers(self) -> tuple[Answer, ...]:
        state, recording = self.state, self.review.recording
        length = f"{words.number(state.status.seconds)} s"
        if recording.complete and not recording.damaged:
            saved = Answer(length, recording.path.name)
        else:
            saved = Answer(
                f"{length}, {'damaged' if recording.damaged else 'incomplete'}", recording.path.name, "warn"
            )
        if not self.review.measured:
            return Answer("–", tone="quiet"), saved, words.losses(state), Answer("–", tone="quiet")
        return (
            words.preparation(state, live=False),
            saved,
            words.losses(state),
            words.enough(state, live=False),
        )

    def poll(self) -> None:
        shown = self.state.shown
        super().poll()
        if self.state.shown is not shown and self.state.shown:
            self.slider.blockSignals(True)
            self.slider.setValue(self.review.index)
            self.slider.blockSignals(False)
            self.position.say(f"{self.state.shown.time_s:.3f} s, frame {self.review.index}")

    def write_words(self) -> None:
        self.play.setText("❚❚  Pause" if self.review.speed else "▶  Play")
        self.export.setEnabled(not self.review.exporting)
        super().write_words()

    def _toggle(self) -> None:
        self.review.play(0 if self.review.speed else self.speed.currentData())

    def _step(self, frames: int) -> None:
        self.review.play(0)
        self.review.seek(self.review.index + frames)

    def _go_to(self, time_s: float) -> None:
        self.review.seek(self.review.index_at(time_s))

    def _ask_for_export(self, title: str, movie: Kind, ending: str, _checked: bool = False) -> None:
        path = self.review.recording.path
        dialog = self.ask_for_file(title, path.with_name(path.stem + ending), overwrite=False)
        dialog.fileSelected.connect(lambda out: self.review.export(Path(out), movie))

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.review.exporting and not self.leaving:
            event.ignore()
            self.ask(
                "An export is under way.", "Closing gives it up.", {"Close": self.leave}, "Keep exporting"
            )
        else:
            super().closeEvent(event)
