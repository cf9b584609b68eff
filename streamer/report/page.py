"""The report as one HTML page that needs no other file."""

import base64
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np

from streamer.cardiac import definitions
from streamer.cardiac.results import Beat
from streamer.cardiac.study import Study, typical
from streamer.recording.reader import Recording
from streamer.report import figures
from streamer.svd.diagnostics import judge

_COMPONENTS, _SINGULAR_VALUES, _LISTED = 6, 60, 200
_LABELS = {
    "rate_hz": "Rate (Hz)",
    "cycle_length_ms": "Cycle length (ms)",
    "amplitude": "Amplitude (counts)",
    "dff": "ΔF/F₀",
    "rise_ms": "Rise, 10 to 90% (ms)",
    "max_slope_per_s": "Steepest slope (counts/s)",
    **{f"catd{level}_ms": f"CaTD{level} (ms)" for level in (30, 50, 80, 90)},
    **{f"catd{level}_corrected_ms": f"CaTD{level}, rate-corrected (ms)" for level in (50, 80)},
    "tau_ms": "Decay τ (ms)",
    "alternans": "Alternans",
    "cv_cm_s": "Conduction velocity (cm/s)",
    "cv_px_s": "Conduction velocity (pixels/s)",
    "latency_ms": "Latency (ms)",
}
_BEAT_COLUMNS = (
    "cycle_length_ms",
    "amplitude",
    "dff",
    "rise_ms",
    "catd50_ms",
    "catd80_ms",
    "tau_ms",
    "alternans",
)


def page(rec: Recording, study: Study, found: dict[str, Any], regions: Mapping[str, Sequence[Beat]]) -> str:
    """Return the page for a study and its `files.summary`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streamer.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"png": _data_url, "number": _number}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a marker in a script that the font lacks
        pictures = _pictures(rec, study)
    paced = any(beat.captured is not None for beat in study.status.beats)
    return environment.get_template("page.html").render(
        name=rec.path.name,
        found=found,
        facts=found["recording"],
        study=study,
        modes=study.status.gauge.modes,
        labels={
            key: label for key, label in _LABELS.items() if key in found and (paced or key != "latency_ms")
        },
        beat_columns=[*_BEAT_COLUMNS, *["latency_ms"] * paced],
        regions={
            name: (len(beats), {key: typical(beats, key) for key in _BEAT_COLUMNS})
            for name, beats in regions.items()
        },
        definitions=definitions,
        listed=_LISTED,
        **pictures,
    )


def _pictures(rec: Recording, study: Study) -> dict[str, Any]:
    conditions, field = study.conditions, rec.field(_COMPONENTS)
    scales = {key: figures.limits([c.maps.maps[key] for c in conditions]) for key in conditions[0].maps.maps}
    shown = slice(max(1, rec.rank))
    images, courses = rec.combine(field.weights[shown]), field.coefficients[:, shown]
    return {
        "trace": figures.trace(rec.times, study),
        "mean_beats": figures.mean_beats(conditions) if any(c.transient for c in conditions) else None,
        "spectrum": figures.spectrum(rec.singular_values[:_SINGULAR_VALUES], rec.noise_edge),
        "components": figures.components(images, courses, rec.times),
        "verdicts": [
            judge(*one, rec.noise_edge) for one in zip(images, courses.T, field.singular_values, strict=False)
        ],
        "maps": [
            {
                key: figures.one_map(key, condition.maps, scales[key], study.settings.pixel_size_um)
                for key, one in condition.maps.maps.items()
                if (one.values > 0 if one.style == "flag" else np.isfinite(one.values)).any()
            }
            for condition in conditions
        ],
    }


def _data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _number(value: float | None, key: str = "") -> str:
    if value is None or math.isnan(value):
        return "–"
    if key in ("alternans", "dff", "share"):
        return f"{value:.1%}"
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
