"""The key that a rig's computers share: one CURVE secret, which both ends must hold."""

import os
import re
from pathlib import Path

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
