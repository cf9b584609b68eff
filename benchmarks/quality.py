"""Denoising against the simulator's truth:  python -m benchmarks.quality [TRIAL ...]"""

import argparse
import time

import numpy as np
from scipy import ndimage

from eigenbeat import IncrementalSVD
from simulators import Simulation
from streamer.svd.movie import Movie

NOISES = ("white", "correlated", "varying", "rows")
EVENTS = ("flash", "one-frame flash", "pixel", "after-transient")
CHANGES = ("light on", "stage move", "focus", "jolt")


def denoised(frames: np.ndarray, fps: float = 100) -> Movie:
    return IncrementalSVD(fps=fps).partial_fit(frames).movie_


def spectrum(movie: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the centred flat movie, and its exact singular values and courses."""
    flat = movie.reshape(len(movie), -1) - movie.mean(axis=0, dtype=float).astype(np.float32).ravel()
    values, courses = np.linalg.eigh((flat @ flat.T).astype(float))
    return flat, np.sqrt(np.maximum(values[::-1], 0)), courses[:, ::-1].astype(np.float32)


def best_batch_error(frames: np.ndarray, clean: np.ndarray) -> float:
    """Return the mean squared error of the exact SVD, cut at the rank that suits the truth best."""
    flat, _, courses = spectrum(frames)
    wanted = (clean - frames.mean(axis=0, dtype=np.float32)).reshape(flat.shape)
    ours, true = courses.T @ flat, courses.T @ wanted
    errors = np.cumsum(np.sum(ours * (ours - 2 * true), axis=1, dtype=float)) + np.sum(wanted**2, dtype=float)
    return float(errors.min() / flat.size)


def upstroke_frames(movie: np.ndarray, beat: slice) -> np.ndarray:
    """Return the 10–90% rise time of each 4×4 square, from its mean over a beat's frames."""
    part = ndimage.uniform_filter(movie[beat], (1, 4, 4))[:, 2::4, 2::4].reshape(beat.stop - beat.start, -1)
    rising = np.maximum.accumulate((part - part[0]) / np.maximum(part.max(axis=0) - part[0], 1e-9))
    return np.array([np.ptp(np.interp([0.1, 0.9], trace, np.arange(len(trace)))) for trace in rising.T])


def scene_figures(
    scene: str, *, size=(256, 256), frames=1200, fps=100.0, photons=60.0, seed=0
) -> dict[str, float]:
    """Return one scene's errors; those at borders and in the first second are RMS over that elsewhere."""
    simulation = Simulation(scene, size=size, fps=fps, photons=photons, seed=seed)
    raw, clean = simulation.movie(frames), simulation.clean_movie(frames)
    movie = denoised(raw, fps)
    ours = movie[:]
    errors = (ours - clean) ** 2
    segment, border = next(movie.segments()), np.zeros(clean.shape[1:], bool)
    for side, edges in ((border, segment.row_edges), (border.T, segment.col_edges)):
        side[np.r_[edges[1:-1] - 1, edges[1:-1]]] = True
    # Each pixel's error over its noise, since a border may cross brighter tissue than the rest.
    by_pixel = errors.mean(axis=0) / np.mean((raw - clean) ** 2, axis=0)
    second = min(round(fps), frames // 2)
    true_values = spectrum(clean)[1]
    strong = min(np.sum(true_values > 3 * movie.noise_edge), len(movie.singular_values))
    figures = {
        "gain_db": 10 * np.log10(np.mean((raw - clean) ** 2) / errors.mean()),
        "ahead_db": 10 * np.log10(best_batch_error(raw, clean) / errors.mean()),
        "border_error": np.sqrt(by_pixel[border].mean() / by_pixel[~border].mean())
        if border.any()
        else np.nan,
        "first_second_error": np.sqrt(errors[:second].mean() / errors[-second:].mean()),
        "value_error": np.abs(movie.singular_values[:strong] / true_values[:strong] - 1).max(initial=0),
    }
    if scene == "wave" and frames > 3 * fps:
        start = round((simulation.beat_times_s(frames / fps)[1] - 0.1) * fps)
        beat, tissue = slice(start, start + round(0.45 * fps)), simulation.mask[2::4, 2::4].ravel()
        figures["upstroke"] = np.median((upstroke_frames(ours, beat) / upstroke_frames(clean, beat))[tissue])
    return figures


def photographed(photons: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rng.poisson(photons) + 1.4 * rng.standard_normal(photons.shape)).astype(np.float32)


def beating(size: tuple[int, int], frames: int, seed: int) -> np.ndarray:
    """Return photons of a paced sheet, about 60 at rest."""
    simulation = Simulation("wave", size=size, seed=seed)
    light = np.maximum(simulation.clean_movie(frames) - simulation.sensor.dark_offset, 0)
    return light * (60 / light.min(axis=0).mean())


def event_kept(event: str, seed: int) -> float:
    """Return the share of an event's height that survives, at a random place and time in a beating sheet."""
    rng = np.random.default_rng(seed)
    light = beating((128, 128), 600, seed)
    rest, added = light.min(axis=0), np.zeros_like(light)
    y, x = rng.choice(np.argwhere(rest[20:108, 20:108] > 40)) + 20
    start, (rows, cols) = rng.integers(10, 550), np.ogrid[:128, :128]
    if event == "pixel":
        added[start : start + 10, y, x] = 8 * np.sqrt(light[:, y, x].mean() + 2)
    elif event == "after-transient":
        shape = np.sin(np.linspace(0, np.pi, 25))[:, None, None] ** 2
        added[start : start + 25] = (
            0.1 * np.ptp(light, axis=0) * shape * (np.maximum(abs(rows - y + 0.5), abs(cols - x + 0.5)) < 20)
        )
    else:
        added[start : start + (8 if event == "flash" else 1)] = (
            0.42 * rest * np.exp(-((((rows - y) / 5) ** 2 + ((cols - x) / 8) ** 2) ** 2))
        )
    where = added > added.max() / 2
    return float((denoised(photographed(light + added, rng))[:] - light)[where].mean() / added[where].mean())


def step_kept(seed: int) -> float:
    """Return the share that survives of a step of 0.1% over the whole field, at 2000 photons."""
    light = np.full((400, 128, 128), 2000.0)
    light[200:] += 2
    trace = denoised(photographed(light, np.random.default_rng(seed))).binned(128).ravel()
    return float(trace[200:].mean() - trace[:200].mean()) / 2


def noise(kind: str, shape: tuple[int, int, int], seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    white = rng.standard_normal(shape, np.float32)
    if kind == "correlated":
        return ndimage.gaussian_filter(white, (0, 0.8, 0.8))
    if kind == "varying":
        return white * rng.random(shape[1:]) * np.linspace(0.1, 2, shape[2])
    return white + 0.3 * rng.standard_normal((*shape[:2], 1)) if kind == "rows" else white


def worst_frame(change: str) -> float:
    """Return the highest squared error of any frame, over the camera's, as the scene changes."""
    wide = beating((160, 80), 300, 0)
    light = wide[:, :, :80].copy()
    if change == "light on":
        light[:113] = 0
    if change == "jolt":
        light[150] = wide[150, :, 5:85]
    for t in range(100, 300):
        if change == "stage move":
            light[t] = wide[t, :, min(t - 100, 70) :][:, :80]
        if change == "focus":
            light[t] = ndimage.gaussian_filter(light[t], min((t - 100) / 20, 4))
    raw = photographed(light, np.random.default_rng(0))
    return float(
        np.max(
            np.mean((denoised(raw)[:] - light) ** 2, axis=(1, 2)) / np.mean((raw - light) ** 2, axis=(1, 2))
        )
    )


def scenes() -> None:
    settings = [
        {},
        {"photons": 5},
        {"photons": 5000},
        {"fps": 1000, "frames": 2000},
        {"fps": 25},
        {"size": (48, 48)},
    ]
    for setting in settings:
        for scene in ("wave", "culture", "moving", "spiral"):
            figures = scene_figures(scene, **{"size": (208, 200), **setting})
            print(
                f"{scene:8} {setting!s:32}",
                *(f"{name} {value:.3f} " for name, value in figures.items()),
                flush=True,
            )


def joins() -> None:
    simulation = Simulation("wave", size=(128, 128), period_s=0.77)
    movie = denoised(simulation.movie(18500))
    starts = np.array([segment.start for segment in movie.segments()][1:])
    near, far = (
        np.add.outer(starts, offsets).ravel() for offsets in (np.arange(-4, 4), np.arange(-4, 4) - 77 * 3)
    )
    errors = [np.mean((movie[frames] - simulation.clean_movie(frames)) ** 2) for frames in (near, far)]
    print(f"RMS error at {len(starts)} joins over that 3 beats earlier: {np.sqrt(errors[0] / errors[1]):.2f}")


def events() -> None:
    for event in EVENTS:
        kept = [event_kept(event, seed) for seed in range(40)]
        print(
            f"{event:16} least, 10th percentile, median, most:",
            np.percentile(kept, [0, 10, 50, 100]).round(2),
            flush=True,
        )
    print("step", np.round([step_kept(seed) for seed in range(5)], 2))
    print({change: round(worst_frame(change), 2) for change in CHANGES})


def noises() -> None:
    for kind in NOISES:
        print(
            kind,
            "rank 0 in",
            sum(denoised(100 + noise(kind, (300, 96, 96), seed)).rank == 0 for seed in range(100)),
            "of 100",
        )


def million() -> None:
    simulation, svd, seconds = Simulation("wave", size=(16, 16), photons=500), IncrementalSVD(), []
    clean, rng = simulation.clean_movie(10_000), np.random.default_rng(0)
    for _ in range(100):
        frames = clean + 30 * rng.standard_normal(clean.shape, np.float32)
        began = time.process_time()
        svd.partial_fit(frames)
        seconds.append(time.process_time() - began)
    flat = svd.components_.reshape(len(svd.components_), -1)
    tile = list(svd.movie_.patches(slice(-1, None)))[-1].images.reshape(-1, 256)
    print(
        "off orthonormal: field",
        *(f"{np.abs(m @ m.T - np.eye(len(m))).max():.1e}" for m in (flat, tile)),
        "last tile as stored",
    )
    print(f"last steps over first: {np.mean(seconds[-9:]) / np.mean(seconds[1:10]):.2f}")
    print(f"last frames' error over the camera's: {np.mean((svd.movie_[-10_000:] - clean) ** 2) / 900:.4f}")


def main() -> None:
    trials = {trial.__name__: trial for trial in (scenes, joins, events, noises, million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", metavar="TRIAL", help=", ".join(trials))
    for name in parser.parse_args().trials or trials:
        trials[name]()


if __name__ == "__main__":
    main()
