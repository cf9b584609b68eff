import csv
import json
import re

import numpy as np
import pytest
import tifffile
from typer.testing import CliRunner

from acquisition.errors import UserError
from acquisition.source import Gap, StreamInfo
from eigenbeat.cli import app
from simulators import Simulation
from streamer.recording.writer import write
from tests.cardiac.helpers import denoised

NAME = "=<script>$\\bad{$ 5 µM 薬"


def record(path, scene, numbers, **more):
    sim = Simulation(scene, size=(64, 48), seed=3)
    info = StreamInfo(source=NAME, height=48, width=64, dtype="uint16", fps=100)
    write(path, info, list(denoised(sim.movie(numbers)).segments()), numbers / 100, numbers=numbers, **more)
    return sim


def report(rec, out, *options):
    return CliRunner().invoke(app, ["report", str(rec), "--out", str(out), *options], catch_exceptions=False)


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path, numbers = (
        tmp_path_factory.mktemp("report") / "run.eigenbeat",
        np.delete(np.arange(1220), np.s_[1100:1110]),
    )
    notes = {"cardiac": {"min_beats": 4, "min_seconds": 30}, "text": NAME}
    return path, record(path, "drug", numbers, gaps=[Gap(1100, 10, "overload")], notes=notes)


def test_the_report_holds_the_findings(run, tmp_path):
    (path, sim), stimuli = run, tmp_path / "stimuli.csv"
    stimuli.write_text("time_s\n" + "\n".join(f"{n}.25" for n in range(12)))
    options = ["--pixel-size-um", str(sim.pixel_size_um), "--marker", f"6:{NAME}", "--region", "0,0,16,16"]
    printed = json.loads(report(path, tmp_path, *options, "--stimuli", str(stimuli), "--json").stdout)

    summary = json.loads((tmp_path / "summary.json").read_text(), parse_constant=pytest.fail)
    assert summary == printed
    assert (summary["beats"], summary["enough_at_beat"], summary["frames_dropped"]) == (12, 4, 10)
    assert summary["cv_cm_s"] == pytest.approx(np.nanmedian(sim.velocity_cm_s), rel=0.05)
    assert summary["dff"] is None and "dark offset" in summary["conditions"][0]["unresolved"]["dff"]

    beats, region = table(tmp_path / "beats.csv"), table(tmp_path / "regions.csv")
    assert [float(beat["cycle_length_ms"]) for beat in beats[1:6]] == pytest.approx([1000] * 5, abs=2)
    assert [beat["condition"] for beat in beats] == ["baseline"] * 6 + [f"'{NAME}"] * 6
    assert all(beat["captured"] == "True" for beat in beats)
    assert float(region[0]["activation_s"]) < float(beats[0]["activation_s"]) - 0.02
    assert {"catd80_ms", "enough"} <= {row["name"] for row in table(tmp_path / "definitions.csv")}

    for name in ("activation_ms", "catd80_ms", "cv_cm_s", "alternans"):
        image = tifffile.imread(tmp_path / "maps" / f"{name}.tif")
        assert (image.shape, image.dtype) == (sim.shape, np.float32) and np.isfinite(image).mean() > 0.8
    later = tifffile.imread(tmp_path / summary["conditions"][1]["maps_folder"] / "catd80_ms.tif")
    assert np.nanmedian(later) > 1.2 * summary["catd80_ms"]

    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page and "overload" in page
    assert {source[:15] for source in re.findall(r'(?:src|href)="([^"]*)"', page)} == {"data:image/png;"}

    with pytest.raises(UserError, match="nothing is overwritten"):
        report(path, tmp_path)


@pytest.mark.parametrize(("scene", "frames"), [("quiet", 300), ("wave", 1)])
def test_a_recording_without_beats_gets_a_report_that_says_so(tmp_path, scene, frames):
    record(tmp_path / "run.eigenbeat", scene, np.arange(frames))
    report(tmp_path / "run.eigenbeat", tmp_path)
    assert "No beats were found" in (tmp_path / "report.html").read_text("utf-8")
    assert table(tmp_path / "beats.csv") == []
    assert np.isnan(tifffile.imread(tmp_path / "maps" / "cv_px_s.tif")).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--beat", "99"], "no beat 99"),
        (["--marker", "drug"], "30:drug"),
        (["--marker", "50:drug"], "ends at"),
        (["--pixel-size-um", "0"], "pixel-size-um"),
        (["--precision", "3"], "precision"),
        (["--region", "60,0,16,16"], "region"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(run, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        report(run[0], tmp_path / "out", *options)
    assert not (tmp_path / "out").exists()
