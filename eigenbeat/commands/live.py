"""The live chain: whole, as a demo, or in its parts."""

import json
import sys
import threading
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from acquisition.errors import UserError
from acquisition.stream.limit import Limit
from eigenbeat.commands.options import Json
from eigenbeat.commands.plan_options import Frames, Seconds, with_plan
from eigenbeat.commands.rig_options import with_rig
from eigenbeat.commands.stream_options import Address, Key

if TYPE_CHECKING:
    from acquisition.settings import Rig
    from streamer.live.plan import Plan, Summary

app = typer.Typer()

HEADLESS_DEMO_S = 10.0
SourceName = Annotated[str, typer.Argument(help="sim:SCENE, mm, mm-gui, or the path of a movie.")]
Headless = Annotated[bool, typer.Option("--headless", help="No window: show the essentials in the terminal.")]


@app.command()
@with_rig
@with_plan
def demo(plan: "Plan", rig: "Rig", headless: Headless = False, as_json: Json = False) -> None:
    """Watch a simulated culture: no camera and no settings needed."""
    from eigenbeat.supervision import run, source_opener

    window, say = _window(headless)
    limit = None
    if not window and not plan.bounded:
        limit = Limit(seconds=HEADLESS_DEMO_S)
        say.append(f"The demo ends after {HEADLESS_DEMO_S:.0f} s.")
    _conclude(run(source_opener("sim:culture", rig), plan, window=window, limit=limit, say=say), as_json)


@app.command()
@with_rig
@with_plan
def live(
    source: SourceName,
    plan: "Plan",
    rig: "Rig",
    headless: Headless = False,
    address: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="Where to listen; 0 is a free port. Default: a private socket."
        ),
    ] = None,
    key: Key = None,
    as_json: Json = False,
) -> None:
    """Watch, denoise and record a camera, a movie or the simulator.

    A run with --seconds, --frames or --until-enough always saves, under a dated name if there is no --out.
    """
    from acquisition.stream.link import Endpoint
    from eigenbeat.supervision import run, source_opener

    endpoint = Endpoint.parse(address or "0", key) if address or key else None
    window, say = _window(headless)
    _conclude(run(source_opener(source, rig), plan, window=window, endpoint=endpoint, say=say), as_json)


@app.command()
@with_rig
def produce(
    source: SourceName,
    rig: "Rig",
    address: Address = None,
    key: Key = None,
    seconds: Seconds = None,
    frames: Frames = None,
    as_json: Json = False,
) -> None:
    """Send a source's frames to `consume`, waiting for it if need be."""
    from acquisition.sources import open_source
    from acquisition.stream import producer
    from acquisition.stream.link import Endpoint
    from acquisition.stream.sender import Sender
    from eigenbeat.lifetime import awake, stopped_by_signals
    from eigenbeat.terminal import watching_sender

    endpoint, limit = Endpoint.parse(address, key), Limit(frames=frames, seconds=seconds)
    with stopped_by_signals() as stop, awake():
        opened = open_source(source, rig)
        sender = Sender(opened.info, endpoint)
        with watching_sender(sender, endpoint):
            producer.produce(opened, sender, limit=limit, stop=stop)
    _tell([f"{sender.produced} frames produced, {sender.dropped} dropped"])
    if as_json:
        print(json.dumps({"frames_produced": sender.produced, "frames_dropped": sender.dropped}))


@app.command()
@with_plan
def consume(
    plan: "Plan",
    address: Address = None,
    key: Key = None,
    once: Annotated[bool, typer.Option("--once", help="End with the first producer.")] = False,
    as_json: Json = False,
) -> None:
    """Denoise and record what `produce` sends, and serve `view`. Each producer begins a new recording."""
    from acquisition.stream.link import Endpoint, Listener
    from eigenbeat.lifetime import awake, stopped_by_signals
    from eigenbeat.terminal import watching
    from streamer.live import consumer

    figures = threading.Event()
    figures.set()
    with (
        stopped_by_signals() as stop,
        Listener(Endpoint.parse(address, key)) as listener,
        awake(),
        watching(listener.nearby, say=[f"Listening at {listener.endpoint}"], figures=figures),
    ):
        summary = consumer.consume(listener, replace(plan, once=once), stop)
    _conclude(summary, as_json)


@app.command("key")
def make_key(file: Annotated[Path, typer.Argument(help="A new file, such as rig.key.")]) -> None:
    """Make the key that lets producer, consumer and viewers run on different computers."""
    from acquisition.stream import keys

    keys.make_key(file)
    _tell([f"Wrote {file}. Copy it to each computer, keep it private, and give it as --key."])


def _window(headless: bool) -> tuple[bool, list[str]]:
    """Return whether to open a window, and what to say about that."""
    from viewer.display import has_display

    if headless or has_display():
        return not headless, []
    return False, ["There is no display, so this runs headless."]


def _tell(lines: list[str]) -> None:
    with suppress(OSError):  # the console may have been closed
        print(*lines, sep="\n", file=sys.stderr)


def _conclude(summary: "Summary", as_json: bool) -> None:
    from eigenbeat.terminal import summary_lines

    if summary.recordings or not summary.failure:
        _tell(summary_lines(summary))
    if as_json:
        print(json.dumps(asdict(summary)))
    if summary.failure:
        raise UserError(summary.failure)
