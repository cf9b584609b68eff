import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from simulators import Simulation
from streamer.recording.recorder import Recorder
from streamer.recording.writer import write
from tests.recording.helpers import OPTIONS, Shell, feed, info_of, record


@pytest.fixture
def shell(monkeypatch, capsys):
    return Shell(monkeypatch, capsys)


@pytest.fixture(scope="package")
def wave(tmp_path_factory):
    """Three beats at 100 fps, recorded with their raw frames."""
    simulation = Simulation("wave", size=(80, 48), photons=200)
    raw, dark = simulation.movie(320), simulation.sensor.dark_offset
    path = tmp_path_factory.mktemp("wave") / "wave.eigenbeat"
    record(path, raw, keep_raw=True, frames=len(raw), pixel_size_um=6.5, dark_offset=dark)
    return SimpleNamespace(path=path, raw=raw, clean=simulation.clean_movie(320), dark=dark)


@pytest.fixture(scope="package")
def four_segments(wave, tmp_path_factory):
    """A recording of four segments of 80 frames, with a marker in the first."""
    segments = []
    for start in range(0, 320, 80):
        with Recorder(
            None, info_of(wave.raw), OPTIONS, on_segment=lambda s, *_: segments.append(s)
        ) as recorder:
            feed(recorder, wave.raw[start : start + 80])
        segments[-1] = replace(segments[-1], start=start)
    path = tmp_path_factory.mktemp("four") / "four.eigenbeat"
    write(
        path, info_of(wave.raw), segments, np.arange(320) / 100, markers=[(0.5, "drug")], notes={"text": "A1"}
    )
    return SimpleNamespace(path=path, segments=segments)


@pytest.fixture
def spare(four_segments, tmp_path):
    """A copy of that recording, to spoil."""
    return shutil.copyfile(four_segments.path, tmp_path / "spare.eigenbeat")
