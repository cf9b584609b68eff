import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from typer.testing import CliRunner

from acquisition.errors import UserError
from eigenbeat.cli import app
from streamer.recording import reader
from streamer.recording.writer import write

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def run(command):
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(autouse=True)
def here(folder, tmp_path, monkeypatch):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "code",
    [code for page in ("analysis.md", "simulator.md", "method.md") for code in examples(page, "python")],
)
def test_the_manuals_python_runs(code):
    assert "assert " in code
    exec(code, {})


def test_the_manuals_commands_write_what_it_says(eye):
    lines = [line for block in examples("analysis.md", "sh") for line in block.splitlines()]
    said = {
        line.split()[1]: run(line.removeprefix("eigenbeat "))
        for line in lines
        if line.startswith("eigenbeat")
    }
    assert list(said) == ["ica", "cells", "epochs", "sync", "complete"]
    assert all(Path(name, "overview.png").stat().st_size > 10_000 for name in ("ica", "cells", "epochs"))

    assert tifffile.imread("ica/maps.tif").shape == (6, 144, 192)
    assert np.loadtxt("ica/time_courses.csv", delimiter=",", skiprows=1).shape == (500, 7)

    assert "Out of step: 6." in said["cells"]
    traces = np.genfromtxt("cells/traces.csv", delimiter=",", names=True)
    with reader.open("culture.eigenbeat") as recording:
        first = recording[7][tifffile.imread("cells/cells.tif") == 1].mean()
    assert traces["out_of_step_1"][7] == pytest.approx(first, rel=1e-4)

    assert "follows the stimulus in 20 trials" in said["epochs"]
    assert eye.response.flat[tifffile.imread("epochs/response_map.tif").argmin()] < 0
    assert "erases any true delay" in said["sync"]

    with reader.open("predicted.eigenbeat") as predicted, reader.open("long.eigenbeat") as long:
        assert np.array_equal(predicted.times, long.times)
        assert predicted.notes["predicted"]["held_out_explained"] > 0.9
        assert any("predicted" in warning for warning in predicted.warnings)


def test_markers_and_a_file_give_the_same_trials_and_enough_counts_them():
    from benchmarks.analysis_accuracy import recorded
    from simulators import Simulation

    onsets_s = (0.25 + np.arange(12)).tolist()
    Path("onsets.csv").write_text("time_ms\n" + "\n".join(f"{1000 * t:.0f}" for t in onsets_s))
    with recorded(Simulation("wave", size=(32, 32), fps=50, photons=2000), 620) as source:
        markers = sorted([(0.1, "drug"), *((time_s, "flash") for time_s in onsets_s)])
        write("paced.eigenbeat", source.info, source.segments(), source.times.tolist(), markers=markers)
    marked = json.loads(run("epochs paced.eigenbeat --marker flash --denoised --out a --json"))
    assert marked == json.loads(run("epochs paced.eigenbeat --onsets onsets.csv --out b --json"))
    assert (marked["trials"], marked["responds"]) == (12, True)
    assert 5 <= marked["enough_at_trial"] < 12
    assert tifffile.imread("a/denoised_average.tif").shape == (25, 32, 32)
    with pytest.raises(UserError, match="has: 'drug', 'flash'"):
        run("epochs paced.eigenbeat --marker flush --out c")


def test_a_quiet_recording_has_no_cells_and_no_response():
    Path("empty").mkdir()
    assert json.loads(run("cells quiet.eigenbeat --out empty --json"))["cells"] == []
    assert "No response" in run("epochs quiet.eigenbeat --period 1 --out none")
    assert not Path("none/response_map.tif").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("ica culture.eigenbeat --out .", "never overwritten"),
        ("ica quiet.eigenbeat --out new", "nothing to unmix"),
        ("ica culture.eigenbeat --components 0 --out new", "choose from 1"),
        ("cells missing.eigenbeat --out new", "missing.eigenbeat"),
        ("epochs retina.eigenbeat --out new", "exactly one way"),
        ("epochs retina.eigenbeat --period 10 --precision 3 --out new", "precision is 3"),
        ("sync calcium.eigenbeat quiet.eigenbeat", "do not match"),
        (
            "complete calcium.eigenbeat quiet.eigenbeat long.eigenbeat --lag 0 --out new",
            "activity|not related",
        ),
        (
            "complete calcium.eigenbeat brightfield.eigenbeat long.eigenbeat --out long.eigenbeat",
            "overwritten",
        ),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing_behind(command, message):
    before = sorted(Path().iterdir())
    with pytest.raises(UserError, match=message):
        run(command)
    assert sorted(Path().iterdir()) == before
