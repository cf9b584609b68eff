"""`eigenbeat compress`: movie files in, recordings out."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from acquisition.errors import UserError
from eigenbeat.commands.options import Json, Rank, Tile, engine_options
from eigenbeat.commands.progress import progress_bar

app = typer.Typer()


def _option(metavar: str, text: str, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False, **limits)


@app.command()
def compress(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Movies, or folders of them.")],
    out: Annotated[Path, _option("REC", "The new recording; for several movies, a folder.")],
    fps: Annotated[float | None, _option("F", "Frames a second. Default: from the file.")] = None,
    channel: Annotated[str | None, _option("NAME", "Which channel: a name, or a number from 0.")] = None,
    position: Annotated[str | None, _option("NAME|all", "Which stage position, or each of them.")] = None,
    z: Annotated[str | None, _option("N", "Which slice.")] = None,
    time_axis: Annotated[str | None, _option("first|last", "Where time is in a .npy or .mat array.")] = None,
    salvage: Annotated[
        bool, typer.Option("--salvage", help="Take a damaged movie up to the damage.")
    ] = False,
    tile: Tile = "64",
    rank: Rank = None,
    passes: Annotated[int, _option("1|2", "2 reads the frames again, to refit them.", min=1, max=2)] = 1,
    jobs: Annotated[int | None, _option("N", "Movies at a time. Default: one a core.", min=1)] = None,
    scheduler: Annotated[str | None, _option("ADDRESS", "Run on this Dask cluster.")] = None,
    as_json: Json = False,
) -> None:
    """Denoise and compress movie files: TIFF, Micro-Manager, pco, folders of frames, .npy or .mat."""
    from eigenbeat import batch
    from eigenbeat.compression import Job, compress_movie

    reading = {"fps": fps, "channel": channel, "position": position, "z": z, "time_axis": time_axis}
    template = Job(Path(), out, reading | {"salvage": salvage}, engine_options(tile, rank), passes)
    planned = batch.plan(inputs, template)
    alone = planned[0].out == out
    if alone and not scheduler:
        with progress_bar(planned[0].movie.name) as progress:
            results = [compress_movie(planned[0], progress)]
        _tell(results[0])
    else:
        results = []
        with progress_bar(f"{len(planned)} movies") as progress:
            progress(0, len(planned))
            for result in batch.on_cluster(planned, scheduler) if scheduler else batch.here(planned, jobs):
                results.append(result)
                _tell(result)
                progress(len(results), len(planned))
        order = {str(job.out): i for i, job in enumerate(planned)}
        results.sort(key=lambda result: order[result["path"]])
    totals = batch.totals(results)
    if as_json:
        typer.echo(json.dumps(results[0] if alone else totals))
    elif not alone:
        typer.echo("{compressed} compressed, {skipped} finished before, {failed} failed".format(**totals))
    if totals["failed"]:
        raise UserError(
            f"{totals['failed']} of {len(results)} movies failed, as said above. "
            "Put that right and run the same command again: it skips those that are finished"
        )


def _tell(result: dict[str, Any]) -> None:
    if result["status"] == "failed":
        lines = [f"Failed: {result['error']}"]
    elif result["status"] == "skipped":
        lines = [f"{result['path']}: finished before"]
    else:
        summary = (
            "{path}: {frames_recorded} frames of {width}x{height} at {fps:.6g} fps, "
            "{bytes_on_disk:,} bytes, {ratio:.0f} times smaller"
        ).format(**result)
        beats = "" if result["beats"] is None else f"; {result['beats']} beats"
        enough = f", enough at beat {result['enough_at_beat']}" if result["enough_at_beat"] else ""
        lines = [summary + beats + enough, *(f"Warning: {text}" for text in result["warnings"])]
    print(*lines, sep="\n", file=sys.stderr)  # which the progress bar makes room for
