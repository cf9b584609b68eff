"""Whole experiments against a consumer in a thread, with each frame handed over by the test."""

import errno
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import eigenbeat
from acquisition.source import Frame, Gap
from acquisition.stream.keys import make_key
from acquisition.stream.limit import Limit
from acquisition.stream.link import Dialer, Endpoint, Listener
from acquisition.stream.sender import OVERLOAD
from simulators import Simulation
from streamer.live import protocol, state
from streamer.live.client import Client
from streamer.live.consumer import consume
from streamer.live.plan import Plan
from streamer.recording.recorder import Recorder
from streamer.review.model import Review
from streamer.svd import engine
from tests.live.helpers import info, numbered, started, until

SHAPE = (64, 96)
ALL_MODES = state.Watch(modes=("raw", "denoised", "dff", "residual"))


@pytest.fixture(scope="module")
def wave():
    simulation = Simulation("wave", size=SHAPE[::-1], fps=100, seed=1, photons=200, period_s=0.5)
    return simulation, simulation.movie(900)


class Bench:
    def __init__(self, stack, plan, key):
        self.stack, self.stop, self.sender = stack, threading.Event(), None
        listener = stack.enter_context(Listener(Endpoint.parse("0", key)))
        self.endpoint = listener.nearby
        self.running = stack.enter_context(ThreadPoolExecutor(1)).submit(consume, listener, plan, self.stop)
        stack.callback(self.stop.set)
        stack.callback(self.hang_up)
        self.client = stack.enter_context(Client(self.endpoint))

    def connect(self, stream_info=None):
        self.sender = started(stream_info or info(SHAPE), self.endpoint)

    def hang_up(self, failure=None):
        if self.sender:
            self.sender.close(failure)
            self.sender = None

    def state(self, condition=lambda _: True):
        def met():
            assert not self.running.done(), self.running.result()
            return (new := self.client.poll(0.05)) and condition(new) and new

        return until(met)

    def send(self, command, condition):
        self.state()
        assert self.client.send(command)
        return self.state(condition)

    def play(self, movie, start, stop):
        """Send frames and wait until the engine has had them."""
        for number in range(start, stop):
            self.sender.put(Frame(number, number / 100, movie[number]))
        until(lambda: self.client.poll() and not self.sender._unconfirmed)
        self.state()  # may have been made before the last frame came
        return self.state(lambda s: not s.status.backlog)

    def summary(self):
        self.hang_up()
        self.stop.set()
        return self.running.result()


@pytest.fixture
def bench(tmp_path):
    with ExitStack() as stack:
        yield lambda key=None, **plan: Bench(stack, Plan(folder=tmp_path, **plan), key)


@contextmanager
def held(monkeypatch, owner, name):
    """Make a function block meanwhile."""
    release, function = threading.Event(), getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: release.wait() and function(*a, **k))
    try:
        yield
    finally:
        release.set()


def test_an_experiment_with_preview_pre_roll_marker_and_two_recordings(bench, wave, tmp_path):
    movie, rig = wave[1], bench(pre_roll_s=0.995)
    rig.client.send(ALL_MODES)
    rig.connect()
    assert rig.play(movie, 0, 300).status.phase == "preview" and not list(tmp_path.iterdir())
    rig.send(state.Record(), lambda s: s.status.path)
    rig.play(movie, 300, 400)
    rig.sender.skip(Gap(400, 10, "camera"))
    shown = rig.play(movie, 410, 500)
    np.testing.assert_allclose(shown.trace.gaps, [(1.99, 2.1)])
    assert "FRAMES LOST: 10" in shown.status.warnings[0]
    rig.send(state.Mark(text="drug <b>added", time_s=1.5), lambda s: s.trace.markers)
    rig.send(state.Reset(), lambda s: "Stop the recording" in "".join(s.status.notices))
    rig.send(state.Stop(), lambda s: s.status.last_saved and s.status.phase == "preview")
    rig.play(movie, 500, 700)
    rig.send(state.Record(keep_raw=True), lambda s: s.status.path)
    rig.play(movie, 700, 750)
    summary = rig.summary()

    first, second = sorted(tmp_path.glob("*.eigenbeat"))
    assert (first.stem[-4:], second.stem[-4:]) == ("-001", "-002") and second.with_suffix(".ome.tif").exists()
    assert (summary.frames_produced, summary.frames_recorded, summary.frames_dropped) == (450, 440, 10)
    with eigenbeat.open(first) as recording:
        assert recording.complete and list(recording.gaps) == [Gap(200, 10, "camera")]
        assert [(m.time_s, m.text) for m in recording.markers] == [(1.5, "drug <b>added")]
        np.testing.assert_allclose(recording.times, recording.numbers / 100, atol=1e-6)
        raw_means = movie[200 + recording.numbers].mean((1, 2))
        np.testing.assert_allclose(recording[:].mean((1, 2)), raw_means, atol=0.02 * np.ptp(raw_means))


def test_pictures_traces_regions_and_evidence_match_the_tissue(bench, wave):
    (simulation, movie), rig = wave, bench(pre_roll_s=2)
    rig.client.send(watch := ALL_MODES.model_copy(update={"component": 0, "maps": True}))
    rig.connect(info(SHAPE, dark_offset=simulation.sensor.dark_offset))
    rig.play(movie, 0, 640)
    new = rig.state(lambda s: s.component and len(s.component.times_s) == 640 and s.maps and s.maps.maps)
    clean = simulation.clean_movie(640)
    pictures = {mode: picture.values for mode, picture in new.shown.pictures.items()}
    np.testing.assert_array_equal(pictures["raw"], movie[639])
    np.testing.assert_allclose(pictures["residual"], pictures["raw"] - pictures["denoised"])
    assert (pictures["denoised"] - clean[-1]).std() < 0.5 * (movie[639] - clean[-1]).std()
    flat = clean.reshape(640, -1) - clean.mean(0).ravel()
    first = np.linalg.eigh(flat @ flat.T)[1][:, -1]
    assert abs(np.corrcoef(new.trace.values, first)[0, 1]) > 0.99
    assert np.corrcoef(new.trace.values, clean.mean((1, 2)))[0, 1] > 0.9
    assert new.component.signal and new.spectrum.rank >= 1
    rig.state(lambda s: 8 <= s.cardiac.beat_count <= len(simulation.beat_times_s(6.4)))

    boxes = {"left": np.s_[24:40, 16:28], "right": np.s_[24:40, 68:80]}
    for name, (y, x) in boxes.items():
        outline = ((x.start, y.start), (x.stop, y.start), (x.stop, y.stop), (x.start, y.stop))
        rig.client.send(state.SetRegion(name=name, outline=outline))
    rig.state(lambda s: len(s.trace.regions) == 2)
    rig.play(movie, 640, 660)
    known = rig.state(lambda s: all(np.isfinite([*r.values, r.delay_ms]).all() for r in s.trace.regions))
    for region in known.trace.regions:  # the first 4 s are older than the raw frames that are held
        truth = movie[:660, *boxes[region.name]].mean((1, 2))
        np.testing.assert_allclose(region.values, truth, atol=0.06 * np.ptp(truth))
    left, right = known.trace.regions
    true_ms = [np.nanmean(simulation.activation_ms[box]) for box in boxes.values()]
    assert right.delay_ms - left.delay_ms == pytest.approx(true_ms[1] - true_ms[0], abs=5)

    rig.send(watch.model_copy(update={"modes": ("overlay",)}), lambda s: "overlay" in s.shown.pictures)
    rig.send(state.RemoveRegion(name="left"), lambda s: [r.name for r in s.trace.regions] == ["right"])
    assert rig.send(state.Reset(), lambda s: s.view != new.view).trace is None


def test_a_region_drawn_while_the_engine_lags_gets_its_whole_history(bench, wave, monkeypatch):
    movie, rig = wave[1], bench(pre_roll_s=1)
    rig.client.send(ALL_MODES)
    rig.connect()
    rig.play(movie, 0, 300)
    with held(monkeypatch, Recorder, "append"):
        for number in range(300, 440):
            rig.sender.put(Frame(number, number / 100, movie[number]))
        rig.state(lambda s: s.shown.number == 439)
        rig.client.send(state.SetRegion(name="a", outline=((16, 24), (28, 24), (28, 40), (16, 40))))
        early = rig.state(lambda s: s.trace.regions and np.isfinite(s.trace.regions[0].values[-1]))
        assert np.isnan(early.trace.regions[0].values[300:335]).all()  # neither raw nor absorbed
    (region,) = rig.state(lambda s: np.isfinite(s.trace.regions[0].values).all()).trace.regions
    truth = movie[:440, 24:40, 16:28].mean((1, 2))
    np.testing.assert_allclose(region.values, truth, atol=0.06 * np.ptp(truth))


def test_regions_from_before_and_during_a_recording_come_back_in_review(bench, wave):
    movie, rig = wave[1], bench(pre_roll_s=1)
    outlines = {
        name: ((x, 24), (x + 12, 24), (x + 12, 40), (x, 40)) for name, x in (("a", 8), ("b", 40), ("c", 70))
    }
    rig.client.send(ALL_MODES)
    rig.connect()
    rig.play(movie, 0, 50)
    for name in "ab":
        rig.client.send(state.SetRegion(name=name, outline=outlines[name]))
    rig.send(state.Record(), lambda s: s.status.path)
    rig.play(movie, 50, 200)
    rig.client.send(state.RemoveRegion(name="b"))
    rig.client.send(state.SetRegion(name="c", outline=outlines["c"]))
    saved = rig.send(state.Stop(), lambda s: s.status.last_saved).status.last_saved
    with Review(Path(saved)) as review:
        shown = until(lambda: (new := review.poll()) and new.trace and new.trace.regions)
    assert {region.name: region.outline for region in shown} == {name: outlines[name] for name in "ac"}
    truth = movie[:200, 24:40, 8:20].mean((1, 2))
    np.testing.assert_allclose(shown[0].values, truth, atol=0.06 * np.ptp(truth))


def test_found_cells_become_regions_with_traces(bench):
    simulation, rig = Simulation("culture", size=(128, 96), fps=100, seed=2, photons=300), bench()
    rig.client.send(ALL_MODES)
    rig.connect(info((96, 128)))
    rig.play(simulation.movie(500), 0, 500)
    new = rig.send(state.FindCells(), lambda s: any("found" in n or "failed" in n for n in s.status.notices))
    assert new.trace.regions and new.trace.regions[0].name == "cell 1", new.status.notices
    x, y = np.mean(new.trace.regions[0].outline, 0).astype(int)
    truth = simulation.clean_movie(500)[:, y, x]
    assert np.corrcoef(new.trace.regions[0].values[-200:], truth[-200:])[0, 1] > 0.9


def test_nothing_starts_before_the_engine_is_compiled(bench, monkeypatch):
    with ThreadPoolExecutor(1) as thread:
        with held(monkeypatch, engine, "warm_up"):
            rig = bench()
            connecting = thread.submit(rig.connect)
            assert rig.state(lambda s: s.status.notices).status.notices[0].startswith("Preparing the engine")
            assert not connecting.done()
        connecting.result()


def test_a_blocked_engine_holds_up_no_picture_and_only_a_full_buffer_drops(bench, wave, monkeypatch):
    movie, rig = wave[1], bench(limit=Limit(frames=400), buffer_bytes=200 * (64 * 96 * 2 + 2048))
    rig.client.send(state.Watch(modes=("raw",)))
    rig.connect()
    with held(monkeypatch, Recorder, "append"):
        for number in range(300):
            rig.sender.put(Frame(number, number / 100, movie[number]))
        new = rig.state(lambda s: s.status.dropped == 100)
        assert new.shown.number == 199 and new.status.backlog == 200
        assert "FRAMES LOST" in new.status.warnings[0] and "Falling behind" in new.status.warnings[1]
    until(lambda: rig.sender._room_bytes > 150 * movie[0].nbytes)
    for number in range(300, 420):
        rig.sender.put(Frame(number, number / 100, movie[number]))
    summary = rig.summary()
    assert (summary.frames_produced, summary.frames_recorded, summary.frames_dropped) == (400, 300, 100)
    with eigenbeat.open(summary.recordings[0]) as recording:
        assert {gap.cause for gap in recording.gaps} == {OVERLOAD}
        assert list(recording.numbers) == [*range(200), *range(300, 400)]


def test_a_changed_size_and_a_new_producer_each_begin_a_recording(bench, tmp_path):
    rig = bench(out=tmp_path / "dish.eigenbeat")
    rig.connect(info())
    for number in range(7):
        rig.sender.put(numbered(number, (32, 48) if number < 4 else (1, 1)))
    rig.hang_up("the camera stopped")
    assert "the camera stopped" in rig.state(lambda s: s.status.ended).status.warnings[0]
    rig.connect(info())
    rig.sender.put(numbered(0))
    summary, found = rig.summary(), []
    for path in summary.recordings:
        with eigenbeat.open(path) as recording:
            found.append((recording.path.stem, recording.shape, recording.complete, recording.times[0]))
    assert found == [
        ("dish", (4, 32, 48), True, 0),
        ("dish-002", (3, 1, 1), False, 0),
        ("dish-003", (1, 32, 48), True, 0),
    ]


@pytest.mark.parametrize("beating", [True, False])
def test_until_enough_stops_on_beats_and_runs_to_its_limit_on_noise(bench, wave, beating):
    movie = wave[1] if beating else np.random.default_rng(0).poisson(200, wave[1].shape).astype(np.uint16)
    rig = bench(until_enough=True, limit=Limit(seconds=8), cardiac={"min_seconds": 3})
    rig.connect()
    for number in range(900):
        rig.sender.put(Frame(number, number / 100, movie[number]))
        if number % 100 == 99:
            time.sleep(0.5)  # lets the monitor judge each checkpoint
        if rig.sender.order == "stop":
            break
    rig.hang_up()
    summary = rig.running.result()
    with eigenbeat.open(summary.recordings[0]) as recording:
        assert recording.notes["enough_at_beat"] == summary.enough_at_beat and recording.complete
    if beating:
        assert summary.enough_at_beat >= 5 and 300 <= summary.frames_recorded < 800
    else:
        assert (summary.enough_at_beat, summary.frames_recorded) == (
            None,
            800,
        ) and "no beats" in summary.reason


@pytest.mark.parametrize("by_button", [True, False])
def test_a_failing_disk_keeps_what_was_written_and_says_so(bench, wave, monkeypatch, tmp_path, by_button):
    rig = bench(out=None if by_button else tmp_path / "run")
    rig.send(state.Record(), lambda s: True)
    rig.connect()
    rig.play(wave[1], 0, 150)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Recorder, "append", full)
    rig.sender.put(Frame(150, 1.5, wave[1][150]))
    if by_button:
        monkeypatch.setattr(Recorder, "append", lambda r, f: r.path and full())
        assert "No space" in rig.state(lambda s: s.status.last_saved).status.warnings[0]
    else:
        until(lambda: rig.sender.order == "stop")
    summary = rig.summary()
    assert (summary.frames_produced, summary.frames_recorded, summary.frames_dropped) == (151, 150, 1)
    assert not summary.complete and (by_button or "No space" in summary.failure)
    with eigenbeat.open(summary.recordings[0]) as recording:
        assert len(recording) == 150 and not recording.complete


def test_a_failing_monitor_or_display_costs_no_frame(bench, wave, monkeypatch, tmp_path):
    monkeypatch.setattr("streamer.cardiac.monitor.Monitor.update", lambda *_, **__: 1 / 0)
    monkeypatch.setattr("streamer.live.images.Painter.counts", lambda *_: 1 / 0)
    rig = bench(out=tmp_path / "run")
    rig.client.send(ALL_MODES)
    rig.connect()
    rig.play(wave[1], 0, 200)
    rig.state(lambda s: sum("ZeroDivisionError" in warning for warning in s.status.warnings) == 2)
    summary = rig.summary()
    assert summary.complete and summary.frames_recorded == 200


def test_a_stalled_camera_and_a_lost_consumer_never_pass_for_live(bench):
    rig = bench()
    rig.connect(info())
    rig.sender.put(numbered(0))
    stalled = rig.state(lambda s: s.status.frames and not s.status.live)
    assert stalled.status.warnings[0].startswith("The camera has stalled")
    assert not rig.client.silent
    rig.summary()
    until(lambda: not rig.client.poll() and rig.client.silent)


def test_a_source_for_preview_only_is_never_recorded(bench, tmp_path):
    rig = bench()
    rig.connect(info(settings={"preview_only": True}))
    rig.sender.put(numbered(0))
    new = rig.send(state.Record(), lambda s: "preview only" in "".join(s.status.notices))
    assert not new.status.can_record and not list(tmp_path.iterdir())


def test_without_the_key_a_viewer_sees_nothing_and_commands_nothing(bench, tmp_path):
    make_key(key := tmp_path / "rig.key")
    rig = bench(key)
    rig.connect(info())
    rig.sender.put(numbered(0))
    for guess in (None, bytes(range(32))):
        with Client(replace(rig.endpoint, key=guess)) as other:
            while "same --key" not in (other.problem or ""):
                other.send(state.Record())
                assert other.poll(0.02) is None
    assert rig.state(lambda s: s.status.frames).status.phase == "preview"


def test_bad_commands_are_counted_and_skipped(bench):
    rig = bench()
    bad = [
        b'{"kind":"format"}',
        b'{"kind":"watch","trace_s":1e9}',
        b'{"kind":"mark","text":"a","time_s":NaN}',
        b"\xff",
    ]
    with Dialer(rig.endpoint) as dialer:
        for text in bad:
            until(lambda text=text: dialer.send([protocol.TAG + text]))
        rig.state(lambda s: s.status.malformed == len(bad))
    for command in (
        state.Stop(),
        state.Reset(),
        state.FindCells(),
        state.RemoveRegion(),
        state.Mark(text="x"),
    ):
        rig.client.send(command)  # all before there are frames
    rig.send(
        state.SetRegion(name="a", outline=((0, 0), (1, 0), (0, 1))), lambda s: len(s.status.notices) >= 3
    )
