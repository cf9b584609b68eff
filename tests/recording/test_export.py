"""Each export is read back by a library other than the code that wrote it, where one is at hand."""

import csv
import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import h5py
import imageio_ffmpeg
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image, ImageSequence

import eigenbeat
from acquisition.source import Frame, Gap
from streamer.recording.export import tiff as tiff_module
from streamer.recording.recorder import Recorder
from tests.recording.helpers import OPTIONS, info_of, record, rms


@pytest.fixture(scope="module")
def denoised(wave):
    with eigenbeat.open(wave.path) as recording:
        return recording[:]


@pytest.fixture(scope="module")
def eventful(wave, tmp_path_factory):
    """Frames 50 to 56 are lost, and markers hold awkward text."""
    path = tmp_path_factory.mktemp("eventful") / "a.eigenbeat"
    with Recorder(path, info_of(wave.raw, counts_losses=False), OPTIONS) as recorder:
        for number in [*range(50), *range(57, 100)]:
            recorder.append(Frame(number, number / 100, wave.raw[number]))
        recorder.skip(Gap(50, 7, "overload"))
        recorder.mark(0.2, '=1+1, "µM"\n\x1b[2J')
        recorder.note("beats", 8)
        recorder.note("enough_at_beat", 6)
    return path


def read_tiff(path):
    with Image.open(path) as image:
        fields = dict(line.split("=") for line in image.tag_v2[270].splitlines())
        fields["pixels_per_unit"] = float(image.tag_v2[282])
        return np.stack([np.array(page) for page in ImageSequence.Iterator(image)]), fields


def read_video(path):
    with closing(imageio_ffmpeg.read_frames(str(path), "gray", bits_per_pixel=8)) as video:
        about = next(video)
        return np.array(
            [np.frombuffer(frame, np.uint8).reshape(about["size"][::-1]) for frame in video]
        ), about


def test_tiff_has_the_frames_time_axis_and_scale(wave, denoised, tmp_path, shell):
    assert shell("export", wave.path, tmp_path / "a.TIF", "--frames", "100:180") == 0
    movie, fields = read_tiff(tmp_path / "a.TIF")
    np.testing.assert_allclose(movie, denoised[100:180], atol=0.01)
    assert (fields["frames"], fields["unit"]) == ("80", "um") and "slices" not in fields
    assert float(fields["finterval"]) == pytest.approx(0.01)
    assert fields["pixels_per_unit"] == pytest.approx(1 / 6.5)
    assert [path.name for path in tmp_path.iterdir()] == ["a.TIF"]


def test_a_tiff_past_4_gb_takes_imagej_s_one_page_form(wave, denoised, tmp_path, shell, monkeypatch):
    monkeypatch.setattr(tiff_module, "CLASSIC_BYTES", 1000)
    assert shell("export", wave.path, tmp_path / "a.tif") == 0
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert len(tiff.pages) == 1 and tiff.imagej_metadata["images"] == 320
        np.testing.assert_allclose(tiff.asarray(), denoised, atol=0.01)


def test_lost_frames_keep_their_place_in_time(eventful, tmp_path, shell):
    assert shell("export", eventful, tmp_path / "a.tif") == 0 and "7 frames were lost" in shell.err
    movie, fields = read_tiff(tmp_path / "a.tif")
    assert np.flatnonzero(np.isnan(movie).any(axis=(1, 2))).tolist() == list(range(50, 57))
    assert len(movie) == 100 and float(fields["finterval"]) == pytest.approx(0.01)


def test_after_a_pause_each_frame_is_labelled_with_its_time(wave, tmp_path, shell):
    with Recorder(tmp_path / "a", info_of(wave.raw), OPTIONS) as recorder:
        for number, pixels in enumerate(wave.raw[:20]):
            recorder.append(Frame(number, number / 100 + 5 * (number >= 10), pixels))
    assert shell("export", tmp_path / "a", tmp_path / "a.tif") == 0
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert tiff.imagej_metadata["Labels"][9:11] == ["0.090000 s", "5.100000 s"]
        assert tiff.imagej_metadata["finterval"] == pytest.approx(0.01)


@pytest.mark.parametrize("sign", [1, -1])
def test_dff_is_right_under_bleaching_whichever_way_beats_point(tmp_path, shell, sign):
    seconds = np.arange(800) / 20
    truth = sign * 0.3 * np.exp(-(seconds % 1) / 0.1)
    light = 3000 * np.exp(-seconds / 300) * (1 + truth)
    movie = np.random.default_rng(0).poisson(light[:, None, None] * (np.arange(16) < 12), (800, 16, 16))
    record(tmp_path / "a", (movie + 1000).astype(np.uint16), 20)
    assert shell("export", tmp_path / "a", tmp_path / "a.tif", "--movie", "dff") == 1
    assert "--dark-offset" in shell.err
    assert shell("export", tmp_path / "a", tmp_path / "a.tif", "--movie", "dff", "--dark-offset", 1000) == 0
    dff = tifffile.imread(tmp_path / "a.tif")
    np.testing.assert_allclose(dff[:, :, :12].mean(axis=(1, 2)), truth, atol=0.02)
    assert np.isnan(dff[:, :, 12:]).all()


def test_a_gap_in_a_decay_does_not_turn_dff_over(wave, tmp_path, shell):
    peak = 100 + int(wave.clean[100:200].mean(axis=(1, 2)).argmax())
    with Recorder(tmp_path / "a", info_of(wave.raw, dark_offset=wave.dark), OPTIONS) as recorder:
        for number in [*range(peak), *range(peak + 40, 320)]:
            recorder.append(Frame(number, number / 100, wave.raw[number]))
    assert shell("export", tmp_path / "a", tmp_path / "a.tif", "--movie", "dff") == 0
    dff = tifffile.imread(tmp_path / "a.tif")
    assert np.nanpercentile(dff, 99) > 0.3 and np.nanpercentile(dff, 1) > -0.1


def test_residual_is_raw_less_denoised(wave, denoised, tmp_path, shell):
    assert shell("export", wave.path, tmp_path / "a.tif", "--movie", "residual", "--frames", "7:40") == 0
    np.testing.assert_allclose(read_tiff(tmp_path / "a.tif")[0], (wave.raw - denoised)[7:40], atol=0.01)


def test_components_are_left_out_counting_from_1(wave, denoised, tmp_path, shell):
    assert shell("export", wave.path, tmp_path / "a.tif", "--without", "1") == 0
    centred = (denoised - denoised.mean(axis=0)).reshape(320, -1)
    courses, values, images = np.linalg.svd(centred, full_matrices=False)
    first = (values[0] * np.outer(courses[:, 0], images[0])).reshape(denoised.shape)
    np.testing.assert_allclose(tifffile.imread(tmp_path / "a.tif"), denoised - first, atol=0.1)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")
def test_mp4_plays_the_movie_at_the_speed_asked(wave, denoised, tmp_path, shell):
    assert shell("export", wave.path, tmp_path / "a.mp4", "--speed", 0.25, "--frames", "0:100") == 0
    video, about = read_video(tmp_path / "a.mp4")
    assert (about["codec"], about["fps"], len(video)) == ("h264", 25, 100) and "yuv420p" in about["pix_fmt"]
    middle = video[:, 7 * 16 + 3 : 7 * 32 : 7, 3::7]  # each pixel is 7 wide; clock and scale bar are outside
    assert np.corrcoef(middle.ravel(), denoised[:100, 16:32].ravel())[0, 1] > 0.99


def read_hdf5(path):
    with h5py.File(path) as file:
        return {name: file[name][()] for name in file}


def read_mat(path):
    arrays = scipy.io.loadmat(path, squeeze_me=True)
    return arrays | {"U": np.moveaxis(arrays["U"], 2, 0)}


def read_folder(path):
    assert json.loads((path / "about.json").read_text())["camera"]["fps"] == 100
    return {file.stem: np.load(file) for file in path.glob("*.npy")}


@pytest.mark.parametrize(("name", "read"), [("a.h5", read_hdf5), ("a.mat", read_mat), ("a", read_folder)])
def test_the_factors_are_an_svd_of_the_movie(wave, denoised, tmp_path, shell, name, read):
    assert shell("export", wave.path, tmp_path / name) == 0
    arrays = read(tmp_path / name)
    u, s, v = arrays["U"], arrays["S"], arrays["V"]
    assert rms(arrays["mean"] + np.tensordot(v * s, u, 1) - denoised) < 0.05
    np.testing.assert_allclose(v[:, :3].T @ v[:, :3], np.eye(3), atol=1e-3)
    np.testing.assert_allclose(np.tensordot(u[:3], u[:3], ((1, 2), (1, 2))), np.eye(3), atol=1e-3)
    assert np.array_equal(arrays["times"], np.arange(320) / 100)


def test_csv_has_traces_of_regions_and_keeps_text_as_text(eventful, tmp_path, shell):
    assert shell("export", eventful, tmp_path / "a.csv", "--region", "10,20,8,4") == 0
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with eigenbeat.open(eventful) as recording:
        for name, expected in {
            "frame": recording.numbers,
            "time_s": recording.times,
            "trace": recording.trace,
            "field_counts": recording[:].mean(axis=(1, 2)),
            "x10_y20_w8_h4_counts": recording[:, 20:24, 10:18].mean(axis=(1, 2)),
        }.items():
            np.testing.assert_allclose([float(row[name]) for row in rows], expected, rtol=1e-5, atol=1e-5)
    assert {row["frame"]: row["marker"] for row in rows if row["marker"]} == {"20": '\'=1+1, "µM"\n\x1b[2J'}


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("a.avi", "no format"),
        ("a.h5 --movie dff", "--movie applies only"),
        ("a.tif --frames 400:500", "has 0 to 319"),
        ("a.tif --frames 1-5", "such as 100:200"),
        ("a.tif --without 0", "components 1 to"),
        ("a.tif --without 999", "components 1 to"),
        ("a.mp4 --speed 0", "--speed is 0"),
        ("a.csv --region 70,0,20,5", "80x48"),
        ("a --region 70,0,20,5", "80x48"),
        ("a.tif --movie residual --raw none.tif", "none.tif"),
    ],
)
def test_a_bad_request_is_explained_and_leaves_nothing(wave, tmp_path, shell, monkeypatch, words, said):
    monkeypatch.chdir(tmp_path)
    assert shell("export", wave.path, *words.split()) == 1
    assert said in shell.err and not list(tmp_path.iterdir())


@pytest.mark.parametrize(("taken", "out"), [("a.tif", "a.tif"), ("V.npy", ".")])
def test_an_export_overwrites_nothing(wave, tmp_path, shell, taken, out):
    (tmp_path / taken).write_bytes(b"precious")
    assert shell("export", wave.path, tmp_path / out) == 1 and "never overwritten" in shell.err
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {taken: b"precious"}


def test_info_accounts_for_every_frame(eventful, shell):
    assert shell("info", eventful, "--json") == 0
    expected = {"frames_produced": 100, "frames_recorded": 93, "frames_dropped": 7, "fps": 100, "seconds": 1}
    expected |= {"complete": True, "beats": 8, "enough_at_beat": 6, "bytes_on_disk": eventful.stat().st_size}
    assert {key: shell.json[key] for key in expected} == expected
    assert shell("info", eventful) == 0 and "\x1b" not in shell.out
    for said in ("7 from frame 50: overload", "camera losses unknown", "enough at beat 6", "µM"):
        assert said in shell.out


def test_damage_fails_info_and_is_blank_in_an_export(spare, tmp_path, shell):
    with closing(sqlite3.connect(spare)) as db, db:
        db.execute("UPDATE factors SET crc = 0 WHERE id = 2000")
    assert shell("info", spare) == 1 and "frames 160 to 239" in shell.out
    assert shell("export", spare, tmp_path / "a.tif") == 0 and "frames 160 to 239" in shell.err
    assert np.flatnonzero(np.isnan(tifffile.imread(tmp_path / "a.tif")[:, 0, 0])).tolist() == [
        *range(160, 240)
    ]


def test_info_loads_no_heavy_library(wave):
    command = [sys.executable, "-X", "importtime", "-m", "eigenbeat", "info", wave.path]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.split("|")[-1].strip() for line in lines}
    assert "zstandard" in imported and not imported & {"numba", "scipy", "tifffile", "matplotlib", "zmq"}
