import shutil
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from PIL import Image

import eigenbeat
from acquisition.errors import UserError
from acquisition.source import Frame
from simulators import Camera, Simulation
from streamer.recording.raw import raw_path
from streamer.recording.recorder import Recorder
from streamer.recording.verify import verify
from streamer.svd.options import Options
from tests.recording.helpers import OPTIONS, feed, info_of, record, wait_for


def pixels_element(path):
    with Image.open(path) as image:
        return ElementTree.fromstring(image.tag_v2[270]).find("{*}Image/{*}Pixels")


def test_raw_frames_are_untouched_and_described(wave):
    with tifffile.TiffFile(raw_path(wave.path)) as tiff:
        assert tiff.series[0].kind == "ome" and tiff.series[0].axes == "TYX"
        assert np.array_equal(tiff.asarray(), wave.raw)
    with Image.open(raw_path(wave.path)) as image:
        image.seek(319)
        assert np.array_equal(image, wave.raw[319])
    pixels = pixels_element(raw_path(wave.path))
    assert [pixels.get(key) for key in ("SizeT", "TimeIncrement", "PhysicalSizeX")] == ["320", "0.01", "6.5"]


def test_raw_frames_keep_uneven_times_and_open_before_the_end(wave, tmp_path):
    times = [0, 0.01, 0.05, 0.06]
    with Recorder(tmp_path / "a.eigenbeat", info_of(wave.raw, frames=4), OPTIONS, keep_raw=True) as recorder:
        for time_s, pixels in zip(times, wave.raw, strict=False):
            recorder.append(Frame(round(100 * time_s), time_s, pixels))
        wait_for(lambda: len(recorder._raw._times_s) == 4)
        assert np.array_equal(tifffile.imread(tmp_path / "a.ome.tif"), wave.raw[:4])
    planes = pixels_element(tmp_path / "a.ome.tif").findall("{*}Plane")
    assert [float(plane.get("DeltaT")) for plane in planes] == times


def test_raw_frames_need_room_before_the_run_starts(wave, tmp_path):
    with pytest.raises(UserError, match=r"need .* MB.* leave out --keep-raw"):
        Recorder(tmp_path / "a", info_of(wave.raw, frames=10**13), OPTIONS, keep_raw=True)
    assert not list(tmp_path.iterdir())


def test_raw_frames_stop_short_of_filling_the_disk(wave, tmp_path, monkeypatch):
    recorder = Recorder(tmp_path / "a", info_of(wave.raw, frames=320), OPTIONS, keep_raw=True)
    feed(recorder, wave.raw[:40])
    wait_for(lambda: len(recorder._raw._times_s) == 40)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100_000))
    with pytest.raises(UserError, match=r"is full.* first 40 raw frames"), recorder:
        feed(recorder, wave.raw[40:])
    assert np.array_equal(tifffile.imread(tmp_path / "a.ome.tif"), wave.raw[:40])
    with eigenbeat.open(tmp_path / "a") as recording:
        assert len(recording) == recorder.frames > 40


def test_a_faithful_recording_passes(wave, shell):
    assert shell("verify", wave.path, "--json") == 0
    assert shell.json["verdict"] != "signal" and shell.json["frames"] == 320
    assert shell.json["residual_over_noise"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("photons", [5, 5000])
def test_a_sensor_s_noise_is_no_finding(tmp_path, photons):
    movie = Simulation("quiet", size=(70, 67), photons=photons, camera=Camera(hot_share=0.01)).movie(150)
    with eigenbeat.open(record(tmp_path / "a", movie, keep_raw=True, frames=150)) as recording:
        assert verify(recording).verdict == "noise"


@pytest.mark.parametrize(
    ("box", "sigmas"),
    [(np.s_[200:201, 20:28, 40:48], 5), (np.s_[200:210, 21:22, 43:44], 8)],
    ids=["flash", "pixel"],
)
def test_an_event_that_the_recording_lacks_is_found(wave, tmp_path, shell, box, sigmas):
    raw = wave.raw.copy()
    raw[box] += round(sigmas * np.std((wave.raw - wave.clean)[:, *box[1:]]))
    np.save(tmp_path / "raw.npy", raw)
    assert shell("verify", wave.path, tmp_path / "raw.npy", "--json") == 1
    found = shell.json["findings"][0]
    assert shell.json["verdict"] == "signal" and found["counts"] > 0
    for start, length, span in zip(("frame", "y", "x"), ("frames", "side", "side"), box, strict=True):
        assert span.start < found[start] + found[length] and found[start] < span.stop


def test_a_rank_that_is_too_low_fails(tmp_path, shell):
    movie = Simulation("spiral", size=(64, 64), photons=200).movie(128)
    record(tmp_path / "a", movie, options=Options(rank=1, threads=1), keep_raw=True, frames=128)
    assert shell("verify", tmp_path / "a") == 1 and "MORE THAN NOISE" in shell.out


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda raw: raw[:200], "ends after 200"),
        (lambda raw: np.concatenate([raw, raw[:1]]), "goes on after"),
        (lambda raw: raw[:, :, :40], "frames of 40x48"),
        (lambda raw: raw[:10], "Only 10 frames"),
        (lambda raw: np.roll(raw, 3, axis=0), "MORE THAN NOISE"),
    ],
)
def test_other_raw_frames_do_not_pass(wave, tmp_path, shell, change, said):
    tifffile.imwrite(tmp_path / "raw.tif", change(wave.raw))
    assert shell("verify", wave.path, tmp_path / "raw.tif") == 1
    assert said in shell.out + shell.err


def test_missing_raw_frames_are_named(four_segments, shell):
    assert shell("verify", four_segments.path) == 1 and "four.ome.tif" in shell.err


def test_the_channel_that_was_compressed_is_the_one_compared(wave, tmp_path, shell):
    movie = np.stack([wave.raw[::-1][:100], wave.raw[:100]], axis=1)
    tifffile.imwrite(tmp_path / "two.tif", movie, imagej=True, metadata={"axes": "TCYX", "finterval": 0.01})
    assert shell("compress", tmp_path / "two.tif", "--channel", 1, "--out", tmp_path / "a.eigenbeat") == 0
    assert shell("verify", tmp_path / "a.eigenbeat", tmp_path / "two.tif") == 0
