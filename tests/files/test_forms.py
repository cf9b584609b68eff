"""The same pixels come out of every form, and several movies in one file need a choice."""

import itertools
import threading
from contextlib import closing

import numpy as np
import psutil
import pytest
import tifffile

from acquisition.errors import UserError
from acquisition.files import arrays, find_movies, open_movie
from tests.files import writers as w

MOVIE = w.noise(12, 21, 34)


@pytest.mark.parametrize("form", w.FORMS)
def test_every_form_gives_the_same_frames(form, tmp_path):
    source, movie, frames = w.read(w.FORMS[form](tmp_path, MOVIE), fps=50)
    np.testing.assert_array_equal(movie, MOVIE)
    assert [(frame.number, frame.time_s) for frame in frames] == [(i, i / 50) for i in range(12)]
    assert all(frame.pixels.flags.c_contiguous and frame.pixels.dtype.isnative for frame in frames)
    assert (source.info.frames, source.info.shape, source.info.dtype) == (12, (21, 34), movie.dtype.name)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 1, 1), (33, 1, 5), (5, 7, 1), (3, 4, 3), (1, 9, 9)])
@pytest.mark.parametrize("form", ["plain", "npy", "page by page", "pillow"])
def test_tiny_movies(form, shape, tmp_path):
    movie = w.noise(*shape)
    np.testing.assert_array_equal(w.pixels(w.FORMS[form](tmp_path, movie)), movie)


@pytest.mark.parametrize("form", ["plain", "strips", "npy", "mmstack"])
def test_mapped_frames_are_right_and_leave_the_file_alone(form, tmp_path):
    movie = w.stamped(w.noise(18, 700, 750), range(1, 19))
    path = w.FORMS[form](tmp_path, movie)
    np.testing.assert_array_equal(w.pixels(path)[:, 1:], movie[:, 1:])
    assert w.read(path)[0].info.clock == "pco stamp"  # covering it did not write to the file


def test_memory_does_not_grow_with_the_file(tmp_path):
    path = tmp_path / "long.npy"
    np.lib.format.open_memmap(path, "w+", np.uint16, (600, 1024, 1024))  # 1.2 GB, with no blocks on disk
    process = psutil.Process()
    before = process.memory_info().rss
    with closing(open_movie(path, fps=100)) as source:
        most = max(process.memory_info().rss + frame.pixels.max().item() for frame in source.frames())
    assert most - before < 400e6


@pytest.mark.parametrize("order", ["C", "F"])
def test_large_array_with_time_interleaved(order, tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "_SLAB_BYTES", 5 * MOVIE[0].nbytes)
    monkeypatch.setattr(arrays, "_MAPPED_BYTES", 1000)
    two = np.stack([MOVIE + 1, MOVIE]).transpose(2, 3, 0, 1).copy(order)
    np.testing.assert_array_equal(
        w.pixels(w.npy(tmp_path / "a.npy", two), time_axis="last", channel=1), MOVIE
    )


def test_a_doubtful_time_axis_is_asked_for(tmp_path):
    movie = w.noise(100, 16, 20)
    path = w.mat(tmp_path / "a.mat", movie=movie)
    with pytest.raises(UserError, match="--time-axis"):
        w.pixels(path)
    np.testing.assert_array_equal(w.pixels(path, time_axis="first"), movie)


@pytest.mark.parametrize("kind", ["imagej", "ome", "shaped"])
def test_hyperstack_lists_its_options(kind, tmp_path):
    stack = w.noise(4, 3, 2, 6, 7)
    path = w.tiff(tmp_path / "a.tif", stack, metadata={"axes": "TZCYX"}, **{kind: True})
    with pytest.raises(UserError, match=r"--channel \(0, 1\)") as error:
        w.pixels(path)
    assert "--z (0, 1, 2)" in str(error.value)
    for z, channel in itertools.product(range(3), range(2)):
        np.testing.assert_array_equal(w.pixels(path, z=z, channel=channel), stack[:, z, channel])
    with pytest.raises(UserError, match=r"no z '3'.*0, 1, 2"):
        w.pixels(path, z=3, channel=0)


def test_a_choice_that_the_file_does_not_offer_is_refused(tmp_path):
    with pytest.raises(UserError, match="no channel '1'"):
        w.pixels(w.tiff(tmp_path / "a.tif", MOVIE), channel=1)


def test_ome_positions_and_named_channels(tmp_path):
    stack = w.noise(2, 2, 5, 6, 7)
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        for position in stack:
            writer.write(position, metadata={"axes": "CTYX", "Channel": {"Name": ["Vm", "Ca"]}})
    np.testing.assert_array_equal(w.pixels(tmp_path / "a.ome.tif", position=1, channel="ca"), stack[1, 1])


def test_mmstack_positions_and_channels(tmp_path):
    stack = w.noise(2, 3, 2, 6, 8)
    summary = {"Frames": 3, "Channels": 2, "Positions": 2, "ChNames": ["Cy5", "GFP"], "Prefix": "p"}
    summary["StagePositions"] = [{"Label": "A1"}, {"Label": "B1"}]
    for p in range(2):
        images = [((c, 0, t, p), stack[p, t, c], {"PixelSizeUm": 6.5}) for t in range(3) for c in range(2)]
        path = w.mmstack(tmp_path / f"p_MMStack_{p}.ome.tif", images, **summary, TimeFirst=False)
    np.testing.assert_array_equal(tifffile.imread(path), stack)  # the test's own writer is right
    with pytest.raises(UserError, match=r"--channel \(Cy5, GFP\); --position \(A1, B1\)"):
        w.pixels(path)
    source, movie, _ = w.read(tmp_path, fps=1, channel=1, position="B1")
    np.testing.assert_array_equal(movie, stack[1, :, 1])
    assert source.info.pixel_size_um == 6.5


def test_ndtiff_channels(tmp_path):
    images = [
        ({"time": t, "channel": name}, MOVIE[t] + c, {"BitDepth": 12, "ElapsedTime-ms": 0})
        for t in range(12)
        for c, name in enumerate(["DAPI", "FITC"])
    ]
    path = w.ndtiff(tmp_path / "run", images)
    with pytest.raises(UserError, match="DAPI, FITC"):
        w.pixels(path)
    with pytest.raises(UserError, match="--fps"):
        w.read(path, channel="FITC")
    source, movie, _ = w.read(path, channel="FITC", fps=10)
    np.testing.assert_array_equal(movie, MOVIE + 1)
    assert source.info.saturation == 4095


@pytest.mark.parametrize(
    ("names", "choice"),
    [
        (("t{}_c1.tif", "t{}_c2.tif"), "2"),
        (("img_{:09}_Cy5_000.tif", "img_{:09}_GFP_000.tif"), "gfp"),
        (
            (
                "img_channel000_position000_time{:09}_z000.tif",
                "img_channel001_position000_time{:09}_z000.tif",
            ),
            1,
        ),
        (("calcium{}.png", "voltage{}.png"), "voltage"),
    ],
)
def test_channels_in_a_folder_are_not_interleaved(names, choice, tmp_path):
    w.frames(tmp_path, MOVIE + 1, names[0])
    w.frames(tmp_path, MOVIE, names[1])
    with pytest.raises(UserError, match="--channel"):
        w.pixels(tmp_path)
    np.testing.assert_array_equal(w.pixels(tmp_path, channel=choice), MOVIE)


def test_colour_needs_a_choice_unless_it_is_grey(tmp_path):
    colour = w.noise(5, 6, 7, 3, high=256).astype("u1")
    for path in (
        w.frames(tmp_path / "a", colour, "{}.png"),
        w.tiff(tmp_path / "a.tif", colour, photometric="rgb"),
    ):
        with pytest.raises(UserError, match="red, green, blue"):
            w.pixels(path)
        np.testing.assert_array_equal(w.pixels(path, channel="green"), colour[..., 1])
    grey = w.frames(tmp_path / "b", colour[..., [0, 0, 0]], "{}.png")
    np.testing.assert_array_equal(w.pixels(grey), colour[..., 0])


def test_a_thumbnail_is_no_frame(tmp_path):
    path = w.pages(tmp_path / "a.tif", MOVIE)
    tifffile.imwrite(path, MOVIE[0, ::2, ::2], append=True, subfiletype=1, metadata=None)
    np.testing.assert_array_equal(w.pixels(path), MOVIE)


def test_a_loop_carries_on_and_closing_ends_the_thread(tmp_path):
    threads = set(threading.enumerate())
    with closing(open_movie(w.tiff(tmp_path / "a.tif", MOVIE), fps=10, loop=True)) as source:
        frames = list(itertools.islice(source.frames(), 30))
    assert set(threading.enumerate()) <= threads
    assert [frame.number for frame in frames] == list(range(30))
    np.testing.assert_allclose([frame.time_s for frame in frames], np.arange(30) / 10)
    np.testing.assert_array_equal(frames[26].pixels, MOVIE[2])


def test_each_movie_under_a_folder_is_found_once(tmp_path):
    w.camware(tmp_path / "A10.tif", MOVIE)
    w.npy(tmp_path / "A9.npy", MOVIE)
    w.frames(tmp_path / "B1", MOVIE)
    w.mmstack_parts(tmp_path / "B2", MOVIE)
    for stray in ("._A9.npy", "Thumbs.db", "notes.txt"):
        (tmp_path / stray).write_text("junk")
    found = find_movies([tmp_path, tmp_path / "A10@0001.tif"])
    assert [path.name for path in found] == ["A9.npy", "A10.tif", "B1", "run_MMStack_Default.ome.tif"]
    with pytest.raises(UserError, match="single frames"):
        find_movies(sorted((tmp_path / "B1").glob("f*.tif")))
