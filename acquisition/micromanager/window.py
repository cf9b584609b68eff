"""The source `mm-gui`: the camera of a running Micro-Manager window, through pycromanager's bridge."""

import contextlib
import time
from typing import Any

from acquisition.errors import UserError
from acquisition.micromanager.bridge import TimedBridge
from acquisition.micromanager.camera import CameraSource, empty_buffer
from acquisition.micromanager.timing import Shot
from acquisition.settings import option_name
from acquisition.source import StreamInfo

# What the bridge is known to carry, for a triggered camera, which cannot be tried.
BRIDGE_BYTES_PER_S, BRIDGE_FPS = 100e6, 130.0
CAMERA_KEYS = ("size", "fps", "camera", "exposure_ms", "roi", "binning", "properties", "triggered")


class WindowSource(CameraSource):
    """Runs the sequence itself, for as long as the window leaves the camera alone."""

    name = "mm-gui"
    restarts = False  # something in the window may have stopped the camera, to use it
    _image_number = -1
    _scripted = False  # a script has the camera, which the window does not report

    def _connect(self) -> None:
        from pycromanager import JavaObject, Studio

        port = self._rig.mm_port
        self._cleanup.callback(TimedBridge(port).close)
        self._core = JavaObject("mmcorej.CMMCore", port=port)
        studio = Studio(port=port)
        self._live, self._acquisitions = studio.live(), studio.acquisitions()

    def _set_up(self) -> None:
        self._scripted = self._core.is_sequence_running()
        self._insist_on_camera()
        super()._set_up()

    def _window_use(self) -> str | None:
        """Say what the window is doing with the camera, if anything."""
        if self._acquisitions.is_acquisition_running():
            return "is running an acquisition, whose frames are not ours to take; wait until it ends"
        if self._live.is_live_mode_on():
            return "is in Live mode; stop that to record, or add --follow to watch it"
        return "has a script or plugin running the camera; stop it" if self._scripted else None

    def _insist_on_camera(self) -> None:
        if use := self._window_use():
            raise UserError(f"the Micro-Manager window {use}")

    def _put_back(self) -> None:
        with contextlib.suppress(UserError):
            if not self._window_use():  # or we would spoil the user's own acquisition
                super()._put_back()

    def _stop(self) -> None:
        if not self._window_use():
            super()._stop()

    def _start(self) -> None:
        self._insist_on_camera()
        self._image_number = -1
        super()._start()

    def _running(self) -> bool:
        self._insist_on_camera()
        return super()._running()

    def _pop(self) -> Any:
        self._insist_on_camera()
        return super()._pop()

    def _shot(self, image: Any, *, waited: bool) -> Shot | None:
        shot = super()._shot(image, waited=waited)
        if shot and not self._rig.follow:
            last, self._image_number = self._image_number, int(shot.tags.get("ImageNumber", 0))
            if self._image_number < last:  # the count starts again with each sequence, so this is not ours
                self._scripted = True
                self._insist_on_camera()
        return shot

    def _check_rate(self, fps: float, fetch_fps: float | None) -> None:
        super()._check_rate(fps, fetch_fps)
        frame_bytes = self._shape[0] * self._shape[1] * self._core.get_bytes_per_pixel()
        carried_fps = fetch_fps or min(BRIDGE_FPS, BRIDGE_BYTES_PER_S / frame_bytes)
        if fps > carried_fps:
            self._notices.append(
                f"the bridge carries about {carried_fps:.0f} of these frames a second and the camera gives "
                f"{fps:.0f}, so FRAMES WILL BE LOST. Lower the rate, or close the window and use mm"
            )


class FollowSource(WindowSource):
    """Peeks at the window's Live mode. It changes nothing, takes nothing, and misses frames."""

    skip_cause = "missed by the preview"
    _may_pause = True
    _last_seen: object = None

    def _set_up(self) -> None:
        if asked := [option_name(key) for key in CAMERA_KEYS if getattr(self._rig, key)]:
            raise UserError(f"--follow leaves the camera to the window; leave out {', '.join(asked)}")
        if not self._core.is_sequence_running():
            raise UserError("--follow watches the window's Live mode, which is off; press Live there first")
        self._notices.append("--follow is a preview: it misses frames, and nothing is recorded")

    def _describe(self) -> StreamInfo:
        info = super()._describe()
        return info.model_copy(update={"settings": info.settings | {"preview_only": True}})

    def _fetch(self) -> Shot | None:
        with empty_buffer():
            image = self._core.get_last_tagged_image()
            seen, self._last_seen = self._last_seen, image.tags.get("ImageNumber", time.perf_counter())
            if seen != self._last_seen:
                return self._shot(image, waited=False)
        return None

    def _in_the_dark(self) -> Any:
        return contextlib.nullcontext()

    def _make_room(self, frames: float) -> float:
        return frames

    def _running(self) -> bool:
        return True

    def _start(self) -> None:
        """The window starts the camera."""

    def _check_rate(self, fps: float, fetch_fps: float | None) -> None:
        """Any rate will do for a preview."""
