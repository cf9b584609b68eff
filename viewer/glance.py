"""The four tiles that answer at a glance: alive, recording, anything lost, enough."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QProgressBar, QWidget

from viewer.theme import BAD, GOOD, MUTED, TEXT, WARN, Card, Label, column, row
from viewer.words import Answer

TONES = {"plain": TEXT, "quiet": MUTED, "good": GOOD, "warn": WARN, "bad": BAD}


class Tile(Card):
    """A question, its answer in large type, and a line of detail."""

    def __init__(self, question: str) -> None:
        self.headline, self.detail = Label(size=19), Label("", MUTED, size=12)
        super().__init__(Label(question.upper(), MUTED, size=10), self.headline, self.detail, spacing=1)

    def answer(self, answer: Answer) -> None:
        self.headline.say(answer.headline, TONES[answer.tone])
        self.detail.say(answer.detail)


class GaugeTile(Tile):
    """The "enough cycles" gauge, with room for a whole sentence of reason."""

    def __init__(self, question: str) -> None:
        self.headline, self.detail = Label(size=19), Label("", MUTED, size=12)
        self.detail.setWordWrap(True)
        self.detail.setAlignment(Qt.AlignmentFlag.AlignVCenter)
        self.detail.setFixedHeight(54)
        self.progress = QProgressBar(textVisible=False, maximumHeight=6)
        left = column(
            Label(question.upper(), MUTED, size=10), self.headline, (row(self.progress), 1), spacing=1
        )
        Card.__init__(self, row((left, 1), (self.detail, 1), spacing=14))


class Glance(QWidget):
    """The tiles in a row."""

    def __init__(self) -> None:
        super().__init__()
        self.preparation, self.recording, self.losses = Tile("Preparation"), Tile("Recording"), Tile("Frames")
        self.gauge = GaugeTile("Enough cycles?")
        self.setLayout(row((self.preparation, 29), (self.recording, 26), (self.losses, 22), (self.gauge, 58)))
        self.tiles = (self.preparation, self.recording, self.losses, self.gauge)
