"""The ways in: each opens its window and returns when that is closed."""

import signal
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

Launcher = Callable[[Choice], AbstractContextManager[LiveFeed]]


def run_live(feed: LiveFeed, *, done: Callable[[], bool] | None = None, attached: bool = False) -> Painted:
    """Show a live run until the window is closed or `done()` is true, and return what reached the screen."""
    application()
    window = LiveWindow(feed, done=done, attached=attached)
    _run(window)
    return window.meter.painted


def run_review(path: Path) -> None:
    """Show a recording."""
    application()
    with ExitStack() as stack:
        _run(_open_review(path, stack))


def run_start(launch: Launcher, scenes: Sequence[str]) -> None:
    """Show the start window, and from it the runs that `launch` starts."""
    application()
    with Session(launch, scenes) as session:
        _wait(session.start, session.leave)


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


def _run(window: Window) -> None:
    window.restore_layout()
    _wait(window, window.leave)
    if window.failure:
        raise window.failure


def _wait(window: Window | StartWindow, leave: Callable[[], None]) -> None:
    """Show `window` until it closes. Ctrl-C calls `leave`, unless the caller handles it."""
    loop = QEventLoop()
    window.closed.connect(loop.quit)
    window.show()
    ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if ours:
        signal.signal(signal.SIGINT, lambda *_: QTimer.singleShot(0, leave))
    heartbeat = QTimer(interval=200)  # Python hears a signal only while it runs
    heartbeat.timeout.connect(lambda: None)
    heartbeat.start()
    try:
        loop.exec()
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
