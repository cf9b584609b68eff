"""The `compress` command."""

import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest
from typer.testing import CliRunner

import eigenbeat
from acquisition.errors import UserError
from eigenbeat.cli import app
from simulators import Simulation
from tests.files import writers as w

SHORT = w.noise(40, 20, 32)


def compress(*arguments):
    """Return the JSON that the command prints, if any, and the error that it ends with."""
    result = CliRunner().invoke(app, ["compress", *map(str, arguments), "--json"])
    if not isinstance(result.exception, UserError | None):
        raise result.exception
    return json.loads(result.stdout or "null"), str(result.exception or "")


def stored(path):
    with eigenbeat.open(path) as recording:
        return recording[:]


def command(*arguments):
    return [sys.executable, "-m", "eigenbeat", "compress", *map(str, arguments)]


@pytest.fixture(scope="module")
def scene():
    return Simulation("wave", size=(48, 40), fps=50, seed=1)


def test_denoises_counts_beats_and_leaves_one_file(scene, tmp_path):
    noisy, clean = scene.movie(520), scene.clean_movie(520)
    out = tmp_path / "out" / "run.eigenbeat"
    facts, error = compress(w.tiff(tmp_path / "a.tif", noisy), "--out", out, "--fps", 50)
    assert not error
    assert list(out.parent.iterdir()) == [out]
    expected = {
        "frames_produced": 520,
        "frames_recorded": 520,
        "frames_dropped": 0,
        "fps": 50,
        "complete": True,
    }
    assert facts.items() >= (expected | {"bytes_on_disk": out.stat().st_size, "warnings": []}).items()
    assert abs(facts["beats"] - len(scene.beat_times_s(520 / 50))) <= 1
    assert np.std(stored(out) - clean) < np.std(noisy - clean) / 3
    with eigenbeat.open(out) as recording:
        assert [recording.notes[key] for key in ("beats", "enough_at_beat")] == [
            facts["beats"],
            facts["enough_at_beat"],
        ]


def test_the_same_pixels_give_the_same_recording(scene, tmp_path):
    movie, recordings = scene.movie(70), []
    for form in ("plain", "float32", "int16", "png frames", "mmstack", "mat compressed"):
        (folder := tmp_path / form).mkdir()
        compress(w.FORMS[form](folder, movie), "--out", folder / "r", "--fps", 50)
        recordings.append(stored(folder / "r"))
    for other in recordings[1:]:
        np.testing.assert_array_equal(other, recordings[0])


def test_tile_and_rank_reach_the_engine(tmp_path):
    path = w.tiff(tmp_path / "a.tif", SHORT)
    compress(path, "--out", tmp_path / "r", "--fps", 50, "--tile", "whole", "--rank", 3)
    movie = stored(tmp_path / "r").reshape(40, -1)
    assert np.linalg.matrix_rank(movie - movie.mean(0), rtol=1e-3) == 3


def test_second_pass_fits_better_and_stays_in_step_across_segments(tmp_path):
    noisy = Simulation("moving", size=(48, 40), fps=25, seed=1).movie(1100)  # a segment has 1024
    path, errors = w.tiff(tmp_path / "a.tif", noisy), []
    for passes in (1, 2):
        compress(path, "--out", tmp_path / str(passes), "--fps", 25, "--passes", passes)
        squares = np.square(stored(tmp_path / str(passes)) - noisy, dtype="f8")
        errors.append([squares[:1024].mean(), squares[1024:].mean()])
    assert errors[1][0] < errors[0][0]
    assert errors[1][1] == pytest.approx(errors[0][1], rel=0.02)


def test_frames_that_the_camera_lost_are_gaps(tmp_path):
    path = w.tiff(tmp_path / "a.tif", w.stamped(SHORT, [*range(1, 21), *range(26, 46)]))
    facts, _ = compress(path, "--out", tmp_path / "r")
    assert [facts[f"frames_{kind}"] for kind in ("produced", "recorded", "dropped")] == [45, 40, 5]
    assert "5 frames are missing" in facts["warnings"][0]
    assert np.ptp(stored(tmp_path / "r")[:, 0, :14], axis=0).max() < 1


def test_a_failure_leaves_nothing_and_salvage_says_what_it_did(tmp_path):
    movie = SHORT.astype("f4")
    movie[35, 2, 2] = np.nan
    arguments = w.tiff(tmp_path / "a.tif", movie), "--out", tmp_path / "r", "--fps", 50
    assert "frame 35 holds NaN" in compress(*arguments)[1]
    assert [path.name for path in tmp_path.iterdir()] == ["a.tif"]
    facts, _ = compress(*arguments, "--salvage")
    assert facts["frames_recorded"] == 35
    assert "damaged" in facts["warnings"][0]


def test_nothing_is_overwritten(tmp_path):
    path = w.tiff(tmp_path / "a.tif", SHORT)
    before = path.read_bytes()
    assert "never overwritten" in compress(path, "--out", path, "--fps", 50)[1]
    assert "need a folder" in compress(path, w.npy(tmp_path / "b.npy", SHORT), "--out", path)[1]
    assert path.read_bytes() == before


def test_a_plate_survives_a_bad_file_and_resumes(tmp_path):
    plate, out = tmp_path / "plate", tmp_path / "out"
    for seed, well in enumerate(["A1", "A2", "B1"]):
        (plate / well).mkdir(parents=True)
        w.camware(plate / well / "movie.tif", w.noise(40, 20, 32, seed=seed), per_part=25)
    w.cut(plate / "A2" / "movie.tif")
    arguments = plate, "--out", out, "--fps", 50, "--jobs", 2
    first = subprocess.run(command(*arguments, "--json"), capture_output=True, text=True)
    assert first.returncode == 1
    assert "truncated" in first.stderr
    assert "Traceback" not in first.stderr
    statuses = [result["status"] for result in json.loads(first.stdout)["recordings"]]
    assert statuses == ["compressed", "failed", "compressed"]
    finished = {path.name: path.stat().st_mtime_ns for path in out.iterdir()}
    assert sorted(finished) == ["A1_movie.eigenbeat", "B1_movie.eigenbeat"]

    w.camware(plate / "A2" / "movie.tif", SHORT, per_part=25)
    w.camware(plate / "B1" / "movie.tif", SHORT, per_part=25)  # another plate's well, under the same name
    (out / "A2_movie.eigenbeat.0123abcd.partial").write_text("left by a killed run")
    facts, _ = compress(*arguments)
    assert [result["status"] for result in facts["recordings"]] == ["skipped", "compressed", "failed"]
    assert "never overwritten" in facts["recordings"][2]["error"]
    assert len(list(out.iterdir())) == 3
    assert finished == {name: (out / name).stat().st_mtime_ns for name in finished}


def test_a_dead_worker_fails_one_movie_only(tmp_path):
    inputs = [w.npy(tmp_path / f"{name}.npy", SHORT) for name in "ab"]
    arguments = command(*inputs, "--out", tmp_path / "out", "--fps", 50, "--jobs", 1, "--json")
    with psutil.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        workers = []
        while not workers and run.poll() is None:
            time.sleep(0.01)
            with suppress(psutil.Error, OSError):  # a process that is just starting
                workers = [child for child in run.children() if "--multiprocessing-fork" in child.cmdline()]
        workers[0].kill()
        facts = json.loads(run.communicate()[0])
    assert [result["status"] for result in facts["recordings"]] == ["failed", "compressed"]


@contextmanager
def cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp", "scheduler_port": 0, "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **options) as local:
        yield local.scheduler_address


def test_a_port_that_is_no_scheduler_does_not_hang(tmp_path):
    pytest.importorskip("distributed")
    script = "from eigenbeat import batch, cli; batch.CONNECT_TIMEOUT_S = 0.5; cli.main()"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        arguments = (
            "compress",
            w.npy(tmp_path / "a.npy", SHORT),
            "--out",
            tmp_path / "r",
            "--scheduler",
            address,
        )
        run = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert run.returncode == 1
    assert "no Dask scheduler answers" in run.stderr
    assert "Traceback" not in run.stderr


def test_every_position_on_a_cluster(tmp_path):
    stack = w.noise(2, 8, 20, 32)
    images = [((0, 0, t, p), stack[p, t], {"ElapsedTime-ms": 20 * t}) for t in range(8) for p in range(2)]
    labels = [{"Label": "A/1"}, {"Label": "B/1"}]
    path = w.mmstack(tmp_path / "plate_MMStack.ome.tif", images, Frames=8, StagePositions=labels)
    with cluster() as address:
        facts, error = compress(
            path, tmp_path / "absent.tif", "--position", "all", "--out", tmp_path, "--scheduler", address
        )
    assert [result["status"] for result in facts["recordings"]] == ["compressed", "compressed", "failed"]
    assert "1 of 3 movies failed" in error
    compress(path, "--position", "B/1", "--out", tmp_path / "here")
    np.testing.assert_array_equal(stored(tmp_path / "plate_B_1.eigenbeat"), stored(tmp_path / "here"))
