"""Crop, dark frame, flat field and binning, against NumPy and against the true scene."""

import contextlib

import numpy as np
import pytest
import tifffile

from acquisition.errors import UserError
from acquisition.settings import Rig
from acquisition.sources import open_source
from tests.rig.helpers import take

SHAPE = (21, 34)


def read(spec, count=3, **options):
    with contextlib.closing(open_source(str(spec), Rig(fps=100, **options))) as source:
        frames = [frame.pixels for frame in take(source.frames(), count)]
        assert all(frame.flags.c_contiguous for frame in frames)
        assert (frames[0].shape, frames[0].dtype) == (source.info.shape, source.info.dtype)
        return source.info, np.array(frames)


@pytest.fixture
def save(tmp_path):
    def save(name, frames):
        tifffile.imwrite(tmp_path / name, np.round(frames).astype(np.uint16), photometric="minisblack")
        return tmp_path / name

    return save


@pytest.mark.parametrize("factor", [1, 2, 3, 8])
def test_crop_and_binning_match_numpy(save, factor):
    raw = np.random.default_rng(0).integers(0, 65536, (3, *SHAPE))
    options = {"crop": (3, 2, 29, 17), "bin": factor, "pixel_size_um": 6.5, "line_time_us": -10}
    info, frames = read(save("movie.tif", raw), **options)
    height, width = 17 // factor, 29 // factor
    kept = raw[:, 2 : 2 + height * factor, 3 : 3 + width * factor]
    np.testing.assert_allclose(frames, kept.reshape(3, height, factor, width, factor).mean((2, 4)), rtol=1e-6)
    assert (info.pixel_size_um, info.line_time_s) == pytest.approx((6.5 * factor, -1e-5 * factor))
    assert info.dtype == ("uint16" if factor == 1 else "float32")


@pytest.mark.parametrize("options", [{}, {"crop": (2, 1, 30, 18), "bin": 2}])
def test_dark_and_flat_give_back_an_even_scene(save, options):
    rng = np.random.default_rng(1)
    dark, gain = rng.integers(80, 300, SHAPE), rng.uniform(0.4, 1.2, SHAPE)
    levels = np.array([5000, 10000, 20000])[:, None, None]
    references = {
        "dark": save("dark.tif", [dark - 9, dark + 9]),
        "flat": save("flat.tif", dark + 30000 * gain),
    }
    info, frames = read(save("movie.tif", dark + levels * gain), **references, **options)
    np.testing.assert_allclose(frames / levels, gain.mean(), rtol=0.01)
    assert np.ptp(frames / levels) < 0.001
    assert info.dark_offset == 0


def test_noise_below_the_dark_frame_stays_negative_and_unlit_pixels_are_not_magnified(save):
    flat = np.full(SHAPE, 100.0)
    flat[:, :5] = 4000
    _, frames = read(
        save("movie.tif", np.full((3, *SHAPE), 97)), flat=save("flat.tif", flat), dark_offset=100
    )
    np.testing.assert_allclose(frames, -3)


def test_saturation_follows_the_correction(save):
    raw, _ = read("sim:culture", 1, size=SHAPE[::-1])
    info, _ = read("sim:culture", 1, size=SHAPE[::-1], dark=save("dark.tif", np.full(SHAPE, 90)))
    assert info.saturation == raw.saturation - 90


def test_bad_corrections_are_explained(save):
    movie = save("movie.tif", np.full((3, *SHAPE), 500))
    noise = 100 + np.random.default_rng(2).normal(0, 3, (2, *SHAPE))
    for options, message in [
        ({"crop": (30, 0, 5, 5)}, "beyond the 34x21 frame"),
        ({"bin": 22}, "smaller factor"),
        ({"dark": save("small.tif", np.zeros((5, 6)))}, "is 6x5 but the frames are 34x21"),
        ({"dark": movie.with_name("absent.tif")}, "--dark .* does not exist"),
        ({"flat": movie}, "--dark-offset"),
        ({"dark": save("dark.tif", noise[0]), "flat": save("flat.tif", noise[1])}, "with the light on"),
    ]:
        with pytest.raises(UserError, match=message):
            read(movie, **options)


def test_settings_of_another_source_are_named():
    info, _ = read("sim:culture", 1, size=(16, 16), exposure_ms=2, loop=True)
    assert info.settings["notices"] == [
        "ignored, as the simulator has no such setting: --loop, --exposure-ms"
    ]


def test_an_unknown_source_lists_the_kinds():
    with pytest.raises(UserError, match="mm, mm-gui or sim:SCENE"):
        open_source("mm_gui", Rig())
