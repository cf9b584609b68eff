"""The start window: what to look at, where to save, and what to keep."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import (
    QComboBox,
    QDoubleSpinBox,
    QFileDialog,
    QGridLayout,
    QLineEdit,
    QRadioButton,
    QWidget,
)

from viewer import memory
from viewer.memory import Choice, Kind
from viewer.theme import MUTED, WARN, Card, Label, button, column, row, shortcut
from viewer.words import size

EXAMPLE = "at 960×540 and 100 fps", 960 * 540 * 2 * 100  # for a source that has not been run yet
ROUGH_RATIO = 300  # of raw bytes to a recording's; it depends on the tissue


class StartWindow(QWidget):
    """Starts out as it was last left."""

    started = Signal(Choice)
    opened = Signal(Path)  # a recording to review
    closed = Signal()

    def __init__(self, scenes: Sequence[str]) -> None:
        super().__init__(windowTitle="eigenbeat")
        last = memory.recall().choice
        self.kinds: dict[Kind, QRadioButton] = {
            "camera": QRadioButton("Camera"),
            "window": QRadioButton("Micro-Manager window"),
            "file": QRadioButton("Movie file"),
            "simulator": QRadioButton("Simulator"),
        }
        self.kinds[last.kind].setChecked(True)
        self.mm_config = QLineEdit(
            last.mm_config, placeholderText="The rig's Micro-Manager .cfg, or a rig .toml"
        )
        self.movie = QLineEdit(last.movie, placeholderText="A movie, to play in a loop")
        self.fps = QDoubleSpinBox(maximum=1e6, suffix=" fps")
        self.fps.setSpecialValueText("Its own rate")
        self.fps.setValue(last.fps or 0)
        self.scene = QComboBox()
        self.scene.addItems(scenes)
        self.scene.setCurrentText(last.scene)
        self.folder = QLineEdit(last.folder)
        self.small, self.keep_raw = QRadioButton("The denoised recording"), QRadioButton("The raw frames too")
        (self.keep_raw if last.keep_raw else self.small).setChecked(True)
        self.small_cost, self.raw_cost, self.room = (Label("", MUTED) for _ in range(3))
        self.problem = Label("", WARN)
        self.problem.setWordWrap(True)
        self.problem.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.start = button("Start the preview", self._start, key="Return", name="main")
        shortcut(self, "Enter", self.start.click)
        self.review = button("Review a recording…", self._ask_for_recording, key="Ctrl+O")
        self._details = {kind: QWidget() for kind in self.kinds}
        self._lay_out()
        for radio in self.kinds.values():
            radio.toggled.connect(self.refresh)
        self.folder.editingFinished.connect(self.refresh)
        self.refresh()

    def _lay_out(self) -> None:
        details = (
            row(self.mm_config, self._browse(self.mm_config, "Configuration (*.cfg *.toml)")),
            row(Label("Uses the camera of a Micro-Manager that is already running", MUTED)),
            row((self.movie, 1), self.fps, self._browse(self.movie, "Any movie (*)")),
            row(self.scene, None),
        )
        sources, kept = QGridLayout(), QGridLayout()
        for line, ((kind, radio), layout) in enumerate(zip(self.kinds.items(), details, strict=True)):
            self._details[kind].setLayout(layout)
            sources.addWidget(radio, line, 0)
            sources.addWidget(self._details[kind], line, 1)
            sources.setRowMinimumHeight(line, 32)
        for line, (radio, cost) in enumerate(((self.small, self.small_cost), (self.keep_raw, self.raw_cost))):
            kept.addWidget(radio, line, 0)
            kept.addWidget(cost, line, 1)
            kept.setRowMinimumHeight(line, 26)
        for grid in (sources, kept):
            grid.setColumnMinimumWidth(0, 190)
            grid.setColumnStretch(1, 1)
        layout = column(
            Label("eigenbeat", size=24),
            Label("Nothing is saved until you press Record.", MUTED),
            Card(Label("LOOK AT", MUTED, size=10), sources, spacing=8),
            Card(
                Label("SAVE IN", MUTED, size=10),
                row(self.folder, self._browse(self.folder)),
                self.room,
                spacing=8,
            ),
            Card(Label("KEEP", MUTED, size=10), kept, spacing=8),
            (self.problem, 1),
            row(self.review, None, self.start),
        )
        layout.setContentsMargins(20, 16, 20, 16)
        self.setLayout(layout)
        self.setMinimumWidth(740)

    @property
    def choice(self) -> Choice:
        def path(edit: QLineEdit) -> str:
            return edit.text().strip().strip('"')  # as Windows' "Copy as path" gives it

        return Choice(
            kind=next(kind for kind, radio in self.kinds.items() if radio.isChecked()),
            mm_config=path(self.mm_config),
            movie=path(self.movie),
            fps=self.fps.value() or None,
            scene=self.scene.currentText(),
            folder=path(self.folder),
            keep_raw=self.keep_raw.isChecked(),
        )

    def refresh(self) -> None:
        """Work out the disk costs anew."""
        choice = self.choice
        for kind, detail in self._details.items():
            detail.setEnabled(kind == choice.kind)
        known = memory.recall().bytes_per_s.get(choice.kind)
        basis, bytes_per_s = ("at the last run's size and rate", known) if known else EXAMPLE
        self.small_cost.say(
            f"Roughly {size(60 * bytes_per_s / ROUGH_RATIO)} a minute; more if the tissue moves"
        )
        self.raw_cost.say(f"{size(60 * bytes_per_s)} a minute more, {basis}")
        try:
            folder = Path(choice.folder).expanduser().absolute()
            free = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists())).free
            self.room.say(
                f"{size(free)} free: room for {free / bytes_per_s / 60:,.0f} minutes with raw frames"
            )
        except (OSError, RuntimeError, StopIteration):
            self.room.say("This folder cannot be reached")

    def _browse(self, edit: QLineEdit, files: str | None = None) -> QWidget:
        """Return a button that fills `edit` with one of `files`, or with a folder."""

        def ask() -> None:
            dialog = self._dialog(edit.text(), files)
            dialog.fileSelected.connect(edit.setText)
            dialog.fileSelected.connect(self.refresh)

        return button("Browse…", ask)

    def _dialog(self, start: str, files: str | None) -> QFileDialog:
        dialog = QFileDialog(self, "", start, files or "")
        dialog.setFileMode(QFileDialog.FileMode.ExistingFile if files else QFileDialog.FileMode.Directory)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.open()
        return dialog

    def _ask_for_recording(self) -> None:
        dialog = self._dialog(self.choice.folder, "Recordings (*.eigenbeat);;Any file (*)")
        dialog.fileSelected.connect(lambda path: self.opened.emit(Path(path)))

    def _start(self) -> None:
        choice = self.choice
        if not choice.source or not choice.folder:
            self.problem.say("Choose a folder to save in." if choice.source else "Choose a movie.")
            return
        memory.remember(memory.recall().model_copy(update={"choice": choice}))
        self.started.emit(choice)

    def closeEvent(self, event: QCloseEvent) -> None:
        self.closed.emit()
