"""Where each page of a TIFF file lies.

tifffile interprets the first page and decodes compressed ones. The chain of pages is followed here:
that is many times faster, and tifffile meets a broken chain or missing pixels with a log line and zeros.
"""

import logging
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import tifffile

from acquisition.errors import UserError
from acquisition.files.raw import read_raw
from acquisition.files.stack import Frames, check_size

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # what it would print is reported here

_SUBFILE, _WIDTH, _HEIGHT, _STRIPS, _STRIP_SIZES, _TILES, _TILE_SIZES = 254, 256, 257, 273, 279, 324, 325
_ENCODING = (258, 259, 266, 277, 284, 317, 339)  # bits, compression, fill order, samples, ... sample format
_MICRO_MANAGER = 51123
_INTEGER_CODES = {1: "B", 3: "H", 4: "I", 16: "Q"}


class Page(NamedTuple):
    """One image of a TIFF file. Offsets are in bytes."""

    tiff: "Tiff"
    directory_at: int
    pixels_at: int  # 0 unless the pixels lie in one piece, uncompressed and of the first page's type
    metadata_at: int = 0  # Micro-Manager's JSON
    metadata_bytes: int = 0


@contextmanager
def named_errors(path: Path, kind: str) -> Iterator[None]:
    """Blame the file for whatever a parser or codec raises: on damaged input that can be anything."""
    try:
        yield
    except (UserError, PermissionError, FileNotFoundError):
        raise
    except Exception as error:
        raise UserError(f"{path} is damaged, or is not {kind} ({error}). Copy or export it again") from error


class Tiff:
    """The header of one TIFF file. It keeps nothing open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage: str | None = None  # set once `pages` has met some
        with named_errors(path, "a TIFF file"), tifffile.TiffFile(path) as file:
            self.first = first = file.pages.first
            check_size(path, first.imagelength, first.imagewidth)
            if first.dtype is None or first.samplesperpixel > 4 or first.imagedepth > 1:
                raise UserError(f"{path} has a kind of pixel that cannot be read. Save it as 16-bit grey")
            self.format, self.size = file.tiff, file.filehandle.size
            self.dtype = first.dtype.newbyteorder(file.byteorder)
            self.imagej = file.imagej_metadata
            self.micro_manager = file.micromanager_metadata or {}  # the header of MMStack and NDTiff
            self._plain = first.is_final and first.samplesperpixel == 1
            self._plain &= first.bitspersample == 8 * self.dtype.itemsize
        with named_errors(path, "a TIFF file"), path.open("rb") as stream:
            tags, self._second_at = self._directory(stream, first.offset)
        self._encoding = [tags.get(code) for code in _ENCODING]

    @property
    def has_one_page(self) -> bool:
        return self._second_at == 0

    def pages(self, directories: Iterable[int] | None = None) -> Iterator[Page]:
        """Yield the pages at the given offsets, or all of them, as far as the first damaged one."""
        given = None if directories is None else iter(directories)
        at = self.first.offset if given is None else next(given, 0)
        seen: set[int] = set()
        with self.path.open("rb") as stream:
            while at:
                try:
                    if at in seen:
                        raise ValueError
                    tags, following = self._directory(stream, at)
                    page = self._page(stream, at, tags)
                except UserError as error:
                    self.damage = f"page {len(seen) + 1} of {self.path.name} {error}"
                    return
                except (ValueError, KeyError, IndexError, struct.error):
                    self.damage = f"{self.path.name} is truncated or damaged at page {len(seen) + 1}"
                    return
                seen.add(at)
                if page:
                    yield page
                at = following if given is None else next(given, 0)

    def run_of(self, count: int) -> list[Page] | None:
        """Return the whole ones of `count` images if they lie back to back after the first directory.

        ImageJ and tifffile write the other directories last, and over 4 GB ImageJ leaves them out.
        """
        start, size = self.first.dataoffsets[0], self.first.nbytes
        if not self._plain or 0 < self._second_at < start + count * size:
            return None
        whole = min(count, (self.size - start) // size)
        return [Page(self, 0, start + i * size) for i in range(whole)]

    def _directory(self, stream: BinaryIO, at: int) -> tuple[dict[int, tuple], int]:
        """Return a directory's tags, as (code, type, count, value or offset), and where the next lies."""
        form = self.format
        (count,) = struct.unpack(form.tagnoformat, self._read(stream, at, form.tagnosize))
        block = self._read(stream, at + form.tagnosize, count * form.tagsize + form.offsetsize)
        entries = struct.iter_unpack(form.tagheaderformat, block[: -form.offsetsize])
        return {entry[0]: entry for entry in entries}, self._offset(block[-form.offsetsize :])

    def _page(self, stream: BinaryIO, at: int, tags: dict[int, tuple]) -> Page | None:
        """Return the page that `tags` describe, or None for a thumbnail."""

        def integers(code: int) -> tuple[int, ...]:
            _, kind, count, value = tags[code]
            layout = f"{self.format.byteorder}{count}{_INTEGER_CODES[kind]}"
            if (size := struct.calcsize(layout)) > len(value):
                value = self._read(stream, self._offset(value), size)
            return struct.unpack_from(layout, value)

        first, width, height = self.first, integers(_WIDTH)[0], integers(_HEIGHT)[0]
        if (width, height) != (first.imagewidth, first.imagelength):
            if _SUBFILE in tags and integers(_SUBFILE)[0] & 1:
                return None
            raise UserError(f"is {width}x{height} pixels, not {first.imagewidth}x{first.imagelength}")
        starts, sizes = map(integers, (_TILES, _TILE_SIZES) if _TILES in tags else (_STRIPS, _STRIP_SIZES))
        ends = tuple(start + size for start, size in zip(starts, sizes, strict=True))
        if max(ends) > self.size or 0 in starts or 0 in sizes:
            raise ValueError
        plain = self._plain and _TILES not in tags and [tags.get(c) for c in _ENCODING] == self._encoding
        plain = plain and starts[1:] == ends[:-1] and ends[-1] - starts[0] >= first.nbytes
        _, _, count, value = tags.get(_MICRO_MANAGER, (0, 0, 0, b""))
        return Page(self, at, starts[0] if plain else 0, self._offset(value), count)

    def _offset(self, value: bytes) -> int:
        return int.from_bytes(value, "little" if self.format.byteorder == "<" else "big")

    def _read(self, stream: BinaryIO, at: int, size: int) -> bytes:
        if at + size > self.size:
            raise ValueError("it ends too soon")
        stream.seek(at)
        return stream.read(size)


def read_pages(pages: Iterable[Page]) -> Frames:
    """Yield each page's pixels: (H, W), or (H, W, colours)."""
    for (tiff, plain), run in groupby(pages, lambda page: (page.tiff, page.pixels_at > 0)):
        if plain:
            yield from read_raw(tiff.path, (page.pixels_at for page in run), tiff.first.shape, tiff.dtype)
            continue
        with named_errors(tiff.path, "a TIFF file that can be decoded"), tifffile.TiffFile(tiff.path) as file:
            for page in run:
                file.filehandle.seek(page.directory_at)
                image = tifffile.TiffPage(file, index=0)
                yield np.moveaxis(image.asarray(), 0, -1) if image.axes == "SYX" else image.asarray()
