"""Kill a live recorder at random moments, and check what it leaves.

python -m benchmarks.kills [--kills 200] [--size 128x96] [--longest 1.5] [--paced]

Frames are fed as fast as they are taken, so that much of the time goes on commits, unless --paced.
"""

import argparse
import ctypes
import itertools
import multiprocessing
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acquisition.source import Frame, StreamInfo
from streamer.recording import reader
from streamer.recording.container import journal_path

FPS = 100.0
NOISE = 5.0
SPAWN = multiprocessing.get_context("spawn")


def level(numbers: np.ndarray) -> np.ndarray:
    """Return the brightness of frames: so unlike their neighbours' that a frame out of place shows."""
    return 1000.0 + 20 * (numbers * 37 % 101)


def record(
    path: Path, shape: tuple[int, int], paced: bool, fed: ctypes.c_longlong, saved: ctypes.c_longlong
) -> None:
    from streamer.recording.recorder import Recorder
    from streamer.svd.options import Options

    pixels = shape[0] * shape[1]
    random = np.random.default_rng(0)
    noise = (NOISE * random.standard_normal(max(8 * pixels, 1 << 21)) + 0.5).astype(np.float32)
    info = StreamInfo(source="kills", height=shape[0], width=shape[1], dtype="uint16", fps=FPS)
    recorder = Recorder(path, info, Options(threads=1), live=True)
    began = 0.0
    for number in itertools.count():
        image = noise[random.integers(len(noise) - pixels) :][:pixels].reshape(shape) + level(
            np.array(number)
        )
        recorder.append(Frame(number, number / FPS, image.astype(np.uint16)))
        fed.value, saved.value = number + 1, recorder.frames_saved
        if paced and recorder.frames_saved:  # from the first checkpoint, by which all code is compiled
            began = began or time.monotonic() - number / FPS
            time.sleep(max(began + number / FPS - time.monotonic(), 0))


@dataclass(frozen=True)
class Outcome:
    lost_s: float
    in_commit: bool
    lost_without_journal_s: float


def intact_frames(path: Path) -> int:
    """Return how many frames a killed recording holds, having checked every one."""
    with reader.open(path) as recording:
        numbers = np.arange(len(recording))
        assert not recording.complete and not recording.damaged
        assert np.array_equal(recording.numbers, numbers) and np.array_equal(recording.times, numbers / FPS)
        assert np.all(np.abs(recording.binned(16) - level(numbers)[:, None, None]) < NOISE)
        return len(recording)


def kill_once(folder: Path, after_s: float, *, shape: tuple[int, int], paced: bool = False) -> Outcome:
    """Kill a recorder `after_s` from its first checkpoint."""
    path, fed, saved = folder / "run.eigenbeat", SPAWN.RawValue("q"), SPAWN.RawValue("q")
    child = SPAWN.Process(target=record, args=(path, shape, paced, fed, saved))
    child.start()
    try:
        while not saved.value and child.is_alive():
            time.sleep(0.005)
        time.sleep(after_s)
        assert child.is_alive()
    finally:
        child.kill()
        child.join()
    in_commit = journal_path(path).exists()
    alone = shutil.copyfile(path, folder / "copied without its journal.eigenbeat")
    frames = intact_frames(path)
    assert saved.value <= frames <= fed.value + 1
    return Outcome((fed.value - frames) / FPS, in_commit, (fed.value - intact_frames(alone)) / FPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--size", default="128x96")
    parser.add_argument("--longest", type=float, default=1.5, help="seconds until a kill")
    parser.add_argument("--paced", action="store_true", help="feed frames at 100 fps, to time the loss")
    arguments = parser.parse_args()
    width, height = map(int, arguments.size.split("x"))
    outcomes = []
    for after_s in np.random.default_rng(0).uniform(0, arguments.longest, arguments.kills):
        with tempfile.TemporaryDirectory() as folder:
            outcomes.append(kill_once(Path(folder), after_s, shape=(height, width), paced=arguments.paced))
    print(f"{len(outcomes)} kills, {sum(each.in_commit for each in outcomes)} of them within a commit:")
    print("each opened, also without its journal, said that it was incomplete, and held no wrong frame")
    if arguments.paced:
        lost_s = [each.lost_s for each in outcomes]
        print(f"lost: median {np.median(lost_s):.2f} s, most {max(lost_s):.2f} s")
        print(f"without the journal: most {max(each.lost_without_journal_s for each in outcomes):.2f} s")


if __name__ == "__main__":
    main()
