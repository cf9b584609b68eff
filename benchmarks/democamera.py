"""Record from Micro-Manager's demo camera for a long time: is every frame kept, and is memory flat?

python -m benchmarks.democamera [--minutes 20] [further options of `eigenbeat live`]
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mm_test_adapters
import numpy as np
import psutil

ALLOWED_GROWTH = 0.05


def resident_mb(root: psutil.Process) -> float:
    """Return the memory of a process and all its children."""
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in (root, *root.children(recursive=True)):
            total += process.memory_info().rss
    return total / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "eigenbeat", "live", "mm", "--headless", "--json"]
        command += ["--mm-dir", mm_test_adapters.device_adapter_path(), "--exposure-ms", "10"]
        command += ["--seconds", str(60 * arguments.minutes), "--out", str(Path(folder, "run.eigenbeat"))]
        with subprocess.Popen([*command, *options], stdout=subprocess.PIPE) as run:
            root, samples_mb = psutil.Process(run.pid), []
            while run.poll() is None:
                samples_mb.append(resident_mb(root))
                time.sleep(0.5)
            output = run.communicate()[0]
    if run.returncode:
        sys.exit(f"eigenbeat live failed with status {run.returncode}")
    result = json.loads(output)
    # Peaks, as memory rises and falls with each segment. The first fifth is start-up.
    peaks_mb = [part.max() for part in np.array_split(np.array(samples_mb), 5)]
    growth = peaks_mb[-1] / peaks_mb[1] - 1
    print(
        *(f"{key} {result[key]}" for key in ("frames_produced", "frames_recorded", "frames_dropped", "fps")),
        sep=", ",
    )
    print("peak MB in each fifth of the run:", *(f"{peak:.0f}" for peak in peaks_mb), f"({growth:+.1%})")
    if result["frames_dropped"] or growth > ALLOWED_GROWTH:
        sys.exit("FAILED: frames were dropped or memory grew")


if __name__ == "__main__":
    main()
