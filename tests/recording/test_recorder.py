import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

import eigenbeat
from acquisition.errors import UserError
from acquisition.source import Frame, Gap
from simulators import Simulation
from streamer.recording import container
from streamer.recording import recorder as recorder_module
from streamer.recording.packing import Record, pack
from streamer.recording.recorder import Recorder
from streamer.recording.writer import write
from streamer.svd.movie import Movie
from tests.recording.helpers import OPTIONS, feed, info_of, record, rms, wait_for

DTYPES = arrays.integer_dtypes(endianness="<") | arrays.unsigned_integer_dtypes(endianness="<")


@given(arrays.arrays(DTYPES | arrays.floating_dtypes(endianness="<"), arrays.array_shapes(min_side=0)))
def test_any_array_survives_packing(array):
    back = Record(pack({"a": array.T, "text": "é"}))
    assert (back["a"].dtype, back["a"].shape, back["text"]) == (array.dtype, array.T.shape, "é")
    assert back["a"].tobytes() == array.T.tobytes()


def test_the_movie_read_back_is_nearer_the_truth_than_the_camera(wave):
    with eigenbeat.open(wave.path) as recording:
        assert recording.shape == wave.raw.shape and recording.complete and not recording.warnings
        assert rms(recording[:] - wave.clean) < rms(wave.raw - wave.clean) / 4
        assert np.array_equal(recording.times, np.arange(320) / 100)
        history = recording.spectrum_history
    assert history.frames[-1] == 320 and np.all(np.diff(history.frames) > 0) and len(history.frames) >= 3
    assert np.all(np.diff(history.singular_values[:, 0]) > 0)


def test_storing_changes_no_value(four_segments):
    with eigenbeat.open(four_segments.path) as recording:
        assert np.array_equal(recording[:], Movie(four_segments.segments)[:])


def test_numbers_times_gaps_markers_and_notes_come_back(wave, tmp_path):
    numbers = np.r_[0:50, 57:107]
    times = numbers / 100 + np.random.default_rng(0).uniform(0, 1e-3, 100)
    info = info_of(wave.raw, settings={"Exposure": 9.5})
    path = tmp_path / "new folder" / "données #1 100%.eigenbeat"
    with Recorder(path, info, OPTIONS) as recorder:
        for number, time_s, pixels in zip(numbers, times, wave.raw, strict=False):
            if number == 57:
                recorder.skip(Gap(50, 7, "overload"))
                recorder.mark(0.55, "1 µM isoprenaline")
            recorder.append(Frame(number, time_s, pixels))
        recorder.note("beats", 0)
        recorder.finish()
        recorder.note("beats", 1)
        recorder.skip(Gap(107, 2, "stopped"))
    with eigenbeat.open(path) as recording:
        assert recording.info == info and recording.notes == {"beats": 1}
        assert np.array_equal(recording.numbers, numbers)
        np.testing.assert_allclose(recording.times, times, rtol=0, atol=1e-9)
        assert recording.gaps == [Gap(50, 7, "overload"), Gap(107, 2, "stopped")]
        assert recording.markers == [(0.55, "1 µM isoprenaline")]


@pytest.mark.parametrize("frames", [0, 1, 2, 33])
def test_the_shortest_movies(tmp_path, frames):
    movie = np.full((frames, 1, 1), 7, np.uint8)
    with eigenbeat.open(record(tmp_path / "a.eigenbeat", movie)) as recording:
        assert recording.complete and recording.shape == movie.shape and len(recording.times) == frames
        np.testing.assert_allclose(recording[:], movie, atol=0.1)


def test_a_live_run_ends_as_one_compact_file_with_the_offline_result(tmp_path):
    movie = Simulation("wave", size=(32, 24), fps=20).movie(1400)  # longer than any segment
    seen = []
    path = tmp_path / "live" / "a.eigenbeat"
    with Recorder(path, info_of(movie, 20), OPTIONS, live=True, on_segment=lambda *a: seen.append(a)) as live:
        feed(live, movie)
    assert list(path.parent.iterdir()) == [path] and live.bytes_on_disk == path.stat().st_size
    assert all(np.array_equal(t, np.arange(s.start, s.start + s.frames) / 20) for s, t, _ in seen)
    assert np.diff([0] + [s.start + s.frames for s, _, _ in seen]).max() <= 2 * 20
    assert sum(closed for *_, closed in seen) >= 2
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA freelist_count").fetchone() == (0,)
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        sizes = [db.execute(f"SELECT sum(length(data)) FROM {t}").fetchone()[0] for t in ("log", "factors")]
    assert path.stat().st_size < 1.01 * sum(sizes) + 10_000
    with eigenbeat.open(path) as one, eigenbeat.open(record(tmp_path / "b.eigenbeat", movie, 20)) as other:
        assert np.array_equal(one[:], other[:]) and np.array_equal(one.times, other.times)


def test_it_can_be_read_while_it_grows(wave, tmp_path):
    with Recorder(tmp_path / "a.eigenbeat", info_of(wave.raw), OPTIONS, live=True) as recorder:
        with eigenbeat.open(recorder.path) as empty:
            assert len(empty) == 0 and not empty.complete
        feed(recorder, wave.raw[:160])
        wait_for(lambda: recorder.frames_saved)
        early = eigenbeat.open(recorder.path)
        feed(recorder, wave.raw[160:])
    with early:  # its checkpoint has long been deleted from the file
        assert 96 <= len(early) <= 160 and "incomplete" in early.warnings[0]
        assert rms(early[:] - wave.clean[: len(early)]) < rms(wave.raw - wave.clean) / 3


def test_a_pause_saves_the_frames_and_markers_before_it(wave, tmp_path, monkeypatch):
    with Recorder(tmp_path / "a.eigenbeat", info_of(wave.raw), OPTIONS, live=True) as recorder:
        feed(recorder, wave.raw[:70])
        recorder.mark(0.7, "waiting")
        with monkeypatch.context() as patch:
            patch.setattr(recorder_module, "monotonic", lambda: 1e12)
            recorder.tick()
        wait_for(lambda: recorder.frames_saved == 70)
        with eigenbeat.open(recorder.path) as recording:
            assert len(recording) == 70 and recording.markers == [(0.7, "waiting")]


@pytest.mark.parametrize(("fps", "triggered_hz"), [(100, 100), (70, 70), (30, 30), (1, 1), (100, 3)])
def test_checkpoints_trail_the_camera_by_little_at_any_rate(wave, fps, triggered_hz):
    saved_s = [0.0]
    info = info_of(wave.raw[:, :16, :16], fps)
    recorder = Recorder(
        None, info, OPTIONS, live=True, on_segment=lambda _, times, __: saved_s.append(times[-1])
    )
    for number, pixels in enumerate(wave.raw[: 4 * triggered_hz + 20, :16, :16]):
        recorder.append(Frame(number, number / triggered_hz, pixels))
        assert number / triggered_hz - saved_s[-1] < 1.6
    assert saved_s == sorted(saved_s)


def test_a_failure_keeps_every_frame_and_marks_the_run_incomplete(wave, tmp_path):
    with pytest.raises(ZeroDivisionError), Recorder(tmp_path / "a", info_of(wave.raw), OPTIONS) as recorder:
        feed(recorder, wave.raw[:50])
        raise ZeroDivisionError
    with eigenbeat.open(tmp_path / "a") as recording:
        assert len(recording) == 50 and not recording.complete


def test_nothing_is_overwritten(wave, tmp_path):
    for taken in ("a.eigenbeat", "a.ome.tif"):
        (tmp_path / taken).write_bytes(b"precious")
        with pytest.raises(UserError, match=f"{taken} exists"):
            Recorder(tmp_path / "a.eigenbeat", info_of(wave.raw, frames=1), OPTIONS, keep_raw=True)
        assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {taken: b"precious"}
        (tmp_path / taken).unlink()


def test_refine_replaces_what_is_stored(tmp_path):
    def doubled(segment):
        return replace(segment, steps=2 * segment.steps)

    movie = np.full((40, 8, 8), 100, np.uint16)
    with Recorder(tmp_path / "a", info_of(movie), OPTIONS, refine=doubled) as recorder:
        feed(recorder, movie)
    with eigenbeat.open(tmp_path / "a") as recording:
        np.testing.assert_allclose(recording[:], 200, atol=0.1)


def test_a_record_too_large_for_one_row(four_segments, wave, tmp_path, monkeypatch):
    monkeypatch.setattr(container, "PIECE_BYTES", 100)
    write(tmp_path / "a", info_of(wave.raw), four_segments.segments, np.arange(320) / 100)
    with eigenbeat.open(tmp_path / "a") as recording:
        assert np.array_equal(recording[:], Movie(four_segments.segments)[:])


@pytest.mark.parametrize("times", [319, 321])
def test_given_segments_need_a_time_for_each_frame(four_segments, wave, tmp_path, times):
    with pytest.raises(ValueError, match=f"{times} times"):
        write(tmp_path / "a", info_of(wave.raw), four_segments.segments, np.arange(times) / 100)


def test_leaving_out_a_component_gives_a_recording_without_it(wave):
    with eigenbeat.open(wave.path) as whole, eigenbeat.open(wave.path, without=[0]) as less:
        first = whole.coefficients[:, 0, None, None] * whole.components[0]
        np.testing.assert_allclose(less[:], whole[:] - first, atol=0.05)
        assert less.fps == 100
