"""The whole-field SVD as HDF5, MATLAB and NumPy files, and traces as CSV."""

import csv
import dataclasses
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from acquisition.errors import UserError
from streamer.recording.reader import Recording

ARRAYS = ("U", "S", "V", "mean", "noise", "trace", "times", "numbers")
FOLDER_FILES = (*(f"{name}.npy" for name in ARRAYS), "about.json", "traces.csv")


class Region(NamedTuple):
    """A rectangle in pixels, from the top left corner, as Fiji shows it."""

    x: int
    y: int
    width: int
    height: int


def _arrays(recording: Recording) -> dict[str, np.ndarray]:
    """Return the factors: frame t is about mean + sum(V[t, i] * S[i] * U[i]), with U of shape (k, H, W)."""
    values = recording.singular_values
    factors = recording.components, values, recording.coefficients / np.where(values > 0, values, 1)
    rest = recording.mean, recording.noise, recording.trace, recording.times, recording.numbers
    return dict(zip(ARRAYS, (*factors, *rest), strict=True))


def _about(recording: Recording) -> dict[str, Any]:
    return {
        "recording": recording.path.name,
        "camera": recording.info.model_dump(mode="json"),
        "rank": int(recording.rank),
        "noise_edge": float(recording.noise_edge),
        "gaps": [dataclasses.asdict(gap) for gap in recording.gaps],
        "markers": [marker._asdict() for marker in recording.markers],
        "notes": recording.notes,
        "warnings": recording.warnings,
    }


def _scalars(recording: Recording) -> dict[str, Any]:
    size_um = recording.info.pixel_size_um or np.nan
    return {"fps": recording.fps, "pixel_size_um": size_um, "about": json.dumps(_about(recording))}


def write_hdf5(recording: Recording, path: Path) -> None:
    import h5py

    with h5py.File(path, "x") as file:
        file.update(_arrays(recording))
        file.attrs.update(_scalars(recording))


def write_mat(recording: Recording, path: Path) -> None:
    from scipy.io import savemat

    arrays = _arrays(recording)
    if arrays["U"].nbytes >= 2**31:
        raise UserError("U is over the 2 GB that a .mat file holds; export to .h5, which MATLAB also reads")
    arrays["U"] = arrays["U"].transpose(1, 2, 0)  # U(:, :, i) is an image, as MATLAB likes it
    savemat(path, arrays | _scalars(recording), oned_as="column")


def write_folder(recording: Recording, path: Path, regions: Sequence[Region]) -> None:
    path.mkdir()
    write_csv(recording, path / "traces.csv", regions)
    for name, array in _arrays(recording).items():
        np.save(path / f"{name}.npy", array)
    (path / "about.json").write_text(json.dumps(_about(recording), indent=2), "utf-8")


def write_csv(recording: Recording, path: Path, regions: Sequence[Region]) -> None:
    """Write one row for each frame: the trace, mean counts of the field and of `regions`, components."""
    height, width = recording.info.shape
    weights = np.zeros((1 + len(regions), height, width), np.float32)
    for image, (x, y, w, h) in zip(weights, [Region(0, 0, width, height), *regions], strict=True):
        if min(x, y) < 0 or min(w, h) < 1 or x + w > width or y + h > height:
            raise UserError(f"--region {x},{y},{w},{h} does not lie within the frame of {width}x{height}")
        image[y : y + h, x : x + w] = 1 / (w * h)
    components = recording.coefficients[:, : recording.rank]
    values = np.column_stack([recording.trace, recording.project(weights), components])
    texts = defaultdict(list)
    for time_s, text in recording.markers:
        texts[min(np.searchsorted(recording.times, time_s - 1e-9), len(recording) - 1)].append(text)
    names = ["frame", "time_s", "trace", "field_counts"]
    names += [f"x{x}_y{y}_w{w}_h{h}_counts" for x, y, w, h in regions]
    names += [f"component_{i + 1}" for i in range(components.shape[1])]
    # Excel needs the byte order mark to show accents, but other readers trip on it: write it only then.
    plain = all(marker.text.isascii() for marker in recording.markers)
    with path.open("w", newline="", encoding="utf-8" if plain else "utf-8-sig") as file:
        table = csv.writer(file)
        table.writerow([*names, "marker"])
        for index, (number, time_s, row) in enumerate(
            zip(recording.numbers, recording.times, values, strict=True)
        ):
            text = "; ".join(texts.get(index, ()))
            if text.lstrip().startswith(("=", "+", "-", "@")):
                text = "'" + text  # or a spreadsheet would run it as a formula
            table.writerow([number, f"{time_s:.6f}", *(f"{value:.7g}" for value in row.tolist()), text])
