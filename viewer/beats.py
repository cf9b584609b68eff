"""The measures of each beat, and the abnormal events."""

import math
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QFrame, QHeaderView, QListWidget, QTableView

from streamer.cardiac.definitions import MEASURES
from streamer.cardiac.results import Beat, Event
from streamer.live.state import State
from viewer.pictures import Page
from viewer.theme import WARN, Card, Label, control, row
from viewer.words import unusual

# The field of `Beat`, its heading, and the format of its values.
COLUMNS = (
    ("number", "Beat", "d"),
    ("activation_s", "Time\ns", ".3f"),
    ("cycle_length_ms", "Cycle\nms", ".0f"),
    ("amplitude", "Amplitude\ncounts", ".1f"),
    ("dff", "ΔF/F₀", ".1%"),
    ("rise_ms", "Rise\nms", ".1f"),
    ("catd30_ms", "CaTD30\nms", ".0f"),
    ("catd50_ms", "CaTD50\nms", ".0f"),
    ("catd80_ms", "CaTD80\nms", ".0f"),
    ("catd90_ms", "CaTD90\nms", ".0f"),
    ("tau_ms", "Decay τ\nms", ".0f"),
    ("alternans", "Alternans", ".1%"),
    ("latency_ms", "Latency\nms", ".1f"),
    ("flags", "Notes", ""),
)
Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole


class BeatTable(QAbstractTableModel):
    """The beats, newest first."""

    beats: tuple[Beat, ...] = ()

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.beats)

    def columnCount(self, parent: Index | None = None) -> int:
        return len(COLUMNS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation == Qt.Orientation.Horizontal:
            name, heading, _ = COLUMNS[section]
            return {Role.DisplayRole: heading, Role.ToolTipRole: MEASURES.get(name)}.get(Role(role))
        return None

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        beat, (name, _, style) = self.beats[-1 - index.row()], COLUMNS[index.column()]
        if role == Role.DisplayRole and name == "flags":
            notes = [
                *beat.flags,
                "not captured" * (beat.captured is False),
                beat.condition * (beat.condition != "baseline"),
            ]
            return ", ".join(filter(None, notes))
        if role == Role.DisplayRole:
            value = getattr(beat, name)
            return format(value, style) if math.isfinite(value) else "–"
        if role == Role.TextAlignmentRole:
            return Qt.AlignmentFlag.AlignCenter
        return QColor(WARN) if role == Role.ForegroundRole and unusual(beat) else None


class BeatsPage(Page):
    title = "Beats"
    picked = Signal(float)  # the time of a beat or event that was clicked

    def __init__(self) -> None:
        super().__init__()
        self.model = BeatTable(self)
        self.table = control(QTableView(showGrid=False, wordWrap=False), alternatingRowColors=True)
        self.table.setModel(self.model)
        self.table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(24)
        header = self.table.horizontalHeader()
        header.setDefaultSectionSize(72)
        header.setSectionResizeMode(len(COLUMNS) - 1, QHeaderView.ResizeMode.Stretch)
        header.setMinimumSectionSize(60)
        self.events = control(QListWidget(), wordWrap=True)
        for view in (self.table, self.events):
            view.setFrameShape(QFrame.Shape.NoFrame)
        self._events: tuple[Event, ...] = ()
        self.table.clicked.connect(
            lambda index: self.picked.emit(self.model.beats[-1 - index.row()].activation_s)
        )
        self.events.clicked.connect(lambda index: self.picked.emit(self._events[-1 - index.row()].time_s))
        self._heading = Label("No abnormal events")
        self.setLayout(row((Card((self.table, 1)), 5), (Card(self._heading, (self.events, 1)), 1)))

    def draw(self, state: State, span_s: float) -> None:
        cardiac = state.cardiac
        if cardiac.beats is not self.model.beats:
            self.model.beginResetModel()
            self.model.beats = cardiac.beats
            self.model.endResetModel()
        if cardiac.events != self._events:
            self._events = cardiac.events
            self._heading.say("Abnormal events" if cardiac.events else "No abnormal events")
            self.events.clear()
            for event in reversed(cardiac.events):
                place = " at x {}, y {}".format(*event.box) if event.box else ""
                self.events.addItem(f"{event.time_s:.2f} s: {event.kind}{place}")
