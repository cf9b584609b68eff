"""What keeps a run going, and what ends it in good order."""

import ctypes
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
]


@contextmanager
def stopped_by_signals() -> Iterator[threading.Event]:
    """Yield an event that Ctrl-C, a closed console and a request to end all set, and do no more than that."""
    stop = threading.Event()

    def handler(*_: object) -> None:
        threading.Thread(target=stop.set).start()  # the interrupted code may hold the event's lock

    with ExitStack() as stack:
        for number in SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGINT:  # respect nohup
                stack.callback(signal.signal, number, signal.signal(number, handler))
        if sys.platform == "win32":
            _hold_closing_console(stop, stack)
        yield stop


if sys.platform == "win32":

    def _hold_closing_console(stop: threading.Event, stack: ExitStack) -> None:
        """Windows ends the process when this handler returns, or after 5 s: so it waits for the file."""
        finished = threading.Event()

        @ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)
        def handler(event: int) -> bool:
            if event < 2:  # Ctrl-C and Ctrl-Break, which arrive as signals
                return False
            stop.set()
            return finished.wait()

        ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
        stack.callback(ctypes.windll.kernel32.SetConsoleCtrlHandler, handler, False)
        stack.callback(finished.set)


@contextmanager
def deaf_to_ctrl_c() -> Iterator[None]:
    """Ignore Ctrl-C meanwhile, if this is the main thread."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        yield


@contextmanager
def awake() -> Iterator[None]:
    """Keep the computer from sleeping, where it allows that. Asking can be slow, so a thread does it."""
    done = threading.Event()

    def hold() -> None:
        from wakepy import keep

        with keep.running(on_fail="pass"):
            done.wait()

    thread = threading.Thread(target=hold, name="awake", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join(2)
