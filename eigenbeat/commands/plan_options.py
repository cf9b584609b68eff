"""The recording options that `demo`, `live` and `consume` share."""

import functools
import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from acquisition.errors import UserError
from acquisition.stream.limit import Limit
from eigenbeat.commands.options import Rank, Tile, engine_options

if TYPE_CHECKING:
    from streamer.live.plan import Plan

ENOUGH_LIMIT_S = 300.0


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


Seconds = Annotated[float | None, _option("S", "Stop after this time.")]
Frames = Annotated[int | None, _option("N", "Stop after this many frames.")]


def _plan(
    *,
    out: Annotated[Path | None, _option("REC", "Record to this new file from the first frame.")] = None,
    folder: Annotated[Path | None, _option("DIR", "Where dated recordings go. Default: here.")] = None,
    seconds: Seconds = None,
    frames: Frames = None,
    until_enough: Annotated[
        bool,
        typer.Option(
            "--until-enough",
            help=f"Stop once enough beats are recorded, or at --seconds (default {ENOUGH_LIMIT_S:.0f}).",
        ),
    ] = False,
    precision: Annotated[str | None, _option("P%", "Error allowed in the mean beat. Default: 3%.")] = None,
    min_beats: Annotated[int | None, _option("N", "Regular beats that enough takes. Default: 5.")] = None,
    min_seconds: Annotated[float | None, _option("S", "No automatic stop before. Default: 30.")] = None,
    polarity: Annotated[str | None, _option("up|down", "Where beats point. Default: found out.")] = None,
    pacing_ms: Annotated[float | None, _option("MS", "Period of the stimuli, the first at time 0.")] = None,
    stimuli: Annotated[Path | None, _option("FILE.csv", "Times of the stimuli.")] = None,
    onsets: Annotated[
        Path | None, _option("FILE.csv", "Onsets of trials, to count in place of beats.")
    ] = None,
    keep_raw: Annotated[bool, typer.Option("--keep-raw", help="Also save the frames as OME-TIFF.")] = False,
    pre_roll: Annotated[float, typer.Option(metavar="S", help="Kept from before Record is pressed.")] = 3.0,
    buffer_mb: Annotated[
        int | None, _option("MB", "Frames that may wait. Default: a quarter of memory.")
    ] = None,
    tile: Tile = "64",
    rank: Rank = None,
    threads: Annotated[int | None, _option("N", "Threads of the engine. Default: one a core.")] = None,
) -> "Plan":
    from streamer.cardiac.settings import Settings
    from streamer.live.plan import Plan

    if not 0 <= pre_roll <= 60:
        raise UserError(f"--pre-roll is {pre_roll:g}; give 0 to 60 seconds")
    if buffer_mb is not None and not 1 <= buffer_mb <= 10**7:
        raise UserError(f"--buffer-mb is {buffer_mb}; give 1 to 10000000")
    if out and folder:
        raise UserError("give --out or --folder, not both")
    if out and os.path.lexists(out):
        remedy = "give it as --folder for a dated name" if out.is_dir() else "choose another name"
        raise UserError(f"{out} exists and is never overwritten; {remedy}")
    given = {
        "precision": precision and share(precision),
        "min_beats": min_beats,
        "min_seconds": min_seconds,
        "polarity": polarity,
        "pacing_ms": pacing_ms,
        "stimuli_s": stimuli and _times_s(stimuli),
        "onsets_s": onsets and _times_s(onsets),
    }
    cardiac: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    try:
        Settings(fps=1, **cardiac)
    except ValueError as error:
        raise UserError(str(error)) from error
    if until_enough and seconds is None and frames is None:
        seconds = max(ENOUGH_LIMIT_S, 2 * (min_seconds or 0))
    return Plan(
        out=out,
        folder=folder or Path(),
        keep_raw=keep_raw,
        limit=Limit(frames=frames, seconds=seconds),
        until_enough=until_enough,
        pre_roll_s=pre_roll,
        buffer_bytes=buffer_mb and buffer_mb * 10**6,
        engine=engine_options(tile, rank, threads),
        cardiac=cardiac,
    )


def share(text: str) -> float:
    """Return --precision, typed as 3% or 0.03, as a fraction."""
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise UserError(
            f"--precision is {text!r}; give a share of the amplitude, such as 3% or 0.03"
        ) from None


def _times_s(path: Path) -> list[float]:
    from acquisition.event_times import read_event_times

    return [float(time_s) for time_s in read_event_times(path)]


def with_plan(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the recording options, and hand them to its parameter `plan` as one `Plan`."""
    added = inspect.signature(_plan).parameters

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(plan=_plan(**{name: given.pop(name) for name in added}), **given)

    parameters = [p for p in inspect.signature(command).parameters.values() if p.name != "plan"]
    parameters += added.values()
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run
