"""Run the live chain through ZeroMQ while it records: does it keep up, in how much memory, how promptly?

python -m benchmarks.live [ROW ...] [--seconds 60]

The windows are real under a display, such as `xvfb-run`, and drawn offscreen otherwise.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from acquisition.stream.limit import Limit
from acquisition.stream.link import Endpoint
from benchmarks.prepared import PreparedSource
from eigenbeat.supervision import run
from streamer.live.plan import Plan
from viewer.display import has_display

ROWS = {  # size, fps, with a window, over tcp
    "sensor": ((2560, 2160), 100, False, False),
    "sensor-tcp": ((2560, 2160), 100, False, True),
    "fast": ((512, 512), 1000, True, False),
    "fast-tcp": ((512, 512), 1000, True, True),
    "screen": ((960, 540), 100, True, False),
}
# The demo, up to the moment that its window has painted a frame.
FIRST_FRAME = """
import os, time
from eigenbeat.cli import main
if __name__ == "__main__":
    main()
else:
    from viewer.meter import Meter
    Meter.frame = lambda *_: (print("painted", flush=True), os._exit(0))
"""


def sample(samples: list[tuple[float, ...]], done: threading.Event) -> None:
    """Note the time, and the GB and CPU seconds of this process with its children, twice a second."""
    root = psutil.Process()
    while not done.wait(0.5):
        with suppress(psutil.NoSuchProcess):
            family = [root, *root.children()]
            memory = sum(process.memory_info().rss for process in family)
            cpu_s = sum(sum(process.cpu_times()[:2]) for process in family)
            samples.append((time.monotonic(), memory / 1e9, cpu_s))


def measure(name: str, seconds: int, fps: float | None) -> str:
    size, usual_fps, window, tcp = ROWS[name]
    fps = fps or usual_fps
    samples: list[tuple[float, ...]] = []
    done = threading.Event()
    threading.Thread(target=sample, args=(samples, done), daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        summary = run(
            partial(PreparedSource, size=size, fps=fps, seconds=min(seconds, 60)),
            Plan(folder=Path(folder), limit=Limit(seconds=seconds)),
            window=window,
            endpoint=Endpoint.parse("0") if tcp else None,
        )
    done.set()
    if summary.failure:
        return f"{name}: failed: {summary.failure}"
    times_s, memory_gb, cpu_s = np.array(samples).T
    busy = slice(-round(1.8 * seconds), -max(2, round(0.2 * seconds)))  # without the start and the end
    cores = np.polyfit(times_s[busy], cpu_s[busy], 1)[0]
    screen = f"screen (trace {summary.trace_latency_ms_p95} ms), {summary.viewer_fps} painted a second"
    return (
        f"{name}: {size[0]}x{size[1]} at {summary.fps} fps, {summary.frames_recorded} recorded, "
        f"{summary.frames_dropped} dropped, backlog peak {summary.backlog_peak} and at the end "
        f"{summary.backlog_at_end}, {memory_gb.max():.2f} GB, {cores:.2f} cores, "
        f"p95 {summary.latency_ms_p95} ms to the {screen if window else 'engine'}"
    )


def first_frame() -> str:
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "demo.py")).write_text(FIRST_FRAME)
        began = time.perf_counter()
        with subprocess.Popen([sys.executable, script, "demo"], stderr=subprocess.PIPE, text=True) as demo:
            assert demo.stderr
            painted = any("painted" in line for line in demo.stderr)
            seconds = time.perf_counter() - began
            demo.communicate()
    return f"demo: first frame after {seconds:.2f} s" if painted else "demo: no frame was painted"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"of {', '.join(ROWS)}, demo; default: all")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--fps", type=float, help="in place of the row's, to find the best rate sustained")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - {*ROWS, "demo"}:
        parser.error(f"there is no row {min(unknown)}")
    if not has_display():
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
    for name in arguments.rows or [*ROWS, "demo"]:
        print(
            first_frame() if name == "demo" else measure(name, arguments.seconds, arguments.fps), flush=True
        )


if __name__ == "__main__":
    main()
