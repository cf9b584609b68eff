"""Writes the report's folder."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from acquisition.errors import UserError
from streamer.cardiac.results import Beat
from streamer.cardiac.study import Study
from streamer.recording.reader import Recording
from streamer.report import files
from streamer.report.page import page

_NAMES = ("report.html", "summary.json", "beats.csv", "events.csv", "definitions.csv", "regions.csv", "maps")


def check_free(out: Path) -> None:
    """Refuse a folder in which the report would replace anything."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file; give a folder for --out")
    if taken := [name for name in _NAMES if (out / name).exists()]:
        raise UserError(
            f"{out} already holds {taken[0]}, and nothing is overwritten. Give a new folder for --out"
        )


def write_report(
    rec: Recording, study: Study, out: Path, regions: Mapping[str, Sequence[Beat]] | None = None
) -> dict[str, Any]:
    """Write the page, the tables and the maps into `out`, and return the summary."""
    check_free(out)
    found = files.summary(rec, study)
    out.mkdir(parents=True, exist_ok=True)
    # A report that fails half-way must not block the next attempt.
    with tempfile.TemporaryDirectory(dir=out) as name:
        draft = Path(name)
        files.write_tables(draft, study, found, regions or {})
        for index, condition in enumerate(study.conditions):
            folder = draft / files.map_folder(index, condition)
            files.write_maps(folder, condition.maps, rec.info.shape, study.settings.pixel_size_um)
        (draft / "report.html").write_text(page(rec, study, found, regions or {}), "utf-8")
        # Copies take on the folder's permissions, where files moved out of a private one would not.
        for path in sorted(draft.rglob("*")):
            target = out / path.relative_to(draft)
            target.mkdir() if path.is_dir() else shutil.copyfile(path, target)
    return found
