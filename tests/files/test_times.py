"""Frame times and pixel size come from the file, never from a guess."""

import json

import numpy as np
import pytest

from acquisition.errors import UserError
from acquisition.files.timing import steady_times
from acquisition.pco import Cover, Stamp, read_stamp
from acquisition.source import Frame, Gap
from tests.files import writers as w

MOVIE = w.noise(12, 21, 34)


def times(items):
    return [item.time_s for item in items if isinstance(item, Frame)]


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (0.4, 0.4), "metadata": {"finterval": 0.004, "unit": "um"}},
        {"imagej": True, "resolution": (400, 400), "metadata": {"finterval": 4, "tunit": "ms", "unit": "mm"}},
        {"ome": True, "metadata": {"TimeIncrement": 4, "TimeIncrementUnit": "ms", "PhysicalSizeX": 2.5}},
        {
            "ome": True,
            "metadata": {"Plane": {"DeltaT": [3 + i / 250 for i in range(12)]}, "PhysicalSizeX": 2.5},
        },
        {"resolution": (4000, 4000), "resolutionunit": "centimeter", "metadata": {"fps": 250}},
    ],
)
def test_rate_and_pixel_size_from_the_header(options, tmp_path):
    path = w.tiff(tmp_path / "a.tif", MOVIE, **options | {"metadata": options["metadata"] | {"axes": "TYX"}})
    source, _, items = w.read(path)
    assert (source.info.fps, source.info.pixel_size_um) == pytest.approx((250, 2.5))
    np.testing.assert_allclose(times(items), np.arange(12) / 250, atol=1e-9)
    assert times(w.read(path, fps=10)[2]) == [i / 10 for i in range(12)]


@pytest.mark.parametrize("options", [{"resolution": (72, 72)}, {"imagej": True, "metadata": {"fps": 7}}])
def test_print_and_playback_settings_are_no_calibration(options, tmp_path):
    path = w.tiff(tmp_path / "a.tif", MOVIE, **options)
    with pytest.raises(UserError, match="--fps"):
        w.read(path)
    assert w.read(path, fps=1)[0].info.pixel_size_um is None


@pytest.mark.parametrize("fps", [0, -1, np.nan, np.inf])
def test_impossible_rates(fps, tmp_path):
    with pytest.raises(UserError, match="--fps is"):
        w.read(w.tiff(tmp_path / "a.tif", MOVIE), fps=fps)


def test_rates_kept_beside_the_pixels(tmp_path):
    text = "Camera Settings\r\nFramerate / Exposure    : 40,000 fps / 1,97 ms\r\n"
    (tmp_path / "a.pcoraw.rec").write_text(text, "utf-16")
    folder = w.frames(tmp_path / "mm", MOVIE, "img_{:09}_Default_000.tif")
    entries = {
        f"FrameKey-{t}-0-0": {"FileName": f"img_{t + 1:09}_Default_000.tif", "ElapsedTime-ms": 400 + 25 * t}
        for t in range(12)
    }
    (folder / "metadata.txt").write_text(json.dumps({"Summary": {"Interval_ms": 1}, **entries}))
    for path in (
        folder,
        w.pages(tmp_path / "a.pcoraw", MOVIE),
        w.mmstack_parts(tmp_path / "stack", MOVIE, period_ms=25),
        w.ndtiff(
            tmp_path / "nd", [({"time": t}, f, {"ElapsedTime-ms": str(25 * t)}) for t, f in enumerate(MOVIE)]
        ),
        w.mat(tmp_path / "a.mat", movie=MOVIE.T, frameRate=40.0),
        w.mat73(tmp_path / "b.mat", movie=MOVIE.T, fps=40.0),
    ):
        assert w.read(path)[0].info.fps == pytest.approx(40), path


@pytest.mark.parametrize("fps", [97.0, 800.0, 1000.0, 2500.0])
def test_whole_milliseconds_and_bursts_do_not_distort_time(fps):
    truth = np.arange(4000) / fps
    truth[2500:] += 3.0  # a pause
    late = np.maximum.accumulate(truth + np.random.default_rng(0).exponential(0.001, 4000))
    found, rate = steady_times(np.floor(1000 * late + 441).tolist())
    assert rate == pytest.approx(fps, rel=1e-3)
    assert np.abs(found - truth).max() < 0.5e-3


@pytest.mark.parametrize("arrivals", [[0, 500, 1100, 1500, 2050], [*range(40), *range(50, 90)]])
def test_frames_that_are_uneven_keep_their_times(arrivals):
    np.testing.assert_allclose(1000 * steady_times(arrivals)[0], arrivals)


@pytest.mark.parametrize("arrivals", [[5], [0, 0, 0], [0, 9, 3], [0, np.nan, 2]])
def test_times_that_say_nothing(arrivals):
    assert steady_times(arrivals) is None


@pytest.mark.parametrize("shift", [0, 2, 4])
def test_stamp_is_decoded(shift):
    row = [0x00, 0x12, 0x34, 0x56, 0x20, 0x24, 0x12, 0x31, 0x23, 0x59, 0x59, 0x99, 0x00, 0x00]
    assert read_stamp(np.array([row], np.uint16) << shift) == Stamp(123456, w.START)


def test_ordinary_pixels_are_no_stamp():
    dim = np.random.default_rng(0).poisson(32, (20_000, 1, 14))
    assert not any(map(read_stamp, [*dim, np.zeros((2, 20)), np.full((2, 20), 32), MOVIE[0, :, :5]]))


@pytest.mark.parametrize("first", [1, 10**8 - 3])
def test_stamp_is_the_clock_and_counter_and_leaves_the_pixels(first, tmp_path):
    numbers = np.array([0, 1, 2, 3, 4, 8, 9, 10, 11, 12, 13, 14])
    path = w.camware(tmp_path / "a.tif", w.stamped(MOVIE, first + numbers, shift=2))
    source, movie, items = w.read(path)
    assert (source.info.fps, source.info.counts_losses) == (pytest.approx(500), True)
    assert isinstance(items[5], Gap)
    assert (items[5].first, items[5].count) == (5, 3)
    assert [item.number for item in items if isinstance(item, Frame)] == numbers.tolist()
    np.testing.assert_allclose(times(items), numbers / 500)
    assert np.ptp(movie[:, 0, :14]) == 0
    np.testing.assert_array_equal(movie.reshape(12, -1)[:, 14:], MOVIE.reshape(12, -1)[:, 14:])
    np.testing.assert_allclose(times(w.read(path, fps=10)[2]), numbers / 10)


def test_every_other_frame_is_no_loss(tmp_path):
    source, _, items = w.read(w.tiff(tmp_path / "a.tif", w.stamped(MOVIE, range(1, 25, 2))))
    assert source.info.fps == pytest.approx(250)
    assert [item.number for item in items] == list(range(12))


def test_two_runs_in_one_file_are_named(tmp_path):
    run = w.stamped(MOVIE, range(1, 13))
    path = w.tiff(tmp_path / "a.tif", np.concatenate([run, run]))
    with pytest.raises(UserError, match=r"stamp of frame 12.*--fps"):
        w.read(path)
    assert len(w.pixels(path)) == 24


def test_cover_hides_the_text_too():
    frame = w.stamped(w.noise(1, 20, 400), [1])[0]
    frame[:8, 17:289] = 0
    frame[:7, 18:288:3] = 16383
    frame.flags.writeable = False
    covered = Cover.fitting(frame).apply(frame)
    assert np.ptp(covered[:8, :289]) == 0
    np.testing.assert_array_equal(covered[8:], frame[8:])
    np.testing.assert_array_equal(covered[:, 289:], frame[:, 289:])
