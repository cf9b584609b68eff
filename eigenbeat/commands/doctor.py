"""`eigenbeat doctor`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from acquisition.errors import UserError
from eigenbeat.commands.options import Json
from eigenbeat.commands.rig_options import with_rig

if TYPE_CHECKING:
    from acquisition.settings import Rig

app = typer.Typer()


@app.command()
@with_rig
def doctor(
    rig: "Rig",
    source: Annotated[
        str | None, typer.Argument(help="mm (the default), mm-gui, sim:SCENE or a movie.")
    ] = None,
    folder: Annotated[Path, typer.Option(help="Where recordings will go.")] = Path(),
    seconds: Annotated[float, typer.Option(help="About how long each measurement takes.")] = 3.0,
    as_json: Json = False,
) -> None:
    """Check Micro-Manager and the camera, in the dark, and measure what this computer sustains."""
    if not folder.is_dir():
        raise UserError(f"--folder {folder} is no folder; give the one where recordings will go")
    if not 0 < seconds <= 3600:
        raise UserError(f"--seconds is {seconds:g}; give more than 0 and at most 3600")
    from eigenbeat.doctor import Doctor

    problems: list[str] = []
    figures: dict[str, Any] = {}
    for finding in Doctor(source, rig, folder=folder, seconds=seconds).findings():
        line = f"{finding.topic:<10}{'PROBLEM: ' * finding.problem}{finding.text}"
        print(line.replace("\n", "\n" + " " * 10), file=sys.stderr if as_json else sys.stdout, flush=True)
        problems += [finding.text] * finding.problem
        figures |= finding.figures
    if as_json:
        print(json.dumps(figures | {"problems": problems}))
    if problems:
        raise typer.Exit(1)
