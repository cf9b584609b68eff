"""Movies in every form, written by other people's libraries wherever there is one."""

import json
import struct
from contextlib import closing
from datetime import datetime, timedelta

import h5py
import numpy as np
import scipy.io
import tifffile
from PIL import Image

from acquisition.files import open_movie
from acquisition.source import Frame

START = datetime(2024, 12, 31, 23, 59, 59, 990000)


def noise(*shape, high=4000, seed=0):
    return np.random.default_rng(seed).integers(100, high, shape, dtype=np.uint16)


def read(path, **options):
    """Return the source, its pixels (T, H, W), and everything that it yielded."""
    with closing(open_movie(path, **options)) as source:
        items = list(source.frames())
    return source, np.stack([item.pixels for item in items if isinstance(item, Frame)]), items


def pixels(path, **options):
    return read(path, **{"fps": 100} | options)[1]


def tiff(path, movie, **options):
    tifffile.imwrite(path, movie, **{"photometric": "minisblack"} | options)
    return path


def pages(path, frames, **options):
    with tifffile.TiffWriter(path, bigtiff=path.suffix == ".pcoraw") as writer:
        for frame in frames:
            writer.write(frame, **{"metadata": None} | options)
    return path


def pillow(path, movie, **options):
    first, *rest = map(Image.fromarray, movie)
    first.save(path, save_all=True, append_images=rest, **options)
    return path


def camware(path, movie, per_part=5):
    for part, start in enumerate(range(0, len(movie), per_part)):
        pages(path.with_stem(f"{path.stem}@{part:04}") if part else path, movie[start : start + per_part])
    return path


def frames(folder, movie, name="frame {}.tif"):
    folder.mkdir(exist_ok=True)
    for number, frame in enumerate(movie, 1):
        Image.fromarray(frame).save(folder / name.format(number))
    (folder / "Thumbs.db").write_bytes(b"junk")
    (folder / ("._" + name.format(1))).write_bytes(b"junk")
    return folder


def npy(path, array):
    with path.open("wb") as file:
        np.save(file, array)
    return path


def mat(path, compress=False, **variables):
    scipy.io.savemat(path, variables, do_compression=compress)
    return path


def mat73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            file.create_dataset(name, data=np.atleast_2d(value).T, compression="gzip")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return path


def ndtiff(folder, images):
    """Write (axes, pixels, metadata) triples with Micro-Manager's own library."""
    from ndstorage import NDTiffDataset

    folder.mkdir()
    dataset = NDTiffDataset(str(folder), summary_metadata={"Prefix": "run"}, writable=True)
    for image in images:
        dataset.put_image(*image)
    dataset.current_writer.reader.close()  # which the library forgets
    dataset.finish()
    dataset.close()
    return folder


def mmstack(path, images, **summary):
    """Write ((channel, slice, time, position), pixels, metadata) triples as one file of an MMStack."""
    text = json.dumps({"MicroManagerVersion": "2.0", **summary}).encode()
    text += b" " * (len(text) % 2)
    first = 40 + len(text) + 8 + 20 * len(images)
    index, body = b"", b""
    for i, (place, image, metadata) in enumerate(images):
        at, about = first + len(body), json.dumps(metadata).ljust(200).encode()
        start, (height, width) = at + 162, image.shape
        tags = {256: width, 257: height, 258: 16, 259: 1, 262: 1, 273: start, 277: 1, 278: height}
        entries = [(code, 4, 1, value) for code, value in (tags | {279: image.nbytes}).items()]
        entries.append((51123, 2, len(about), start + image.nbytes))
        following = start + image.nbytes + len(about) if i + 1 < len(images) else 0
        directory = struct.pack("<H", len(entries)) + b"".join(struct.pack("<HHII", *e) for e in entries)
        body += (directory + struct.pack("<I", following)).ljust(162, b"\0") + image.tobytes() + about
        index += struct.pack("<5I", *place, at)
    marks = 54773648, 40 + len(text), 483765892, 0, 99384722, 0, 2355492, len(text)
    header = struct.pack("<2sH9I", b"II", 42, first, *marks)
    path.write_bytes(header + text + struct.pack("<II", 3453623, len(images)) + index + body)
    return path


def mmstack_parts(folder, movie, per_part=5, period_ms=10):
    folder.mkdir(exist_ok=True)
    images = [((0, 0, t, 0), frame, {"ElapsedTime-ms": 7 + period_ms * t}) for t, frame in enumerate(movie)]
    for part, start in enumerate(range(0, len(movie), per_part)):
        name = f"run_MMStack_Default{f'_{part}' if part else ''}.ome.tif"
        mmstack(folder / name, images[start : start + per_part], Frames=len(movie), Prefix="run")
    return folder


def stamped(movie, counters, period_us=2000, shift=0):
    """Return the movie with pco's binary stamp."""
    movie = movie.copy()
    for frame, counter in zip(movie, counters, strict=True):
        time = START + timedelta(microseconds=period_us * int(counter - counters[0]))
        digits = f"{counter % 10**8:08}{time:%Y%m%d%H%M%S%f}"
        frame[0, :14] = [(16 * int(digits[i]) + int(digits[i + 1])) << shift for i in range(0, 28, 2)]
    return movie


def cut(path, share=0.6):
    data = path.read_bytes()
    path.write_bytes(data[: int(share * len(data))])
    return path


def _time_last(movie):
    return np.moveaxis(movie, 0, -1)


FORMS = {
    "plain": lambda d, m: tiff(d / "cœur é 1.TIF", m),
    "bigtiff": lambda d, m: tiff(d / "a.tiff", m, bigtiff=True, byteorder=">"),
    "big-endian": lambda d, m: tiff(d / "a.tif", m, byteorder=">"),
    "page by page": lambda d, m: pages(d / "a.tif", m, metadata={}),
    "strips": lambda d, m: pages(d / "a.tif", m, rowsperstrip=3),
    "tiles": lambda d, m: tiff(d / "a.tif", m, tile=(16, 16)),
    "deflate": lambda d, m: tiff(d / "a.tif", m, compression="zlib", predictor=True),
    "libtiff lzw": lambda d, m: pillow(d / "a.tif", m, compression="tiff_lzw"),
    "pillow": lambda d, m: pillow(d / "a.tif", m),
    "float32": lambda d, m: tiff(d / "a.tif", m.astype("f4")),
    "float64": lambda d, m: tiff(d / "a.tif", m.astype("f8"), byteorder=">"),
    "int16": lambda d, m: tiff(d / "a.tif", m.astype("i2")),
    "imagej": lambda d, m: tiff(d / "a.tif", m, imagej=True, metadata={"axes": "TYX"}),
    "imagej as z": lambda d, m: tiff(d / "a.tif", m, imagej=True, metadata={"axes": "ZYX"}),
    "imagej unlabelled": lambda d, m: tiff(d / "a.tif", m, imagej=True),
    "imagej one page": lambda d, m: tiff(d / "a.tif", m, imagej=True, truncate=True, byteorder=">"),
    "ome": lambda d, m: tiff(d / "a.ome.tif", m, metadata={"axes": "TYX"}),
    "ome unlabelled": lambda d, m: tiff(d / "a.ome.tif", m),
    "camware": lambda d, m: camware(d / "a.tif", m),
    "camware by a later part": lambda d, m: camware(d / "a.tif", m).with_name("a@0001.tif"),
    "pcoraw": lambda d, m: pages(d / "a.pcoraw", m),
    "mmstack": lambda d, m: mmstack_parts(d / "run", m),
    "ndtiff": lambda d, m: ndtiff(d / "run", [({"time": t}, f, {}) for t, f in enumerate(m)]),
    "tiff frames": lambda d, m: frames(d / "run", m),
    "png frames": lambda d, m: frames(d / "run", m, "{}.PNG"),
    "imagej frames": lambda d, m: frames(d / "run", m, "well_c1_z{:03}.tif"),
    "npy": lambda d, m: npy(d / "a.NPY", m),
    "npy big-endian": lambda d, m: npy(d / "a.npy", m.astype(">u4")),
    "npy fortran": lambda d, m: npy(d / "a.npy", np.asfortranarray(m)),
    "npy with one channel": lambda d, m: npy(d / "a.npy", m[..., None]),
    "mat": lambda d, m: mat(d / "a.mat", movie=_time_last(m), mask=m[0], title="x"),
    "mat compressed": lambda d, m: mat(d / "a.MAT", True, movie=_time_last(m)[:, :, None].astype("f8")),
    "mat 7.3": lambda d, m: mat73(d / "a.mat", movie=_time_last(m)),
}
