"""Time each command, start-up and files included, and each Python name, on a small and a large recording.

python -m benchmarks.commands [--large 960x540] [--seconds 60]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import eigenbeat
from benchmarks.analysis_accuracy import record
from simulators import Simulation

COMMANDS = (
    "--help",
    "info culture",
    "report culture --out report",
    "view culture --screenshot window.png",
    "export culture traces.csv",
    "export culture factors.h5",
    "export culture movie.tif --frames 0:1000",
    "export culture dff.tif --frames 0:1000 --movie dff --dark-offset 100",
    "export culture movie.mp4 --frames 0:1000",
    "ica culture --out jade",
    "ica culture --method fastica --out fastica",
    "cells culture --out cells",
    "epochs culture --period 1 --first 0.3 --out epochs",
    "sync culture lamp",
    "complete dye lamp moving --lag 0 --out predicted",
)
NAMES: dict[str, Callable[[eigenbeat.Recording], object]] = {
    "rec.trace": lambda rec: rec.trace,
    "rec.singular_values": lambda rec: rec.singular_values,
    "rec.components": lambda rec: rec.components,
    "rec.coarse()": lambda rec: rec.coarse(),
    "eigenbeat.ica(rec, n_components=6)": lambda rec: eigenbeat.ica(rec, n_components=6),
    "eigenbeat.find_cells(rec)": lambda rec: eigenbeat.find_cells(rec),
}


def timings(size: tuple[int, int], seconds: int) -> Iterator[float]:
    scenes = {"culture": "culture", "moving": "moving", "dye": "moving", "lamp": "brightfield"}
    with tempfile.TemporaryDirectory() as folder:
        for name, scene in scenes.items():
            frames = 100 * (seconds if name == scene else 8)
            record(Path(folder, name), Simulation(scene, size=size, amplitude_cv=0.05), frames)
        for command in COMMANDS:
            began = time.perf_counter()
            words = [sys.executable, "-m", "eigenbeat", *command.split()]
            subprocess.run(words, cwd=folder, check=True, capture_output=True)
            yield time.perf_counter() - began
        for use in NAMES.values():
            with eigenbeat.open(Path(folder, "culture")) as rec:
                began = time.perf_counter()
                use(rec)
                yield time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", default="960x540")
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()
    width, height = map(int, options.large.split("x"))
    small = list(timings((128, 96), 12))
    print("small s  large s")
    large = timings((width, height), options.seconds)
    for name, quick, slow in zip([*COMMANDS, *NAMES], small, large, strict=True):
        print(f"{quick:7.2f} {slow:8.2f}  {name}", flush=True)


if __name__ == "__main__":
    main()
