"""The live window on states that are made up for the purpose."""

import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QColor, QImage, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel

from acquisition.source import StreamInfo
from streamer.cardiac import results
from streamer.live import state as live
from tests.viewer.helpers import Script, answer, at, choose_file, click, colour_at, drag, pixels, press, shown
from viewer import maps, memory, theme, words
from viewer.image import Layer
from viewer.live_window import LiveWindow
from viewer.meter import Meter

INFO = StreamInfo(source="test", height=60, width=80, dtype="uint16", fps=100, pixel_size_um=25)
RAMP = np.add.outer(100 * np.arange(30), np.arange(40)).astype(np.float32)
TIMES_S = np.arange(1001) / 100


def beats(times_s, cycle_ms=1000):
    found = tuple(
        results.Beat(number=n, activation_s=t, cycle_length_ms=cycle_ms) for n, t in enumerate(times_s, 1)
    )
    return results.Status(beat_count=len(found), beats=found)


def state(*, age_s=0.0, trace=None, cardiac=None, **status):
    pictures = {
        mode: live.Picture(mode=mode, values=RAMP, bin=2, low=0, high=2939, unit="counts")
        for mode in ("raw", "denoised")
    }
    return live.State(
        info=INFO,
        status=live.Status(**{"phase": "preview", "live": True, "seconds": 10.0} | status),
        shown=live.Shown(number=1000, time_s=10.0, captured=time.time() - age_s, pictures=pictures),
        trace=live.Trace(times_s=TIMES_S, values=np.sin(TIMES_S), **trace or {}),
        cardiac=cardiac or results.Status(),
    )


def give(window, new):
    window.feed.next = new
    window.poll()
    window.write_words()
    QApplication.processEvents()


@pytest.fixture
def window(qtbot):
    window = shown(LiveWindow(Script()))
    give(window, state())
    yield window
    window.leave()


def test_the_live_window_loads_neither_numba_nor_scipy():
    code = "import sys, viewer.app; sys.exit(bool({'numba', 'scipy', 'matplotlib'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_page_fits_a_small_laptop(window):
    give(
        window,
        state(
            phase="recording", path="x" * 200, warnings=("A long warning. " * 9,) * 2, notices=("y" * 300,)
        ),
    )
    press(window, "m")
    assert window.minimumSizeHint().width() <= 1280
    assert window.minimumSizeHint().height() <= 680


@pytest.mark.parametrize("lost", ["camera", "consumer"])
def test_a_frozen_picture_never_passes_for_a_live_one(window, lost):
    give(window, state(phase="recording", cardiac=beats([8, 9])))
    view = window.pictures.panes[0].view
    assert colour_at(view, 70, 57).min() > 200
    if lost == "camera":
        give(window, state(phase="recording", live=False, warnings=("Stalled.",), cardiac=beats([8, 9])))
    else:
        window.feed.problem = "Silent."
        give(window, None)
        assert "Recording" not in window.glance.recording.headline.text()
    assert colour_at(view, 70, 57).max() < 90
    assert window.banner.isVisible()
    assert "Beating" not in window.glance.preparation.headline.text()
    window.feed.problem = None
    give(window, state())
    assert colour_at(view, 70, 57).min() > 200 and not window.banner.isVisible()


def test_a_picture_that_lags_says_so(window):
    give(window, state(age_s=600))
    assert "s behind the camera" in window.banner.text()


def test_read_out_zoom_and_scale_bar_agree_with_the_frame(window):
    left, right = (pane.view for pane in window.pictures.panes)
    QTest.mouseMove(left, at(left, 21.5, 41.5))
    assert left.reading() == "x 21, y 41: 2010 counts (2×2 bin)"
    whole, place = window.feed.watch.size, QPointF(at(left, 21.5, 41.5))
    wheel = (
        QPoint(),
        QPoint(0, 600),
        Qt.MouseButton.NoButton,
        Qt.KeyboardModifier.NoModifier,
        Qt.ScrollPhase.NoScrollPhase,
    )
    QApplication.sendEvent(left, QWheelEvent(place, place, *wheel, False))
    give(window, None)
    assert left.reading().startswith("x 21, y 41")
    assert window.feed.watch.size[0] == pytest.approx(whole[0] / 0.8**5, rel=0.01)
    assert (at(right, 21.5, 41.5) - at(left, 21.5, 41.5)).manhattanLength() <= 2
    length, label = right.scale_bar()
    assert length == pytest.approx((at(right, 8, 0) - at(right, 0, 0)).x() * int(label[:-3]) / 200, abs=1.5)
    QTest.mouseDClick(right, Qt.MouseButton.LeftButton)
    assert window.field.in_view == window.field.frame


def test_only_what_is_in_view_is_asked_for(window):
    window.pictures.panes[1].choose("overlay")
    asked = []
    for key in "1345":
        press(window, key)
        give(window, None)
        asked.append((window.feed.watch.modes, window.feed.watch.component, window.feed.watch.maps))
    assert asked == [(("raw", "overlay"), None, False), ((), 0, False), ((), None, True), ((), None, False)]


def test_beats_markers_and_gaps_are_drawn_at_their_times(window):
    give(window, state(trace={"markers": ((3.0, ""),), "gaps": ((6.0, 6.5),)}, cardiac=beats([-5, 8])))
    plot = window.trace.plot
    painted = pixels(plot)

    def seconds_with(colour):
        columns = np.flatnonzero((painted == colour).all(axis=2).any(axis=0))
        return np.interp(columns, plot.screen_x([0, 10]), [0, 10])

    assert seconds_with(QColor(theme.WARN).getRgb()[:3]) == pytest.approx([3], abs=0.02)
    assert seconds_with(QColor(theme.GOOD).getRgb()[:3]) == pytest.approx([8, 8], abs=0.03)
    shaded = seconds_with(painted[2, int(plot.screen_x([6.2])[0])])
    assert shaded[[0, -1]] == pytest.approx([6, 6.5], abs=0.03)


def test_a_marker_holds_off_the_automatic_stop_and_is_not_lost_to_stop(window):
    give(window, state(phase="recording", stop_when_enough=True))
    press(window, "m")
    press(window, Qt.Key.Key_Escape)
    click(window.marker)
    window.note.setText("<b>10 µM</b>")
    click(window.stop)
    off, on = live.StopWhenEnough(on=False), live.StopWhenEnough(on=True)
    assert window.feed.commands == [off, on, off, live.Mark(text="<b>10 µM</b>", time_s=10), on, live.Stop()]


def test_no_label_reads_markup(window):
    assert all(
        label.textFormat() == Qt.TextFormat.PlainText for label in window.findChildren(QLabel) if label.text()
    )


def test_closing_waits_until_the_file_is_finished(window):
    give(window, state(phase="recording"))
    window.close()
    answer(window, "Stop and close")
    give(window, state(saving=True))
    assert window.feed.commands == [live.Stop()] and window.isVisible()
    give(window, state())
    assert not window.isVisible()


def test_a_viewer_that_came_later_can_go_and_leave_the_recording_running(qtbot):
    window = shown(LiveWindow(Script(), attached=True))
    give(window, state(phase="recording"))
    window.close()
    answer(window, "Close and let it run")
    assert not window.isVisible() and not window.feed.commands


def test_regions_are_drawn_selected_moved_and_removed(window):
    press(window, "2")
    view = window.regions.pane.view
    drag(view, (10, 10), (15, 20), (20, 30))
    (box,) = window.feed.commands
    assert np.array(box.outline) == pytest.approx(np.array([(10, 10), (20, 10), (20, 30), (10, 30)]), abs=0.2)
    region = live.RegionTrace(name=box.name, outline=box.outline, values=TIMES_S * np.nan, delay_ms=np.nan)
    give(window, state(trace={"regions": (region,)}))
    click(view, at(view, 15, 15))
    drag(view, (15, 15), (30, 15), (45, 20))
    press(window, Qt.Key.Key_Delete)
    drag(view, (40, 10), (200, 10), (200, 50))  # beyond the frame
    moved, removed, triangle = window.feed.commands[1:]
    assert moved.name == removed.name == box.name != triangle.name
    assert np.subtract(moved.outline, box.outline) == pytest.approx(np.array([(30, 5)] * 4), abs=0.3)
    assert np.array(triangle.outline[:3]) == pytest.approx(np.array([(40, 10), (80, 10), (80, 50)]), abs=0.2)


def test_the_layout_is_remembered_and_a_damaged_memory_is_harmless(window):
    memory.PATH.parent.mkdir()
    memory.PATH.write_bytes(b"\xff{")
    window.restore_layout()
    window.pictures.panes[0].choose("dff")
    window.trace.span.setCurrentText("30 s")
    window.close()
    again = LiveWindow(Script())
    again.restore_layout()
    assert (again.pictures.panes[0].mode, again.trace.span_s) == ("dff", 30)
    again.leave()


def test_a_figure_is_saved_at_twice_the_screens_resolution(window, tmp_path):
    click(window.figure)
    choose_file(window, tmp_path / "beats")
    assert QImage(tmp_path / "beats.png").width() > 1.9 * window.width()


@pytest.mark.parametrize(
    ("cardiac", "now_s", "headline"),
    [
        (beats([]), 3, "Looking for beats"),
        (beats([]), 30, "No beats found"),
        (beats([27, 28, 29]), 30, "Beating, 60/min"),
        (beats([8, 9, 10]), 30, "No beat for 20 s"),
        (beats([0, 10, 20], cycle_ms=10_000), 33, "Beating, 6.0/min"),
    ],
)
def test_whether_the_preparation_is_alive(cardiac, now_s, headline):
    assert words.preparation(state(cardiac=cardiac, seconds=now_s), live=True).headline == headline


def test_losses_that_cannot_be_counted_are_not_called_none():
    blind = replace(state(), info=INFO.model_copy(update={"counts_losses": False}))
    assert words.losses(blind).detail == "Camera losses unknown"
    assert words.losses(state(dropped=3)) == ("3 frames lost", "0 frames arrived", "bad")


def test_unknown_values_take_the_background_and_the_rest_span_the_colours():
    values = np.array([[np.nan, -np.inf, 2, 3, 4, 1e30]], np.float32)
    layer = Layer(values=values, bin=1, low=2, high=4, unit="", colours="grey")
    assert layer.indices().tolist() == [[0, 1, 1, 128, 255, 255]]


def test_isochrones_and_arrows_follow_a_plane_wave():
    points = maps.isochrones(np.tile(10.0 * np.arange(8), (5, 1)), np.array([25.0]))
    assert np.nanmin(points, axis=0).tolist() == [2.5, 0] and np.nanmax(points, axis=0).tolist() == [2.5, 4]
    tail, tip = maps.arrows(np.stack([np.zeros((8, 8)), np.full((8, 8), 3.0)]))[:2]
    assert tip[0] == tail[0] and tip[1] > tail[1]


def test_the_meter_counts_new_frames_and_points_only(monkeypatch):
    meter, now = Meter(), 1000.0
    monkeypatch.setattr(time, "time", lambda: now)
    for step in range(100):  # every fourth frame of 100 a second, painted twice, 19.5 ms after its capture
        time_s = step / 25
        now = 1000 + time_s + 0.0195
        frame = live.Shown(number=4 * step, time_s=time_s, captured=1000 + time_s, pictures={})
        for _ in range(2):
            meter.frame(frame)
            meter.trace(frame, live.Trace(times_s=time_s - TIMES_S[::-1], values=TIMES_S))
    painted = meter.painted
    assert (painted.frames, painted.latency_ms_p95, painted.trace_latency_ms_p95) == (100, 20, 50)
    assert painted.fps == pytest.approx(25)
