"""The rig file and the options that override it."""

from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from acquisition.errors import UserError
from acquisition.settings import Rig
from eigenbeat.commands.rig_options import OPTIONS, with_rig

RIG = """
# Bühne 2
exposure_ms = 2
roi = [0, 8, 960, 540]
size = "64 x 48"
triggered = true
dark = 'dark.tif'
mm_config = 'MMConfig_demo.cfg'
[properties]
Gain = 2
LED.Label = '470nm'
"""


def run(*arguments):
    app, seen = typer.Typer(), []

    @app.command()
    @with_rig
    def command(rig: Rig, seconds: int = 0):
        seen.append((rig, seconds))

    CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return seen[0]


def test_every_setting_is_an_option_and_documented():
    assert {name for name, *_ in OPTIONS} | {"properties"} == set(Rig.model_fields)
    manual = (Path(__file__).parents[2] / "docs" / "rig.md").read_text("utf-8")
    assert [key for key in Rig.model_fields if f"`{key}`" not in manual] == []
    assert run() == (Rig(), 0)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_options_override_the_file(tmp_path, encoding, newline):
    (path := tmp_path / "rig.toml").write_text(RIG, encoding, newline=newline)
    rig, seconds = run(
        "--rig", path, "--exposure-ms", 5, "--no-triggered", "--property", "Gain = 3", "--seconds", 4
    )
    assert seconds == 4
    assert rig == Rig(
        exposure_ms=5,
        roi=(0, 8, 960, 540),
        size=(64, 48),
        dark=tmp_path / "dark.tif",
        mm_config=Path("MMConfig_demo.cfg"),
        properties={"Gain": "3", "LED.Label": "470nm"},
    )
    assert Rig.model_validate_json(rig.model_dump_json()) == rig


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"exposre_ms = 2", "exposre_ms is not a setting; did you mean exposure_ms"),
        (b"[kamera]\nfps = 3", "kamera is not a setting"),
        (b"", "holds no settings"),
        (b"fps = nan", "fps is nan"),
        (b"fps = 2,5", "line 1.*decimals with a point"),
        (b"bin = true", "bin is True"),
        (b"roi = [1, 2, 3]", "X,Y,WIDTH,HEIGHT"),
        (b'flat = "D:\\flat.tif"', "single quotes"),
        (b'mm_dir = "C:\\Users"', "single quotes"),
        (b"[properties]\nOn = true", "give On a number, or text"),
        (b"[properties]\nGain = 1\nexposure_ms = 4", r"move exposure_ms above \[properties\]"),
        ("fps = 3".encode("utf-16"), "not UTF-8"),
        pytest.param(b"#" * 2**21, "over 1 MB", id="huge"),
        pytest.param(b"roi = " + b"[" * 9999, "not valid TOML", id="deep"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, content, message):
    (tmp_path / "rig.toml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        Rig.load(tmp_path / "rig.toml")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--size", "960"], "--size is '960'; give WIDTHxHEIGHT"),
        (["--size", "9000x10"], "8192"),
        (["--exposure-ms", "0"], "--exposure-ms is 0.0; it should be greater than 0"),
        (["--property", "Gain"], "NAME=VALUE"),
        (["--rig", "absent.toml"], "cannot read the rig file absent.toml"),
    ],
)
def test_a_bad_option_is_explained(arguments, message):
    with pytest.raises(UserError, match=message):
        run(*arguments)
