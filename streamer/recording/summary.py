"""What `eigenbeat info` says of a recording."""

import dataclasses
from typing import Any

import numpy as np

from streamer.recording.contents import Contents

QUICK_CHECK_BYTES = 50_000_000  # a larger file takes too long to read just for a look
LISTED = 10  # gaps or markers in the text; the JSON has them all


def summarise(contents: Contents, *, check: bool = False) -> dict[str, Any]:
    """Return the facts as JSON values. `damaged` is None if the checksums of a large file went unread."""
    info, size = contents.info, contents.path.stat().st_size
    damaged = contents.damaged if check or size <= QUICK_CHECK_BYTES else None
    dropped = sum(gap.count for gap in contents.gaps)
    times = contents.times[np.isfinite(contents.times)]
    camera_bytes = contents.frames * info.height * info.width * np.dtype(info.dtype).itemsize
    return {
        "path": str(contents.path),
        "complete": contents.complete,
        "frames_produced": contents.frames + dropped,
        "frames_recorded": contents.frames,
        "frames_dropped": dropped,
        **info.model_dump(mode="json", exclude={"frames"}),
        "seconds": float(times[-1] - times[0] + 1 / info.fps) if times.size else 0.0,
        "bytes_on_disk": size,
        "ratio": camera_bytes / size,
        "segments": len(contents.parts),
        "beats": contents.notes.get("beats"),
        "enough_at_beat": contents.notes.get("enough_at_beat"),
        "gaps": [dataclasses.asdict(gap) for gap in contents.gaps],
        "markers": [marker._asdict() for marker in contents.markers],
        "notes": contents.notes,
        "options": contents.options,
        "software": contents.software,
        "created": contents.created,
        "damaged": None if damaged is None else [damage._asdict() for damage in damaged],
        "warnings": contents.warnings(damaged or []),
    }


def describe(facts: dict[str, Any]) -> str:
    """Return the facts from `summarise` as text for people."""

    def listed(lines: list[str]) -> list[str]:
        more = len(lines) - LISTED
        return lines[:LISTED] + [f"and {more} more; --json lists them all"] * (more > 0)

    def known(key: str, unit: str) -> str:
        return "unknown" if facts[key] is None else f"{facts[key]:g} {unit}"

    lost = f"{facts['frames_dropped']} dropped" + (
        "" if facts["counts_losses"] else "; camera losses unknown"
    )
    gaps = [f"{gap['count']} from frame {gap['first']}: {gap['cause']}" for gap in facts["gaps"]]
    enough = f"enough at beat {facts['enough_at_beat']}" if facts["enough_at_beat"] else "never enough"
    checksums = "not checked, as the file is large; --check does it"
    if facts["damaged"] is not None:
        checksums = "DAMAGED" if facts["damaged"] else "every frame is intact"
    rows = {
        "Recording": [f"{facts['path']} ({'complete' if facts['complete'] else 'INCOMPLETE'})"],
        "Made": [f"{facts['created']} by {facts['software']}, from {facts['source']}"],
        "Frames": [f"{facts['frames_recorded']} of {facts['width']}x{facts['height']}, {facts['dtype']}"],
        "Time": [f"{facts['seconds']:.6g} s at {facts['fps']:.6g} fps; clock: {facts['clock']}"],
        "Losses": [lost, *listed(gaps)],
        "Size": [f"{facts['bytes_on_disk'] / 1e6:,.2f} MB, {facts['ratio']:.0f} times less than the frames"],
        "Checksums": [checksums],
        "Beats": [] if facts["beats"] is None else [f"{facts['beats']}; {enough}"],
        "Pixel size": [known("pixel_size_um", "um")],
        "Dark offset": [known("dark_offset", "counts")],
        "Camera": listed([f"{name}: {value}" for name, value in facts["settings"].items()]),
        "Markers": listed([f"{marker['time_s']:.2f} s: {marker['text']}" for marker in facts["markers"]]),
        "Notes": str(facts["notes"].get("text", "")).splitlines(),
        "Warnings": facts["warnings"],
    }
    lines = [f"{'' if i else name:13}{line}" for name, row in rows.items() for i, line in enumerate(row)]
    # Markers and notes are the user's text, and must not steer the terminal.
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)
