"""The source `mm`, against a real Micro-Manager core with its demo devices."""

import itertools
import time
from datetime import datetime, timedelta

import numpy as np
import pytest

from acquisition.errors import UserError
from acquisition.micromanager import camera, install
from acquisition.source import Frame, Gap
from tests.rig.helpers import ADAPTERS, gaps_in, take, wait_until


def test_frames_are_the_cores_own_in_order(open_mm, tap):
    source = open_mm()
    popped = []
    tap.edit_images(lambda image: popped.append((int(image.tags["ImageNumber"]), image.pix.copy())))
    frames = take(source.frames(), 20)
    assert gaps_in(frames) == []
    for frame, (number, pixels) in zip(frames, popped, strict=True):
        assert frame.number == number
        np.testing.assert_array_equal(frame.pixels, pixels)
    info = source.info
    assert (info.shape, info.dtype, info.pixel_size_um) == ((48, 64), "uint16", 1.0)
    assert (info.clock, info.counts_losses) == ("arrival in Micro-Manager", False)
    assert "DEMO camera" in info.settings["notices"][0]


def test_settings_are_made_read_back_and_undone(open_mm, tap, monkeypatch):
    def state():
        names = [("Camera", "Binning"), ("Camera", "Gain"), ("Dichroic", "Label")]
        return [*(tap.get_property(*name) for name in names), tap.get_exposure(), tap.get_roi()]

    stop_core, left = install.stop_core, []
    monkeypatch.setattr(install, "stop_core", lambda: (left.append(state()), stop_core()))
    source = open_mm(
        roi="8,4,32,16", binning=2, exposure_ms=3, properties={"Gain": 2, "Dichroic.Label": "Q585LP"}
    )
    assert state() == ["2", "2", "Q585LP", 3, [8, 4, 32, 16]]
    settings = source.info.settings
    assert (settings["roi"], settings["exposure_ms"], settings["properties"]["Binning"]) == (
        [8, 4, 32, 16],
        3,
        "2",
    )
    assert take(source.frames(), 1)[0].pixels.shape == (16, 32)
    source.close()
    assert left == [["1", "0", "400DCLP", 10, [0, 0, 512, 512]]]


def test_the_rate_is_asked_for_by_exposure_and_then_measured(open_mm, tap):
    tap.set_exposure = lambda ms: tap.core.set_exposure(max(ms, 40.0))  # a camera that is no faster
    info = open_mm(exposure_ms=None, fps=200).info
    assert info.fps < 26
    notices = "\n".join(info.settings["notices"])
    assert "is 40, not the 5 asked for" in notices
    assert "not the 200 asked for" in notices


def test_a_rounded_region_is_read_back(open_mm, tap):
    tap.set_roi = lambda x, y, width, height: tap.core.set_roi(x, y, width // 32 * 32, height)
    info = open_mm(roi="0,0,70,20").info
    assert info.shape == (20, 64)
    assert "the camera rounded the region to 0,0,64,20" in info.settings["notices"]


@pytest.mark.parametrize(
    ("properties", "dtype", "saturation"),
    [({"PixelType": "8bit"}, "uint8", 255), ({"BitDepth": 12}, "uint16", 4095), ({}, "uint16", 65535)],
)
def test_saturation_follows_the_bit_depth(open_mm, properties, dtype, saturation):
    source = open_mm(properties=properties)
    assert (source.info.dtype, source.info.saturation) == (dtype, saturation)
    assert take(source.frames(), 1)[0].pixels.dtype == dtype


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"properties": {"PixelType": "32bitRGB"}}, "colour or 32-bit"),
        ({"properties": {"Gian": 1}}, "did you mean Gain"),
        ({"properties": {"Laser.On": 1}}, "DEVICE.NAME with one of: .*Dichroic"),
        ({"properties": {"Gain": 99}}, "give -5 to 8"),
        ({"properties": {"Gain": "high"}}, "stayed '0'"),
        ({"properties": {"CameraID": "x"}}, "read-only"),
        ({"binning": 3}, "one of: 1, 2, 4, 8"),
        ({"roi": "500,0,64,64"}, "--roi reaches beyond the camera's 512x512"),
        ({"size": "960x540"}, "--size reaches beyond"),
        ({"camera": "Andor"}, "one of: Camera"),
        ({"triggered": True}, "needs --fps"),
    ],
)
def test_a_bad_setting_is_explained_and_frees_the_camera(open_mm, options, message):
    from mmpycorex import is_pymmcore_active

    with pytest.raises(UserError, match=message):
        open_mm(**options)
    assert not is_pymmcore_active()


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("fails", [False, True])
def test_the_shutter_is_open_only_during_the_run(open_mm, tap, monkeypatch, by_hand, fails):
    lit, stop_core = [], install.stop_core
    monkeypatch.setattr(install, "stop_core", lambda: (lit.append(tap.get_shutter_open()), stop_core()))
    tap.edit_images(lambda image: lit.append(tap.get_shutter_open()))
    if by_hand:
        tap.wait_for_system = lambda: (tap.set_auto_shutter(False), tap.set_shutter_open(True))
    source = open_mm()
    assert set(lit) == {False}
    frames = source.frames()
    take(frames, 1)
    assert lit[-1]
    if fails:
        tap.pop_next_tagged_image = lambda: tap.get_property("Unplugged", "")
        with pytest.raises(UserError, match="Micro-Manager failed"):
            take(frames, 1)
    source.close()
    assert not lit[-1]


def test_no_light_keeps_the_shutter_closed(open_mm, tap):
    take(open_mm(light=False).frames(), 2)
    assert tap.is_sequence_running()
    assert not tap.get_shutter_open()


def test_a_shutter_that_nothing_will_open_is_announced(open_mm, tap):
    tap.wait_for_system = lambda: (tap.set_auto_shutter(False), tap.set_shutter_open(False))
    assert "the shutter stays closed" in open_mm().info.settings["notices"][-1]


def test_an_overflow_keeps_the_buffered_frames_and_records_the_gap(open_mm, tap):
    source = open_mm(size="256x256", buffer_s=0.01, properties={"FastImage": 1})
    frames = source.frames()
    items, first_s = take(frames, 1), time.perf_counter()
    capacity = tap.get_buffer_total_capacity()
    wait_until(tap.is_buffer_overflowed)
    time.sleep(0.5)
    stalled_s = time.perf_counter() - first_s
    items += take(frames, capacity + 3)
    gap = gaps_in(items)[0]
    assert capacity <= gap.first <= capacity + 1
    assert "overflowed" in gap.cause
    before, after = items[gap.first - 1], items[gap.first + 1]
    assert stalled_s <= after.time_s
    assert gap.count + 1 == pytest.approx((after.time_s - before.time_s) * source.info.fps, abs=1)


def test_the_buffer_holds_the_seconds_asked_for(open_mm, tap):
    source = open_mm(size="256x256", buffer_s=2, triggered=True, fps=100)
    take(source.frames(), 1)
    assert 200 <= tap.get_buffer_total_capacity() <= 208


def test_a_camera_that_stops_by_itself_is_started_again(open_mm, tap):
    source = open_mm()
    frames = source.frames()
    items = take(frames, 3)
    tap.stop_sequence_acquisition()
    left = tap.get_remaining_image_count()
    time.sleep(0.5)
    (gap,) = gaps_in(items + take(frames, left + 3))
    assert gap.first == 3 + left
    assert "stopped by itself" in gap.cause


@pytest.mark.parametrize(("counts", "total"), [([4] * 9, 24), ([4, 0], 4)])
def test_a_camera_that_keeps_stopping_ends_the_run_after_its_last_frame(open_mm, tap, counts, total):
    source, items, counts = open_mm(), [], iter(counts)
    tap.start_sequence_acquisition = lambda *_: (
        (n := next(counts)) and tap.core.start_sequence_acquisition(n, 0, True)
    )
    with pytest.raises(UserError, match="stopped by itself"):
        items.extend(source.frames())
    assert sum(isinstance(item, Frame) for item in items) == total


def silence(tap):
    """Make the camera run and give nothing."""
    tap.start_sequence_acquisition = lambda *_: None
    tap.is_sequence_running = lambda: True


def test_a_silent_camera_is_a_fault(open_mm, tap, monkeypatch):
    monkeypatch.setattr(camera, "STALL_S", 0.2)
    silence(tap)
    with pytest.raises(UserError, match=r"gives no frames.*--triggered"):
        open_mm()


def test_a_camera_that_falls_silent_is_a_fault(open_mm, tap, monkeypatch):
    source = open_mm()
    monkeypatch.setattr(camera, "STALL_S", 0.2)
    silence(tap)
    tap.clear_circular_buffer()
    with pytest.raises(UserError, match="stopped by itself"):
        take(source.frames(), 1)


def test_a_pause_in_the_triggers_is_no_fault_and_no_gap(open_mm, tap, monkeypatch):
    monkeypatch.setattr(camera, "STALL_S", 0.1)
    silence(tap)
    tap.edit_images(lambda image: image.tags.pop("ImageNumber"))  # each burst is a sequence of the demo's
    frames, items = open_mm(triggered=True, fps=200).frames(), []
    for _ in range(2):
        assert list(itertools.islice(frames, 5)) == [None] * 5
        tap.core.start_sequence_acquisition(3, 0, True)
        items += take(frames, 3)
    assert gaps_in(items) == []
    assert items[3].time_s - items[2].time_s > 0.45


def test_a_pop_may_fail_although_the_count_was_positive(open_mm, tap):
    source = open_mm(exposure_ms=20)
    tap.get_remaining_image_count = lambda: 1
    assert gaps_in(take(source.frames(), 5)) == []


def test_a_new_region_during_the_run_is_named(open_mm, tap):
    frames = open_mm().frames()
    take(frames, 2)
    tap.set_roi(0, 0, 32, 32)
    with pytest.raises(UserError, match="changed to 32x32"):
        take(frames, 1000)


def test_frames_that_another_reader_pops_are_a_gap(open_mm, tap):
    frames = open_mm().frames()
    items = take(frames, 2)
    wait_until(lambda: tap.get_remaining_image_count() > 2)
    tap.pop_next_image(), tap.pop_next_image()
    assert gaps_in(items + take(frames, 2)) == [Gap(2, 2, camera.CameraSource.skip_cause)]


@pytest.fixture
def two_cameras(tmp_path):
    lines = ["Device,Hub,DemoCamera,DHub", "Device,Both,Utilities,Multi Camera"]
    lines += [f"Device,{name},DemoCamera,DCam\nParent,{name},Hub" for name in ("Red", "Green")]
    lines += ["Property,Core,Initialize,1", "Property,Core,Camera,Both"]
    lines += ["Property,Both,Physical Camera 1,Red", "Property,Both,Physical Camera 2,Green"]
    (tmp_path / "two.cfg").write_text("\n".join(lines) + "\n")
    return tmp_path / "two.cfg"


def test_one_camera_is_chosen_among_several(open_mm, two_cameras):
    with pytest.raises(UserError, match=r"several cameras.*Red, Green"):
        open_mm(mm_config=two_cameras)
    source = open_mm(mm_config=two_cameras, camera="Green", properties={"Green.PixelType": "16bit"})
    assert (source.info.source, source.info.settings["notices"]) == ("mm (Green)", [])
    assert take(source.frames(), 1)[0].pixels.dtype == np.uint16


def test_another_cameras_frames_in_the_buffer_are_passed_over(open_mm, tap, two_cameras):
    source = open_mm(mm_config=two_cameras, camera="Red", size=None, exposure_ms=20)
    frames, cameras = source.frames(), []
    tap.edit_images(lambda image: cameras.append(image.tags["Camera"]))
    items = take(frames, 1)
    tap.start_sequence_acquisition("Green", 2, 0, True)
    while cameras.count("Green") < 2:
        items += take(frames, 1)
    assert sum(isinstance(item, Frame) for item in items) == cameras.count("Red")


def as_pco(tap, lose=()):
    """Give the demo camera pco's property, and its stamp at 1000 fps once that is set."""
    mode = {"Timestampmode": "No stamp"}

    def dispatch(name, own):
        real = lambda *args: getattr(tap.core, name)(*args)  # noqa: E731
        setattr(
            tap,
            name,
            lambda device, key, *value: own(key, *value) if key in mode else real(device, key, *value),
        )

    dispatch("has_property", lambda key: True)
    dispatch("get_property", mode.get)
    dispatch("set_property", mode.__setitem__)
    dispatch("is_property_read_only", lambda key: False)
    dispatch("is_property_pre_init", lambda key: False)
    tap.get_device_property_names = lambda device: (*tap.core.get_device_property_names(device), *mode)

    def stamp(image):
        count = [n for n in range(1, 2000) if n not in lose][int(image.tags["ImageNumber"])]
        moment = datetime(2024, 12, 31, 23, 59, 59, 997000) + timedelta(milliseconds=count)
        image.pix[:] = 700
        if mode["Timestampmode"] == "Binary":
            image.pix[0, :14] = list(bytes.fromhex(f"{count:08}{moment:%Y%m%d%H%M%S%f}"))

    tap.edit_images(stamp)
    return mode


@pytest.mark.parametrize("options", [{}, {"triggered": True, "fps": 1000}, {"crop": "4,0,32,16", "bin": 2}])
def test_the_pco_stamp_is_switched_on_read_and_covered(open_mm, tap, options):
    mode = as_pco(tap, lose=(5, 6))
    source = open_mm(**options)
    assert (source.info.clock, source.info.counts_losses) == ("pco stamp", True)
    assert source.info.fps == pytest.approx(1000, rel=1e-4)
    items = take(source.frames(), 8)
    assert gaps_in(items) == [Gap(4, 2, "lost in the camera or its driver")]
    for frame in (item for item in items if isinstance(item, Frame)):
        assert frame.time_s == pytest.approx(frame.number / 1000, abs=1e-6)
        assert (frame.pixels == 700).all()
    source.close()
    assert mode == {"Timestampmode": "No stamp"}


@pytest.mark.parametrize(
    ("tags", "clock"),
    [
        (lambda n: {"PVCAM-FrameNr": str(n + 1), "PVCAM-TimeStampBOF": str(40 + 25 * n)}, "PVCAM time stamp"),
        (lambda n: {"Zyla-ElapsedTime-ms": f"{2.5 * n:g} [{0.0025 * n:g} seconds]"}, "Andor time stamp"),
    ],
)
def test_a_makers_tags_give_the_time_and_show_losses(open_mm, tap, monkeypatch, tags, clock):
    monkeypatch.setattr(camera, "TRIAL_FRAMES", 16)  # enough to outvote the loss, on a busy computer too
    tap.edit_images(
        lambda image: image.tags.update(tags((n := int(image.tags["ImageNumber"])) + 3 * (n >= 2)))
    )
    source = open_mm(exposure_ms=1, properties={"FastImage": 1})
    assert source.info.clock == clock
    items = take(source.frames(), 6)
    assert gaps_in(items) == [Gap(2, 3, "lost in the camera or its driver")]
    assert items[-1].time_s == pytest.approx(8 * 0.0025)


@pytest.mark.parametrize(
    ("zero", "clock"), [(False, "Micro-Manager's elapsed time"), (True, "arrival in eigenbeat")]
)
def test_a_clock_that_stands_still_is_passed_over(open_mm, tap, zero, clock):
    def edit(image):
        del image.tags["TimeReceivedByCore"]
        image.tags.update({"ElapsedTime-ms": "0"} if zero else {})

    tap.edit_images(edit)
    source = open_mm()
    assert source.info.clock == clock
    assert gaps_in(take(source.frames(), 10)) == []


def test_a_triggered_camera_that_lacks_its_promised_clock_is_refused(open_mm, tap):
    tap.get_device_library = lambda device: "PVCAM"
    with pytest.raises(UserError, match="lack their PVCAM time stamp"):
        take(open_mm(triggered=True, fps=100).frames(), 1)


def test_a_second_core_is_refused_and_the_first_goes_on(open_mm):
    source = open_mm()
    with pytest.raises(UserError, match="already open"):
        install.start_core(ADAPTERS, ADAPTERS / install.DEMO_CONFIG)
    assert gaps_in(take(source.frames(), 2)) == []
