"""The four tiles that answer at a glance: alive, recording, anything lost, enough."""

from PySide6.QtWidgets import QProgressBar, QWidget

from viewer.theme import BAD, GOOD, MUTED, TEXT, WARN, Card, Label, column, row
from viewer.words import Answer

TONES = {"plain": TEXT, "quiet": MUTED, "good": GOOD, "warn": WARN, "bad": BAD}


class Tile(Card):
    """A question, its answer in large type, and the detail: below it, or beside it if there is a `gauge`."""

    def __init__(self, question: str, gauge: QProgressBar | None = None) -> None:
        self.headline, self.detail = Label(size=19), Label("", MUTED, size=12)
        foot = QWidget()
        foot.setLayout(row(gauge or self.detail))
        foot.setFixedHeight(16)
        lines = column(Label(question.upper(), MUTED, size=10), self.headline, foot, spacing=1)
        super().__init__(row((lines, 5), (self.detail, 6), spacing=14) if gauge else lines)
        if gauge:
            self.detail.setWordWrap(True)
            self.detail.setFixedHeight(56)

    def answer(self, answer: Answer) -> None:
        self.headline.say(answer.headline, TONES[answer.tone])
        self.detail.say(answer.detail)


class Glance(QWidget):
    """The tiles in a row."""

    def __init__(self) -> None:
        super().__init__()
        self.progress = QProgressBar(textVisible=False)
        self.progress.setFixedHeight(6)
        self.tiles = (
            Tile("Preparation"),
            Tile("Recording"),
            Tile("Frames"),
            Tile("Enough cycles?", self.progress),
        )
        self.preparation, self.recording, self.losses, self.gauge = self.tiles
        self.setLayout(row(*zip(self.tiles, (29, 25, 21, 62), strict=True)))
