"""The checks of `eigenbeat doctor`: each gives findings in words, with the figures behind them."""

import contextlib
import platform
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from acquisition.errors import UserError
from acquisition.micromanager import install
from acquisition.settings import Rig
from acquisition.source import StreamInfo
from acquisition.sources import DEFAULT_SIZE, open_source
from eigenbeat import capacity

USUAL_SIZES = [(960, 540), (1280, 1080), (2048, 2048), (2560, 2160)]
LARGEST_TRIAL_SIDE = 1024  # the cost of larger frames is in proportion to their pixels
LEAST_PIXELS_TO_SCALE = 512 * 512  # in smaller frames the fixed cost of each frame counts
LEAST_FREE_BYTES = 1e9


@dataclass(frozen=True)
class Finding:
    """One line of the diagnosis."""

    topic: str
    text: str
    problem: bool = False
    figures: dict[str, Any] = field(default_factory=dict)


class Doctor:
    """Examines a rig: `source` is what it records from, and `folder` where to."""

    def __init__(self, source: str | None, rig: Rig, *, folder: Path, seconds: float) -> None:
        self._source, self._rig, self._folder, self._seconds = source, rig, folder, seconds
        self._cores = len(psutil.Process().cpu_affinity()) if psutil.LINUX else psutil.cpu_count() or 1
        self._info: StreamInfo | None = None
        self._camera_cores = 0.0

    def findings(self) -> Iterator[Finding]:
        """Run every check. One that fails is a finding, and the rest go on."""
        checks = {
            "Computer": self._computer,
            "Camera": self._camera,
            "Disk": self._disk,
            "Speed": self._speed,
        }
        for topic, check in checks.items():
            try:
                yield from check()
            except (UserError, OSError) as error:
                yield Finding(topic, str(error), problem=True)

    def _computer(self) -> Iterator[Finding]:
        memory = psutil.virtual_memory()
        yield Finding(
            "Computer",
            f"{platform.system()}, Python {platform.python_version()}, {self._cores} cores, "
            f"{memory.available / 1e9:.1f} of {memory.total / 1e9:.1f} GB of memory free",
        )
        if (battery := psutil.sensors_battery()) and battery.power_plugged is False:
            yield Finding("Computer", "it runs on its battery, which slows it; plug it in for a recording")

    def _camera(self) -> Iterator[Finding]:
        rig, spec = self._rig, self._source or "mm"
        if spec == "mm":
            try:
                folder = install.find_folder(rig.mm_dir)
            except UserError as error:  # no fault on a computer that only analyses
                yield Finding("Camera", str(error), problem=bool(self._source or rig.mm_dir or rig.mm_config))
                return
            yield Finding("Camera", f"Micro-Manager is in {folder}", figures={"mm_dir": str(folder)})
            if explanation := install.mismatch_in(folder):
                raise UserError(explanation)
        dark_rig = rig.model_copy(update={"light": False}) if spec in ("mm", "mm-gui") else rig
        with contextlib.closing(open_source(spec, dark_rig)) as source:
            self._info = info = source.info
            yield Finding(
                "Camera",
                f"{info.source}: {info.width}x{info.height}, {info.dtype}, {info.fps:.4g} fps; "
                f"clock: {info.clock}",
                figures={"fps": info.fps, "clock": info.clock, "counts_losses": info.counts_losses},
            )
            notices: Any = info.settings.get("notices", [])
            yield from (Finding("Camera", notice) for notice in notices)
            if source.self_timed:
                yield self._camera_verdict(info, *capacity.camera_run(source, self._seconds))

    def _camera_verdict(self, info: StreamInfo, cost: capacity.Cost, lost: int) -> Finding:
        if not cost.frames:
            return Finding("Camera", "no frame came; start the triggers and try again", problem=True)
        fps, self._camera_cores = cost.frames / cost.wall_s, cost.cpu_s / cost.wall_s
        behind = cost.frames < 0.9 * info.fps * cost.wall_s - 1 and not self._rig.triggered
        problem = bool(lost or behind) and not self._rig.follow
        text = f"fetched {cost.frames} frames at {fps:.4g} fps, {lost} lost"
        text += "" if info.counts_losses else "; camera losses unknown, as it has no frame counter"
        text += ". Lower the rate or the region, and close other programs" if problem else ""
        return Finding("Camera", text, problem, {"fetched_fps": fps, "frames_lost": lost})

    def _disk(self) -> Iterator[Finding]:
        free = shutil.disk_usage(self._folder).free
        if free < LEAST_FREE_BYTES:
            raise UserError(
                f"{self._folder} has {free / 1e6:.0f} MB free; make room, or give another --folder"
            )
        rate = capacity.disk_bytes_per_s(self._folder, self._seconds / 2, limit_bytes=free // 4)
        text = f"{self._folder.resolve()} takes {rate / 1e6:.0f} MB/s and has {free / 1e9:.0f} GB free"
        yield Finding("Disk", text, figures={"disk_bytes_per_s": rate, "disk_free_bytes": free})
        if info := self._info:
            raw = info.fps * info.height * info.width * np.dtype(info.dtype).itemsize
            verdict = "too much for this disk" if raw > rate else f"room for {free / raw / 60:.0f} minutes"
            yield Finding("Disk", f"--keep-raw would write {raw / 1e6:.1f} MB/s: {verdict}")

    def _speed(self) -> Iterator[Finding]:
        info = self._info
        width, height = (info.width, info.height) if info else self._rig.size or DEFAULT_SIZE
        size = min(width, LARGEST_TRIAL_SIDE), min(height, LARGEST_TRIAL_SIDE)
        costs = [
            capacity.recording_cost(size, self._folder, self._seconds),
            capacity.stream_cost(size, info.dtype if info else "uint16", self._seconds / 4),
        ]
        cores = max(self._cores - self._camera_cores, self._cores / 4)
        pixels_per_s = capacity.sustained_fps(costs, cores) * size[0] * size[1]
        larger = [(w, h) for w, h in USUAL_SIZES if w * h > width * height >= LEAST_PIXELS_TO_SCALE]
        sizes = [(width, height), *larger]
        rates = {f"{w}x{h}": pixels_per_s / (w * h) for w, h in sizes}
        text = "should sustain " + ", ".join(f"{name} at {fps:.0f} fps" for name, fps in rates.items())
        yield Finding("Speed", text, figures={"sustained_fps": rates})
        if info and info.fps > pixels_per_s / (width * height):
            raise UserError(
                f"{info.fps:.4g} fps is more than that; lower the rate, or use --roi, --binning or --bin"
            )
