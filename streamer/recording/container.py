"""The SQLite file under a recording: numbered records with checksums, written in transactions.

The journal is the classic one, not a write-ahead log: between commits everything is in the one file,
and it needs no shared memory, which network drives and read-only folders lack.
"""

import os
import shutil
import sqlite3
import tempfile
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path

from acquisition.errors import UserError

APPLICATION_ID = int.from_bytes(b"EIGB", "big")
FORMAT_VERSION = 1
STATES = ("state_a", "state_b")  # replaced in turn, so that a commit cut short spoils at most one
TABLES = (*STATES, "log", "factors")
PIECE_BYTES = 1 << 26  # SQLite refuses blobs of 1 GB, so a record is cut into rows
IDS_PER_RECORD = 1000
LOCK_WAIT_S = 120


def journal_path(path: Path) -> Path:
    return path.with_name(path.name + "-journal")


def _connect(path: Path, mode: str = "rw") -> sqlite3.Connection:
    # "rw" never creates a file, and falls back to reading where writing is forbidden. SQLite refuses
    # a host in the URI, so a Windows share becomes file:////host/share.
    uri = path.absolute().as_uri()
    uri = uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)
    return sqlite3.connect(
        f"{uri}?mode={mode}", uri=True, timeout=LOCK_WAIT_S, isolation_level=None, check_same_thread=False
    )


def _checksum(row: int, data: bytes | memoryview) -> int:
    return zlib.crc32(data, row & 0xFFFFFFFF)  # seeded with the id: a row in the wrong place fails too


class NewContainer:
    """A file being written. It comes into being whole, with `state` in it, and never replaces another."""

    def __init__(self, path: Path, state: bytes, *, page_bytes: int) -> None:
        self._states = count()
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as self._db:
            self._db.executescript(
                f"PRAGMA page_size={page_bytes}; PRAGMA auto_vacuum=INCREMENTAL;"
                f"PRAGMA application_id={APPLICATION_ID}; PRAGMA user_version={FORMAT_VERSION};"
                + "".join(f"CREATE TABLE {t}(id INTEGER PRIMARY KEY, crc INT, data BLOB);" for t in TABLES)
            )
            self.replace_state(state)
            image = self._db.serialize()
        file = path.open("xb")
        try:
            with file:
                # SQLite would play the journal of a deleted namesake into the new file.
                journal_path(path).unlink(missing_ok=True)
                file.write(image)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            path.unlink()
            raise
        self._db = _connect(path)
        self._db.executescript("PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA secure_delete=OFF")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def put(self, table: str, number: int, record: bytes) -> None:
        """Store a record as rows of PIECE_BYTES; a shorter row, empty if need be, ends it."""
        for row, start in enumerate(range(0, len(record) + 1, PIECE_BYTES), number * IDS_PER_RECORD):
            piece = memoryview(record)[start : start + PIECE_BYTES]
            self._db.execute(f"INSERT INTO {table} VALUES (?, ?, ?)", (row, _checksum(row, piece), piece))

    def replace_state(self, record: bytes) -> None:
        """Put `record` in the place of the older of the two states."""
        number = next(self._states)
        table = STATES[number % 2]
        self.put(table, number, record)
        self._db.execute(f"DELETE FROM {table} WHERE id < ?", (number * IDS_PER_RECORD,))

    def compact(self) -> None:
        """Give back the pages that checkpoints left free, by moving only as many from the file's end."""
        self._db.executescript("PRAGMA incremental_vacuum")

    def close(self) -> None:
        self._db.close()


class Container:
    """A file being read, from any thread. No lock outlasts a call, so a writer is never held up."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            cause = "is a folder" if path.is_dir() else "does not exist"
            raise UserError(f"{path} {cause}; give the path of a recording (.eigenbeat)")
        self._path, self._lock = path, threading.RLock()
        with ExitStack() as self._held:
            try:
                application, version = self._identify_with_journal()
            except sqlite3.OperationalError as error:
                raise UserError(f"{path} cannot be read: {error}") from error
            except (sqlite3.DatabaseError, UnicodeDecodeError):
                application = version = 0
            if application != APPLICATION_ID:
                raise UserError(
                    f"{path} is not an eigenbeat recording, or its very beginning is destroyed; "
                    "`eigenbeat compress` makes a recording from a movie"
                )
            if version > FORMAT_VERSION:
                raise UserError(
                    f"{path} has format version {version}, and this eigenbeat reads only up to "
                    f"{FORMAT_VERSION}; upgrade eigenbeat"
                )
            self._held = self._held.pop_all()

    def _identify_with_journal(self) -> tuple[int, int]:
        try:
            return self._identify(self._path)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname == "SQLITE_BUSY" or not journal_path(self._path).exists():
                raise
        # A crash cut a commit short, and it cannot be undone here because the folder is read-only.
        copy = Path(self._held.enter_context(tempfile.TemporaryDirectory()), "copy")
        shutil.copyfile(self._path, copy)
        shutil.copyfile(journal_path(self._path), journal_path(copy))
        return self._identify(copy)

    def _identify(self, path: Path) -> tuple[int, int]:
        self._db = self._held.enter_context(closing(_connect(path)))
        # Without writable_schema SQLite refuses a file that was cut short, intact rows and all.
        self._db.executescript("PRAGMA writable_schema=ON; PRAGMA query_only=ON")
        application, version = (
            self._db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
        return application, version

    def get(self, table: str, number: int) -> bytes | None:
        """Return a record, or None if it is missing or damaged."""
        pieces: list[bytes] = []
        while not pieces or len(pieces[-1]) == PIECE_BYTES:
            row = number * IDS_PER_RECORD + len(pieces)
            found = self._one(f"SELECT crc, CAST(data AS BLOB) FROM {table} WHERE rowid = {row}")
            if not found or found[1] is None or found[0] != _checksum(row, found[1]):
                return None
            pieces.append(found[1])
        return b"".join(pieces)

    def last(self, table: str) -> int:
        """Return the highest record number in `table`, or -1 if there is none to be read."""
        found = self._one(f"SELECT rowid FROM {table} ORDER BY rowid DESC LIMIT 1")
        return found[0] // IDS_PER_RECORD if found else -1

    def state(self) -> bytes | None:
        """Return the newest state that is intact."""
        with self._lock:
            self._db.execute("BEGIN")  # so that a writer cannot replace it between the look and the read
            try:
                newest_first = sorted(((self.last(table), table) for table in STATES), reverse=True)
                return next(filter(None, (self.get(table, number) for number, table in newest_first)), None)
            finally:
                self._db.rollback()

    def _one(self, query: str) -> tuple | None:
        with self._lock:
            try:
                return self._db.execute(query).fetchone()
            except sqlite3.ProgrammingError as error:
                raise ValueError(f"{self._path} has been closed; open it again to read it") from error
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                # A lock or an unplugged drive is no damage to the file, and must not be reported as such.
                if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_IOERR_")):
                    raise UserError(f"{self._path} cannot be read now: {error}") from error
                return None

    def close(self) -> None:
        with self._lock:
            self._held.close()
