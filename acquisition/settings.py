"""A rig's settings: every option of a source, from a TOML file and the command line."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_core import ErrorDetails

from acquisition.errors import UserError
from acquisition.source import MAX_SIDE

MAX_FILE_BYTES = 1 << 20
PATH_KEYS = ("mm_dir", "mm_config", "dark", "flat")


def _whole_numbers(count: int, example: str) -> BeforeValidator:
    """Take `count` numbers as a list or as text."""

    def split(value: Any) -> Any:
        parts = re.split(r"\s*[xX×,]\s*|\s+", value.strip()) if isinstance(value, str) else value
        if not isinstance(parts, list | tuple) or len(parts) != count:
            raise ValueError(f"give {example}")
        return parts

    return BeforeValidator(split)


def _properties(value: Any) -> Any:
    """Flatten TOML's `[properties.Camera]` tables to {"Camera.Gain": "2"}, as Micro-Manager takes text."""
    if not isinstance(value, dict):
        return value
    flat: dict[str, Any] = {}
    for key, item in value.items():
        flat |= {f"{key}.{name}": v for name, v in item.items()} if isinstance(item, dict) else {key: item}
    for key, item in flat.items():
        if key in Rig.model_fields:  # a line added at the end of the file lands in its last table
            raise ValueError(f"move {key} above [properties], as it is a setting and no device's property")
        if isinstance(item, bool) or not isinstance(item, str | int | float):
            raise ValueError(f"give {key} a number, or text in quotes as Micro-Manager shows it")
    return {key: str(item) for key, item in flat.items()}


Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
Offset = Annotated[int, Field(ge=0, lt=MAX_SIDE)]
Size = Annotated[tuple[Side, Side], _whole_numbers(2, "WIDTHxHEIGHT, such as 960x540")]
Region = Annotated[
    tuple[Offset, Offset, Side, Side], _whole_numbers(4, "X,Y,WIDTH,HEIGHT, such as 0,0,960,540")
]
Choice = Annotated[str, Field(coerce_numbers_to_str=True)]  # a name, or a number from 0
File = Annotated[Path, AfterValidator(Path.expanduser)]


class Rig(BaseModel):
    """Every source option. None leaves the choice to the source; docs/rig.md explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    size: Size | None = None  # (width, height)
    fps: float | None = Field(default=None, gt=0, le=1e6)
    seed: int = Field(default=0, ge=0)
    loop: bool = False
    channel: Choice | None = None
    position: Choice | None = None
    z: Choice | None = None
    time_axis: Literal["first", "last"] | None = None
    salvage: bool = False

    mm_dir: File | None = None
    mm_config: File | None = None
    mm_port: int = Field(default=4827, ge=1, le=65535)
    follow: bool = False
    camera: str | None = None
    exposure_ms: float | None = Field(default=None, gt=0, le=1e6)
    roi: Region | None = None
    binning: int | None = Field(default=None, ge=1, le=64)
    properties: Annotated[dict[str, str], BeforeValidator(_properties)] = {}
    triggered: bool = False
    light: bool = True
    buffer_s: float = Field(default=4.0, gt=0, le=3600)

    crop: Region | None = None
    bin: int = Field(default=1, ge=1, le=64)
    dark: File | None = None
    flat: File | None = None
    pixel_size_um: float | None = Field(default=None, gt=0)
    line_time_us: float | None = None
    dark_offset: float | None = Field(default=None, ge=0)

    @field_validator("*", mode="before")
    @classmethod
    def _only_switches_are_true(cls, value: Any, info: ValidationInfo) -> Any:
        """`bin = true` would otherwise pass for 1."""
        if isinstance(value, bool) and cls.model_fields[info.field_name or ""].annotation is not bool:
            raise ValueError("give a value, as this is no switch")
        return value

    @classmethod
    def load(cls, path: Path | None = None, **options: Any) -> "Rig":
        """Read the TOML file at `path`, if any, and lay over it the `options` that are not None."""
        saved = _read(path) if path else Rig()
        given = {key: value for key, value in options.items() if value is not None}
        typed = _validate(given, where=None)
        update = {key: getattr(typed, key) for key in given}
        return saved.model_copy(update=update | {"properties": saved.properties | typed.properties})


def _read(path: Path) -> Rig:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise UserError(
                f"{path} is over 1 MB, so it is no rig file; give the TOML file with the settings"
            )
        table = tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read the rig file {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text; save it again with the encoding UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(
            f"{path} is not valid TOML: {error}. Write one `key = value` a line, decimals with a point, "
            "and text in straight single quotes, such as mm_dir = 'C:\\Program Files\\Micro-Manager-2.0'"
        ) from error
    if not table:
        raise UserError(f"{path} holds no settings; check that it was saved, or leave out --rig")
    rig = _validate(table, where=path)
    paths = {key: getattr(rig, key) for key in PATH_KEYS if getattr(rig, key)}
    for key, value in paths.items():
        if re.search(r"[\x00-\x1f]", str(value)):  # "D:\flat.tif" is valid TOML, with a form feed in it
            raise UserError(
                f"{path}: put {key} in single quotes, as a backslash in double quotes is an escape"
            )
    beside = {key: path.parent / value for key, value in paths.items()}
    if "mm_config" in beside and not beside["mm_config"].exists():
        del beside["mm_config"]  # it may be in Micro-Manager's folder
    return rig.model_copy(update=beside)


def _validate(values: dict[str, Any], *, where: Path | None) -> Rig:
    try:
        return Rig.model_validate(values)
    except ValidationError as error:
        problems = dict.fromkeys(_explain(problem, values, where) for problem in error.errors()[:10])
        raise UserError("\n".join(problems)) from error


def _explain(problem: ErrorDetails, values: dict[str, Any], where: Path | None) -> str:
    key = str(problem["loc"][0])
    name = f"{where}: {key}" if where else option_name(key)
    if problem["type"] != "extra_forbidden":
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        return f"{name} is {values[key]!r}; {reason}"
    close = difflib.get_close_matches(key.lower(), Rig.model_fields, n=1)
    hint = f"did you mean {close[0]}?" if close else f"the settings are {', '.join(Rig.model_fields)}"
    return f"{name} is not a setting; {hint}"


def option_name(key: str) -> str:
    """Return a setting as it is typed on the command line."""
    return "--property" if key == "properties" else f"--{key.replace('_', '-')}"
