import atexit
import os
import tempfile

from hypothesis import settings

os.environ["QT_QPA_PLATFORM"] = "offscreen"
if windows := os.environ.get("WINDIR"):  # its offscreen platform finds no fonts by itself
    os.environ["QT_QPA_FONTDIR"] = rf"{windows}\Fonts"
os.environ["WAKEPY_FAKE_SUCCESS"] = "1"  # tests do not talk to the desktop
_settings_folder = tempfile.TemporaryDirectory()
atexit.register(_settings_folder.cleanup)
os.environ["XDG_CONFIG_HOME"] = _settings_folder.name
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_sessionstart():
    """Compile the engine once, before the workers start, so that no test has to wait for it."""
    from streamer.svd.engine import warm_up

    warm_up()
