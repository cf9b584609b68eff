"""Writes the results of the analysis commands: images for Fiji, tables for a spreadsheet, one overview."""

import csv
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from matplotlib.figure import Figure

from streamer.analysis.cells import Cell
from streamer.analysis.epochs import Epochs
from streamer.analysis.independent import Sources
from streamer.recording.reader import Recording
from streamer.recording.writer import explained

_MOST_ROWS = 8  # of an overview; the tables hold everything
_COLOURS = {"out of step": "#D55E00", "cell": "#56B4E9", "region": "#009E73"}


@contextmanager
def new_folder(out: Path, summary: Mapping[str, Any]) -> Iterator[Path]:
    """Yield a folder to fill, which appears as `out`, with `summary.json`, only once it is whole."""
    with explained(out):
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".part", "analysis-", out.parent) as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            (draft / "summary.json").write_text(json.dumps(summary, indent=2), "utf-8")
            yield draft
            if out.is_dir():  # an empty one, which may be open in a file browser
                for path in draft.iterdir():
                    path.rename(out / path.name)
            else:
                draft.rename(out)


def write_sources(folder: Path, sources: Sources, recording: Recording) -> None:
    names = [f"component_{number + 1}" for number in range(len(sources.maps))]
    spectra = sources.spectra
    _write_images(folder / "maps.tif", sources.maps)
    _write_columns(folder / "time_courses.csv", "time_s", recording.times, names, sources.time_courses)
    _write_columns(folder / "spectra.csv", "frequency_hz", spectra.frequencies_hz, names, spectra.power)
    figure, rows = _grid(len(names), [1, 2, 1])
    for index, (image, course, spectrum) in enumerate(rows):
        _show(image, sources.maps[index], f"Component {index + 1}")
        course.plot(recording.times, sources.time_courses[:, index], linewidth=0.7)
        course.set(xlabel="Time (s)", ylabel="Counts")
        spectrum.loglog(spectra.frequencies_hz[1:], spectra.power[1:, index] + 1e-12, linewidth=0.7)
        spectrum.set(xlabel="Frequency (Hz)", ylabel="Counts²/Hz")
    figure.savefig(folder / "overview.png")


def write_cells(folder: Path, cells: Sequence[Cell], recording: Recording) -> None:
    labels = np.zeros((2, *recording.info.shape), np.float32)
    for number, cell in reversed(list(enumerate(cells, 1))):
        labels[int(cell.kind == "region"), *cell.box][cell.inside] = number
    _write_images(folder / "cells.tif", labels[0])
    _write_images(folder / "regions.tif", labels[1])
    names = [f"{cell.kind.replace(' ', '_')}_{number}" for number, cell in enumerate(cells, 1)]
    traces = np.reshape([cell.trace for cell in cells], (len(cells), len(recording))).T
    _write_columns(folder / "traces.csv", "time_s", recording.times, names, traces)

    figure = Figure((13, 5.5), layout="constrained")
    picture, plot = figure.subplots(1, 2)
    picture.imshow(recording.mean, cmap="gray", vmax=np.percentile(recording.mean, 99.5))
    picture.set_title("Orange: out of step. Blue: other cells. Green: regions", fontsize=10)
    for number, cell in enumerate(cells, 1):
        rows, cols = (np.arange(span.start - 1, span.stop + 1) for span in cell.box)
        colour = _COLOURS[cell.kind]
        picture.contour(cols, rows, np.pad(cell.inside, 1), [0.5], colors=colour, linewidths=1)
        if number <= 2 * _MOST_ROWS:
            picture.annotate(str(number), cell.centre[::-1], color="white", ha="center", va="center", size=7)
            scaled = 0.9 * (cell.trace - cell.trace.min()) / (np.ptp(cell.trace) or 1)
            plot.plot(recording.times, number - scaled, color=colour, linewidth=0.7)
    picture.set(xlim=(-0.5, recording.shape[2] - 0.5), ylim=(recording.shape[1] - 0.5, -0.5))
    plot.set(xlabel="Time (s)", ylabel="Number", yticks=np.arange(min(len(cells), 2 * _MOST_ROWS)) + 1)
    plot.invert_yaxis()
    figure.savefig(folder / "overview.png")


def write_epochs(folder: Path, result: Epochs, recording: Recording, *, denoised: bool) -> None:
    offsets_s, components = result.trials.offsets_s, result.components
    _write_images(folder / "trial_average.tif", result.average)
    _write_images(folder / "components.tif", np.stack([component.image for component in components]))
    if denoised:
        _write_images(folder / "denoised_average.tif", result.trials.denoised_average(recording))
    names = [f"component_{number + 1}" for number in range(len(components))]
    shown = [
        (
            component.image,
            component.average,
            f"Component {number}: p = {component.p_value:.2g}"
            + (f", a sinusoid of {component.peak_hz:.2g} Hz" if component.sinusoidal else ""),
        )
        for number, component in enumerate(components, 1)
    ]
    if result.responds:
        _write_images(folder / "response_map.tif", result.response_map)
        names.insert(0, "response")
        shown.insert(0, (result.response_map, result.response, "Response"))
    courses = np.column_stack([course for _, course, _ in shown])
    _write_columns(folder / "trial_averages.csv", "from_onset_s", offsets_s, names, courses)
    figure, rows = _grid(len(shown), [1, 2])
    for (picture, plot), (image, course, title) in zip(rows, shown, strict=False):
        _show(picture, image, title)
        plot.plot(offsets_s, 100 * course, marker=".")
        plot.axvline(0, color="grey", linewidth=0.7)
        plot.set(xlabel="From the onset (s)", ylabel="Change (%)")
    figure.savefig(folder / "overview.png")


def _write_images(path: Path, images: np.ndarray) -> None:
    tifffile.imwrite(path, images.astype(np.float32), imagej=True, metadata={"axes": "ZYX"[-images.ndim :]})


def _write_columns(path: Path, key: str, keys: np.ndarray, names: Iterable[str], values: np.ndarray) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerow([key, *names])
        formats = ["%.6f", *["%.7g"] * values.shape[1]]
        np.savetxt(file, np.column_stack([keys, values]), formats, ",", "\r\n")


def _grid(count: int, widths: Sequence[int]) -> tuple[Figure, Any]:
    rows = min(count, _MOST_ROWS)
    figure = Figure((3 * sum(widths), 2 * rows), layout="tight")
    return figure, figure.subplots(rows, len(widths), squeeze=False, width_ratios=widths)


def _show(axes: Any, image: np.ndarray, title: str) -> None:
    limit = abs(image).max() or 1
    axes.imshow(image, cmap="RdBu_r", vmin=-limit, vmax=limit)
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, fontsize=9)
