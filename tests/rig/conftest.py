import contextlib

import pytest

from acquisition.micromanager import camera, install
from acquisition.settings import Rig
from acquisition.sources import open_source
from tests.rig.helpers import ADAPTERS, Tap


@pytest.fixture(autouse=True)
def short_trial(monkeypatch):
    monkeypatch.setattr(camera, "TRIAL_S", 0.1)


@pytest.fixture
def tap(monkeypatch):
    """Stands between a source and the real core that it starts."""
    tap, start_core = Tap(), install.start_core
    monkeypatch.setattr(install, "start_core", lambda *paths: tap.attach(start_core(*paths)))
    return tap


@pytest.fixture
def open_mm(tap):
    with contextlib.ExitStack() as stack:

        def open_mm(**options):
            rig = Rig.load(**{"mm_dir": ADAPTERS, "size": "64x48", "exposure_ms": 5} | options)
            return stack.enter_context(contextlib.closing(open_source("mm", rig)))

        yield open_mm
