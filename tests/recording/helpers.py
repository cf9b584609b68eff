import json
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from acquisition.source import Frame, StreamInfo
from eigenbeat import cli
from streamer.recording.recorder import Recorder
from streamer.svd.options import Options

OPTIONS = Options(threads=1)


def info_of(movie, fps=100.0, **more):
    _, height, width = movie.shape
    return StreamInfo(source="test", height=height, width=width, dtype=movie.dtype.name, fps=fps, **more)


def feed(recorder, movie):
    for pixels in movie:
        recorder.append(Frame(recorder.frames, recorder.frames / recorder.info.fps, pixels))


def record(path, movie, fps=100.0, *, options=OPTIONS, keep_raw=False, **more) -> Path:
    with Recorder(path, info_of(movie, fps, **more), options, keep_raw=keep_raw) as recorder:
        feed(recorder, movie)
    return path


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def rms(values):
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))


class Shell:
    """Runs the command line in this process. `out` and `err` hold what the last command printed."""

    def __init__(self, monkeypatch, capsys):
        self._monkeypatch, self._capsys = monkeypatch, capsys

    def __call__(self, *words) -> int:
        self._monkeypatch.setattr(sys, "argv", ["eigenbeat", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        self.out, self.err = self._capsys.readouterr()
        return ended.value.code

    @property
    def json(self):
        return json.loads(self.out)
