"""Whole experiments by clicks and keys, with a real producer and consumer."""

from contextlib import ExitStack, nullcontext
from functools import partial

import numpy as np
import pytest
import tifffile
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

import eigenbeat
from acquisition.simulated import SimulatedSource
from acquisition.stream.limit import Limit
from eigenbeat.commands.view import launch
from eigenbeat.supervision import Chain
from simulators import Simulation
from streamer.live.client import Client
from streamer.live.plan import Plan
from tests.viewer.helpers import Script, answer, choose_file, click, drag, press, shown, until
from viewer.app import Session, run_start
from viewer.live_window import LiveWindow
from viewer.start import StartWindow

FPS, PERIOD_S = 50, 0.5


@pytest.fixture
def session(qtbot):
    with Session(launch, ["wave", "culture"]) as session:
        shown(session.start)
        yield session
        session.leave()


def start_file(session, movie, folder):
    start = session.start
    start.kinds["file"].click()
    QTest.keyClicks(start.movie, f'"{movie}"')
    start.folder.setText(str(folder))
    press(start, Qt.Key.Key_Return)


def test_an_experiment_from_the_start_window_to_its_review(session, tmp_path):
    clip = Simulation("wave", size=(64, 48), fps=FPS, period_s=PERIOD_S, crossing_s=0.1, photons=400).movie(
        100
    )
    tifffile.imwrite(tmp_path / "my heart.tif", clip)
    session.start.fps.setValue(FPS)
    session.start.keep_raw.click()
    start_file(session, tmp_path / "my heart.tif", tmp_path / "saved")
    window = shown(session.window)
    glance = window.glance

    until(
        lambda: glance.preparation.headline.text() == "Beating, 120/min" and window.state.status.seconds > 3
    )
    assert glance.recording.headline.text() == "Not recording"
    assert not list((tmp_path / "saved").iterdir())
    view = window.state.view
    click(window.reset)
    until(lambda: window.state.view > view and window.state.status.seconds > 1)

    press(window, "r")
    until(window.stop.isEnabled)
    assert "Recording" in glance.recording.headline.text()
    assert not window.reset.isEnabled()
    press(window, "2")
    drag(window.regions.pane.view, (4, 10), (8, 20), (12, 30))
    drag(window.regions.pane.view, (50, 10), (60, 10), (60, 30), (50, 30))
    regions = until(
        lambda: (
            (r := window.state.trace.regions)
            and len(r) == 2
            and np.isfinite([e.delay_ms for e in r]).all()
            and r
        )
    )
    assert regions[1].delay_ms - regions[0].delay_ms > 40
    press(window, "3")
    until(lambda: window.components.verdict.text() == "Signal")
    press(window, "4")
    until(lambda: window.maps.panes[0].view.layer)
    press(window, "5")
    until(lambda: window.beats.model.rowCount() >= 3)

    marked_s = window.state.shown.time_s
    press(window, "m")
    for letter in "stress 1":  # these are also the keys for Stop, Record and the first page
        press(window, letter)
    until(lambda: window.state.shown.time_s > marked_s + 0.5)
    press(window, Qt.Key.Key_Return)
    press(window, "s")
    until(lambda: window.record.isEnabled() and not window.busy)
    assert window.page is window.beats

    click(window.record)
    until(window.stop.isEnabled)
    window.close()
    answer(window, "Keep recording")
    assert window.isVisible() and window.busy
    window.close()
    answer(window, "Stop and close")
    until(session.start.isVisible)

    first, second = sorted((tmp_path / "saved").glob("*.eigenbeat"))
    assert (first.stem[-3:], second.stem[-3:]) == ("001", "002")
    with eigenbeat.open(first) as one, eigenbeat.open(second) as two:
        assert one.complete and two.complete and not one.gaps
        assert one.markers == [(pytest.approx(marked_s), "stress 1")]
        raw = tifffile.imread(first.with_suffix(".ome.tif"))
        assert len(raw) == len(one)
        begins = next(index for index, frame in enumerate(clip) if np.array_equal(frame, raw[0]))
        assert np.array_equal(raw, clip.take(begins + np.arange(len(raw)), axis=0, mode="wrap"))
        assert np.corrcoef(one.trace, raw.mean(axis=(1, 2)))[0, 1] > 0.99

    click(shown(session.start).review)
    choose_file(session.start, first)
    review = session.window
    until(lambda: review.glance.preparation.headline.text() == "120/min")

    again = StartWindow(["wave", "culture"])
    assert again.choice == session.start.choice
    assert again.keep_raw.isChecked() and again.kinds["file"].isChecked()
    assert again.raw_cost.text().startswith("18 MB a minute")  # 64 × 48 × 2 bytes × 50 fps × 60 s


def test_a_source_that_fails_leads_back_to_the_start_with_its_reason(session, tmp_path):
    np.save(tmp_path / "no rate.npy", np.zeros((4, 8, 8), np.uint16))
    start_file(session, tmp_path / "no rate.npy", tmp_path)
    until(session.start.problem.text)
    assert "fps" in session.start.problem.text()
    assert session.start.isVisible() and session.window is None


def test_a_folder_that_cannot_be_made_is_refused_before_the_camera_starts(session, tmp_path):
    (tmp_path / "a file").touch()
    start_file(session, "any.tif", tmp_path / "a file" / "folder")
    assert "a file" in session.start.problem.text()
    assert session.window is None


def test_stop_when_enough_and_find_cells(qtbot, tmp_path):
    source = partial(SimulatedSource, "culture", size=(128, 96), fps=FPS, period_s=PERIOD_S, photons=2000)
    plan = Plan(folder=tmp_path, cardiac={"min_seconds": 0, "precision": 0.1})
    with ExitStack() as stack:
        chain = Chain(stack, source, plan, window=False, limit=Limit())
        window = shown(LiveWindow(stack.enter_context(Client(chain.endpoint))))
        stack.callback(window.leave)
        until(lambda: window.record.isEnabled() and window.state.status.seconds > 2)
        window.stop_when_enough.click()
        until(lambda: window.state.status.stop_when_enough)
        pressed_s = window.state.status.seconds
        click(window.record)
        until(window.stop.isEnabled)
        assert window.state.status.seconds >= min(pressed_s, 2.9)  # it begins before the click
        saved = until(lambda: window.state.status.last_saved)
        until(lambda: window.state.cardiac.beat_count > 4)
        press(window, "2")
        press(window, "f")
        until(lambda: window.state.trace.regions)
        assert window.state.trace.regions[0].name == "cell 1"
        assert window.meter.painted.frames > 10
    with eigenbeat.open(saved) as recording:
        assert recording.complete
        assert 5 <= recording.notes["enough_at_beat"] <= recording.notes["beats"]


def test_the_start_window_outlasts_the_windows_that_it_opens(qtbot):
    seen = []

    def done():  # is asked from the real event loop
        (window,) = [each for each in QApplication.topLevelWidgets() if each.isVisible()]
        seen.append(type(window))
        if len(seen) < 3:
            window.close() if isinstance(window, LiveWindow) else window.start.click()
        return len(seen) == 3

    run_start(lambda choice: nullcontext(Script()), ["wave"], done=done)
    assert seen == [StartWindow, LiveWindow, StartWindow]
