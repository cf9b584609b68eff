"""The key that a rig's computers share: one CURVE secret, which both ends must hold."""

import os
import re
import threading
from contextlib import suppress
from pathlib import Path

import zmq
from zmq.utils import z85

from acquisition.errors import UserError


def make_key(path: Path) -> None:
    """Write a new key to `path`, readable by its owner alone."""
    try:
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(os.urandom(32).hex() + "\n")
    except FileExistsError:
        raise UserError(f"{path} exists, and a key is never overwritten; give another name") from None


def read_key(path: Path) -> bytes:
    """Return the 32 secret bytes in the file `path`."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(1000).strip()
    except OSError as error:
        raise UserError(f"cannot read the key {path}: {error.strerror}; `eigenbeat key` makes one") from None
    if not re.fullmatch("[0-9a-fA-F]{64}", text):
        raise UserError(
            f"{path} is not a key (64 hexadecimal digits in plain text); "
            "copy the file that `eigenbeat key` made, unchanged"
        )
    return bytes.fromhex(text)


def admit_only(public_key: bytes, context: zmq.Context) -> None:
    """Until the context ends, have its CURVE servers refuse all who do not prove this key (ZeroMQ RFC 27).

    pyzmq's own authenticator needs an event loop that Windows does not give it.
    """
    guard = context.socket(zmq.REP)
    guard.linger = 0
    guard.bind("inproc://zeromq.zap.01")

    def answer() -> None:
        with guard, suppress(zmq.ContextTerminated):
            while True:
                version, request, _, _, _, *proof = guard.recv_multipart()
                status = b"200" if proof == [b"CURVE", z85.decode(public_key)] else b"400"
                guard.send_multipart([version, request, status, b"", b"", b""])

    threading.Thread(target=answer, name="guard", daemon=True).start()
