"""Whether a window can be shown, found without loading Qt."""

import os
import sys

DESKTOP = sys.platform in ("win32", "darwin")


def has_display() -> bool:
    """Return False where opening a window would abort the process, as on a server."""
    return DESKTOP or any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))
