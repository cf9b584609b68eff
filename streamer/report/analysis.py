"""The cardiac study of a recording, with the settings that its run used."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

from acquisition.errors import UserError
from streamer.cardiac.settings import Settings
from streamer.cardiac.study import Study, study
from streamer.recording.reader import Recording


def settings_for(rec: Recording, **overrides: Any) -> Settings:
    """Return the camera's facts, then the run's own settings, then the `overrides` that are not None."""
    given = {name: value for name, value in overrides.items() if value is not None}
    known = rec.info.model_dump()
    stored = rec.notes.get("cardiac")
    known |= {k: v for k, v in stored.items() if v is not None} if isinstance(stored, dict) else {}
    if given.keys() & {"pacing_ms", "stimuli_s"}:
        known |= {"pacing_ms": None, "stimuli_s": None}
    known |= {"min_seconds": 0} | given  # the run is over, so there is nothing to wait for
    try:
        return Settings(
            **{field.name: known[field.name] for field in fields(Settings) if field.name in known}
        )
    except ValueError as error:
        raise UserError(str(error)) from error


def study_recording(
    rec: Recording,
    settings: Settings | None = None,
    *,
    markers: Sequence[tuple[float, str]] | None = None,
    beat: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Study:
    """Measure and map a recording. `markers` (time, name) replace its own; `beat` maps that beat alone."""
    if not len(rec):
        raise UserError(f"{rec.path} holds no frame that can be read")
    markers = rec.markers if markers is None else markers
    settings = settings or settings_for(rec)
    try:
        return study(rec, rec.times, settings, markers=markers, beat=beat, modes=rec.rank, progress=progress)
    except IndexError as error:
        raise UserError(str(error)) from error
