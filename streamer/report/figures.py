"""The report's pictures, as PNG bytes. They draw and measure nothing."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from streamer.cardiac.results import Beat, Map, Maps
from streamer.cardiac.study import Condition, Study
from streamer.cardiac.velocity import blurred

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#8a929b"
_SERIES = (BLUE, ORANGE, GREEN, RED, "#cc79a7", "#56b4e9")
_COLOURS = {
    "sequential": colormaps["viridis"],
    "diverging": colormaps["RdBu_r"],
    "cyclic": colormaps["twilight"],
    "flag": ListedColormap(["#cfe3f0", RED]),
}
_DPI = 130
_MOST_POINTS = 6000


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=_DPI, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def _plot(figure: Figure, box: tuple[float, float, float, float], x: str, y: str) -> Axes:
    axes = figure.add_axes(box, xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _line(axes: Axes, times_s: np.ndarray, values: np.ndarray, colour: str = "#222") -> None:
    """Draw a trace with its gaps open. A long one is drawn by its extremes, which keeps every beat."""
    steps = np.diff(times_s)
    gaps = np.flatnonzero(steps > 3.5 * np.median(steps)) + 1 if len(steps) else np.zeros(0, int)
    starts = np.union1d(np.arange(0, len(values), 1 + len(values) // _MOST_POINTS), gaps)
    ends = np.stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)], axis=1)
    breaks = 2 * np.searchsorted(starts, gaps)
    x, y = (np.insert(a.astype(float), breaks, np.nan) for a in (times_s[starts].repeat(2), ends.ravel()))
    axes.plot(x, y, color=colour, linewidth=0.9)
    axes.margins(x=0.005)


def trace(times_s: np.ndarray, study: Study) -> bytes:
    """Draw the beat trace with beats, events and conditions, and under it each beat's durations."""
    figure, status = Figure((11, 4.6 if study.status.beats else 2.8)), study.status
    box = (0.075, 0.47, 0.915, 0.45) if status.beats else (0.075, 0.18, 0.915, 0.74)
    axes = _plot(figure, box, "" if status.beats else "Time (s)", "Beat trace (counts)")
    _line(axes, times_s, study.trace)
    top = axes.get_xaxis_transform()
    groups = [
        ("in the mean beat", [beat.activation_s for beat in status.beats if beat.regular], "v", BLUE),
        ("other beat", [beat.activation_s for beat in status.beats if not beat.regular], "v", ORANGE),
        ("abnormal event", [event.time_s for event in status.events], "X", RED),
        ("enough", [b.activation_s for b in status.beats if b.number == status.enough_at_beat], "*", GREEN),
    ]
    axes.margins(y=0.2)
    for row, (label, at, marker, colour) in enumerate(groups):
        if at:
            height = [0.97 if row < 2 else 0.11] * len(at)
            axes.plot(
                at,
                height,
                marker,
                color=colour,
                label=label,
                transform=top,
                markersize=5 + 2 * (row > 1) * (row - 1),
            )
    for condition in study.conditions[len(study.conditions) < 2 :]:
        axes.axvline(condition.start_s, color=GREY, linestyle="--", linewidth=1)
        axes.text(
            condition.start_s, 0.02, f" {label_for(condition)}", transform=top, parse_math=False, color="#555"
        )
    if status.beats:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.99), ncols=4, frameon=False, handletextpad=0)
        _durations(
            _plot(figure, (0.075, 0.11, 0.915, 0.27), "Time (s)", "Each beat (ms)"), status.beats, axes
        )
    return _png(figure)


def _durations(axes: Axes, beats: Sequence[Beat], above: Axes) -> None:
    times_s = [beat.activation_s for beat in beats]
    for name, label, colour in (
        ("cycle_length_ms", "cycle", GREY),
        ("catd80_ms", "CaTD80", BLUE),
        ("catd50_ms", "CaTD50", GREEN),
    ):
        axes.plot(
            times_s, [getattr(beat, name) for beat in beats], ".-", color=colour, label=label, linewidth=0.6
        )
    axes.set(xlim=above.get_xlim(), ylim=(0, 1.35 * max(axes.get_ylim()[1], 1)))
    axes.legend(loc="upper right", ncols=3, frameon=False, borderaxespad=0)


def label_for(condition: Condition) -> str:
    return " ".join(condition.name.split())[:30]


def mean_beats(conditions: Sequence[Condition]) -> bytes:
    """Draw each condition's mean beat; under alternans, the odd and the even."""
    figure = Figure((5.4, 3.6))
    axes = _plot(figure, (0.14, 0.14, 0.84, 0.83), "Time from activation (ms)", "Change from rest (counts)")
    lines, labels = [], []
    for index, condition in enumerate(conditions):
        if (beat := condition.transient) is None:
            continue
        apart = len(beat.halves) == 2 and condition.measures["alternans"] > 0.05
        curves = {"odd beats": beat.halves[0], "even beats": beat.halves[-1]}
        for style, (name, curve) in zip(
            ("-", "--"),
            (curves if apart else {f"n = {beat.beats}": beat.halves.mean(0)}).items(),
            strict=False,
        ):
            lines += axes.plot(beat.offsets_ms, curve, style, color=_SERIES[index % len(_SERIES)])
            labels.append(f"{label_for(condition)}, {name}")
    for text in axes.legend(lines[:10], labels[:10], frameon=False, loc="upper right").get_texts():
        text.set_parse_math(False)
    return _png(figure)


def spectrum(singular_values: np.ndarray, noise_edge: float) -> bytes:
    figure = Figure((5.4, 3.6))
    axes = _plot(figure, (0.14, 0.14, 0.84, 0.83), "Component", "Singular value (counts)")
    numbers, above = np.arange(1, len(singular_values) + 1), singular_values > noise_edge
    for chosen, colour in ((above, BLUE), (~above, GREY)):
        axes.plot(numbers[chosen], singular_values[chosen], "o", color=colour, markersize=4)
    axes.axhline(noise_edge, color=RED, linewidth=1, label="noise edge of the raw frames")
    axes.set_yscale("log" if singular_values.min() > 0 else "linear")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return _png(figure)


def components(images: np.ndarray, courses: np.ndarray, times_s: np.ndarray) -> bytes:
    """Draw (k, H, W) eigenimages beside their (T, k) time courses."""
    figure, row = Figure((11, 1.15 * len(images) + 0.5)), 1.15 / (1.15 * len(images) + 0.5)
    for index, image in enumerate(images):
        bottom, small = 1 - (index + 1) * row, image[:: 1 + len(image) // 300, :: 1 + len(image) // 300]
        picture, limit = (
            figure.add_axes((0.03, bottom + 0.04 * row, 0.16, 0.92 * row)),
            np.quantile(np.abs(small), 0.99),
        )
        picture.imshow(small, cmap="RdBu_r", vmin=-limit, vmax=limit)
        picture.set(xticks=[], yticks=[], ylabel=str(index + 1))
        last = index == len(images) - 1
        axes = _plot(figure, (0.22, bottom + 0.04 * row, 0.77, 0.88 * row), "Time (s)" if last else "", "")
        _line(axes, times_s, courses[:, index])
        axes.set(yticks=[], **({} if last else {"xticks": []}))
    return _png(figure)


def limits(same: Sequence[Map]) -> tuple[float, float]:
    """Return one colour scale for a map in every condition, which a few wild pixels do not stretch."""
    if same[0].style in ("flag", "cyclic"):
        return (0, 1) if same[0].style == "flag" else (-np.pi, np.pi)
    known = np.concatenate([shown.values[np.isfinite(shown.values)] for shown in same])
    low, high = np.quantile(known, [0.01, 0.98]) if len(known) else (0, 1)
    if same[0].style == "diverging":
        return -max(-low, high, 0.1), max(-low, high, 0.1)
    # A scale narrower than this would paint noise as structure.
    room = max(0.05 * abs(low + high) - (high - low), 1e-6) / 2
    return float(low - room), float(high + room)


def one_map(key: str, maps: Maps, scale: tuple[float, float], pixel_size_um: float | None) -> bytes:
    """Draw a map with its colour bar, and its isochrones, arrows or singularities."""
    shown = maps.maps[key]
    height, width = shown.values.shape
    figure = Figure((3.7, float(np.clip(2.85 * height / width, 1.3, 3.2)) + 0.2))
    axes = figure.add_axes((0.01, 0.04, 0.77, 0.92), xticks=[], yticks=[], facecolor="#e9ebee")
    colours = colormaps["plasma"] if key == "activation_ms" else _COLOURS[shown.style]
    image = axes.imshow(
        shown.values,
        cmap=colours,
        vmin=scale[0],
        vmax=scale[1],
        interpolation="nearest",
        interpolation_stage="data",
    )
    bar = figure.colorbar(image, cax=figure.add_axes((0.8, 0.06, 0.035, 0.88)))
    bar.ax.tick_params(labelsize=9)
    if shown.style == "flag":
        bar.set_ticks([0.25, 0.75], labels=["no", "yes"])
    else:
        bar.set_label(shown.unit, fontsize=9, labelpad=2)
        bar.formatter.set_useOffset(False)  # type: ignore[attr-defined]
    if key == "activation_ms" and min(height, width) > 3:
        levels = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(*scale)
        axes.contour(blurred(shown.values, max(height, width) / 120), levels, colors="white", linewidths=0.7)
        bar.set_ticks([level for level in levels if scale[0] <= level <= scale[1]])
    elif key.startswith("cv_") and maps.velocity is not None:
        step = max(2, max(height, width) // 14)
        y, x = np.mgrid[step // 2 : height : step, step // 2 : width : step]
        u, v = 0.7 * step * maps.velocity[:, y, x] / shown.values[y, x]
        axes.quiver(
            x, y, u, v, color="white", angles="xy", scale_units="xy", scale=1, pivot="mid", width=0.006
        )
    elif shown.style == "cyclic":
        for x0, y0, sense in maps.singularities:
            marker = "P" if sense > 0 else "o"
            axes.plot(
                x0 / maps.bin - 0.5, y0 / maps.bin - 0.5, marker, color="yellow", markeredgecolor="black"
            )
    if key == "activation_ms":
        _scale_bar(axes, width, maps.bin * (pixel_size_um or 1), "µm" if pixel_size_um else "pixels")
    return _png(figure)


def _scale_bar(axes: Axes, width: int, pixel: float, unit: str) -> None:
    length = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, width * pixel)[1]
    label = f"{length / 1000:g} mm" if unit == "µm" and length >= 1000 else f"{length:g} {unit}"
    bar = AnchoredSizeBar(
        axes.transData, length / pixel, label, "lower left", fontproperties={"size": 8}, sep=3
    )
    bar.patch.set(alpha=0.8, linewidth=0)
    axes.add_artist(bar)
