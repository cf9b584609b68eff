"""The engine beside other incremental SVDs, on the same frames and threads.

python -m benchmarks [CASE ...] [--methods NAME ...] [--patience 15]

The published peers need `pip install ".[peers]"`. Each method has a process to itself, and only its own
work is timed. Ours includes filtering and rounding the factors; the peers keep rank 32 and no coefficients.
"""

import argparse
import importlib.util
import multiprocessing
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from simulators import Simulation

RANK, BLOCK = 32, 64
CASES = {  # scene, size, frames: one whole segment of ours
    "small": ("culture", (320, 240), 1280),
    "culture": ("culture", (960, 540), 3008),
    "wave": ("wave", (960, 540), 3008),
    "spiral": ("spiral", (960, 540), 3008),
    "moving": ("moving", (960, 540), 3008),
    "sensor": ("culture", (2560, 2160), 1280),
}


@dataclass
class Method:
    """`update` takes a block (n, H, W). `basis` gives the mean (P,) and orthonormal images (k, P)."""

    update: Callable[[np.ndarray], object]
    basis: Callable[[], tuple[np.ndarray, np.ndarray]]

    def finish(self) -> None:
        pass

    def error(self, numbers: list[int], block: np.ndarray, clean: np.ndarray) -> float:
        """Return the squared error of some frames, at the rank that suits the truth best."""
        mean, images = self.basis()
        wanted = flat(clean) - mean
        ours, true = (flat(block) - mean) @ images.T, wanted @ images.T
        changes = np.cumsum(np.sum(ours * (ours - 2 * true), axis=0, dtype=float))
        return float(np.sum(wanted**2, dtype=float) + changes.min())


class Ours:
    def __init__(self, threads: int) -> None:
        from eigenbeat import IncrementalSVD
        from streamer.svd.engine import warm_up

        warm_up()
        self._svd = IncrementalSVD(threads=threads)
        self.update = self._svd.partial_fit

    def finish(self) -> None:
        self._movie = self._svd.movie_

    def error(self, numbers: list[int], block: np.ndarray, clean: np.ndarray) -> float:
        return float(np.sum((self._movie[numbers] - clean) ** 2, dtype=float))


def flat(frames: np.ndarray) -> np.ndarray:
    return frames.reshape(len(frames), -1).astype(np.float32)


class Baseline:
    """The whole-frame update through the Gram matrix, in plain NumPy, with no array allocated twice."""

    def __init__(self) -> None:
        self.count = 0

    def update(self, block: np.ndarray) -> None:
        if not self.count:
            self.rows, self.spare = np.zeros((2, RANK + BLOCK, block[0].size), np.float32)
            self.mean = np.zeros(block[0].size, np.float32)
        new = self.rows[RANK:]
        new[:] = block.reshape(new.shape)
        shift = np.full(BLOCK, 1 / BLOCK, np.float32) @ new - self.mean
        new -= self.mean + np.float32(1 - np.sqrt(self.count / (self.count + BLOCK))) * shift
        self.count += BLOCK
        self.mean += shift * np.float32(BLOCK / self.count)
        vectors = np.linalg.eigh(self.rows @ self.rows.T)[1][:, ::-1]
        np.matmul(np.ascontiguousarray(vectors[:, :RANK].T), self.rows, out=self.spare[:RANK])
        self.rows, self.spare = self.spare, self.rows

    def basis(self) -> tuple[np.ndarray, np.ndarray]:
        return self.mean, self.rows[:RANK] / np.linalg.norm(self.rows[:RANK], axis=1, keepdims=True)


def baseline(threads: int) -> Method:
    model = Baseline()
    return Method(model.update, model.basis)


def scikit_learn(threads: int) -> Method:
    from sklearn.decomposition import IncrementalPCA

    model = IncrementalPCA(RANK, copy=False)
    return Method(lambda block: model.partial_fit(flat(block)), lambda: (model.mean_, model.components_))


def torch_pca(threads: int) -> Method:
    import torch
    from torch_incremental_pca import IncrementalPCA

    torch.set_num_threads(threads)
    model = IncrementalPCA(RANK, copy=False, gram=True)
    return Method(
        lambda block: model.partial_fit(torch.from_numpy(flat(block))),
        lambda: (model.mean_.numpy().ravel(), model.components_.numpy()),
    )


def prosvd(threads: int) -> Method:
    from proSVD import proSVD

    model = proSVD(RANK, w_len=BLOCK, track_prev=False)

    def update(block: np.ndarray) -> None:
        if hasattr(model, "Q"):
            model.updateSVD(flat(block).T)
        else:
            model.initialize(flat(block).T)
            model.B = model.B[:, :RANK]  # it must be square from the first update on

    # It does not centre, so the mean is its first component.
    return Method(update, lambda: (np.float32(0), (model.Q @ np.linalg.svd(model.B)[0]).T))


METHODS = {  # the module that it needs, and how it is made
    "eigenbeat": ("numba", Ours),
    "numpy": ("numpy", baseline),
    "torch": ("torch_incremental_pca", torch_pca),
    "prosvd": ("proSVD", prosvd),
    "sklearn": ("sklearn", scikit_learn),
}


class PeakMemory(threading.Thread):
    """Follows how far this process grows beyond its present size."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self._before, self.bytes = psutil.Process().memory_info().rss, 0
        self.start()

    def run(self) -> None:
        process = psutil.Process()
        while True:
            self.bytes = max(self.bytes, process.memory_info().rss - self._before)
            time.sleep(0.05)


def measure(case: str, name: str, threads: int, patience_s: float) -> tuple[int, float, float, float]:
    """Return the frames taken before patience ran out, Mpx/s, peak MB, and the last beat's gain in dB."""
    scene, size, frames = CASES[case]
    simulation = Simulation(scene, size=size, seed=11)
    method, block = METHODS[name][1](threads), simulation.movie(BLOCK)
    memory, seconds, done = PeakMemory(), 0.0, 0
    untimed = (
        0 if name == "eigenbeat" else 2 * BLOCK
    )  # a peer that is stopped early must not pay for its start
    with threadpool_limits(threads):
        while done < frames and (seconds < patience_s or name == "eigenbeat"):
            for index in range(BLOCK):
                block[index] = simulation.frame(done + index)
            done += BLOCK
            began = time.perf_counter()
            method.update(block)
            if done == frames:
                method.finish()
            seconds += (time.perf_counter() - began) * (done > untimed)
    peak_mb, numbers = memory.bytes / 1e6, list(range(done - 100, done, 5))
    last, clean = simulation.movie(numbers), simulation.clean_movie(numbers)
    gain_db = 10 * np.log10(np.sum((last - clean) ** 2, dtype=float) / method.error(numbers, last, clean))
    return done, (done - untimed) * block[0].size / seconds / 1e6, peak_mb, gain_db


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; default: all")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--patience", type=float, default=15, help="seconds after which a peer is stopped")
    arguments = parser.parse_args()
    print(f"{'case':8} {'method':10} {'threads':>7} {'frames':>7} {'Mpx/s':>7} {'MB':>6} {'gain dB':>8}")
    for case in arguments.cases or CASES:
        for name in arguments.methods:
            if not importlib.util.find_spec(METHODS[name][0]):
                print(f"{case:8} {name:10} is not installed")
                continue
            for threads in arguments.threads:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as alone:
                    done, speed, peak_mb, gain_db = alone.submit(
                        measure, case, name, threads, arguments.patience
                    ).result()
                figures = f"{threads:7} {done:7} {speed:7.1f} {peak_mb:6.0f} {gain_db:8.1f}"
                print(f"{case:8} {name:10} {figures}", flush=True)


if __name__ == "__main__":
    main()
