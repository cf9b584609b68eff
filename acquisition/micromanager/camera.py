"""A Micro-Manager camera as a source: every frame that it gives, and a gap where it gave none."""

import contextlib
import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from acquisition.clock import Timeline
from acquisition.errors import UserError
from acquisition.micromanager import install
from acquisition.micromanager.controls import STAMP_MODE, Controls
from acquisition.micromanager.timing import PCO, Shot, best_timing, expected_timing, line_time_s
from acquisition.pco import STAMP_PIXELS, Cover
from acquisition.settings import Rig
from acquisition.source import MAX_SIDE, Frame, Gap, StreamInfo

ENDLESS = 2**31 - 1  # frames. Continuous mode would throw a full buffer away and say nothing
POLL_S, IDLE_S = 0.002, 0.1
TRIAL_S, TRIAL_FRAMES, TRIAL_BUFFER_FRAMES = 0.5, 3, 64
STALL_S = 5.0  # without a frame, beyond three frame periods
STOPS_A_MINUTE = 5  # that are put right by starting the camera again


class CameraSource:
    """The source `mm`: a core of our own, with the lab's hardware configuration."""

    self_timed = True
    name = "mm"
    skip_cause = "taken from Micro-Manager's buffer by another program"
    restarts = True  # a camera that stops by itself
    _core: Any

    def __init__(self, rig: Rig) -> None:
        if rig.triggered and not rig.fps:
            raise UserError("--triggered needs --fps, the rate at which the triggers come")
        self._rig = rig
        self._notices: list[str] = []
        self._fetching_s = 0.0
        self._cleanup = contextlib.ExitStack()
        try:
            with _camera_errors():
                self._connect()
                self._controls = Controls(self._core)
                self._set_up()
                self.info = self._describe()
        except BaseException:
            self.close()
            raise

    def frames(self) -> Iterator[Frame | Gap | None]:
        """Run the camera. After an overflow or a stop of its own, start it again and yield the gap."""
        timeline = Timeline(
            self._timing.clock, 1 / self.info.fps, triggered=self._rig.triggered, skip_cause=self.skip_cause
        )
        cover, stops = None, deque[float](maxlen=STOPS_A_MINUTE)
        with _camera_errors():
            self._controls.light_up()
            while True:
                before = timeline.number
                for shot in self._sequence(math.inf if self._may_pause else STALL_S + 3 / self.info.fps):
                    if shot is None:
                        yield None
                        continue
                    reading = self._timing.read(shot)
                    if timeline.number < 0 and reading.time_s is None and self._timing.clock.in_camera:
                        raise UserError(
                            f"the frames lack their {self.info.clock}; check the camera's settings "
                            "with `eigenbeat doctor`, without --triggered"
                        )
                    if gap := timeline.place(reading):
                        yield gap
                    if self._timing is PCO:
                        cover = cover or Cover.fitting(shot.pixels)
                    pixels = cover.apply(shot.pixels) if cover else shot.pixels
                    yield Frame(timeline.number, timeline.time_s, pixels)
                if self._core.is_buffer_overflowed():
                    timeline.interrupt("Micro-Manager's buffer overflowed")
                    continue
                often = len(stops) == STOPS_A_MINUTE and time.monotonic() - stops[0] < 60
                if often or timeline.number == before or not self.restarts:
                    raise UserError(
                        f"the camera stopped by itself after {timeline.number + 1} frames. "
                        "Check its cable and power; if it waits for a trigger, add --triggered"
                    )
                stops.append(time.monotonic())
                timeline.interrupt("the camera stopped by itself")

    def close(self) -> None:
        """Stop the camera, close the shutter, put the settings back and let go of the core."""
        self._cleanup.close()

    def _connect(self) -> None:
        folder = install.find_folder(self._rig.mm_dir)
        config = install.find_config(folder, self._rig.mm_config)
        self._core = install.start_core(folder, config)
        self._cleanup.callback(install.stop_core)
        if not self._rig.mm_config:
            self._notices.append(
                f"this is the DEMO camera of {folder}; name your configuration with --mm-config"
            )

    def _set_up(self) -> None:
        self._cleanup.callback(self._put_back)
        self._controls.apply(self._rig)

    def _put_back(self) -> None:
        with contextlib.suppress(Exception):
            self._stop()
        self._controls.restore()

    def _describe(self) -> StreamInfo:
        core, rig = self._core, self._rig
        self._camera = self._controls.camera
        self._tag = core.get_camera_channel_name(0) or self._camera
        self._shape = height, width = core.get_image_height(), core.get_image_width()
        bits, pixel_bytes = core.get_image_bit_depth(), core.get_bytes_per_pixel()
        if pixel_bytes > 2 or core.get_number_of_components() > 1:
            raise UserError(
                f"{self._camera} gives colour or 32-bit frames, not grey ones of 8 to 16 bits; "
                "set that with --property, such as --property PixelType=16bit"
            )
        if max(height, width) > MAX_SIDE:
            raise UserError(
                f"the frames are {width}x{height}; give a --roi of at most {MAX_SIDE} pixels a side"
            )
        properties = self._controls.camera_properties()
        fps, fetch_fps = self._find_rate(stamped=STAMP_MODE in properties and width >= STAMP_PIXELS)
        self._check_rate(fps, fetch_fps)
        return StreamInfo(
            source=f"{self.name} ({self._camera})",
            height=height,
            width=width,
            dtype="uint8" if pixel_bytes == 1 else "uint16",
            fps=fps,
            saturation=2 ** min(bits or 16, 8 * pixel_bytes) - 1,  # 12 bits come in 2 bytes
            pixel_size_um=core.get_pixel_size_um() or None,
            line_time_s=line_time_s(properties),
            clock=self._timing.clock.name,
            counts_losses=self._timing.clock.counts_losses,
            settings={
                "camera": self._camera,
                "exposure_ms": core.get_exposure(),
                "roi": list(self._controls.region),
                "bit_depth": bits,
                "triggered": rig.triggered,
                "properties": {**properties, **rig.properties},
                "notices": [*self._notices, *self._controls.notices],
            },
        )

    def _find_rate(self, *, stamped: bool) -> tuple[float, float | None]:
        """Choose the timing, and return the camera's rate and how fast its frames can be fetched."""
        if self._rig.triggered and self._rig.fps:
            self._timing = expected_timing(self._core.get_device_library(self._camera), stamped=stamped)
            return self._rig.fps, None
        self._make_room(TRIAL_BUFFER_FRAMES)
        shots = self._trial()
        if len(shots) < TRIAL_FRAMES:
            raise UserError(
                f"{self._camera} gives no frames. If it waits for an external trigger, add --triggered and "
                "--fps; otherwise check its cable and power"
            )
        self._timing, period_s = best_timing(shots)
        return 1 / period_s, len(shots) / self._fetching_s

    def _trial(self) -> list[Shot]:
        """Run the camera briefly with the shutter closed, keeping of each frame the place of a stamp."""
        shots: list[Shot] = []
        with self._in_the_dark():
            for shot in self._sequence(STALL_S + 3e-3 * self._core.get_exposure()):
                if shot:
                    shots.append(replace(shot, pixels=shot.pixels[:1, :STAMP_PIXELS].copy()))
                if len(shots) >= TRIAL_FRAMES and time.perf_counter() - shots[0].fetched_s >= TRIAL_S:
                    break
        return shots

    def _check_rate(self, fps: float, fetch_fps: float | None) -> None:
        rig = self._rig
        if rig.fps and abs(fps / rig.fps - 1) > 0.05:
            self._notices.append(
                f"the camera runs at {fps:.4g} fps, not the {rig.fps:g} asked for: "
                "its rate follows from the exposure, the region and its properties"
            )
        if (room_s := self._make_room(rig.buffer_s * fps) / fps) < 0.9 * rig.buffer_s:
            self._notices.append(f"memory allows a camera buffer of {room_s:.2g} s, not {rig.buffer_s:g} s")

    def _make_room(self, frames: float) -> float:
        return self._controls.size_buffer(frames)

    @contextlib.contextmanager
    def _in_the_dark(self) -> Iterator[None]:
        with self._controls.shutter_closed():
            try:
                yield
            finally:
                self._stop()

    def _stop(self) -> None:
        if self._core.is_sequence_running():
            self._core.stop_sequence_acquisition()

    def _start(self) -> None:
        self._stop()
        self._core.start_sequence_acquisition(ENDLESS, 0.0, True)

    def _sequence(self, stall_s: float) -> Iterator[Shot | None]:
        """Start the camera and yield its shots until it has stopped or stalled and its buffer is empty."""
        self._start()
        idle_since_s, idle_s, running = time.perf_counter(), 0.0, True
        while idle_s < stall_s:
            begun_s = time.perf_counter()
            if shot := self._fetch():
                self._fetching_s += time.perf_counter() - begun_s
                yield shot
                idle_since_s, idle_s = time.perf_counter(), 0.0
            elif not running and not self._core.get_remaining_image_count():
                return
            elif begun_s - idle_since_s >= IDLE_S:
                yield None
                idle_since_s, idle_s = (
                    time.perf_counter(),
                    idle_s + IDLE_S,
                )  # time spent frozen does not count
            else:
                running = self._running()  # asked before the next fetch, so that a last frame is not missed
                time.sleep(POLL_S)

    @property
    def _may_pause(self) -> bool:
        return self._rig.triggered

    def _running(self) -> bool:
        return bool(self._core.is_sequence_running() and not self._core.is_buffer_overflowed())

    def _fetch(self) -> Shot | None:
        queued = self._core.get_remaining_image_count()
        return self._shot(self._pop(), waited=queued > 1) if queued else None

    def _pop(self) -> Any:
        with empty_buffer():
            return self._core.pop_next_tagged_image()

    def _shot(self, image: Any, *, waited: bool) -> Shot | None:
        if image is None or (tags := image.tags).get("Camera", self._tag) != self._tag:
            return None  # cameras share one buffer
        pixels = image.pix  # once: over the bridge each access sends the frame again, and flat
        height, width = int(tags["Height"]), int(tags["Width"])
        if (height, width) != self._shape or pixels.size != height * width:
            raise UserError(
                f"the camera's frames changed to {width}x{height} during the run; leave its region, "
                "binning and pixel type alone while recording"
            )
        return Shot(pixels.reshape(self._shape), tags, time.perf_counter(), waited)


@contextlib.contextmanager
def empty_buffer() -> Iterator[None]:
    """Pass over a buffer that turns out empty, as it can although its count was positive."""
    try:
        yield
    except Exception as error:  # the bridge raises plain Exception
        if "buffer is empty" not in str(error):
            raise


@contextlib.contextmanager
def _camera_errors() -> Iterator[None]:
    """Word the cores' errors for the user. Python's raises RuntimeError, and Java's plain Exception."""
    try:
        yield
    except Exception as error:
        if type(error) not in (RuntimeError, MemoryError, Exception):
            raise
        raise UserError(
            f"Micro-Manager failed: {str(error).strip()[:500]}\nCheck the camera's cable, power and settings"
        ) from error
