"""Is the window as quick after 20 minutes of recording as after one, and what does each page cost?

python -m benchmarks.viewer [--periods 20] [--seconds 60] [--size 960x540] [--pages]

Prints a row for each period. With --pages, each period shows the next page, with cells found on the second.
The window is real under a display, such as `xvfb-run`, and drawn offscreen otherwise.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psutil
from PySide6.QtCore import QEventLoop, QTimer

from acquisition.stream.limit import Limit
from benchmarks.prepared import PreparedSource
from eigenbeat.supervision import Chain
from streamer.live.client import Client
from streamer.live.plan import Plan
from viewer.display import has_display
from viewer.live_window import LiveWindow
from viewer.meter import Meter
from viewer.theme import application


def run_until(condition: Callable[[], bool]) -> None:
    loop, timer = QEventLoop(), QTimer(interval=100)
    timer.timeout.connect(lambda: condition() and loop.quit())
    timer.start()
    loop.exec()


def measure(window: LiveWindow, seconds: float) -> str:
    window.meter, began, cpu_s = Meter(), time.monotonic(), time.process_time()
    run_until(lambda: time.monotonic() - began >= seconds)
    share = (time.process_time() - cpu_s) / (time.monotonic() - began)
    painted, status = window.meter.painted, window.state.status
    return (
        f"| {status.seconds / 60:.1f} | {window.page.title} | {painted.fps or 0:.1f} "
        f"| {painted.latency_ms_p95} | {painted.trace_latency_ms_p95} | {share:.0%} "
        f"| {psutil.Process().memory_info().rss / 1e6:.0f} | {status.dropped} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--periods", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--size", default="960x540")
    parser.add_argument("--pages", action="store_true")
    options = parser.parse_args()
    if not has_display():
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    application()
    source = partial(PreparedSource, size=tuple(map(int, options.size.split("x"))), fps=100)
    with ExitStack() as stack:
        plan = Plan(out=Path(stack.enter_context(tempfile.TemporaryDirectory())) / "run.eigenbeat")
        chain = Chain(stack, source, plan, window=False, limit=Limit())
        window = LiveWindow(stack.enter_context(Client(chain.endpoint)))
        window.resize(1366, 768)
        window.show()
        run_until(lambda: window.state.status.seconds > 3 or bool(chain.failure))
        if chain.failure:
            raise SystemExit(chain.failure)
        print("| Minute | Page | New frames/s | Frame p95 ms | Trace p95 ms | Of a core | MB | Dropped |")
        print("|---" * 8 + "|")
        for period in range(options.periods):
            window.tabs.setCurrentIndex(period % len(window.pages) if options.pages else 0)
            if window.page is window.regions:
                window.regions.find_cells.click()
            print(measure(window, options.seconds), flush=True)
        window.leave()


if __name__ == "__main__":
    main()
