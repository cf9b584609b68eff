"""Does "enough" keep its promise, and is it said soon enough? Seeded runs on small frames.

python -m benchmarks.cardiac_enough [SETTING ...] [--seeds 20]
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

from simulators import Simulation
from streamer.cardiac.monitor import Monitor
from streamer.cardiac.results import Status
from streamer.cardiac.timeline import cubic_taps
from streamer.svd.engine import Engine
from streamer.svd.movie import Movie
from streamer.svd.options import Options
from streamer.svd.segment import Segment

FPS, SIZE, PRECISION, MIN_BEATS = 100.0, (64, 64), 0.03, 5
SETTINGS: dict[str, tuple[int, str, dict[str, Any]]] = {  # beats to follow, scene, its keywords
    "bright": (8, "wave", {"photons": 1000}),
    "usual": (8, "wave", {"photons": 60}),
    "dim": (20, "wave", {"photons": 10}),
    "culture": (18, "culture", {"photons": 150}),
    "varying": (26, "wave", {"photons": 200, "amplitude_cv": 0.1}),
    "jitter": (16, "wave", {"photons": 30, "amplitude_cv": 0.05, "interval_cv": 0.04}),
    "alternans": (20, "alternans", {"photons": 25}),
    "fast": (30, "wave", {"photons": 30, "period_s": 0.33}),
    "bleaching": (16, "bleaching", {"photons": 20}),
    "voltage": (18, "voltage", {"photons": 2000}),
}
NEVER = {
    "noise": ("quiet", {}),
    "fibrillation": ("fibrillation", {}),
    "stopped": ("stopped", {"event_beat": 2}),
}


def watch(frames: np.ndarray, ends_s: np.ndarray) -> Iterator[Status]:
    """Run live, and yield the status at the first checkpoint after each of `ends_s`."""
    engine, monitor = Engine(frames.shape[1:], FPS, Options(threads=1)), Monitor(fps=FPS, min_seconds=0)

    def show(segment: Segment | None, closed: bool) -> None:
        if segment:
            monitor.update(segment, (segment.start + np.arange(segment.frames)) / FPS, closed)

    coming = iter(frames)
    for end_s in ends_s:
        while engine.frames < end_s * FPS:
            show(engine.append(next(coming)), True)
        show(engine.checkpoint(), False)
        yield monitor.status


def recorded(frames: np.ndarray) -> Movie:
    """Return what a run that stopped after `frames` would have saved."""
    engine = Engine(frames.shape[1:], FPS, Options(threads=1))
    return Movie([segment for segment in [*map(engine.append, frames), engine.finish()] if segment])


def true_error(movie: Movie, places: np.ndarray, expected: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return each tissue pixel's RMS error over amplitude, for beats sampled at frames `places` (n, P)."""
    weights = np.zeros((places.shape[1], len(movie)))
    for index, weight in cubic_taps(places, len(movie)):
        np.add.at(weights, (np.arange(places.shape[1]), index), weight / len(places))
    mean, expected = movie.combine(weights)[:, mask], expected[:, mask]
    return np.sqrt(np.mean((mean - expected) ** 2, axis=0)) / np.ptp(expected, axis=0)


def run(setting: str, seed: int) -> tuple[np.ndarray, float, int | None]:
    """Return the true error after each beat, the estimate over it at the stop, and that beat."""
    count, scene, keywords = SETTINGS[setting]
    sim, period_s = (
        Simulation(scene, size=SIZE, fps=FPS, seed=seed, **keywords),
        keywords.get("period_s", 1.0),
    )
    beats_s, offsets_s = (
        sim.beat_times_s(2 * count * period_s)[:count],
        np.linspace(-0.08, 0.72, 41) * period_s,
    )
    expected = np.array(
        [sim.expected_beat(offsets_s, [n]) for n in range(count if scene == "bleaching" else 2)]
    )
    expected = np.resize(expected, (count, *expected.shape[1:]))
    ends_s, places = beats_s + 0.8 * period_s, (beats_s[:, None] + offsets_s) * FPS
    frames, truth = sim.movie(int(ends_s[-1] * FPS) + 64), np.full(count, np.nan)
    for n in range(MIN_BEATS, count + 1):
        movie = recorded(frames[: int(ends_s[n - 1] * FPS) + 2])
        groups = [slice(0, n, 2), slice(1, n, 2)] if scene == "alternans" else [slice(n)]
        each = [true_error(movie, places[g], expected[g].mean(0), sim.mask) for g in groups]
        truth[n - 1] = np.quantile(np.max(each, axis=0), 0.9)
    for status in watch(frames, ends_s[MIN_BEATS - 1 :]):
        if status.enough_at_beat:
            return truth, status.gauge.error / truth[status.enough_at_beat - 1], status.enough_at_beat
    return truth, status.gauge.error / truth[-1], None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*SETTINGS, *NEVER], metavar="SETTING")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    print("setting       said  failed  n  allowed  median stop  estimate/truth")
    for name in args.names:
        if name in NEVER:
            said = 0
            for seed in seeds:
                sim = Simulation(NEVER[name][0], size=SIZE, fps=FPS, seed=seed, **NEVER[name][1])
                said += any(status.enough_at_beat for status in watch(sim.movie(2100), np.arange(2, 21, 2)))
            print(f"{name:12} {said:5}", flush=True)
            continue
        truths, estimates, stops = zip(*(run(name, seed) for seed in seeds), strict=True)
        failed = sum(truth[stop - 1] > PRECISION for truth, stop in zip(truths, stops, strict=True) if stop)
        holds = np.mean(np.array(truths) <= PRECISION, axis=0) >= 0.95
        n = holds.argmax() + 1 if holds.any() else np.inf
        stop, ratio = np.median([stop or np.inf for stop in stops]), np.nanmedian(estimates)
        said = sum(map(bool, stops))
        print(f"{name:12} {said:5} {failed:7} {n:2} {1.5 * n + 1:8} {stop:12} {ratio:15.2f}", flush=True)


if __name__ == "__main__":
    main()
