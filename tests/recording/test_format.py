"""The format as docs/format.md states it, and as version 1 wrote it."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import eigenbeat
from acquisition.source import Frame
from streamer.recording.container import Container
from streamer.recording.packing import Record
from streamer.recording.recorder import Recorder
from tests.recording.helpers import OPTIONS, info_of, wait_for

PAGE = (Path(__file__).parents[2] / "docs" / "format.md").read_text("utf-8")


def read_by_the_page(path, folder):
    script = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1] + (
        "import sys; np.savez(sys.argv[2], *read_recording(sys.argv[1]));"
        "assert not {'eigenbeat', 'streamer'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, path, folder / "read.npz"], check=True)
    with np.load(folder / "read.npz") as arrays:
        return tuple(arrays.values())


def assert_the_page_reads(path, folder):
    movie, times = read_by_the_page(path, folder)
    with eigenbeat.open(path) as recording:
        np.testing.assert_allclose(movie, recording[:], rtol=1e-5, atol=0.01)
        np.testing.assert_array_equal(times, recording.times)


def test_the_page_reads_a_finished_recording(four_segments, tmp_path):
    assert_the_page_reads(four_segments.path, tmp_path)


def test_the_page_reads_a_checkpoint_with_a_gap_and_uneven_times(wave, tmp_path):
    with Recorder(tmp_path / "a", info_of(wave.raw), OPTIONS, live=True) as recorder:
        for index, pixels in enumerate(wave.raw[:130]):
            number = index + 5 * (index > 40)
            recorder.append(Frame(number, number / 100 - 1e-4 * (index % 3), pixels))
        wait_for(lambda: recorder.frames_saved)
        assert_the_page_reads(recorder.path, tmp_path)


def test_the_page_names_every_field(wave):
    file = Container(wave.path)
    state, log, factors = map(Record, (file.state(), file.get("log", 0), file.get("factors", 0)))
    file.close()
    names = [*state, *log, *factors, *state["header"]["info"], *(f"header.{key}" for key in state["header"])]
    assert [name for name in names if f"`{name}`" not in PAGE] == []
