"""Short measurements of what this computer, a disk and a camera can sustain."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acquisition.errors import UserError
from acquisition.simulated import SimulatedSource
from acquisition.source import Frame, Gap, Source
from acquisition.stream.link import Dialer, Endpoint, Listener
from acquisition.stream.memory import reuse_freed_memory
from streamer.recording.recorder import Recorder
from streamer.svd.options import Options

BLOCK = 32  # the engine works once in so many frames
HEADROOM = 0.7  # leaves time for the viewer, the beat measures and a busier scene
DISK_TRIAL_BYTES, DISK_CHUNK_BYTES = 1 << 30, 1 << 24


@dataclass
class Cost:
    """The time that some frames took, by the clock and summed over the cores."""

    frames: int = 0
    wall_s: float = 0.0
    cpu_s: float = 0.0

    @contextlib.contextmanager
    def counting(self, frames: int) -> Iterator[None]:
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        yield
        self.frames += frames
        self.wall_s += time.perf_counter() - wall_s
        self.cpu_s += time.process_time() - cpu_s


def sustained_fps(costs: list[Cost], cores: float) -> float:
    """Return the rate of stages that run side by side: the slowest sets it, unless they run out of cores."""
    slowest_s = max(cost.wall_s / cost.frames for cost in costs)
    return HEADROOM / max(slowest_s, sum(cost.cpu_s / cost.frames for cost in costs) / cores)


def recording_cost(size: tuple[int, int], folder: Path, seconds: float) -> Cost:
    """Denoise and record a simulated culture as a live run does, not counting the simulator's time."""
    source, cost = SimulatedSource("culture", size=size, fps=100), Cost()
    frames = source.frames()
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        Recorder(Path(scratch, "trial.eigenbeat"), source.info, Options(), live=True) as recorder,
    ):
        while recorder.frames < 4 * BLOCK:  # past the first checkpoint, so that all the code is compiled
            recorder.append(next(frames))
        end_s = time.perf_counter() + seconds
        while cost.frames < 4 * BLOCK or time.perf_counter() < end_s:
            block = [next(frames) for _ in range(BLOCK)]
            with cost.counting(BLOCK):
                for frame in block:
                    recorder.append(frame)
    return cost


def stream_cost(size: tuple[int, int], dtype: str, seconds: float) -> Cost:
    """Send frames through a socket on this computer."""
    reuse_freed_memory()
    pixels, cost = np.ones(size, dtype), Cost()
    with Listener(Endpoint.parse("127.0.0.1:0")) as listener, Dialer(listener.nearby) as dialer:

        def exchange(count: int) -> None:
            end_s = time.perf_counter() + 10
            for _ in range(count):
                while not dialer.send([pixels]) and time.perf_counter() < end_s:
                    time.sleep(0.01)
            if not all(listener.receive(10) for _ in range(count)):
                raise UserError("frames do not pass between programs here; allow Python in the firewall")

        exchange(1)
        while cost.wall_s < seconds:
            with cost.counting(8):
                exchange(8)
    return cost


def disk_bytes_per_s(folder: Path, seconds: float, *, limit_bytes: int) -> float:
    """Write incompressible bytes all the way to the disk, and delete them."""
    chunk = np.random.default_rng(0).bytes(DISK_CHUNK_BYTES)
    with tempfile.TemporaryFile(dir=folder) as file:
        start_s = time.perf_counter()
        for _ in range(max(1, min(limit_bytes, DISK_TRIAL_BYTES) // len(chunk))):
            file.write(chunk)
            file.flush()
            os.fsync(file.fileno())
            if time.perf_counter() - start_s >= seconds:
                break
        return file.tell() / (time.perf_counter() - start_s)


def camera_run(source: Source, seconds: float) -> tuple[Cost, int]:
    """Fetch a camera's frames from its first one on, and return their cost and how many were lost."""
    cost, lost, items = Cost(), 0, source.frames()
    end_s = time.perf_counter() + seconds + 5 + 3 / source.info.fps
    if not next(item for item in items if item or time.perf_counter() > end_s):
        return cost, lost
    while cost.wall_s < max(seconds, 3 / source.info.fps):
        with cost.counting(0):
            item = next(items)
        cost.frames += isinstance(item, Frame)
        lost += item.count if isinstance(item, Gap) else 0
    return cost, lost
