"""Reviewing a recording, against the recording itself and the simulator's truth."""

import csv
import os
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QImage

from acquisition.errors import UserError
from acquisition.simulated import SimulatedSource
from acquisition.source import Frame, Gap, StreamInfo
from eigenbeat.commands.view import view
from streamer.live.traces import region_pixels
from streamer.recording.recorder import Recorder
from streamer.review.model import Review
from streamer.svd.options import Options
from tests.viewer.helpers import choose_file, click, colour_at, drag, press, shown, until
from viewer.review_window import ReviewWindow
from viewer.screenshot import screenshot, settle

LOST = range(290, 295)


@pytest.fixture(scope="module")
def source():
    return SimulatedSource("culture", size=(160, 120), fps=50, frames=500, photons=300)


@pytest.fixture(scope="module")
def path(source, tmp_path_factory):
    path = tmp_path_factory.mktemp("review") / "run.eigenbeat"
    with Recorder(path, source.info, Options(threads=1), keep_raw=True) as recorder:
        for frame in source.frames():
            if frame.number == LOST.start:
                recorder.skip(Gap(LOST.start, len(LOST), "a test"))
            if frame.number not in LOST:
                recorder.append(frame)
        recorder.mark(7.0, "drug")
    return path


@pytest.fixture(scope="module")
def review(path):
    with Review(path) as review:
        yield review


@pytest.fixture
def window(qtbot, review):
    window = shown(ReviewWindow(review))
    review.seek(0)
    settle(window)
    yield window
    window.leave()


def layers(window, *modes):
    for pane, mode in zip(window.pictures.panes, modes, strict=True):
        pane.choose(mode)
    settle(window)
    return [pane.view.layer.values for pane in window.pictures.panes]


def test_the_glance_sums_up_the_recording(window, source):
    assert window.state.cardiac.beat_count == len(source.simulation.beat_times_s(10))
    assert [tile.headline.text() for tile in window.glance.tiles[:3]] == [
        "60/min",
        "10.0 s",
        "5 frames lost",
    ]
    assert window.state.trace.gaps == (pytest.approx((5.78, 5.9)),)
    assert window.state.trace.markers == ((7.0, "drug"),)


def test_keys_slider_and_trace_move_the_cursor(window, review, source):
    press(window, Qt.Key.Key_End)
    press(window, Qt.Key.Key_Right)
    press(window, Qt.Key.Key_Left)
    raw, denoised = layers(window, "raw", "denoised")
    assert window.slider.value() == 493
    assert np.array_equal(raw, source.simulation.frame(498))
    assert denoised == pytest.approx(review.recording[493], abs=0.01)
    assert layers(window, "residual", "raw")[0] == pytest.approx(raw - denoised)
    plot = window.trace.plot
    click(plot, QPoint(round(plot.screen_x([7.5])[0]), 30))
    settle(window)
    assert window.state.shown.number == 375
    window.slider.setValue(480)
    press(window, Qt.Key.Key_Space)
    assert review.speed == 1
    until(lambda: not review.speed)
    assert review.index == 494


def test_dff_and_the_overlay_follow_the_beat(window, review, source):
    simulation = source.simulation
    clean = simulation.clean_movie(100)[50:] - source.info.dark_offset
    y, x = np.argwhere(simulation.mask & ~simulation.out_of_step & (clean.min(0) > np.median(clean)))[900]
    course, overlay = clean[:, y, x], window.pictures.panes[1].view
    review.seek(50 + int(course.argmax()))
    assert layers(window, "dff", "overlay")[0][y, x] == pytest.approx(
        100 * np.ptp(course) / course.min(), rel=0.1
    )
    for frame, rising in ((np.diff(course).argmax(), True), (np.diff(course).argmin(), False)):
        review.seek(51 + int(frame))
        settle(window)
        red, _, blue = colour_at(overlay, x + 0.5, y + 0.5)
        assert red > blue if rising else blue > red


def test_drawn_regions_have_their_traces_and_delays_and_are_exported(window, review, source, tmp_path):
    press(window, "2")
    for left in (20, 120):
        drag(window.regions.pane.view, (left, 40), (left + 10, 60), (left + 20, 80))
        settle(window)
    early, late = window.state.trace.regions
    assert late.values == pytest.approx(review.recording[:, 40:80, 120:140].mean(axis=(1, 2)), rel=1e-4)
    truth_ms = [np.nanmedian(source.simulation.activation_ms[40:80, x : x + 20]) for x in (20, 120)]
    assert late.delay_ms - early.delay_ms == pytest.approx(truth_ms[1] - truth_ms[0], abs=8)
    next(action for action in window.export.menu().actions() if "CSV" in action.text()).trigger()
    choose_file(window, tmp_path / "traces.csv")
    settle(window)
    with (tmp_path / "traces.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    column = next(name for name in rows[0] if late.name in name)
    assert [float(row[column]) for row in rows] == pytest.approx(late.values, rel=1e-4)
    click(window.regions.clear)
    settle(window)
    assert not window.state.trace.regions


def test_find_cells_outlines_those_that_fire_out_of_step(window, source):
    press(window, "2")
    press(window, "f")
    settle(window)
    inside = region_pixels(window.state.trace.regions[0].outline, source.info.shape)
    assert source.simulation.out_of_step.take(inside).mean() > 0.6
    click(window.regions.clear)


def test_a_click_on_the_spectrum_opens_that_component(window, review):
    plot = window.spectrum.plot
    click(plot.viewport(), QPoint(int(plot.box.mapViewToScene(QPoint(2, 3)).x()), 30))
    settle(window)
    assert window.page is window.components and window.components.verdict.text() == "Signal"
    image = window.components.pane.view.layer.values
    assert np.vdot(image, review.recording.components[1]) == pytest.approx(1, abs=0.01)


def test_every_map_can_be_shown_and_belongs_to_the_cursors_condition(window, review):
    press(window, "4")
    settle(window)
    pane, baseline = window.maps.panes[0], window.state.maps
    assert pane.choice.count() > 8
    for index, each in enumerate(baseline.maps.values()):
        pane.choice.setCurrentIndex(index)
        pane.view.grab()
        assert pane.view.layer.values is each.values if pane.view.layer else np.isnan(each.values).all()
    review.seek(450)
    settle(window)
    assert window.state.maps is not baseline and window.state.cardiac.gauge.condition == "drug"


def test_an_export_never_overwrites_and_says_so(window, review, tmp_path):
    for _ in range(2):
        assert "never overwritten" not in window.banner.text()
        window.export.menu().actions()[0].trigger()
        choose_file(window, tmp_path / "movie.tif")
        settle(window)
    assert "never overwritten" in window.banner.text()
    assert tifffile.imread(tmp_path / "movie.tif")[7] == pytest.approx(review.recording[7], abs=0.51)


@pytest.mark.parametrize(("frames", "shape"), [(1, (1, 1)), (2, (3, 500)), (33, (17, 5))])
def test_tiny_and_cut_short_recordings_show_on_every_page(qtbot, tmp_path, frames, shape):
    info = StreamInfo(source="test", height=shape[0], width=shape[1], dtype="uint16", fps=10)
    recorder = Recorder(tmp_path / "tiny", info, Options(threads=1))
    for number, pixels in enumerate(np.random.default_rng(0).poisson(50, (frames, *shape))):
        recorder.append(Frame(number, number / 10, pixels.astype(np.uint16)))
    recorder.close(complete=False)
    with Review(tmp_path / "tiny") as review:
        assert "raw" not in review.modes
        window = shown(ReviewWindow(review))
        for key in "12345":
            press(window, key)
            settle(window)
            window.grab()
            assert "incomplete" in window.banner.text() and "failed" not in window.banner.text()
        window.leave()


def test_a_screenshot_needs_no_display(path, tmp_path):
    bare = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")}
    command = [sys.executable, "-m", "eigenbeat", "view", path, "--screenshot", tmp_path / "new" / "a.png"]
    done = subprocess.run(command, env=bare, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    image = QImage(tmp_path / "new" / "a.png")
    assert image.width() >= 1366
    greys = {
        image.pixelColor(x, image.height() * 2 // 5).value()
        for x in range(image.width() * 2 // 3, image.width())
    }
    assert len(greys) > 40  # the tissue is there


def test_bad_requests_name_their_cause(qtbot, path, tmp_path):
    (taken := tmp_path / "taken.png").write_text("mine")
    for recording, out, cause in (
        (path, taken, "never overwritten"),
        (path, tmp_path / "a.jpg", "PNG"),
        (taken, tmp_path / "a.png", "taken.png"),
        (tmp_path / "missing", tmp_path / "a.png", "missing"),
    ):
        with pytest.raises(UserError, match=cause):
            screenshot(recording, out)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]
    with pytest.raises(UserError, match="needs a recording"):
        view(screenshot=taken)
