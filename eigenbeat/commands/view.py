"""The windows: `view`, and the start window that `eigenbeat` opens with no arguments."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from acquisition.errors import UserError
from eigenbeat.commands.stream_options import Address, Key
from viewer.display import has_display

if TYPE_CHECKING:
    from streamer.live.client import Client
    from viewer.memory import Choice

app = typer.Typer()


@app.command()
def view(
    recording: Annotated[Path | None, typer.Argument(metavar="[REC]", help="A recording to review.")] = None,
    screenshot: Annotated[
        Path | None, typer.Option(metavar="OUT.png", help="Save a picture of the window. Needs no display.")
    ] = None,
    address: Address = None,
    key: Key = None,
) -> None:
    """Review a recording, or with none watch a running consumer."""
    if recording and (address or key):
        raise UserError("--address and --key are for watching a live run; leave them out, or the recording")
    if screenshot and not recording:
        raise UserError("--screenshot needs a recording: eigenbeat view REC --screenshot OUT.png")
    if recording and screenshot:
        from viewer.screenshot import screenshot as save

        return save(recording, screenshot)
    if not has_display():
        raise UserError("there is no display for a window; `view REC --screenshot OUT.png` needs none")
    from eigenbeat.lifetime import stopped_by_signals
    from streamer.live.client import Client
    from viewer.app import run_live, run_review

    with stopped_by_signals() as stop:
        if recording:
            return run_review(recording, done=stop.is_set)
        with Client.at(address, key) as client:
            run_live(client, done=stop.is_set, attached=True)


def start() -> None:
    """Open the start window."""
    if not has_display():
        raise UserError("there is no display for the start window; `eigenbeat --help` lists the commands")
    from eigenbeat.lifetime import stopped_by_signals
    from simulators import SCENES
    from viewer.app import run_start

    with stopped_by_signals() as stop:
        run_start(launch, list(SCENES), done=stop.is_set)


def launch(choice: "Choice") -> AbstractContextManager["Client"]:
    """Return the run that the start window's `choice` asks for."""
    from acquisition.settings import Rig
    from eigenbeat.supervision import running

    rig = Rig()
    if choice.kind == "file":
        rig = Rig.load(fps=choice.fps, loop=True)
    elif choice.kind == "camera" and choice.mm_config:
        file = Path(choice.mm_config).expanduser()
        rig = Rig.load(file) if file.suffix.lower() == ".toml" else Rig.load(mm_config=file)
    folder = Path(choice.folder).expanduser()
    folder.mkdir(parents=True, exist_ok=True)  # found out now, and not when Record is pressed
    return running(choice.source, rig, folder=folder, keep_raw=choice.keep_raw)
