"""Commands that take a recording: info, export and verify."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from acquisition.errors import UserError
from eigenbeat.commands.options import Json
from eigenbeat.commands.progress import progress_bar

app = typer.Typer()

Rec = Annotated[Path, typer.Argument(metavar="REC", help="A recording (.eigenbeat).")]
SHOWN_FINDINGS = 5


@app.command()
def info(
    rec: Rec,
    check: Annotated[bool, typer.Option("--check", help="Test every checksum, even past 50 MB.")] = False,
    as_json: Json = False,
) -> None:
    """Say what a recording holds, and whether it is complete and intact."""
    from streamer.recording.contents import Contents
    from streamer.recording.summary import describe, summarise

    with Contents(rec) as contents:
        facts = summarise(contents, check=check)
    typer.echo(json.dumps(facts) if as_json else describe(facts))
    if facts["damaged"] or contents.state_lost:
        raise typer.Exit(1)


def _numbers(option: str, text: str, pattern: str, example: str) -> list[int]:
    if not re.fullmatch(pattern.replace("N", r"\s*\d{1,9}\s*"), text):
        raise UserError(f"{option} is {text!r}; give {example}")
    return [int(number) for number in re.findall(r"\d+", text)]


def region_masks(texts: list[str], shape: tuple[int, int]) -> dict[str, Any]:
    """Return a named boolean mask of `shape` (H, W) for each --region as typed."""
    import numpy as np

    masks, (height, width) = {}, shape
    for text in texts:
        x, y, w, h = _numbers("--region", text, "N,N,N,N", "X,Y,W,H, such as 10,20,32,32")
        if min(w, h) < 1 or x + w > width or y + h > height:
            raise UserError(f"--region {text} does not lie within the frame of {width}x{height}")
        mask = masks[f"x{x}_y{y}_w{w}_h{h}"] = np.zeros(shape, bool)
        mask[y : y + h, x : x + w] = True
    return masks


@app.command()
def export(
    rec: Rec,
    out: Annotated[Path, typer.Argument(help="A .tif, .mp4, .h5, .mat or .csv file, or a folder for .npy.")],
    movie: Annotated[
        Literal["denoised", "dff", "residual"], typer.Option(help="What a .tif or .mp4 shows.")
    ] = "denoised",
    frames: Annotated[
        str | None, typer.Option(metavar="A:B", help="Only frames A up to, but not including, B. From 0.")
    ] = None,
    without: Annotated[
        str | None, typer.Option(metavar="I,J", help="Field components to leave out. The first is 1.")
    ] = None,
    raw: Annotated[
        Path | None, typer.Option(help="The raw movie, for a residual. Default: that from --keep-raw.")
    ] = None,
    dark_offset: Annotated[
        float | None, typer.Option(help="Counts with no light, for dff. Default: the recording's.")
    ] = None,
    polarity: Annotated[
        Literal["auto", "up", "down"], typer.Option(help="Which way beats point, for dff.")
    ] = "auto",
    speed: Annotated[float, typer.Option(help="Of an .mp4: 1 is real time, 0.1 is slow motion.")] = 1.0,
    region: Annotated[
        list[str] | None, typer.Option(metavar="X,Y,W,H", help="A rectangle to trace in the CSV. Repeatable.")
    ] = None,
) -> None:
    """Write a movie, the whole-field SVD or traces for other programs."""
    span = _numbers("--frames", frames, "N:N", "a range, such as 100:200") if frames else [None]
    left_out = _numbers("--without", without, "N(,N)*", "components, such as 2,5") if without else []

    from streamer.recording import reader
    from streamer.recording.export import export

    with reader.open(rec, skip_damaged=True) as recording:
        for warning in recording.warnings:
            typer.echo(f"Warning: {warning}", err=True)
        if left_out:
            known = len(recording.singular_values) if len(recording) else 0
            if not 1 <= min(left_out) <= max(left_out) <= known:
                raise UserError(f"--without is {without}, but this recording has components 1 to {known}")
            recording = recording.without([number - 1 for number in left_out])
        masks = region_masks(region or [], recording.info.shape)
        with progress_bar(out.name) as progress:
            export(
                recording,
                out,
                movie=movie,
                frames=slice(*span),
                raw=raw,
                dark_offset=dark_offset,
                polarity=polarity,
                speed=speed,
                regions=masks,
                progress=progress,
            )
        if (lost := sum(gap.count for gap in recording.gaps)) and out.suffix.lower() in (".tif", ".tiff"):
            typer.echo(f"Warning: {lost} frames were lost; blank (NaN) frames keep their time.", err=True)
    typer.echo(f"Wrote {out}")


@app.command()
def verify(
    rec: Rec,
    raw: Annotated[Path | None, typer.Argument(help="Its raw movie. Default: that from --keep-raw.")] = None,
    as_json: Json = False,
) -> None:
    """Show whether anything but noise was left out of a recording.

    The exit status is 0 only if every frame could be compared and no signal is missing.
    """
    from streamer.recording import reader
    from streamer.recording.verify import verify

    with reader.open(rec, skip_damaged=True) as recording:
        with progress_bar("Comparing") as progress:
            result = verify(recording, raw, progress=progress)
        warnings = [*recording.warnings, *result.warnings]
        passed = result.verdict != "signal" and not result.warnings and not recording.damaged
    if as_json:
        facts = {"verdict": result.verdict, "passed": passed, "warnings": warnings}
        typer.echo(json.dumps(dataclasses.asdict(result) | facts))
    else:
        verdicts = {
            "noise": "Nothing but noise was left out.",
            "traces": "Noise was left out, with traces that are small beside the signal at their place:",
            "signal": "MORE THAN NOISE was left out. Keep the raw frames, and see `export --movie residual`:",
        }
        typer.echo(
            f"{result.frames} frames differ by {result.residual_over_noise:.2f} times the noise (RMS)."
        )
        typer.echo(verdicts[result.verdict])
        for finding in result.findings[:SHOWN_FINDINGS]:
            typer.echo(f"  {finding}")
        for warning in warnings:
            typer.echo(f"Warning: {warning}")
    if not passed:
        raise typer.Exit(1)
