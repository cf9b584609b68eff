"""The plots that change a few times a second at most."""

import math

import numpy as np
import pyqtgraph as pg
from PySide6.QtWidgets import QSizePolicy

from viewer.theme import BLUE, RULE, font

SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Plot(pg.PlotWidget):
    """A plot that stays where it is put: no menu, no mouse zoom."""

    def __init__(self, *, left: bool = True) -> None:
        super().__init__(enableMenu=False)
        self.box: pg.ViewBox = self.getViewBox()
        self.box.setMouseEnabled(False, False)
        self.box.disableAutoRange()
        self.plotItem.hideButtons()
        self.plotItem.showAxis("left", left)
        self.setMinimumSize(120, 70)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        for side in ("left", "bottom"):
            axis = self.getAxis(side)
            axis.setPen(RULE)
            axis.setStyle(tickFont=font(11), tickLength=3, maxTickLevel=1, maxTextLevel=0)

    def curve(self, colour: str = BLUE, *, dashed: bool = False) -> pg.PlotCurveItem:
        """Add a line. Qt is slow to smooth wide ones, and the screens that need those hardly show steps."""
        width = round(self.devicePixelRatioF())
        pen = pg.mkPen(colour, width=width, dash=[4, 4] if dashed else None)
        curve = pg.PlotCurveItem(pen=pen, antialias=width == 1, connect="finite")
        self.addItem(curve)
        return curve

    def show_range(self, x: tuple[float, float], y: tuple[float, float]) -> None:
        """Set the limits. The axes are drawn again only if these change."""
        if [list(x), list(y)] != self.box.targetRange():
            self.box.setRange(xRange=x, yRange=y, padding=0)

    def show_decades(self, x: tuple[float, float], logs: np.ndarray) -> None:
        """Fit a logarithmic y axis to `logs`, the values' base-10 logarithms."""
        low, high = extent(logs)
        low, high = math.floor(low - 0.1), math.ceil(2 * high + 0.2) / 2
        high = max(high, low + 1.5)
        ticks = [(power, "10" + str(power).translate(SUPERSCRIPT)) for power in range(low, math.ceil(high))]
        self.getAxis("left").setTicks([ticks[:: len(ticks) // 6 + 1]])
        self.show_range(x, (low - 0.1, high))


def extent(values: np.ndarray) -> tuple[float, float]:
    """Return the least and the greatest of the finite values, always apart."""
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    return (low, high) if high > low else (low - 0.5, low + 0.5)


def log10(values: np.ndarray) -> np.ndarray:
    """Return base-10 logarithms, NaN for values that have none."""
    return np.log10(np.where(values > 0, values, np.nan))
