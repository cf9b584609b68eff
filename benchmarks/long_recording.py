"""Record for a long time, then time the reading back. Memory is noted each minute.

python -m benchmarks.long_recording [--minutes 10] [--size 960x540] [--scene culture] [--keep REC]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

from acquisition.simulated import SimulatedSource
from streamer.recording import reader
from streamer.recording.recorder import Recorder
from streamer.svd.options import Options

FPS = 100


def record(path: Path, source: SimulatedSource) -> None:
    peak, process = 0, psutil.Process()
    with Recorder(path, source.info, Options(), live=True) as recorder:
        for frame in source.frames():
            recorder.append(frame)
            if recorder.frames % 10 == 0:
                peak = max(peak, process.memory_info().rss)
            if recorder.frames % (60 * FPS) == 0 or recorder.frames == source.info.frames:
                minute, size_mb = recorder.frames / FPS / 60, recorder.bytes_on_disk / 1e6
                print(
                    f"minute {minute:4.1f}: peak memory {peak / 1e6:5.0f} MB, file {size_mb:.1f} MB",
                    flush=True,
                )
                peak = 0


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def read(path: Path) -> None:
    def fresh(key: object) -> float:
        with reader.open(path) as recording:
            return timed(lambda: recording[key])

    print(f"open             {timed(lambda: reader.open(path).close()) * 1e3:7.0f} ms")
    with reader.open(path) as recording:
        frames, height, width = recording.shape
    random = np.random.default_rng(0)
    for name, keys in {
        "any frame": random.integers(frames, size=30).tolist(),
        "a pixel's trace": [np.s_[:, random.integers(height), random.integers(width)] for _ in range(5)],
        "200 frames": [np.s_[start : start + 200] for start in random.integers(max(frames - 200, 1), size=3)],
    }.items():
        times_ms = [1e3 * fresh(key) for key in keys]
        print(f"{name:16} {np.median(times_ms):7.0f} ms, slowest {max(times_ms):.0f} ms")
    with reader.open(path) as recording:
        for step in (1, 50):
            starts = range(0, min(frames, 2500), step)
            seconds = timed(lambda: [recording[start : start + step].size for start in starts])  # noqa: B023
            print(f"in order, by {step:<3} {min(frames, 2500) / seconds:7.0f} frames a second")
    command = [sys.executable, "-m", "eigenbeat", "info", str(path)]
    info_s = min(timed(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in range(3))
    print(f"eigenbeat info   {info_s * 1e3:7.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--size", default="960x540")
    parser.add_argument("--scene", default="culture")
    parser.add_argument("--keep", type=Path, help="keep the recording here; if it exists, only read it")
    arguments = parser.parse_args()
    width, height = map(int, arguments.size.split("x"))
    with tempfile.TemporaryDirectory() as folder:
        path = arguments.keep or Path(folder, "long.eigenbeat")
        if not path.exists():
            frames = round(arguments.minutes * 60 * FPS)
            record(path, SimulatedSource(arguments.scene, size=(width, height), fps=FPS, frames=frames))
        read(path)


if __name__ == "__main__":
    main()
