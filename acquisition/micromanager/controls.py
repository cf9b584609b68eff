"""Set a camera up as the rig asks, read each setting back, and undo it all afterwards."""

import contextlib
import difflib
import math
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from acquisition.errors import UserError
from acquisition.settings import Rig

STAMP_MODE = "Timestampmode"  # pco's property
MEMORY_SHARE = 0.25  # of what is free, at most, for the core's buffer
LEAST_BUFFER_FRAMES = 8


def strings(values: Any) -> list[str]:
    """Return a list of strings from either core; Java's is not iterable."""
    return list(values) if isinstance(values, tuple | list) else [values.get(i) for i in range(values.size())]


class Controls:
    """The camera's settings, through a Python or a Java core."""

    def __init__(self, core: Any) -> None:
        self._core = core
        self._undo: list[Callable[[], object]] = []
        self._open_by_hand = False
        self.notices: list[str] = []

    def apply(self, rig: Rig) -> None:
        """Make the rig's settings. The camera must be stopped: a new region would halt it without a word."""
        core = self._core
        self._choose_camera(rig.camera)
        region, exposure_ms = self.region, core.get_exposure()
        self._undo.append(lambda: self.region == region or core.set_roi(*region))  # after binning is undone
        self._undo.append(lambda: core.get_exposure() == exposure_ms or core.set_exposure(exposure_ms))
        if core.has_property(self.camera, STAMP_MODE):
            self.set(STAMP_MODE, "Binary")  # the other stamp draws text over the tissue
        for name, value in rig.properties.items():
            self.set(name, value)
        if rig.binning:
            allowed = strings(core.get_allowed_property_values(self.camera, "Binning"))
            square = f"{rig.binning}x{rig.binning}"
            self.set("Binning", square if square in allowed else str(rig.binning))
        if rig.roi or rig.size:
            self._set_region(rig)
        if rig.exposure_ms:
            self._set_exposure(rig.exposure_ms)
        elif rig.fps and not rig.triggered and "Exposure" not in rig.properties:
            self._set_exposure(1000 / rig.fps)  # the core ignores the interval that it is asked for
        core.wait_for_system()
        if not rig.light:
            self.set("Core.AutoShutter", "0")
            self._close_shutter()
        elif core.get_shutter_device() and not core.get_auto_shutter():
            self._open_by_hand = core.get_shutter_open()
            if not self._open_by_hand:
                self.notices.append("the shutter stays closed; for light, add --property Core.AutoShutter=1")

    def restore(self) -> None:
        """Close the shutter and put back what was changed. One device's refusal does not hold up the rest."""
        # The shutter comes last too, as a restored property may open it.
        for step in (self._close_shutter, *reversed(self._undo), self._close_shutter):
            with contextlib.suppress(Exception):
                step()
        self._undo.clear()

    @contextlib.contextmanager
    def shutter_closed(self) -> Iterator[None]:
        """Keep the light off, even while the camera runs."""
        automatic = self._core.get_auto_shutter()
        self._core.set_auto_shutter(False)
        try:
            self._close_shutter()
            yield
        finally:
            self._core.set_auto_shutter(automatic)

    def light_up(self) -> None:
        """Open a shutter that the user had open. An automatic one opens with the camera."""
        if self._open_by_hand:
            self._core.set_shutter_open(True)

    @property
    def camera(self) -> str:
        return str(self._core.get_camera_device())

    @property
    def region(self) -> tuple[int, int, int, int]:
        """Return x, y, width and height."""
        roi = self._core.get_roi()
        x, y, width, height = roi if isinstance(roi, list | tuple) else (roi.x, roi.y, roi.width, roi.height)
        return x, y, width, height

    def camera_properties(self) -> dict[str, str]:
        """Return every property that the camera will tell."""
        camera, values = self.camera, {}
        for name in strings(self._core.get_device_property_names(camera)):
            with contextlib.suppress(Exception):
                values[name] = self._core.get_property(camera, name)
        return values

    def set(self, key: str, value: str) -> None:
        """Set `NAME` of the camera or `DEVICE.NAME`, and check that it took."""
        core, (device, name) = self._core, self._locate(key)
        if core.is_property_read_only(device, name) or core.is_property_pre_init(device, name):
            raise UserError(f"{device}.{name} is read-only or fixed by the configuration; leave it out")
        before = core.get_property(device, name)
        self._undo.append(lambda: core.set_property(device, name, before))
        try:
            core.set_property(device, name, value)
        except UserError:
            raise
        except Exception as error:
            raise UserError(
                f"{device}.{name} cannot be {value!r}; {self._limits(device, name) or error}"
            ) from error
        core.wait_for_device(device)
        self._check(f"{device}.{name}", value, core.get_property(device, name))

    def size_buffer(self, frames: float) -> int:
        """Make room for `frames` frames, or as many as memory allows, and return how many fit."""
        core = self._core
        frame_bytes = core.get_image_width() * core.get_image_height() * core.get_bytes_per_pixel()
        wanted = min(frames * frame_bytes, MEMORY_SHARE * psutil.virtual_memory().available)
        megabytes = math.ceil(max(wanted, LEAST_BUFFER_FRAMES * frame_bytes) / 2**20)
        before = core.get_circular_buffer_memory_footprint()
        self._undo.append(lambda: core.set_circular_buffer_memory_footprint(before))
        core.set_circular_buffer_memory_footprint(megabytes)
        return int(megabytes * 2**20 // frame_bytes)

    def _close_shutter(self) -> None:
        if self._core.get_shutter_device():
            self._core.set_shutter_open(False)

    def _choose_camera(self, name: str | None) -> None:
        core, before = self._core, self.camera
        cameras = [label for label in strings(core.get_allowed_property_values("Core", "Camera")) if label]
        if not cameras:
            raise UserError(
                "the configuration has no camera; add one in Micro-Manager, or change --mm-config"
            )
        choices = f"give --camera one of: {', '.join(cameras)}"
        if name and name not in cameras:
            raise UserError(f"there is no camera {name!r}; {choices}")
        if name or (not before and len(cameras) == 1):
            self._undo.append(lambda: core.set_camera_device(before))
            core.set_camera_device(name or cameras[0])
        if not self.camera or core.get_number_of_camera_channels() > 1:
            raise UserError(f"the configuration has several cameras and eigenbeat records one; {choices}")

    def _locate(self, key: str) -> tuple[str, str]:
        """Split a key by the names that exist, since those of devices and properties may hold dots."""
        core, camera = self._core, self.camera
        if core.has_property(camera, key):
            return camera, key
        devices = [label for label in strings(core.get_loaded_devices()) if key.startswith(f"{label}.")]
        device = max(devices, key=len, default=camera)
        name = key.removeprefix(f"{device}.")
        names = strings(core.get_device_property_names(device))
        if name in names:
            return device, name
        if close := difflib.get_close_matches(name, names, n=1):
            raise UserError(f"{device} has no property {name!r}; did you mean {close[0]}?")
        raise UserError(
            f"{device} has no property {name!r}. It has: {', '.join(names)}. For another device, write "
            f"DEVICE.NAME with one of: {', '.join(strings(core.get_loaded_devices()))}"
        )

    def _limits(self, device: str, name: str) -> str | None:
        core = self._core
        if allowed := strings(core.get_allowed_property_values(device, name)):
            return f"give one of: {', '.join(allowed)}"
        if core.has_property_limits(device, name):
            low, high = (
                core.get_property_lower_limit(device, name),
                core.get_property_upper_limit(device, name),
            )
            return f"give {low:g} to {high:g}"
        return None

    def _check(self, what: str, asked: str, got: str) -> None:
        """Hardware rounds numbers, which is worth a notice. Any other difference is a refusal."""
        try:
            if not math.isclose(float(asked), float(got), rel_tol=0.01):
                self.notices.append(f"{what} is {float(got):g}, not the {asked} asked for")
        except ValueError:
            if asked != got:
                raise UserError(
                    f"{what} stayed {got!r} when set to {asked!r}; give a value it takes"
                ) from None

    def _set_exposure(self, exposure_ms: float) -> None:
        try:
            self._core.set_exposure(float(exposure_ms))
        except UserError:
            raise
        except Exception as error:
            limits = self._limits(self.camera, "Exposure")
            raise UserError(f"the exposure cannot be {exposure_ms:g} ms; {limits or error}") from error
        self._check("the exposure in ms", f"{exposure_ms:g}", str(self._core.get_exposure()))

    def _set_region(self, rig: Rig) -> None:
        self._core.clear_roi()
        *_, full_width, full_height = self.region
        width, height = rig.size or (0, 0)
        x, y, width, height = rig.roi or (
            (full_width - width) // 2,
            (full_height - height) // 2,
            width,
            height,
        )
        if min(x, y) < 0 or x + width > full_width or y + height > full_height:
            raise UserError(
                f"{'--roi' if rig.roi else '--size'} reaches beyond the camera's {full_width}x{full_height} "
                "pixels at this binning; give a smaller region"
            )
        self._core.set_roi(x, y, width, height)
        if self.region != (x, y, width, height):
            self.notices.append("the camera rounded the region to {},{},{},{}".format(*self.region))
