"""The source `mm-gui`, through pycromanager's real client, against a stand-in for the window."""

import atexit
import contextlib
import subprocess
import sys

import numpy as np
import pytest

from acquisition.errors import UserError
from acquisition.micromanager import bridge
from acquisition.settings import Rig
from acquisition.sources import open_source
from tests.rig.helpers import gaps_in, take, wait_until
from tests.rig.window_stand_in import Window


@pytest.fixture
def window():
    with contextlib.closing(Window()) as window:
        yield window


@pytest.fixture
def attach(window):
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            contextlib.closing(open_source("mm-gui", Rig(mm_port=window.port, **options)))
        )


def state(core):
    settings = core.getROI(), core.getExposure(), core.getProperty("Camera", "Gain"), core.getAutoShutter()
    return *settings, core.getCircularBufferMemoryFootprint(), core.getShutterOpen(), core.isSequenceRunning()


def test_it_records_and_leaves_the_window_as_it_was(window, attach):
    before = state(window.core)
    source = attach(roi=(4, 2, 48, 32), exposure_ms=7, properties={"Gain": "3"})
    assert state(window.core)[:3] == ([4, 2, 48, 32], 7, "3")
    handlers = atexit._ncallbacks()
    items = take(source.frames(), 20)
    assert gaps_in(items) == []
    assert items[-1].pixels.shape == (32, 48)
    np.testing.assert_array_equal(items[-1].pixels, window.last_pixels)
    assert window.core.getShutterOpen()
    assert window.transfers == window.pops
    assert atexit._ncallbacks() == handlers
    assert len(window.objects) < 8
    source.close()
    assert state(window.core) == before
    assert not window.objects


def test_an_empty_pop_is_passed_over(window, attach):
    source = attach(exposure_ms=40)
    window.core.getRemainingImageCount = lambda: 1
    assert gaps_in(take(source.frames(), 3)) == []


@pytest.mark.parametrize(
    ("flag", "message"), [("acquiring", "not ours to take"), ("live", "--follow"), ("", "script or plugin")]
)
def test_a_camera_in_use_is_left_alone(window, attach, flag, message):
    window.core.startContinuousSequenceAcquisition(0)
    setattr(window, flag, True)
    before = state(window.core)
    with pytest.raises(UserError, match=message):
        attach(exposure_ms=3)
    assert (state(window.core), window.pops) == (before, 0)


def test_an_acquisition_that_starts_during_the_run_keeps_every_frame(window, attach):
    source = attach(exposure_ms=5, roi=(0, 0, 32, 32))
    frames = source.frames()
    take(frames, 3)
    window.acquiring = True
    window.core.stopSequenceAcquisition()
    window.core.startSequenceAcquisition(10**6, 0, True)
    wait_until(window.core.getRemainingImageCount)
    pops, theirs = window.pops, state(window.core)
    with pytest.raises(UserError, match="not ours to take"):
        take(frames, 1)
    source.close()
    assert (window.pops, state(window.core)) == (pops, theirs)


def test_a_script_that_takes_the_camera_ends_the_run_and_goes_on(window, attach):
    source = attach()
    frames = source.frames()
    take(frames, 3)
    window.core.stopSequenceAcquisition()
    window.core.startSequenceAcquisition(10**6, 0, True)
    with pytest.raises(UserError, match="script or plugin"):
        take(frames, 1)
    source.close()
    assert window.core.isSequenceRunning()


def test_a_camera_that_the_window_stopped_stays_stopped(window, attach):
    frames = attach().frames()
    take(frames, 1)
    window.core.stopSequenceAcquisition()
    with pytest.raises(UserError, match="stopped by itself"):
        list(frames)


def test_following_live_mode_takes_nothing_and_counts_what_it_misses(window, attach):
    window.press_live()
    before = state(window.core)
    source = attach(follow=True)
    assert source.info.settings["preview_only"]
    frames = source.frames()
    items = take(frames, 3)
    count = window.core.getRemainingImageCount()
    wait_until(lambda: window.core.getRemainingImageCount() > count + 5)
    items += take(frames, 2)
    assert sum(gap.count for gap in gaps_in(items) if gap.cause == "missed by the preview") >= 4
    window.core.stopSequenceAcquisition()
    while (item := next(frames)) is not None:
        items.append(item)
    window.press_live()
    gaps_in(items + take(frames, 3))
    source.close()
    assert (state(window.core), window.pops) == (before, 0)


def test_following_needs_live_mode_and_no_settings(window, attach):
    with pytest.raises(UserError, match="press Live"):
        attach(follow=True)
    with pytest.raises(UserError, match="leave out --exposure-ms"):
        attach(follow=True, exposure_ms=2)


@pytest.mark.parametrize("options", [{"exposure_ms": 2}, {"triggered": True, "fps": 500}])
def test_a_rate_beyond_the_bridge_is_announced(window, attach, options):
    window.transfer_s = 0.1
    assert "FRAMES WILL BE LOST" in "".join(attach(**options).info.settings["notices"])


def test_a_rate_within_the_bridge_is_not(window, attach):
    assert attach(exposure_ms=300).info.settings["notices"] == []


def test_no_answer_says_how_to_switch_the_server_on(window, attach, monkeypatch):
    monkeypatch.setattr(bridge, "CONNECT_S", 0.1)
    window.frozen.set()
    with pytest.raises(UserError, match=f"port {window.port}.*Tools > Options"):
        attach()


def test_the_shutter_closes_after_ctrl_c_in_the_middle_of_a_call(window, attach, monkeypatch):
    source = attach()
    frames = source.frames()
    take(frames, 1)

    def interrupted(link):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(bridge._DataSocket, "receive", interrupted)
    with pytest.raises(KeyboardInterrupt):
        next(frames)
    source.close()
    assert not window.core.getShutterOpen()


def test_a_window_that_dies_hangs_neither_the_run_nor_the_exit(window):
    script = f"""
import contextlib
from acquisition.micromanager import bridge
from acquisition.settings import Rig
from acquisition.sources import open_source
with contextlib.closing(open_source("mm-gui", Rig(mm_port={window.port}))) as source:
    for item in source.frames():
        if item and item.number == 2:
            bridge.REPLY_S = 0.5
            print(flush=True)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        try:
            child.stdout.readline()
            window.frozen.set()
            errors = child.communicate(timeout=60)[1]
        finally:
            child.kill()
    assert "stopped answering. Check that the light is off" in errors.splitlines()[-1]
