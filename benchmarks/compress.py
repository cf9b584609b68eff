"""Time `eigenbeat compress` as a whole on a TIFF file in the page cache, and note its peak memory.

python -m benchmarks.compress [--frames 3200] [--size 960x540] [--runs 3] [--paged] [--folder DIR]

With --frames 11600 the file has 12 GB. --paged writes a directory before each frame, as cameras do.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import tifffile

from acquisition.files import open_movie
from benchmarks.prepared import PreparedSource

FPS = 100


def write(path: Path, size: tuple[int, int], frames: int, *, paged: bool) -> None:
    source = PreparedSource(size=size, fps=FPS, frames=frames, seconds=min(60, frames // FPS + 1))
    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        for frame in source.frames():
            writer.write(frame.pixels, contiguous=not paged, metadata=None if paged else {})


def read_alone(path: Path) -> float:
    """Return the CPU seconds that reading takes with no engine."""
    began = time.process_time()
    with closing(open_movie(path, fps=FPS)) as source:
        for _ in source.frames():
            pass
    return time.process_time() - began


def compress(path: Path, out: Path) -> tuple[float, float, int]:
    """Return the command's seconds on the clock and on the CPU, and its peak resident bytes."""
    command = [sys.executable, "-m", "eigenbeat", "compress", path, "--out", out, "--fps", str(FPS)]
    began, before, peak = time.perf_counter(), psutil.Process().cpu_times(), 0
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        while run.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, run.memory_info().rss)
            time.sleep(0.02)
        if run.returncode:
            sys.exit(run.stderr.read())
    seconds, after = time.perf_counter() - began, psutil.Process().cpu_times()
    return (
        seconds,
        after.children_user + after.children_system - before.children_user - before.children_system,
        peak,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=3200)
    parser.add_argument("--size", default="960x540")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--paged", action="store_true")
    parser.add_argument("--folder", help="where the temporary files go")
    options = parser.parse_args()
    width, height = map(int, options.size.split("x"))
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        path = Path(folder, "movie.tif")
        write(path, (width, height), options.frames, paged=options.paged)
        print(f"{path.stat().st_size / 1e9:.2f} GB; reading alone takes {read_alone(path):.2f} CPU s")
        for run in range(options.runs):
            seconds, cpu_s, peak = compress(path, Path(folder, f"{run}.eigenbeat"))
            print(
                f"compress: {seconds:.2f} s, {cpu_s:.2f} CPU s, peak memory {peak / 1e6:.0f} MB", flush=True
            )


if __name__ == "__main__":
    main()
