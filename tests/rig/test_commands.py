"""`eigenbeat doctor`, and `eigenbeat live mm` from end to end."""

import contextlib
import json
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from typer.testing import CliRunner

import eigenbeat
from acquisition.micromanager import install
from acquisition.settings import Rig
from eigenbeat import capacity
from eigenbeat.cli import app
from eigenbeat.doctor import Doctor
from tests.rig.helpers import ADAPTERS
from tests.rig.window_stand_in import Window


def live(folder, *arguments):
    command = [sys.executable, "-m", "eigenbeat", "live", *map(str, arguments), "--headless", "--json"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def test_live_records_from_the_demo_camera(tmp_path):
    (tmp_path / "rig.toml").write_text(f"mm_dir = '{ADAPTERS}'\nexposure_ms = 5\nroi = [0, 0, 96, 64]\n")
    run = live(tmp_path, "mm", "--rig", "rig.toml", "--frames", 150, "--keep-raw", "--out", "run.eigenbeat")
    assert run.returncode == 0, run.stderr
    result = json.loads(run.stdout)
    assert (result["frames_produced"], result["frames_recorded"], result["frames_dropped"]) == (150, 150, 0)
    assert "DEMO camera" in run.stderr
    assert "camera losses unknown" in run.stderr
    raw = tifffile.imread(tmp_path / "run.ome.tif")
    with eigenbeat.open(tmp_path / "run.eigenbeat") as recording:
        assert (recording.shape, recording.complete) == ((150, 64, 96), True)
        assert (recording.info.clock, recording.info.settings["exposure_ms"]) == (
            "arrival in Micro-Manager",
            5,
        )
        assert np.diff(recording.times).min() > 0
        assert np.std(recording[:] - raw) < 0.05 * raw.std(0).mean()


def test_live_records_from_the_window_but_not_from_its_live_mode(tmp_path):
    with contextlib.closing(Window()) as window:
        run = live(tmp_path, "mm-gui", "--mm-port", window.port, "--frames", 40, "--out", "run.eigenbeat")
        assert json.loads(run.stdout)["frames_recorded"] == 40, run.stderr
        assert not window.core.getShutterOpen()
        window.press_live()
        run = live(tmp_path, "mm-gui", "--mm-port", window.port, "--follow", "--frames", 40)
    assert run.returncode == 1
    assert "--follow" in run.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["run.eigenbeat"]


def test_doctor_measures_camera_disk_and_computer_in_the_dark(tmp_path, tap):
    lit = []
    tap.edit_images(lambda image: lit.append(tap.get_shutter_open()))
    options = ["--mm-dir", str(ADAPTERS), "--size", "64x48", "--exposure-ms", "50", "--seconds", "0.2"]
    run = CliRunner().invoke(
        app, ["doctor", *options, "--folder", str(tmp_path), "--json"], catch_exceptions=False
    )
    result = json.loads(run.stdout)
    assert run.exit_code == bool(result["problems"])  # a loaded computer may fairly be found too slow
    assert set(lit) == {False}
    assert "camera losses unknown" in run.stderr
    assert result["frames_lost"] == 0
    assert min(result["fetched_fps"], result["disk_bytes_per_s"], result["sustained_fps"]["64x48"]) > 0
    assert list(tmp_path.iterdir()) == []


@pytest.fixture
def problems(tmp_path, monkeypatch):
    """The doctor's problems on a computer where a frame takes 10 ms."""
    for name in ("recording_cost", "stream_cost"):
        monkeypatch.setattr(capacity, name, lambda *_: capacity.Cost(100, 1.0, 0.1))
    monkeypatch.setattr(capacity, "disk_bytes_per_s", lambda *_, **__: 1e8)

    def problems(source, **options):
        findings = Doctor(source, Rig(**options), folder=tmp_path, seconds=0.3).findings()
        return [finding.text for finding in findings if finding.problem]

    return problems


def test_a_rate_beyond_the_computer_is_a_problem(problems):
    assert problems("sim:culture", size=(32, 32), fps=60) == []
    assert "lower the rate" in problems("sim:culture", size=(32, 32), fps=80)[0]


def test_no_micro_manager_is_a_problem_only_if_asked_for(problems, monkeypatch):
    monkeypatch.delenv("MICROMANAGER_PATH", raising=False)
    monkeypatch.setattr(install, "usual_folders", list)
    assert problems(None) == []
    assert "--mm-dir" in problems("mm")[0]


def test_a_mismatch_is_a_problem_with_its_cure(problems, monkeypatch):
    monkeypatch.setattr(install, "interface_version", lambda adapter: 71)
    (problem,) = problems(None, mm_dir=ADAPTERS)
    assert "pip install pymmcore==11.2.1.71.0" in problem


def test_lost_frames_are_a_problem(problems, tap):
    tap.edit_images(lambda image: image.tags.update(ImageNumber=2 * int(image.tags["ImageNumber"])))
    assert "Lower the rate" in problems("mm", mm_dir=ADAPTERS, size=(32, 32), exposure_ms=50)[0]


def test_the_slowest_stage_or_the_cores_set_the_rate():
    costs = [capacity.Cost(10, 0.1, 0.4), capacity.Cost(20, 0.1, 0.2)]
    assert capacity.sustained_fps(costs, 8) == pytest.approx(100 * capacity.HEADROOM)
    assert capacity.sustained_fps(costs, 2) == pytest.approx(40 * capacity.HEADROOM)
