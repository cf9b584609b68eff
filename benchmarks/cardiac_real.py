"""The cardiac measures of real recordings against their known answers, and against `ap-features`.

python -m benchmarks.cardiac_real DATA

DATA holds heart/ (from jtmff/cosmas), microtissue/ (MicroBundleCompute-Lite) and traces/ (ap_features and
KairoSight). It needs `pip install ap-features`.
"""

import argparse
from itertools import product
from pathlib import Path

import ap_features
import numpy as np
import tifffile

from streamer.cardiac.beats import measure_trace
from streamer.cardiac.settings import Settings
from streamer.cardiac.study import study
from streamer.svd.incremental import IncrementalSVD

MOVIES = {  # frames a second, and what is known
    "heart/voltage_bcl150.tif": (1000, "down; steepest at 115 265 416 565 716 865"),
    "heart/calcium_alternans_bcl85.tif": (1000, "12 upstrokes from 56, every 85; alternans of both signs"),
    "heart/calcium_s1s2_100.tif": (1000, "23 172 323 421 (premature) 861"),
    "microtissue/brightfield.tif": (30, "8 contractions"),
}


def compare_widths(name: str, trace: np.ndarray, times_s: np.ndarray) -> None:
    """Print the median widths of an upward trace's beats, ours and those of `ap-features`."""
    beats = [beat for beat in measure_trace(trace, times_s, polarity="up") if beat.regular]
    cycle_s = np.nanmedian([beat.cycle_length_ms for beat in beats]) / 1000
    spans = [np.abs(times_s - beat.activation_s - 0.3 * cycle_s) < cycle_s / 2 for beat in beats]
    # By default it takes the lowest sample of a beat for the resting level, and we take the upstroke's foot.
    feet = [
        np.sort(trace[span & (times_s < beat.activation_s)])[:5].mean()
        for span, beat in zip(spans, beats, strict=True)
    ]
    for level, (rule, rests) in product(
        (50, 80), (("its lowest sample", [None] * len(beats)), ("the foot", feet))
    ):
        ours = np.array([getattr(beat, f"width{level}_ms") for beat in beats])
        theirs = np.array(
            [
                ap_features.features.apd(level, trace[s], 1000 * times_s[s], v_r=rest)
                for s, rest in zip(spans, rests, strict=True)
            ]
        )
        ours, theirs = ours[theirs > 0], theirs[theirs > 0]  # 0 is its word for a crossing not found
        usual, worst = np.median(ours / theirs - 1), np.abs(ours / theirs - 1).max()
        print(
            f"{name}: width at {level}% {ours.mean():.1f} ms; "
            f"against theirs from {rule} {usual:+.1%}, worst {worst:.1%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    for name, (fps, known) in MOVIES.items():
        frames = tifffile.imread(data / name)
        times_s = np.arange(len(frames)) / fps
        found = study(IncrementalSVD(fps=fps).partial_fit(frames).movie_, times_s, Settings(fps=fps))
        status, alternans = found.status, found.conditions[0].maps.maps["alternans"].values
        print(f"{name}\n  known: {known}")
        print(f"  found: {status.beat_count} beats, polarity {status.polarity}, at frames")
        print(
            "   ", *(f"{fps * beat.activation_s:.1f} {' '.join(beat.flags)}".strip() for beat in status.beats)
        )
        if np.isfinite(alternans).any():
            print("    alternans from {:+.2f} to {:+.2f}".format(*np.nanquantile(alternans, [0.02, 0.98])))
        if not status.contraction:
            compare_widths("    field trace", status.polarity * found.trace, times_s)

    times_ms, trace, _ = np.loadtxt(data / "traces/ipsc_100hz.csv", delimiter=",", skiprows=1).T
    beats = measure_trace(trace, times_ms / 1000)
    hertz = 1000 / np.nanmedian([beat.cycle_length_ms for beat in beats])
    print(f"ipsc_100hz: {len(beats)} beats at {hertz:.3f} Hz; known: 9 at 1.5 Hz")
    compare_widths("ipsc_100hz", trace, times_ms / 1000)
    samples, trace = np.loadtxt(data / "traces/rat_noisy.csv", delimiter=",", skiprows=1).T
    print(
        "rat_noisy: beats at samples", *(f"{beat.activation_s:.0f}" for beat in measure_trace(trace, samples))
    )


if __name__ == "__main__":
    main()
