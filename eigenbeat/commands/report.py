"""The report command."""

import json
import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from acquisition.errors import UserError
from eigenbeat.commands.options import Json
from eigenbeat.commands.plan_options import share
from eigenbeat.commands.progress import progress_bar
from eigenbeat.commands.recordings import Rec, region_masks

app = typer.Typer()


def _marker(text: str) -> tuple[float, str]:
    seconds, _, name = text.partition(":")
    try:
        if name.strip() and 0 <= float(seconds) < math.inf:
            return float(seconds), name.strip()
    except ValueError:
        pass
    raise UserError(f"--marker is {text!r}; give seconds and a name, such as 30:drug")


@app.command()
def report(
    rec: Rec,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write. Nothing is overwritten.")],
    pixel_size_um: Annotated[float | None, typer.Option(help="For velocity in cm/s.")] = None,
    dark_offset: Annotated[float | None, typer.Option(help="Counts with no light, for dF/F0.")] = None,
    line_time_us: Annotated[
        float | None,
        typer.Option(help="Rolling shutter: each row's delay on the one above. 0: global shutter."),
    ] = None,
    polarity: Annotated[
        Literal["auto", "up", "down"] | None, typer.Option(help="Which way beats point.")
    ] = None,
    pacing_ms: Annotated[float | None, typer.Option(help="Pacing period, with a stimulus at time 0.")] = None,
    stimuli: Annotated[Path | None, typer.Option(metavar="CSV", help="Stimulus times.")] = None,
    marker: Annotated[
        list[str] | None,
        typer.Option(metavar="S:NAME", help="Begin a further condition at S seconds. Repeatable."),
    ] = None,
    region: Annotated[
        list[str] | None, typer.Option(metavar="X,Y,W,H", help="Also measure this rectangle. Repeatable.")
    ] = None,
    beat: Annotated[
        int | None, typer.Option(help="Map this beat, from 1, in place of the mean beat.")
    ] = None,
    precision: Annotated[
        str | None, typer.Option(metavar="P%", help="Error allowed in the mean beat.")
    ] = None,
    min_beats: Annotated[int | None, typer.Option(help="Fewest regular beats that can be enough.")] = None,
    as_json: Json = False,
) -> None:
    """Measure the beats of a recording, and write a page, tables and maps. Defaults are the recording's."""
    added = [_marker(text) for text in marker or ()]

    from acquisition.event_times import read_event_times
    from streamer.cardiac.study import follow
    from streamer.recording import reader
    from streamer.report.analysis import settings_for, study_recording
    from streamer.report.write import check_free, write_report

    check_free(out)
    with reader.open(rec, skip_damaged=True) as recording:
        settings = settings_for(
            recording,
            pixel_size_um=pixel_size_um,
            dark_offset=dark_offset,
            line_time_s=None if line_time_us is None else line_time_us * 1e-6,
            polarity=polarity,
            pacing_ms=pacing_ms,
            stimuli_s=read_event_times(stimuli).tolist() if stimuli else None,
            precision=precision and share(precision),
            min_beats=min_beats,
        )
        masks = region_masks(region or [], recording.info.shape)
        end_s = recording.times[-1] if len(recording) else math.inf
        if late := [time_s for time_s, _ in added if time_s > end_s]:
            raise UserError(f"--marker is at {late[0]:g} s, but the recording ends at {end_s:g} s")
        if stimuli and not settings.stimuli_between(0, end_s).size:  # type: ignore[union-attr]
            raise UserError(
                f"no time in {stimuli} lies within the recording's {end_s:g} s. Is the unit right?"
            )
        markers = [*recording.markers, *added]
        with progress_bar(rec.name) as progress:
            study = study_recording(recording, settings, markers=markers, beat=beat, progress=progress)
            regions = {
                name: follow(recording, recording.times, settings, markers=markers, mask=mask)[0].status.beats
                for name, mask in masks.items()
            }
            found = write_report(recording, study, out, regions)
    for warning in found["warnings"]:
        typer.echo(f"Warning: {warning}", err=True)
    if as_json:
        typer.echo(json.dumps(found))
    else:
        typer.echo(f"{found['beats']} beats; {found['verdict']}.\nWrote {out / 'report.html'}")
