"""The first page: two pictures of the newest frame, side by side."""

from typing import Any

from PySide6.QtWidgets import QComboBox, QWidget

from streamer.live.state import Mode, State
from viewer.image import Field, ImagePane, ImageView, Layer
from viewer.theme import control, row

# The name in the list, the colours, and what to read below the picture.
MODES: dict[Mode, tuple[str, str, str]] = {
    "raw": ("Raw", "grey", ""),
    "denoised": ("Denoised", "grey", ""),
    "dff": ("ΔF/F", "diverging", ""),
    "residual": ("Residual", "diverging", "Raw minus denoised: it should look like noise."),
    "saturated": ("Saturated pixels", "mask", "Saturated pixels are orange."),
    "overlay": ("Rising and falling", "overlay", "Rising signal is orange and falling signal blue."),
}


class Page(QWidget):
    """One tab of the window. Only the page in view is drawn, and only what it shows is asked for."""

    title: str

    def wants(self) -> dict[str, Any]:
        """Return this page's fields of `Watch`."""
        return {}

    def draw(self, state: State, span_s: float) -> None:
        raise NotImplementedError


class PicturePane(ImagePane):
    """The newest frame, in the mode chosen from the list above it."""

    def __init__(self, view: ImageView, offered: tuple[Mode, ...], first: Mode) -> None:
        self.choice = control(QComboBox(), toolTip="What this picture shows")
        for mode in offered:
            self.choice.addItem(MODES[mode][0], mode)
        super().__init__(self.choice, view)
        self.choose(first)
        self._drawn: object = self

    @property
    def mode(self) -> Mode:
        return self.choice.currentData()

    def choose(self, mode: Mode) -> None:
        if (index := self.choice.findData(mode)) >= 0:
            self.choice.setCurrentIndex(index)

    def draw(self, state: State) -> None:
        picture = state.shown.pictures.get(self.mode) if state.shown else None
        if picture is None:
            starting = state.status.notices if state.status.phase == "starting" else ()
            waiting = "Working this picture out…" if state.shown else "No frames yet"
            self.view.show_layer(None, empty_text=starting[0] if starting else waiting)
        elif picture is not self._drawn:
            _, colours, hint = MODES[picture.mode]
            low, high = picture.low, picture.high
            if colours == "diverging":  # no change is dark, whichever way the beats point
                low, high = min(low, -high), max(high, -low)
            layer = Layer(
                values=picture.values,
                bin=picture.bin,
                low=low,
                high=high,
                unit=picture.unit,
                colours=colours,
                base=picture.base,
                note=picture.note or hint,
            )
            self.view.show_layer(layer, token=state.shown)
        self._drawn = picture


class PicturesPage(Page):
    title = "Frames"

    def __init__(self, field: Field, offered: tuple[Mode, ...]) -> None:
        super().__init__()
        self.panes = [PicturePane(ImageView(field), offered, mode) for mode in offered[:2]]
        self.setLayout(row(*((pane, 1) for pane in self.panes)))

    def wants(self) -> dict[str, Any]:
        return {"modes": tuple(dict.fromkeys(pane.mode for pane in self.panes))}

    def draw(self, state: State, span_s: float) -> None:
        for pane in self.panes:
            pane.draw(state)
