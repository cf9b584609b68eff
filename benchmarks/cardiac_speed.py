"""How long the report takes, and the monitor on one segment.

python -m benchmarks.cardiac_speed [--size 960 540] [--seconds 60]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from acquisition.simulated import SimulatedSource
from acquisition.source import Frame
from streamer.cardiac.monitor import Monitor
from streamer.recording import reader
from streamer.recording.recorder import Recorder
from streamer.svd.options import Options

FPS = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=2, default=(960, 540))
    parser.add_argument("--seconds", type=int, default=60)
    args = parser.parse_args()
    source = SimulatedSource("culture", size=tuple(args.size), fps=FPS, frames=FPS * args.seconds)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "run.eigenbeat")
        with Recorder(path, source.info, Options()) as recorder:
            for frame in source.frames():
                if isinstance(frame, Frame):
                    recorder.append(frame)

        with reader.open(path) as rec:
            segment, monitor = next(rec.segments()), Monitor(fps=FPS)
            for name, closed in (("first checkpoint", False), ("later checkpoint", False), ("closed", True)):
                began = time.perf_counter()
                monitor.update(segment, rec.times[: segment.frames], closed)
                print(f"monitor, {segment.frames} frames, {name}: {time.perf_counter() - began:.3f} s")

        began = time.perf_counter()
        command = [sys.executable, "-m", "eigenbeat", "report", str(path), "--out", folder]
        subprocess.run(command, check=True, capture_output=True)
        print(f"report, whole command: {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    main()
