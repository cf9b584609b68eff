"""What is wrong with a file is named, and nothing is filled in."""

import numpy as np
import pytest
import tifffile

from acquisition.errors import UserError
from tests.files import writers as w

MOVIE = w.noise(12, 21, 34)


def assert_named_and_salvaged(path, words, count=None):
    with pytest.raises(UserError, match=words) as error:
        w.pixels(path)
    assert "--salvage" in str(error.value)
    source, movie, _ = w.read(path, fps=1, salvage=True)
    assert source.damage
    assert len(movie) == count if count else 0 < len(movie) < len(MOVIE)
    np.testing.assert_array_equal(movie, MOVIE[: len(movie)])


@pytest.mark.parametrize(
    "form", ["plain", "bigtiff", "strips", "page by page", "deflate", "imagej", "imagej one page", "npy"]
)
def test_truncated(form, tmp_path):
    assert_named_and_salvaged(w.cut(w.FORMS[form](tmp_path, MOVIE)), "truncated")


@pytest.mark.parametrize("form", w.FORMS)
def test_a_file_cut_anywhere_gives_all_its_frames_or_a_message(form, tmp_path):
    path = w.FORMS[form](tmp_path, MOVIE)
    victim = max(
        (file for file in tmp_path.rglob("*") if file.is_file()), key=lambda file: file.stat().st_size
    )
    whole, refused = victim.read_bytes(), 0
    for size in [0, 5, 9, 100, *range(300, len(whole), len(whole) // 13), len(whole) - 3]:
        victim.write_bytes(whole[:size])
        try:
            np.testing.assert_array_equal(w.pixels(path), MOVIE)
        except UserError:
            refused += 1
    assert refused > 10


@pytest.mark.parametrize(
    ("form", "part", "words", "count"),
    [
        ("camware", "a@0001.tif", "a@0001.tif is missing", 5),
        ("mmstack", "run/run_MMStack_Default_1.ome.tif", "time point 5 should come next", 5),
        ("mmstack", "run/run_MMStack_Default_2.ome.tif", "10 of 12 time points", 10),
        ("tiff frames", "run/frame 10.tif", "missing between frame 9.tif and frame 11.tif", 9),
    ],
)
def test_missing_part(form, part, words, count, tmp_path):
    path = w.FORMS[form](tmp_path, MOVIE)
    (tmp_path / part).unlink()
    assert_named_and_salvaged(path, words, count)


@pytest.mark.parametrize(
    ("form", "part", "words"),
    [
        ("camware by a later part", "a.tif", "a.tif, which is missing"),
        ("mmstack", "run/run_MMStack_Default.ome.tif", "starts at time point 5"),
        ("ndtiff", "run/NDTiff.index", "needs the file NDTiff.index"),
    ],
)
def test_missing_first_part(form, part, words, tmp_path):
    path = w.FORMS[form](tmp_path, MOVIE)
    (tmp_path / part).unlink()
    with pytest.raises(UserError, match=words):
        w.pixels(path)


def test_truncated_ndtiff_index(tmp_path):
    path = w.FORMS["ndtiff"](tmp_path, MOVIE)
    w.cut(path / "NDTiff.index")
    assert_named_and_salvaged(path, "NDTiff.index is truncated")


def test_mmstack_whose_writer_crashed_before_the_index(tmp_path):
    path = next(w.mmstack_parts(tmp_path / "run", MOVIE, per_part=12).iterdir())
    data = path.read_bytes()
    path.write_bytes(data[:12] + bytes(4) + data[16:-1000])
    assert_named_and_salvaged(path, "lacks its list of images", 11)


def test_ome_in_two_files(tmp_path):
    blocks = "".join(
        f'<TiffData FirstT="{6 * i}" PlaneCount="6"><UUID FileName="{i}.ome.tif">id{i}</UUID></TiffData>'
        for i in range(2)
    )
    for i in range(2):
        xml = (
            f'<?xml version="1.0"?><OME UUID="id{i}"><Image><Pixels DimensionOrder="XYCZT" '
            f'SizeC="1" SizeZ="1" SizeT="12">{blocks}</Pixels></Image></OME>'
        )
        w.tiff(tmp_path / f"{i}.ome.tif", MOVIE[6 * i : 6 * i + 6], description=xml, metadata=None, ome=False)
    np.testing.assert_array_equal(w.pixels(tmp_path / "1.ome.tif"), MOVIE)
    (tmp_path / "1.ome.tif").unlink()
    assert_named_and_salvaged(tmp_path / "0.ome.tif", "1.ome.tif is missing", 6)


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("strips", "page 8 of a.tif is 34x20"),
        ("png frames", "8.PNG.* 34x20"),
        ("camware", "a@0001.tif is 34x20"),
    ],
)
def test_frame_of_another_size(form, words, tmp_path):
    assert_named_and_salvaged(w.FORMS[form](tmp_path, [*MOVIE[:7], MOVIE[7, 1:], *MOVIE[8:]]), words, 7)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_values_that_are_no_numbers(value, tmp_path):
    movie = MOVIE.astype("f8")
    movie[9, 3, 4] = value
    assert_named_and_salvaged(w.npy(tmp_path / "a.npy", movie), "frame 9 holds NaN.* row 3, column 4", 9)


def test_absurd_sizes_are_refused_before_anything_is_allocated(tmp_path):
    wide = w.tiff(tmp_path / "wide.tif", MOVIE, compression="zlib")
    with tifffile.TiffFile(wide, mode="r+") as file:
        file.pages.first.tags["ImageWidth"].overwrite(2**31)
    long = w.pages(tmp_path / "long.tif", MOVIE[:1], description=f"ImageJ=1.53\nframes={10**15}\n")
    deep = w.pages(tmp_path / "deep.tif", MOVIE[:1], description=f"ImageJ=1.53\nframes=2\nslices={10**15}\n")
    with (array := tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<u2", "fortran_order": False, "shape": (10**12, 4000, 4000)}
        np.lib.format.write_array_header_1_0(file, header)
    png = w.frames(tmp_path / "png", MOVIE[:1], "{}.png") / "1.png"
    png.write_bytes(png.read_bytes()[:16] + b"\x7f" * 8 + png.read_bytes()[24:])
    for path, words in {
        wide: "claims",
        long: "1 of",
        deep: "claims",
        array: "truncated",
        png: "claims",
    }.items():
        with pytest.raises(UserError, match=words):
            w.pixels(path)


def test_things_that_are_no_movie(tmp_path):
    (tmp_path / "empty").mkdir()
    for name in ("text.tif", "text.npy", "text.mat", "text.png", "text.avi"):
        (tmp_path / name).write_text("not a movie " * 20)
    w.npy(tmp_path / "objects.npy", np.empty((2, 2, 2), object))
    w.npy(tmp_path / "trace.npy", np.zeros(9))
    w.tiff(tmp_path / "complex.tif", MOVIE.astype("c8"))
    w.mat(tmp_path / "trace.mat", trace=np.zeros(9))
    for path in [*tmp_path.iterdir(), tmp_path / "absent.tif"]:
        with pytest.raises(UserError, match=path.name):
            w.pixels(path)
