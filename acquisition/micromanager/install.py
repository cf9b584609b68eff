"""Find Micro-Manager, start a core on it, and explain why one does not start."""

import ctypes
import importlib.util
import os
import re
import sys
from pathlib import Path
from typing import Any

from acquisition.errors import UserError

DEMO_CONFIG = "MMConfig_demo.cfg"
# A pymmcore release is named after its core, with the device interface fourth, so pip cannot select by it.
PYMMCORE_FOR_INTERFACE = {
    69: "10.1.1.69.0",
    70: "10.1.1.70.6",
    71: "11.2.1.71.0",
    73: "11.9.0.73.0",
    74: "11.10.0.74.1",
    75: "12.5.1.75.0",
}


def adapters(folder: Path) -> list[Path]:
    """Return the device adapters in a folder."""
    return sorted(folder.glob("*mmgr_dal_*"))


def usual_folders() -> list[Path]:
    """Return where Micro-Manager may be: installations, newest first, and last the test adapters."""
    roots = [Path(os.environ.get("PROGRAMFILES", "/Applications")), Path.home(), Path("/usr/local/lib")]
    folders = [folder for root in roots for folder in root.glob("[Mm]icro-[Mm]anager*") if folder.is_dir()]
    folders.sort(key=lambda folder: folder.stat().st_mtime, reverse=True)
    package = importlib.util.find_spec("mm_test_adapters")
    return folders + ([Path(package.origin).parent / "libs"] if package and package.origin else [])


def find_folder(mm_dir: Path | None) -> Path:
    """Return Micro-Manager's folder: the one named, MICROMANAGER_PATH, or the first of the usual ones."""
    if named := mm_dir or os.environ.get("MICROMANAGER_PATH"):
        if not adapters(Path(named)):
            raise UserError(
                f"{named} holds no Micro-Manager device adapters (files named mmgr_dal_...); "
                "give --mm-dir the folder that Micro-Manager is installed in"
            )
        return Path(named).resolve()
    for folder in usual_folders():
        if adapters(folder):
            return folder
    raise UserError(
        "Micro-Manager is not in the usual places; name its folder with --mm-dir and your hardware "
        "configuration with --mm-config. For a demo camera alone: pip install mm-test-adapters"
    )


def find_config(folder: Path, mm_config: Path | None) -> Path:
    """Return the hardware configuration, looking here and then in Micro-Manager's folder."""
    for path in [mm_config, folder / mm_config] if mm_config else [folder / DEMO_CONFIG]:
        if path.is_file():
            return path.resolve()
    present = ", ".join(sorted(path.name for path in folder.glob("*.cfg"))) or "none"
    raise UserError(
        f"there is no hardware configuration {mm_config or DEMO_CONFIG}; give --mm-config the .cfg file "
        f"that Micro-Manager loads when it starts (in {folder}: {present})"
    )


def interface_version(adapter: Path) -> int | None:
    """Return the device interface that an adapter was built for, or None if it does not load."""
    try:
        return int(ctypes.CDLL(str(adapter)).GetDeviceInterfaceVersion())
    except (OSError, AttributeError):
        return None


def mismatch(adapter: Path) -> str | None:
    """Explain that an adapter and pymmcore are built for different interfaces, if they are."""
    import pymmcore

    theirs, ours = interface_version(adapter), int(pymmcore.__version__.split(".")[3])
    if theirs in (None, ours):
        return None
    pip = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    if theirs in PYMMCORE_FOR_INTERFACE:
        cure = f"Run: {pip} -m pip install pymmcore=={PYMMCORE_FOR_INTERFACE[theirs]}"
    elif theirs > ours:
        cure = f"Install the pymmcore whose fourth number is {theirs}. Try: {pip} -m pip install -U pymmcore"
    else:
        cure = "No pymmcore is known to fit: install a newer Micro-Manager, or use the source mm-gui"
    return (
        f"the Micro-Manager in {adapter.parent} has device interface {theirs}, but pymmcore "
        f"{pymmcore.__version__} needs {ours}. {cure}"
    )


def mismatch_in(folder: Path) -> str | None:
    """Explain a mismatch of a whole installation, judged by its demo adapter, which needs no driver."""
    return next((mismatch(adapter) for adapter in folder.glob("*mmgr_dal_DemoCamera*")), None)


def start_core(folder: Path, config: Path) -> Any:
    """Start pycromanager's Python back end in this process; `stop_core` ends it."""
    from mmpycorex import is_pymmcore_active
    from pycromanager import Core, start_headless

    if is_pymmcore_active():
        raise UserError("a Micro-Manager core is already open in this process; close it first")
    if str(folder) not in os.environ.get("PATH", "").split(os.pathsep):  # Windows finds vendors' DLLs by it
        os.environ["PATH"] = os.pathsep.join([str(folder), os.environ.get("PATH", "")])
    start_headless(str(folder), None, python_backend=True, buffer_size_mb=1)
    core = Core()  # before the line above, this would dial the window's port
    try:
        core.load_system_configuration(str(config))
    except Exception as error:
        stop_core()
        raise UserError(_why_not(str(error), folder, config)) from error
    return core


def stop_core() -> None:
    """Unload the devices, so that other programs can have the camera."""
    from pycromanager import stop_headless

    stop_headless()


def _why_not(message: str, folder: Path, config: Path) -> str:
    advice = (
        "Check that every device is switched on and that no other program has it. "
        "If the Micro-Manager window is open, close it or use the source mm-gui"
    )
    if failed := re.search(r'Failed to load device adapter "([^"]+)"', message):
        files = [path for path in adapters(folder) if path.name.split(".")[0].endswith(f"_dal_{failed[1]}")]
        if files and (explanation := mismatch(files[0])):
            return explanation
        advice = (
            f"{files[0].name} does not load: install the maker's driver, for 64 bits"
            if files
            else f"{folder} has no adapter {failed[1]}: give --mm-dir the Micro-Manager that wrote this file"
        )
    return f"Micro-Manager cannot load {config}: {' '.join(message.split())[:500]}\n{advice}"
