"""The whole-field SVD as HDF5, MATLAB and NumPy files, and traces as CSV."""

import csv
import dataclasses
import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from acquisition.errors import UserError
from streamer.recording.reader import Recording

ARRAYS = ("U", "S", "V", "mean", "noise", "trace", "times", "numbers")
FOLDER_FILES = (*(f"{name}.npy" for name in ARRAYS), "about.json", "traces.csv")


Regions = Mapping[str, np.ndarray]  # a boolean mask (H, W) under each name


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


def write_folder(recording: Recording, path: Path, regions: Regions) -> None:
    path.mkdir()
    write_csv(recording, path / "traces.csv", regions)
    for name, array in _arrays(recording).items():
        np.save(path / f"{name}.npy", array)
    (path / "about.json").write_text(json.dumps(_about(recording), indent=2), "utf-8")


def write_csv(recording: Recording, path: Path, regions: Regions) -> None:
    """Write one row for each frame: the trace, mean counts of the field and of `regions`, components."""
    masks = [np.ones(recording.info.shape, bool), *regions.values()]
    weights = np.array([mask / np.float32(mask.sum() or np.nan) for mask in masks])
    components = recording.coefficients[:, : recording.rank]
    values = np.column_stack([recording.trace, recording.project(weights), components])
    texts = defaultdict(list)
    for time_s, text in recording.markers:
        texts[min(np.searchsorted(recording.times, time_s - 1e-9), len(recording) - 1)].append(text)
    names = ["frame", "time_s", "trace", "field_counts"]
    names += [inert(f"{name}_counts") for name in regions]
    names += [f"component_{i + 1}" for i in range(components.shape[1])]
    # Excel needs the byte order mark to show accents, but other readers trip on it: write it only then.
    plain = all(map(str.isascii, [*names, *(marker.text for marker in recording.markers)]))
    with path.open("w", newline="", encoding="utf-8" if plain else "utf-8-sig") as file:
        table = csv.writer(file)
        table.writerow([*names, "marker"])
        for index, (number, time_s) in enumerate(zip(recording.numbers, recording.times, strict=True)):
            cells = (f"{value:.7g}" for value in values[index].tolist())
            table.writerow([number, f"{time_s:.6f}", *cells, inert("; ".join(texts.get(index, ())))])


def inert(text: str) -> str:
    """Return `text` so that a spreadsheet does not run it as a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
