"""Names for recordings that count up."""

import re
from datetime import date
from pathlib import Path


def next_name(folder: Path, out: Path | None = None) -> Path:
    """Return 2027-01-31-001.eigenbeat, -002, ... in `folder`; or, to follow `out`, its name with -002, ...

    The count goes on from the highest in the folder, so the order of the names is that of the recordings.
    """
    stem, suffix = date.today().isoformat(), ".eigenbeat"
    if out is not None:
        stem = out.name.removesuffix(suffix)
        suffix = out.name.removeprefix(stem)
    numbered = re.compile(re.escape(stem) + r"-(\d{3,6})(?!\d)", re.IGNORECASE)
    taken = [int(match[1]) for path in folder.glob("*") if (match := numbered.match(path.name))]
    return folder / f"{stem}-{max([int(out is not None), *taken]) + 1:03}{suffix}"
