"""Times each analysis command, start-up and files included, on a simulated recording.

python -m benchmarks.analysis_speed [--size 960x540] [--seconds 60]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.analysis_accuracy import record
from simulators import Simulation

COMMANDS = (
    "ica culture --out jade",
    "ica culture --method fastica --out fastica",
    "cells culture --out cells",
    "cells culture --method fastica --out cells-fastica",
    "epochs culture --period 1 --first 0.3 --out epochs",
    "sync culture lamp",
    "complete dye lamp moving --lag 0 --out predicted",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="960x540")
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()
    width, height = map(int, options.size.split("x"))
    scenes = {"culture": "culture", "moving": "moving", "dye": "moving", "lamp": "brightfield"}
    with tempfile.TemporaryDirectory() as folder:
        for name, scene in scenes.items():
            seconds = options.seconds if name == scene else 8
            record(
                Path(folder, name), Simulation(scene, size=(width, height), amplitude_cv=0.05), 100 * seconds
            )
        for command in COMMANDS:
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "eigenbeat", *command.split()],
                cwd=folder,
                check=True,
                stdout=subprocess.DEVNULL,
            )
            print(f"{time.perf_counter() - start:5.1f} s  eigenbeat {command}")


if __name__ == "__main__":
    main()
