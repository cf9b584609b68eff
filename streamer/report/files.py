"""The report's numbers: summary.json, the tables and the maps."""

import csv
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from streamer.cardiac import definitions
from streamer.cardiac.mean_beat import enlarged
from streamer.cardiac.results import Beat, Maps
from streamer.cardiac.sheet import NO_OFFSET
from streamer.cardiac.study import Condition, Study
from streamer.recording.export.tables import inert
from streamer.recording.reader import Recording
from streamer.recording.summary import summarise

BEAT_COLUMNS = ("number", *definitions.MEASURES, "condition", "regular", "flags")
DEFINITIONS = definitions.MEASURES | {
    "beats": definitions.HEADLINE,
    "corrected": definitions.CORRECTED,
    "enough": definitions.PROMISE,
    **{
        f"map of {key}": text
        for key, text in definitions.MAPS.items()
        if text != definitions.MEASURES.get(key)
    },
}


def map_folder(index: int, condition: Condition) -> str:
    """Return where a condition's maps go: the first's in maps itself, the others' in folders of their own."""
    slug = "-".join(re.findall(r"[a-z0-9]+", condition.name.lower()))[:40]
    return f"maps/{index + 1}-{slug}".rstrip("-") if index else "maps"


def summary(rec: Recording, study: Study) -> dict[str, Any]:
    """Return the report's findings as JSON values. The headline measures are the first condition's."""
    facts, status = summarise(rec.contents, check=True), study.status
    conditions = [
        {
            "name": condition.name,
            "start_s": condition.start_s,
            "stop_s": condition.stop_s,
            "beats": len(condition.beats),
            "measures": (measures := condition.measures),
            "unresolved": {key: _why(key, condition, study) for key in measures if math.isnan(measures[key])},
            "gauge": asdict(condition.gauge),
            "maps_folder": map_folder(index, condition),
            "map_bin": condition.maps.bin,
            "maps_note": condition.maps.note,
            "map_notes": {key: shown.note for key, shown in condition.maps.maps.items() if shown.note},
            "singularities": [
                dict(zip(("x", "y", "sense"), p, strict=True)) for p in condition.maps.singularities
            ],
        }
        for index, condition in enumerate(study.conditions)
    ]
    kept = ("complete", "frames_produced", "frames_recorded", "frames_dropped", "fps", "bytes_on_disk")
    return _plain(
        {
            "beats": status.beat_count,
            "enough_at_beat": status.enough_at_beat,
            "verdict": status.gauge.reason,
            "polarity": {1: "up", -1: "down", 0: None}[status.polarity],
            "contraction": status.contraction,
            **study.conditions[0].measures,
            **{key: facts[key] for key in kept},
            "warnings": [*facts["warnings"], *status.warnings],
            "events": [asdict(event) for event in status.events],
            "conditions": conditions,
            "settings": asdict(study.settings),
            "definitions": DEFINITIONS,
            "recording": facts,
        }
    )


def _why(key: str, condition: Condition, study: Study) -> str:
    if key in condition.maps.maps and not np.isfinite(condition.maps.maps[key].values).any():
        return condition.maps.maps[key].note
    if not condition.beats:
        reason = "no beat was found"
    elif key == "latency_ms":
        reason = "no stimulus times were given"
    elif key == "dff" and study.settings.dark_offset is None:
        reason = NO_OFFSET
    elif key in ("cycle_length_ms", "rate_hz") or ("corrected" in key and len(condition.beats) < 2):
        reason = "it takes two beats"
    else:
        reason = "most transients are cut off, saturated or lost in noise"
    return f"Not resolved: {reason}."


def _plain(value: Any) -> Any:
    """Return `value` with lists for sequences, and None for NaN, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_tables(
    folder: Path, study: Study, found: dict[str, Any], regions: Mapping[str, Sequence[Beat]]
) -> None:
    """Write `found` as summary.json, and the beats, events and definitions as CSV."""
    (folder / "summary.json").write_text(json.dumps(found, indent=1), "utf-8")
    _write_csv(folder / "beats.csv", BEAT_COLUMNS, map(_beat_row, study.status.beats))
    events = ((event.time_s, event.kind, *(event.box or [None] * 4)) for event in study.status.events)
    _write_csv(folder / "events.csv", ("time_s", "kind", "x", "y", "width", "height"), events)
    _write_csv(folder / "definitions.csv", ("name", "definition"), DEFINITIONS.items())
    if regions:
        rows = ((name, *_beat_row(beat)) for name, beats in regions.items() for beat in beats)
        _write_csv(folder / "regions.csv", ("region", *BEAT_COLUMNS), rows)


def _beat_row(beat: Beat) -> list[Any]:
    return ["; ".join(beat.flags) if name == "flags" else getattr(beat, name) for name in BEAT_COLUMNS]


def _write_csv(path: Path, heading: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return "NaN" if math.isnan(value) else round(value, 5)
        return inert(value) if isinstance(value, str) else value

    # Excel reads UTF-8 as such only after a byte-order mark.
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file).writerows([heading, *(map(cell, row) for row in rows)])


def write_maps(folder: Path, maps: Maps, shape: tuple[int, int], pixel_size_um: float | None) -> None:
    """Write each map as a float32 TIFF of the frame's `shape`, with its scale and meaning for Fiji."""
    folder.mkdir(parents=True, exist_ok=True)
    for key, shown in maps.maps.items():
        about = [shown.title + (f" ({shown.unit})." if shown.unit else "."), shown.note, maps.note]
        about.append(definitions.MAPS.get(key.removesuffix("_cm_s").removesuffix("_px_s"), ""))
        tifffile.imwrite(
            folder / f"{key}.tif",
            enlarged(shown.values, maps.bin, shape),
            imagej=True,
            resolution=(1 / pixel_size_um,) * 2 if pixel_size_um else None,
            metadata={"axes": "YX", "Info": " ".join(filter(None, about))}
            | ({"unit": "um"} if pixel_size_um else {}),
        )
