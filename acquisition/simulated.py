"""The simulator as a source of frames."""

import itertools
from collections.abc import Iterator
from typing import Any

from acquisition.errors import UserError
from acquisition.source import MAX_SIDE, Frame, StreamInfo
from simulators import Simulation


class SimulatedSource:
    """`frames` frames of a scene, or no end of them. Further keywords go to `Simulation`."""

    self_timed = False

    def __init__(
        self,
        scene: str,
        *,
        size: tuple[int, int] = (960, 540),
        fps: float = 100.0,
        seed: int = 0,
        frames: int | None = None,
        **options: Any,
    ) -> None:
        if max(size) > MAX_SIDE:
            raise UserError(f"size is {size[0]}x{size[1]}; a side can be at most {MAX_SIDE} pixels")
        try:
            self.simulation = simulation = Simulation(scene, size=size, fps=fps, seed=seed, **options)
        except ValueError as error:
            raise UserError(f"cannot simulate: {error}") from error
        sensor = simulation.sensor
        self.info = StreamInfo(
            source=f"sim:{scene}",
            height=size[1],
            width=size[0],
            dtype="uint8" if sensor.dtype.itemsize == 1 else "uint16",
            fps=fps,
            frames=frames,
            saturation=sensor.saturation,
            dark_offset=sensor.dark_offset,
            pixel_size_um=simulation.pixel_size_um,
            line_time_s=sensor.camera.line_time_s,
            clock="simulator",
            settings={"seed": seed, "photons": sensor.photons, "bits": sensor.camera.bits},
        )
        simulation.frame(0)  # load the compiled code now, or a live run would start late

    def frames(self) -> Iterator[Frame]:
        for number in itertools.islice(itertools.count(), self.info.frames):
            yield Frame(number, number / self.info.fps, self.simulation.frame(number))

    def close(self) -> None:
        """Nothing is held open."""
