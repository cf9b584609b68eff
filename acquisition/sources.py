"""From a source's name, as the user types it, to an open source."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from acquisition.errors import UserError
from acquisition.settings import Rig, option_name
from acquisition.source import Frame, Gap, Source

DEFAULT_SIZE, DEFAULT_FPS = (960, 540), 100.0
_CAMERA = {"size", "camera", "exposure_ms", "roi", "binning", "properties", "triggered", "light", "buffer_s"}
OWN_KEYS = {  # the settings that only some sources have
    "the simulator": {"size", "seed"},
    "a file": {"loop", "channel", "position", "z", "time_axis", "salvage"},
    "mm": _CAMERA | {"mm_dir", "mm_config"},
    "mm-gui": _CAMERA | {"mm_port", "follow"},
}


def open_source(spec: str, rig: Rig) -> Source:
    """Open `sim:SCENE`, `mm`, `mm-gui` or a movie's path, with the rig's crop, binning and corrections.

    `info.settings["notices"]` lists what the user should be told before the run.
    """
    for option, path in (("--dark", rig.dark), ("--flat", rig.flat)):
        if path and not path.exists():  # said before a camera takes its time to open
            raise UserError(f"{option} {path} does not exist; check the name and the folder")
    kind, source = _open(spec, rig)
    try:
        source = _Described(source, rig, kind)
        if rig.crop or rig.bin > 1 or rig.dark or rig.flat:
            from acquisition.corrections import Corrected

            source = Corrected(source, rig)
    except BaseException:
        source.close()
        raise
    return source


def _open(spec: str, rig: Rig) -> tuple[str, Source]:
    if spec.startswith("sim:"):
        from acquisition.simulated import SimulatedSource

        size, fps = rig.size or DEFAULT_SIZE, rig.fps or DEFAULT_FPS
        return "the simulator", SimulatedSource(spec.removeprefix("sim:"), size=size, fps=fps, seed=rig.seed)
    if spec == "mm":
        from acquisition.micromanager.camera import CameraSource

        return spec, CameraSource(rig)
    if spec == "mm-gui":
        from acquisition.micromanager.window import FollowSource, WindowSource

        return spec, FollowSource(rig) if rig.follow else WindowSource(rig)
    from acquisition.files import open_movie

    if not Path(spec).exists():
        raise UserError(
            f"there is no file or folder {spec}; a source is a movie's path, mm, mm-gui or sim:SCENE"
        )
    return "a file", open_movie(Path(spec), **rig.model_dump(include=OWN_KEYS["a file"] | {"fps"}))


class _Described:
    """A source whose description has what only the user knows, and names the settings that do not apply."""

    def __init__(self, source: Source, rig: Rig, kind: str) -> None:
        self._source, self.self_timed = source, source.self_timed
        known: dict[str, Any] = rig.model_dump(include={"pixel_size_um", "dark_offset"}, exclude_none=True)
        if rig.line_time_us is not None:
            known["line_time_s"] = 1e-6 * rig.line_time_us
        foreign = set().union(*OWN_KEYS.values()) - OWN_KEYS[kind]
        if ignored := rig.model_dump(include=foreign, exclude_defaults=True):
            earlier: Any = source.info.settings.get("notices", [])
            notice = f"ignored, as {kind} has no such setting: {', '.join(map(option_name, ignored))}"
            known["settings"] = source.info.settings | {"notices": [*earlier, notice]}
        self.info = source.info.model_copy(update=known)

    def frames(self) -> Iterator[Frame | Gap | None]:
        return self._source.frames()

    def close(self) -> None:
        self._source.close()
