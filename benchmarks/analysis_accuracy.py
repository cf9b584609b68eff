"""Checks the analysis methods against the simulator's truth, on recordings read back from disk.

python -m benchmarks.analysis_accuracy [unmixing cells lag completion retina] [--seeds N]
python -m benchmarks.analysis_accuracy real --data FOLDER
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

from acquisition.source import Frame, StreamInfo
from simulators import Simulation
from simulators.light import Layer, Scene
from simulators.retina import retina
from simulators.rhythm import Rhythm, Train, Transient
from simulators.tissue import smooth_field
from streamer.analysis.cells import Cell, find_cells
from streamer.analysis.completion import shared_basis
from streamer.analysis.epochs import epochs
from streamer.analysis.independent import ica
from streamer.analysis.synchronise import synchronise
from streamer.recording import reader
from streamer.recording.recorder import Recorder
from streamer.svd.incremental import IncrementalSVD
from streamer.svd.options import Options

SMOOTHING_PX = 8  # sd of the Gaussian that brings the true stimulus to the coarse averages' resolution


def record(path: Path, simulation: Simulation, frames: int, *, first: int = 0) -> Path:
    """Record `frames` frames from frame `first` with default settings; their times count from zero."""
    (height, width), fps, offset = simulation.shape, simulation.fps, simulation.sensor.dark_offset
    info = StreamInfo(source="sim", height=height, width=width, dtype="uint16", fps=fps, dark_offset=offset)
    with Recorder(path, info, Options()) as recorder:
        for number in range(frames):
            recorder.append(Frame(number, number / fps, simulation.frame(first + number)))
    return path


@contextmanager
def recorded(simulation: Simulation, frames: int, *, first: int = 0) -> Iterator[reader.Recording]:
    with tempfile.TemporaryDirectory() as folder:
        path = record(Path(folder, "run.eigenbeat"), simulation, frames, first=first)
        with reader.open(path) as recording:
            yield recording


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.corrcoef(a.ravel(), b.ravel())[0, 1])


def amari_index(product: np.ndarray) -> float:
    """Return 0 for a scaled permutation and at most 1 (Amari, Cichocki and Yang)."""
    size = abs(product)
    spread = sum(np.sum(size.sum(axis) / size.max(axis) - 1) for axis in (0, 1))
    return float(spread / (2 * len(size) * (len(size) - 1)))


def amari_of(found: np.ndarray, true: np.ndarray) -> float:
    """Express standardised rows `found` in the standardised rows `true`, and score that matrix."""
    found, true = ((r - r.mean(axis=1, keepdims=True)) / r.std(axis=1, keepdims=True) for r in (found, true))
    return amari_index(np.linalg.lstsq(true.T, found.T)[0])


def mixture(seed: int, count: int = 6) -> tuple[Simulation, np.ndarray, list[Train]]:
    """Return sources that overlap in space and in time, with their maps and their signals."""
    rng, shape = np.random.default_rng(seed), (96, 128)
    maps = np.stack([np.maximum(smooth_field(rng, shape, 2.5), 0) ** 2 for _ in range(count)])
    rhythms = [Rhythm(rng.uniform(0.6, 1.4), 0.0, 0.4, 0.2, seed=seed * count + i) for i in range(count)]
    trains = [Train(rhythm, Transient(0.04, 0.06, 0.08)) for rhythm in rhythms]
    layers = [Layer(0.4 * image, [train]) for image, train in zip(maps, trains, strict=True)]
    return Simulation(Scene(np.ones(shape), layers), fps=25, seed=seed), maps, trains


def best_matches(cells: list[Cell], simulation: Simulation, frames: int) -> np.ndarray:
    """For each true out-of-step cell, return the best correlation of a found cell centred in it."""
    labels = simulation.out_of_step
    inside = np.flatnonzero(labels)
    owners = labels.ravel()[inside] == np.arange(1, labels.max() + 1)[:, None]
    truth = np.array([simulation.clean_frame(n).ravel()[inside] for n in range(frames)]) @ owners.T
    best = np.zeros(labels.max())
    for cell in cells:
        if cell.kind == "out of step" and (label := labels[tuple(round(at) for at in cell.centre)]):
            best[label - 1] = max(best[label - 1], correlation(cell.trace, truth[:, label - 1]))
    return best


def explained(predicted: np.ndarray, clean: np.ndarray) -> float:
    """Return the share of the clean movie's variance about each pixel's mean that was predicted."""
    return float(1 - np.sum((predicted - clean) ** 2) / np.sum((clean - clean.mean(axis=0)) ** 2))


def check_unmixing(seeds: int) -> None:
    scores: dict[tuple[str, str], list[float]] = {}
    for seed in range(seeds):
        simulation, maps, trains = mixture(seed)
        courses = np.stack([train(0, 600_000)[::400] for train in trains])
        with recorded(simulation, 1500) as recording:
            for method, domain in product(("jade", "fastica"), ("spatial", "temporal")):
                found = ica(recording, 6, method=method, domain=domain)
                pair = (found.maps, maps) if domain == "spatial" else (found.time_courses.T, courses)
                scores.setdefault((method, domain), []).append(amari_of(*(p.reshape(6, -1) for p in pair)))
    for (method, domain), values in scores.items():
        print(
            f"{method} {domain}: Amari index {np.mean(values):.3f}, worst {max(values):.3f} of {seeds} seeds"
        )


def check_cells(seeds: int) -> None:
    matches: dict[str, list[float]] = {"jade": [], "fastica": []}
    claimed = dict.fromkeys(matches, 0)
    for seed in range(seeds):
        simulation = Simulation("culture", size=(320, 240), fps=50, seed=seed)
        with recorded(simulation, 1000) as recording:
            for method in matches:
                cells = find_cells(recording, method=method)
                matches[method].extend(best_matches(cells, simulation, 1000))
                claimed[method] += sum(cell.kind == "out of step" for cell in cells)
    for method, values in matches.items():
        print(
            f"{method}: {np.sum(np.greater(values, 0.95))} of {len(values)} out-of-step cells found at "
            f"r > 0.95; {claimed[method] - np.count_nonzero(values)} more were called out of step"
        )


def check_lag(seeds: int) -> None:
    for other, fps in (("moving", 100), ("moving", 33), ("brightfield", 33)):
        errors_s = []
        for seed in range(seeds):
            shift = int(np.random.default_rng(seed).integers(20, 200))
            options = {"size": (64, 48), "seed": seed, "interval_cv": 0.05}
            # At 97 fps, a whole number of frames is no whole number of the other recording's.
            with (
                recorded(Simulation("moving", fps=97, **options), 970, first=shift) as first,
                recorded(Simulation(other, fps=fps, photons=200, **options), 10 * fps) as second,
            ):
                errors_s.append(synchronise(first, second).lag_s - shift / 97)
        print(
            f"moving at 97 fps against {other} at {fps} fps: error {1000 * np.mean(errors_s):.2f} ms on "
            f"average, {1000 * max(np.abs(errors_s)):.2f} at worst, {seeds} seeds"
        )


def check_completion(seeds: int) -> None:
    for given, lag_s in (("moving", 0.0), ("moving", None), ("culture", 0.0)):
        truth, reported = [], []
        for seed in range(seeds):
            options = {"size": (128, 96), "fps": 50, "seed": seed, "interval_cv": 0.05, "amplitude_cv": 0.1}
            dye, lamp = Simulation(given, **options), Simulation("brightfield", photons=1000, **options)
            with recorded(dye, 400) as a, recorded(lamp, 400) as b, recorded(dye, 1000, first=1000) as long:
                basis = shared_basis(a, b, lag_s=lag_s)
                predicted = basis.predict(long)[:]
            # A prediction is as late as the lag that it was taught.
            clean = lamp.clean_movie(np.arange(1000, 2000) + basis.lag_s * 50)
            truth.append(explained(predicted, clean))
            reported.append(basis.held_out_explained)
        print(
            f"bright-field from {given}, lag {'found' if lag_s is None else 'known'}: {np.mean(truth):.1%} "
            f"of clean variance, worst {min(truth):.1%} of {seeds} seeds; reported {np.mean(reported):.1%}"
        )


def check_retina(seeds: int, contrasts: list[float]) -> None:
    for contrast in contrasts:
        claims, smoothed, sharp = 0, [], []
        for seed in range(seeds):
            eye = retina(("spot", "bar")[seed % 2], contrast, seed=seed + round(contrast * 1e6))
            with recorded(eye.simulation, eye.frames) as recording:
                result = epochs(recording, eye.onsets_s, pairs=True)
            claims += result.responds
            if contrast and result.responds:
                smoothed.append(
                    correlation(result.response_map, ndimage.gaussian_filter(eye.response, SMOOTHING_PX))
                )
                sharp.append(correlation(result.response_map, eye.response))
        print(f"{contrast:.1%}: a response claimed in {claims} of {seeds} seeds")
        for name, values in (("smoothed", smoothed), ("unsmoothed", sharp)) if smoothed else ():
            passed = np.sum(np.greater(values, 0.7))
            print(f"  r > 0.7 with the {name} truth in {passed}, median {np.median(values):.2f}")


def check_real(data: Path) -> None:
    """Align each real movie's even frames with its odd ones, and predict one half of it from the other."""
    for name, fps in (("heart/voltage_bcl150.tif", 1000), ("microtissue/brightfield.tif", 30)):
        movie = tifffile.imread(data / name)
        left, right = np.array_split(movie, 2, axis=2)
        even, odd = (
            IncrementalSVD(fps=fps / 2).partial_fit(part).movie_ for part in (movie[::2], movie[7::2])
        )
        error = synchronise(even, odd, fps=(fps / 2, fps / 2)).lag_s * fps / 2 + 3.5
        halves = (IncrementalSVD(fps=fps).partial_fit(part).movie_ for part in (left, right))
        basis = shared_basis(*halves, lag_s=0, fps=(fps, fps))
        print(f"{name}: a lag of 3.5 frames is found {error:+.3f} frames off")
        print(f"  the left half predicts {basis.held_out_explained:.1%} of the right, on held-out frames")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=["unmixing", "cells", "lag", "completion", "retina"])
    parser.add_argument("--seeds", type=int, help="default: 100 for retina, 10 for the others")
    parser.add_argument("--contrasts", type=float, nargs="+", default=[0, 0.001, 0.005])
    parser.add_argument("--data", type=Path, help="for the check `real`: holds heart/ and microtissue/")
    options = parser.parse_args()
    if "real" in options.checks and not options.data:
        parser.error("the check `real` needs --data")
    checks = {
        "unmixing": check_unmixing,
        "cells": check_cells,
        "lag": check_lag,
        "completion": check_completion,
    }
    for name in options.checks:
        if name == "retina":
            check_retina(options.seeds or 100, options.contrasts)
        elif name == "real":
            check_real(options.data)
        else:
            checks[name](options.seeds or 10)


if __name__ == "__main__":
    main()
