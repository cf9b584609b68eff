"""A picture of the review window, made without showing it."""

import os
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PySide6.QtGui import QFont, QFontDatabase

from acquisition.errors import UserError
from streamer.review.model import Review
from viewer.display import DESKTOP
from viewer.review_window import ReviewWindow
from viewer.theme import application

SIZE = 1366, 768


def settle(window: ReviewWindow) -> None:
    """Return once the window shows all that it has asked for."""
    while True:
        application().processEvents()
        window.poll()
        window.write_words()
        if not window.review.working:
            return
        time.sleep(0.01)


def screenshot(path: Path, out: Path) -> None:
    """Write the window of the recording at `path` as a PNG, with the cursor on the steepest change."""
    if out.suffix.lower() != ".png":
        raise UserError(f"--screenshot writes a PNG; end {out.name} in .png")
    if out.exists():
        raise UserError(f"{out} exists and is never overwritten; choose another name or delete it")
    if not DESKTOP:  # Windows' offscreen platform has no fonts
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    with Review(path) as review:
        app = application()
        if spec := find_spec("matplotlib"):  # a server may have no fonts of its own
            for name in ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf"):
                QFontDatabase.addApplicationFont(
                    str(Path(spec.origin or "").parent / "mpl-data/fonts/ttf" / name)
                )
            QFont.insertSubstitution(app.font().family(), "DejaVu Sans")
        window = ReviewWindow(review)
        window.resize(*SIZE)
        window.grab()  # lays it out, so that the pictures are asked for at their size
        settle(window)
        if (trace := window.state.trace) and len(trace.values) > 1:
            review.seek(
                review.index_at(
                    trace.times_s[np.abs(np.diff(trace.values) / np.diff(trace.times_s)).argmax() + 1]
                )
            )
            settle(window)
        app.processEvents()
        out.parent.mkdir(parents=True, exist_ok=True)
        saved = window.grab().save(str(out), "PNG")
        window.leave()
    if not saved:
        raise UserError(f"cannot write {out}; check that its folder can be written to and has room")
