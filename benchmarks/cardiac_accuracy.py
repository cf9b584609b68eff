"""The cardiac measures of noisy, denoised movies against the same measures of the clean frames.

python -m benchmarks.cardiac_accuracy [SCENE ...] [--seeds 5]
"""

import argparse

import numpy as np

from simulators import Simulation
from streamer.cardiac.beats import measure_trace
from streamer.cardiac.settings import Settings
from streamer.cardiac.study import study, typical
from streamer.svd.incremental import IncrementalSVD

FPS, PHOTONS, FRAMES, SIZE = 100.0, 60, 1220, (160, 120)
COLUMNS = ("miscounted", "events", "field ms", "CaTD80 %", "tau %", "map ms", "velocity %", "alternans pts")


def errors(scene: str, seed: int) -> list[float]:
    """Return the error for each of `COLUMNS`. The scenes have no abnormal events."""
    sim = Simulation(scene, size=SIZE, fps=FPS, seed=seed, photons=PHOTONS, interval_cv=0.03, bleach_s=120)
    times_s, clean = np.arange(FRAMES) / FPS, sim.clean_movie(FRAMES)
    found = study(IncrementalSVD(fps=FPS).partial_fit(sim.movie(FRAMES)).movie_, times_s, Settings(fps=FPS))
    (condition,) = found.conditions
    ours, truth = condition.measures, measure_trace(clean.mean((1, 2), dtype=float), times_s)
    lags_s = np.subtract.outer([b.activation_s for b in truth], [b.activation_s for b in condition.beats])
    pixels = clean[:, sim.mask][:, :: sim.mask.sum() // 150].T
    local = [
        measure_trace(pixel, times_s, polarity="down" if scene == "voltage" else "up") for pixel in pixels
    ]
    same = {
        name: np.nanmedian([typical(beats, name) for beats in local])
        for name in ("catd80_ms", "tau_ms", "alternans")
    }
    return [
        len(condition.beats) - len(truth),
        len(found.status.events),
        1000 * np.abs(lags_s).min(1).max(),
        *(100 * (ours[name] / same[name] - 1) for name in ("catd80_ms", "tau_ms")),
        np.nanstd(condition.maps.maps["activation_ms"].values - sim.activation_ms),
        100 * (ours["cv_px_s"] / np.nanmedian(sim.velocity_px_s) - 1),
        100 * (ours["alternans"] - same["alternans"]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "scenes", nargs="*", default=["wave", "culture", "alternans", "discordant", "moving", "voltage"]
    )
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    print(f"{'worst of seeds':14}", *(f"{name:>13}" for name in COLUMNS))
    for scene in args.scenes:
        worst = np.abs([errors(scene, seed) for seed in range(args.seeds)]).max(0)
        print(f"{scene:14}", *(f"{value:13.1f}" for value in worst), flush=True)


if __name__ == "__main__":
    main()
