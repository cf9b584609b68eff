"""The source options that `live`, `produce` and `doctor` share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from acquisition.errors import UserError

REGION = "X,Y,W,H"

# The name in `Rig`, the type, the placeholder and the help. Defaults and limits are Rig's, so that `--help`
# need not import it.
OPTIONS: list[tuple[str, Any, str | None, str]] = [
    ("size", str, "WxH", "Frame size of the simulator, or a centred region of the camera."),
    ("fps", float, "F", "Frames a second: of the simulator, of a file, or asked of the camera."),
    ("seed", int, "N", "Seed of the simulator."),
    ("loop", bool, None, "Repeat a file."),
    ("channel", str, "NAME", "Channel of a file that has several: a name, or a number from 0."),
    ("position", str, "NAME", "Stage position of a file that has several."),
    ("z", str, "N", "Slice of a file that has several."),
    ("time_axis", str, "first|last", "Which axis of a .npy or .mat array is time."),
    ("salvage", bool, None, "Take the whole frames of a file that is cut off."),
    ("mm_dir", Path, "FOLDER", "Micro-Manager's folder. Default: where it usually is."),
    ("mm_config", Path, "FILE.cfg", "Micro-Manager's hardware configuration. Default: its demo."),
    ("mm_port", int, "PORT", "Port of the Micro-Manager window's server. Default: 4827."),
    ("follow", bool, None, "mm-gui: watch the window's Live mode. A preview: it misses frames."),
    ("camera", str, "NAME", "The camera to use, where the configuration has several."),
    ("exposure_ms", float, "MS", "Exposure of the camera."),
    ("roi", str, REGION, "Region that the camera reads, in its binned pixels."),
    ("binning", int, "N", "Binning in the camera."),
    ("triggered", bool, None, "The camera waits for an external trigger, so a pause is no fault."),
    ("light", bool, None, "--no-light keeps the shutter closed, as for dark frames."),
    ("buffer_s", float, "S", "Seconds of frames that Micro-Manager's buffer holds. Default: 4."),
    ("crop", str, REGION, "Keep this region, in software."),
    ("bin", int, "N", "Average N×N pixels in software, after --crop."),
    ("dark", Path, "FILE", "Frames taken with no light, to subtract."),
    ("flat", Path, "FILE", "Frames of an even field, to divide by."),
    ("pixel_size_um", float, "UM", "Size of a pixel on the sample, before --bin."),
    ("line_time_us", float, "US", "Rolling shutter: each row's delay on the one above; negative if upwards."),
    ("dark_offset", float, "COUNTS", "Counts with no light."),
]


def _parameter(name: str, kind: Any, *flags: str, **details: Any) -> inspect.Parameter:
    option = typer.Option(*flags, show_default=False, **details)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


def with_rig(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the source options, and hand them to its parameter `rig` as one `Rig`.

    Put it under `@app.command()`, and annotate the parameter as `"Rig"`, imported under TYPE_CHECKING.
    """
    added = [
        _parameter("rig", Path, metavar="FILE.toml", help="A rig's settings. Options override them."),
        *(_parameter(name, kind, metavar=metavar, help=text) for name, kind, metavar, text in OPTIONS),
        _parameter(
            "properties",
            list[str],
            "--property",
            metavar="[DEVICE.]NAME=VALUE",
            help="A device property, as Micro-Manager shows it. Repeat for more.",
        ),
    ]

    @functools.wraps(command)
    def run(*, rig: Path | None, properties: list[str] | None, **given: Any) -> None:
        from acquisition.settings import Rig

        options = {name: given.pop(name) for name, *_ in OPTIONS}
        command(rig=Rig.load(rig, properties=dict(map(_assignment, properties or [])), **options), **given)

    parameters = [p for p in inspect.signature(command).parameters.values() if p.name != "rig"] + added
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise UserError(f"--property is {text!r}; give NAME=VALUE, such as Gain=2 or LED.Label=470nm")
    return name.strip(), value.strip()
