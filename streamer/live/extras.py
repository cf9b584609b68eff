"""Slow work for the viewers, done on a thread of its own: components, cells, regions' history and delay."""

import itertools
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np

from streamer.live.components import cell_outlines, describe
from streamer.live.experiment import Experiment
from streamer.live.past import Past
from streamer.live.stage import Stage
from streamer.live.state import MAX_REGIONS, Component, SetRegion
from streamer.live.take import Look
from streamer.live.traces import Region, delay_ms, region_pixels

DELAY_WINDOW_S = 10.0
DELAYS_A_SECOND = 8  # regions take turns


class Extras:
    """One job of each kind runs at a time. Its result is applied in the consumer's loop."""

    def __init__(self, thread: Executor, experiment: Experiment, stage: Stage, past: Past) -> None:
        self.components: dict[int, Component] = {}
        self._thread, self._experiment, self._stage, self._past = thread, experiment, stage, past
        self._jobs: dict[str, tuple[Future[Any], Callable[[Any], None], int]] = {}
        self._described: tuple[Look | None, set[int]] = (None, set())
        self._turn, self._delays_due = 0, 0.0

    def set_region(self, command: SetRegion) -> None:
        if problem := self._add({command.name: command.outline}, dict(self._stage.traces.regions)):
            self._experiment.say(problem)

    def remove_region(self, name: str | None) -> None:
        traces = self._stage.traces
        traces.set_regions({key: region for key, region in traces.regions.items() if name not in (None, key)})

    def find_cells(self) -> None:
        take = self._experiment.latest
        if not (take and take.measures.segments):
            return self._experiment.say("Cells can be found once a few beats have been seen.")
        segments = [segment for segment, _ in take.measures.segments]

        def apply(outlines: list[Any]) -> None:
            drawn = {
                name: r for name, r in self._stage.traces.regions.items() if not name.startswith("cell ")
            }
            cells = {
                f"cell {n}": outline for n, outline in enumerate(outlines[: MAX_REGIONS - len(drawn)], 1)
            }
            self._add(cells, drawn)
            self._experiment.say(f"Cells found: {len(cells)}.")

        self._experiment.say("Looking for cells…")
        self._submit("Finding cells", lambda: cell_outlines(_movie(segments)), apply)

    def tick(self, components: set[int]) -> None:
        """Apply what is finished, and start what is due. `components` are those that are watched."""
        for kind, (future, apply, view) in list(self._jobs.items()):
            if future.done():
                del self._jobs[kind]
                if error := future.exception():
                    self._experiment.say(f"{kind} failed: {error}")
                elif view == self._stage.view:
                    apply(future.result())
        self._describe(components)
        self._stage.traces.recall(self._past.backwards())
        self._recall()
        if self._stage.traces.regions and time.monotonic() >= self._delays_due:
            self._measure_delays()

    def _submit(self, kind: str, job: Callable[[], Any], apply: Callable[[Any], None]) -> bool:
        if idle := kind not in self._jobs:
            self._jobs[kind] = (self._thread.submit(job), apply, self._stage.view)
        return idle

    def _add(self, outlines: dict[str, Any], regions: dict[str, Region]) -> str | None:
        if (info := self._stage.info) is None:
            return "A region can be drawn once there are frames."
        problem = None
        for name, outline in outlines.items():
            if name not in regions and len(regions) >= MAX_REGIONS:
                problem = f"There can be {MAX_REGIONS} regions; remove one first."
            elif len(pixels := region_pixels(outline, info.shape)):
                regions[name] = Region(outline, pixels)
            else:
                regions.pop(name, None)
                problem = f"The region “{name}” holds no pixel of the frame."
        self._stage.traces.set_regions(regions)
        return problem

    def _describe(self, indices: set[int]) -> None:
        look, take = self._stage.look, self._experiment.latest
        if not (look and take and indices):
            self.components, self._described = {}, (None, set())
            return
        if look is self._described[0] and indices == self._described[1]:
            return
        courses, spectrum, times_s = (
            look.preview.time_courses,
            look.spectrum,
            look.times_s - (take.origin_s or 0),
        )
        count = min(courses.shape[1], len(spectrum.singular_values))

        def one(index: int) -> Component:
            image, course, value = (
                look.preview.component(index),
                courses[:, index],
                spectrum.singular_values[index],
            )
            return describe(
                index, count, image, look.bin, times_s, course, value, spectrum.noise_edge, take.info.fps
            )

        def job() -> dict[int, Component]:
            return {index: one(min(index, count - 1)) for index in indices if count}

        if self._submit("Judging a component", job, lambda found: setattr(self, "components", found)):
            self._described = (look, indices)

    def _recall(self) -> None:
        """Take the history that is older than the raw frames from the engine's newest segments.

        These may end before the raw frames begin, so a region asks again until the two meet.
        """
        take, traces = self._experiment.latest, self._stage.traces
        if not (take and take.measures.segments):
            return
        segments, times_s = zip(*take.measures.segments, strict=True)
        shape, origin_s = take.info.shape, take.origin_s or 0
        end_s = origin_s + times_s[-1][-1]
        batch = traces.lacking(end_s)[:4]

        def job() -> np.ndarray:
            weights = np.zeros((len(batch), *shape), np.float32)
            for image, region in zip(weights, batch, strict=True):
                image.put(region.pixels, 1 / len(region.pixels))
            return _movie(segments).project(weights).T

        def apply(courses: np.ndarray) -> None:
            for region, course in zip(batch, courses, strict=True):
                traces.fill(region, np.concatenate(times_s) + origin_s, course)

        if batch and self._submit("Recalling a region's history", job, apply):
            for region in batch:
                region.recalled_to_s = end_s

    def _measure_delays(self) -> None:
        traces, self._delays_due = self._stage.traces, time.monotonic() + 1
        if not len(traces.times_s):
            return
        turns = itertools.islice(itertools.cycle(enumerate(traces.regions.values(), 1)), self._turn, None)
        chosen = dict(itertools.islice(turns, DELAYS_A_SECOND))
        first = np.searchsorted(traces.times_s, traces.times_s[-1] - DELAY_WINDOW_S)
        times_s, (field, *rows) = traces.times_s[first:].copy(), traces.rows[[0, *chosen], first:]

        def apply(delays: list[float]) -> None:
            for region, delay in zip(chosen.values(), delays, strict=True):
                region.delay_ms = delay

        if self._submit("Measuring delays", lambda: [delay_ms(times_s, field, row) for row in rows], apply):
            self._turn = (self._turn + DELAYS_A_SECOND) % len(traces.regions)


def _movie(segments: Any) -> Any:
    from streamer.svd.movie import Movie

    return Movie(segments)
