"""The ways in. Each opens its window, and returns when that is closed or `done()` is true."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import numpy as np
from PySide6.QtCore import QEventLoop, QTimer

from acquisition.errors import UserError
from viewer import memory
from viewer.live_window import LiveFeed, LiveWindow
from viewer.memory import Choice
from viewer.meter import Painted
from viewer.start import StartWindow
from viewer.theme import application
from viewer.window import Window

Done = Callable[[], bool]  # true when the window is to close by itself, as after Ctrl-C
Launcher = Callable[[Choice], AbstractContextManager[LiveFeed]]


def run_live(feed: LiveFeed, *, done: Done, attached: bool = False) -> Painted:
    """Show a live run, and return what reached the screen."""
    application()
    window = LiveWindow(feed, attached=attached)
    _run(window, done)
    return window.meter.painted


def run_review(path: Path, *, done: Done) -> None:
    """Show a recording."""
    application()
    with ExitStack() as stack:
        _run(_open_review(path, stack), done)


def run_start(launch: Launcher, scenes: Sequence[str], *, done: Done) -> None:
    """Show the start window, and from it the runs that `launch` starts."""
    application()
    with Session(launch, scenes) as session:
        _wait(session.start, session.leave, done)


class Session(ExitStack):
    """The start window, and the one window that it has opened. Closing that leads back to the start."""

    def __init__(self, launch: Launcher, scenes: Sequence[str]) -> None:
        super().__init__()
        self.start = StartWindow(scenes)
        self.window: Window | None = None
        self.start.started.connect(
            lambda choice: self._open(lambda: LiveWindow(self.enter_context(launch(choice))))
        )
        self.start.opened.connect(lambda path: self._open(lambda: _open_review(path, self)))

    def _open(self, make: Callable[[], Window]) -> None:
        try:
            self.window = make()
        except (UserError, OSError) as error:
            self.start.problem.say(str(error))
            return
        self.window.restore_layout()
        self.window.closed.connect(self._return)
        self.window.show()
        self.start.hide()

    def _return(self) -> None:
        window, self.window = self.window, None
        if window is None:
            return
        window.hide()
        self.close()  # ends the run, and waits for its file
        if window.live and (info := window.state.info):
            remembered = memory.recall()
            frame_bytes = info.width * info.height * np.dtype(info.dtype).itemsize
            remembered.bytes_per_s[self.start.choice.kind] = frame_bytes * info.fps
            memory.remember(remembered)
        self.start.problem.say(str(window.failure or ""))
        self.start.refresh()
        self.start.show()
        window.deleteLater()

    def leave(self) -> None:
        if self.window:
            self.window.leave()
        self.start.close()


def _open_review(path: Path, stack: ExitStack) -> Window:
    # These bring Numba and SciPy, which a live window must not wait for.
    from streamer.review.model import Review
    from viewer.review_window import ReviewWindow

    return ReviewWindow(stack.enter_context(Review(path)))


def _run(window: Window, done: Done) -> None:
    window.restore_layout()
    _wait(window, window.leave, done)
    if window.failure:
        raise window.failure


def _wait(window: Window | StartWindow, leave: Callable[[], None], done: Done) -> None:
    """Show `window` until it closes, and call `leave` once `done()` is true."""
    loop, timer = QEventLoop(), QTimer(interval=100)
    window.closed.connect(loop.quit)
    timer.timeout.connect(lambda: leave() if done() else None)
    timer.start()
    window.show()
    loop.exec()
