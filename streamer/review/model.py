"""A recording with a cursor, which answers a viewer as a live consumer would."""

import time
from collections.abc import Hashable
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from acquisition.errors import UserError
from streamer.cardiac import results
from streamer.live import components, images, traces
from streamer.live import state as live
from streamer.live.stage import TRACE_POINTS
from streamer.recording import reader
from streamer.recording.export import export
from streamer.recording.export.movies import Kind
from streamer.report.analysis import study_recording
from streamer.review import findings
from streamer.review.frames import Frames
from streamer.review.jobs import Jobs

FRAME_S = 1 / 30  # playing skips frames that come faster
REGIONS_AT_ONCE = 8


class Review:
    """`poll` and `send` are those of a live `Client`. Slow parts of the state arrive when they are ready."""

    def __init__(self, path: Path) -> None:
        with ExitStack() as stack:
            self.recording = recording = stack.enter_context(reader.open(path, skip_damaged=True))
            if not len(recording):
                raise UserError(f"{path} holds no frames, so there is nothing to view")
            self._jobs = Jobs()
            self._frames = stack.enter_context(closing(Frames(recording, self._jobs)))
            stack.callback(self._jobs.close)
            self._stack = stack.pop_all()
        self.modes = self._frames.modes
        self.index = 0
        self.speed = 0.0  # recorded seconds in a second; 0 is paused
        self.state = live.State()
        self.measured = False  # whether the beats have been looked for yet
        self._watch = live.Watch()
        self._bytes = recording.path.stat().st_size
        self._regions: dict[str, live.Outline] = {
            name: tuple(map(tuple, outline)) for name, outline in recording.notes.get("regions", {}).items()
        }
        self._courses: dict[live.Outline, tuple[np.ndarray, float]] = {}
        self._wants_cells = False
        self._page: tuple[Hashable, live.Trace] | None = None
        self._primed: set[Hashable] = set()
        self._export: partial[Path] | None = None
        self._exported = 0.0  # the share of it that is done
        self._notice = ""
        self._played_at = self._time_s = 0.0
        self._changed, self._closed = True, False

    def send(self, command: live.Command) -> bool:
        """Heed what concerns the view; there is nothing to record or mark."""
        self._changed = True
        if isinstance(command, live.Watch):
            self._watch = command
        elif isinstance(command, live.SetRegion):
            self._add_region(command.name, command.outline)
        elif isinstance(command, live.RemoveRegion):
            self._regions = {k: v for k, v in self._regions.items() if command.name not in (None, k)}
        elif isinstance(command, live.FindCells):
            self._wants_cells = True
        else:
            return False
        return True

    def seek(self, index: int) -> None:
        self.index = min(max(index, 0), len(self.recording) - 1)
        self._time_s, self._changed = float(self.recording.times[self.index]), True

    def index_at(self, time_s: float) -> int:
        """Return the frame that is nearest in time."""
        times_s = self.recording.times
        return round(float(np.interp(time_s, times_s, np.arange(len(times_s)))))

    def play(self, speed: float) -> None:
        """Play on to the end, or from the start if that is where the cursor is. 0 pauses."""
        self.seek(0 if speed and self.index == len(self.recording) - 1 else self.index)
        self.speed, self._played_at = speed, time.monotonic()

    @property
    def exporting(self) -> bool:
        return self._export is not None

    @property
    def working(self) -> bool:
        """Whether there is more to come of what was asked for."""
        return self._changed or bool(self._jobs.running)

    def export(self, out: Path, movie: Kind = "denoised") -> None:
        """Begin to write `out` as `eigenbeat export` does. A table of traces gets the regions too."""
        self._export = partial(self._write, out, movie, self._regions if out.suffix.lower() == ".csv" else {})
        self._exported, self._changed = 0.0, True

    def poll(self) -> live.State | None:
        """Return a new state if the cursor has moved, or a command or a job has changed something."""
        now = time.monotonic()
        if self.speed and now - self._played_at >= FRAME_S:
            self._time_s += self.speed * (now - self._played_at)
            self._played_at, index = now, self.index_at(self._time_s)
            self._changed |= index != self.index
            self.index, self.speed = index, self.speed * (index < len(self.recording) - 1)
        if not (self._jobs.collect() or self._changed):
            return None
        self._changed = False
        self.state = self._build()
        return self.state

    def _build(self) -> live.State:
        recording, watch, jobs = self.recording, self._watch, self._jobs
        bin = images.screen_bin(recording.info.shape, watch.size)
        seen = jobs.get("Decomposing", None, partial(findings.overview, recording))
        shown = self._shown(bin, seen)
        study = seen and jobs.get(
            "Measuring beats", None, partial(study_recording, recording, progress=self._go_on)
        )
        self.measured, cardiac, maps = study is not None, results.Status(), None
        if study:  # the gauge and the maps are those of the condition that the cursor is in
            begun = [each for each in study.conditions if each.start_s <= shown.time_s] or study.conditions[
                :1
            ]
            cardiac, maps = replace(study.status, gauge=begun[-1].gauge), begun[-1].maps
        component = None
        if seen and watch.component is not None:
            work = partial(findings.component, recording, seen, watch.component, bin)
            component = jobs.get("Judging a component", (watch.component, bin), work) or self.state.component
        self._take_cells()
        self._take_export()
        return live.State(
            info=recording.info,
            shown=shown,
            trace=self._trace(seen) if seen else None,
            spectrum=seen.spectrum if seen else None,
            cardiac=cardiac,
            component=component,
            maps=maps,
            status=self._status(cardiac.warnings),
        )

    def _status(self, warnings: tuple[str, ...]) -> live.Status:
        recording, info = self.recording, self.recording.info
        doing = [
            f"{title} {self._exported:.0%}" if title == "Exporting" else title for title in self._jobs.running
        ]
        return live.Status(
            phase="preview",
            last_saved=str(recording.path),
            seconds=float(recording.times[-1]) + 1 / info.fps,
            frames=len(recording),
            dropped=sum(gap.count for gap in recording.gaps),
            fps=info.fps,
            bytes_on_disk=self._bytes,
            ratio=np.prod(recording.shape, dtype=float) * np.dtype(info.dtype).itemsize / self._bytes,
            warnings=(*recording.warnings, *self._jobs.failures.values(), *warnings),
            notices=(f"{doing[-1]}…" if doing else self._notice,),
        )

    def _shown(self, bin: int, seen: findings.Overview | None) -> live.Shown:
        pictures = {}
        for mode in self._watch.modes:
            if seen and (mode, bin) not in self._primed:
                # Contrast that has seen only a resting frame would blow up its noise.
                near = slice(max(self.index - 1, 0), self.index_at(self._time_s + 1.4) + 1)
                part = seen.trace[near]
                telling = {part.argmax(), part.argmin(), np.abs(np.diff(part, prepend=part[0])).argmax()}
                if all(
                    self._frames.picture(mode, near.start + int(at), bin, rest_of=self.index)
                    for at in telling
                ):
                    self._primed.add((mode, bin))
            if picture := self._frames.picture(mode, self.index, bin, rest_of=self.index):
                pictures[mode] = picture
        number, time_s = self.recording.numbers[self.index], self.recording.times[self.index]
        return live.Shown(number=int(number), time_s=float(time_s), captured=0.0, pictures=pictures)

    def _trace(self, seen: findings.Overview) -> live.Trace:
        """Return the page of the traces that the cursor is on."""
        self._take_courses(seen)
        times_s, span_s = self.recording.times, self._watch.trace_s
        start_s = min(times_s[self.index] // span_s * span_s, max(times_s[-1] - span_s, 0))
        known = {name: outline for name, outline in self._regions.items() if outline in self._courses}
        key = start_s, span_s, tuple(known.items())
        if self._page is None or self._page[0] != key:
            page = slice(*np.searchsorted(times_s, [start_s, start_s + span_s + 1e-6]))
            rows = np.array([seen.trace[page], *(self._courses[each][0][page] for each in known.values())])
            thinned_s, rows = traces.thin(times_s[page], rows, TRACE_POINTS)
            regions = tuple(
                live.RegionTrace(name=name, outline=outline, values=row, delay_ms=self._courses[outline][1])
                for (name, outline), row in zip(known.items(), rows[1:], strict=True)
            )
            markers, gaps = tuple(self.recording.markers), findings.gap_spans(self.recording)
            self._page = (
                key,
                live.Trace(times_s=thinned_s, values=rows[0], markers=markers, gaps=gaps, regions=regions),
            )
        return self._page[1]

    def _add_region(self, name: str, outline: live.Outline) -> None:
        if name not in self._regions and len(self._regions) >= live.MAX_REGIONS:
            self._notice = f"There can be {live.MAX_REGIONS} regions; remove one first."
        elif not len(traces.region_pixels(outline, self.recording.info.shape)):
            self._notice = f"The region “{name}” holds no pixel of the frame."
        else:
            self._regions, self._notice = self._regions | {name: outline}, ""

    def _take_courses(self, seen: findings.Overview) -> None:
        wanted = self._regions.values()
        if missing := tuple(each for each in wanted if each not in self._courses)[:REGIONS_AT_ONCE]:
            work = partial(findings.region_traces, self.recording, seen, missing)
            if found := self._jobs.get("Following regions", missing, work):
                self._courses = {key: value for key, value in self._courses.items() if key in wanted} | found
                self._changed = True

    def _take_cells(self) -> None:
        work = partial(components.cell_outlines, self.recording)
        if self._wants_cells and (outlines := self._jobs.get("Finding cells", None, work)) is not None:
            self._wants_cells = False
            for number, outline in enumerate(outlines, 1):
                self._add_region(f"cell {number}", outline)
            self._notice = f"Cells found: {sum(name.startswith('cell ') for name in self._regions)}."

    def _take_export(self) -> None:
        if self._export:
            out = self._jobs.get("Exporting", self._export, self._export)
            if "Exporting" not in self._jobs.running:
                self._export, self._notice = None, f"Exported {out}" if out else ""

    def _go_on(self, done: int, total: int) -> None:
        """End a long job at its next step once nobody waits for it."""
        if self._closed:
            raise CancelledError

    def _write(self, out: Path, movie: Kind, regions: dict[str, live.Outline]) -> Path:
        def progress(done: int, total: int) -> None:
            self._go_on(done, total)
            if (share := round(done / total, 2)) != self._exported:
                self._exported, self._changed = share, True

        masks = {name: findings.mask(outline, self.recording.info.shape) for name, outline in regions.items()}
        export(self.recording, out, movie=movie, regions=masks, progress=progress)
        return out

    def close(self) -> None:
        """Let go of the file. An export that is under way is given up, and leaves nothing behind."""
        self._closed = True
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
