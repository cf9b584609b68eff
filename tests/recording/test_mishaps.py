"""Crashes, full disks, damage, and files that are something else."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

import eigenbeat
from acquisition.errors import UserError
from acquisition.source import Gap
from benchmarks.kills import kill_once
from streamer.recording import container
from streamer.recording.contents import Log
from streamer.recording.recorder import Recorder
from streamer.recording.writer import Writer
from streamer.svd.movie import Movie
from tests.recording.helpers import OPTIONS, feed, info_of, record, rms, wait_for


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def flip_a_bit(path, table, number):
    with closing(sqlite3.connect(path)) as db, db.blobopen(table, "data", 1000 * number) as blob:
        blob[len(blob) // 2] ^= 1


@pytest.mark.parametrize("after_s", [0.0, 0.11, 0.37])
def test_a_killed_run_opens_with_no_wrong_frame(tmp_path, after_s):
    assert kill_once(tmp_path, after_s, shape=(32, 48)).lost_s >= -0.01  # it checks every frame


def test_a_copy_taken_at_any_page_of_a_commit_keeps_the_checkpoint_before(four_segments, wave, tmp_path):
    first, *later = four_segments.segments
    log = Log(0, list(range(80)), list(np.arange(80) / 100)).fields(80, 100)
    path, torn = tmp_path / "a", tmp_path / "torn"
    with closing(Writer(path, info_of(wave.raw), OPTIONS)) as writer:
        writer.checkpoint(first, log, {})
        for old, new in zip(four_segments.segments, later, strict=False):
            before = path.read_bytes()
            writer.checkpoint(new, log, {})
            after, found = path.read_bytes(), set()
            for written in range(0, len(after) + 1, 1024):  # SQLite writes pages in ascending order
                torn.write_bytes(after[:written] + before[written:])
                with eigenbeat.open(torn) as recording:
                    found.add(recording[40].tobytes())
            assert found == {Movie([segment])[40].tobytes() for segment in (old, new)}


@pytest.fixture
def crashed_in_a_commit(spare):
    """The recording with all its factors deleted in the file, and the journal that undoes this."""
    with closing(sqlite3.connect(spare, isolation_level=None)) as db:
        db.executescript("PRAGMA cache_size=1; BEGIN; DELETE FROM factors; DELETE FROM log")
        db.execute("INSERT INTO log VALUES (0, 0, zeroblob(500000))")
        (folder := spare.parent / "crashed").mkdir()
        for path in (spare, container.journal_path(spare)):
            shutil.copy(path, folder)
    return folder / spare.name


def test_a_journal_is_played_back_unasked(crashed_in_a_commit):
    with eigenbeat.open(crashed_in_a_commit) as recording:
        assert len(recording) == 320 and not recording.damaged
    assert list(crashed_in_a_commit.parent.iterdir()) == [crashed_in_a_commit]


def test_even_where_nothing_may_be_written(crashed_in_a_commit, monkeypatch):
    # What SQLite falls back to on read-only media. File modes would not stop a test that runs as root.
    connect = container._connect
    monkeypatch.setattr(
        container, "_connect", lambda p: connect(p, "ro" if p == crashed_in_a_commit else "rw")
    )
    before = crashed_in_a_commit.read_bytes()
    with eigenbeat.open(crashed_in_a_commit) as recording:
        assert len(recording) == 320 and not recording.damaged
    assert crashed_in_a_commit.read_bytes() == before


def test_the_journal_of_a_deleted_recording_spoils_no_new_one(crashed_in_a_commit, wave):
    crashed_in_a_commit.unlink()
    with eigenbeat.open(record(crashed_in_a_commit, wave.raw[:40])) as recording:
        assert len(recording) == 40 and not recording.notes


def test_a_full_disk_stops_the_run_and_keeps_what_was_written(wave, tmp_path):
    recorder = Recorder(tmp_path / "a", info_of(wave.raw), OPTIONS, live=True)
    feed(recorder, wave.raw[:128])
    wait_for(lambda: recorder.frames_saved)
    recorder._writer._file._db.execute("PRAGMA max_page_count=1")  # it may grow no further
    with pytest.raises(UserError, match=r"disk .* is full.* first 96 frames are saved"), recorder:
        feed(recorder, wave.raw[128:])
    with eigenbeat.open(tmp_path / "a") as recording:
        assert len(recording) == recorder.frames_saved == 96 and not recording.complete
        assert rms(recording[:] - wave.clean[:96]) < rms(wave.raw - wave.clean) / 3


@pytest.mark.skipif(os.name == "nt", reason="Windows has no limit on a process's file size")
def test_a_write_that_the_system_refuses_stops_the_raw_frames_but_not_the_recording(wave, tmp_path):
    script = """if True:
        import resource, sys, numpy
        from acquisition.errors import UserError
        from tests.recording.helpers import record
        movie = numpy.load(sys.argv[1])
        record(sys.argv[2] + ".warm", movie)  # the compiler writes its cache before the limit
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
        try:
            record(sys.argv[2], movie, keep_raw=True, frames=len(movie))
        except UserError as error:
            print(error)
    """
    np.save(tmp_path / "movie.npy", wave.raw)
    command = [sys.executable, "-c", script, tmp_path / "movie.npy", tmp_path / "a.eigenbeat"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "a.ome.tif cannot be written" in said and "raw frames are saved" in said
    with eigenbeat.open(tmp_path / "a.eigenbeat") as recording:
        assert len(recording) >= 60 and not recording.damaged


@pytest.mark.parametrize("table", ["factors", "log"])
@pytest.mark.parametrize("segment", [0, 1, 3])
def test_damage_names_its_frames_and_spares_the_rest(four_segments, spare, table, segment):
    flip_a_bit(spare, table, segment)
    whole, first = Movie(four_segments.segments)[:], 80 * segment
    good = np.delete(np.arange(320), np.s_[first : first + 80])
    with eigenbeat.open(spare) as recording:
        assert recording.damaged == [(first, 80)] and f"{first} to {first + 79}" in recording.warnings[0]
        assert np.array_equal(recording[good], whole[good])
        with pytest.raises(UserError, match=f"Frames {first} to {first + 79} "):
            recording[first + 5]
    with eigenbeat.open(spare, skip_damaged=True) as recording:
        assert np.array_equal(recording[:], whole[good]) and np.array_equal(recording.times, good / 100)
        assert recording.gaps == [Gap(first, 80, "damaged on disk")] and len(recording.trace) == 240


def test_one_state_is_a_spare_and_the_frames_outlive_both(spare):
    run_sql(spare, "UPDATE state_a SET crc = 0")
    with eigenbeat.open(spare) as recording:
        assert recording.complete and recording.notes == {"text": "A1"}
    run_sql(spare, "UPDATE state_b SET crc = 0")
    with eigenbeat.open(spare) as recording:
        assert len(recording) == 320 and not recording.complete and "notes are lost" in recording.warnings[0]


def test_no_lost_page_flipped_bit_or_cut_gives_a_wrong_frame_or_goes_unreported(four_segments, spare):
    data, whole = spare.read_bytes(), Movie(four_segments.segments)[:, 20, 30]
    random = np.random.default_rng(0)
    spoilt = [data[:at] + bytes(1024) + data[at + 1024 :] for at in range(1024, len(data), 1024)]
    spoilt += [data[:at] for at in range(8000, len(data), 1500)]
    spoilt += [data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :] for at in random.integers(1024, 8192, 40)]
    kept = []
    for content in spoilt:
        spare.write_bytes(content)
        with eigenbeat.open(spare, skip_damaged=True) as recording:
            assert np.array_equal(recording[:, 20, 30], whole[recording.numbers])
            assert len(recording) == 320 or "damaged" in recording.warnings[0]
            kept.append(len(recording))
    assert min(kept) < 320 and np.median(kept) >= 240


def test_a_newer_format_is_refused(spare):
    run_sql(spare, "PRAGMA user_version=2")
    with pytest.raises(UserError, match=r"version 2.*upgrade"):
        eigenbeat.open(spare)


def test_what_is_no_recording_is_named_and_left_alone(wave, tmp_path):
    (tmp_path / "empty").touch()
    run_sql(tmp_path / "other.db", "CREATE TABLE t(x)")
    for path, cause in {
        tmp_path / "missing": "does not exist",
        tmp_path: "is a folder",
        tmp_path / "empty": "not an eigenbeat recording",
        tmp_path / "other.db": "not an eigenbeat recording",
        wave.path.with_name("wave.ome.tif"): "not an eigenbeat recording",
    }.items():
        with pytest.raises(UserError, match=cause):
            eigenbeat.open(path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "other.db"]


def test_a_closed_recording_says_so(four_segments):
    with eigenbeat.open(four_segments.path) as recording:
        pass
    with pytest.raises(ValueError, match="closed"):
        recording[0]
