"""The format as docs/format.md states it, and as version 1 wrote it."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import eigenbeat
from acquisition.source import Frame, Gap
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


def test_a_recording_of_version_1_reads_as_it_did(tmp_path):
    """The file must never be written anew: it stands for the recordings that labs hold."""
    path, frames = Path(__file__).with_name("version1.eigenbeat"), [0, 69, 70, 155, 199]
    numbers = np.r_[0:90, 93:203]
    with eigenbeat.open(path) as recording:
        assert recording.shape == (200, 35, 43) and recording.complete and not recording.damaged
        assert (recording.fps, recording.info.pixel_size_um, recording.notes) == (
            50,
            6.5,
            {"text": "version 1"},
        )
        assert recording.gaps == [Gap(90, 3, "overload")] and recording.markers == [(2.0, "1 µM")]
        assert np.array_equal(recording.numbers, numbers)
        np.testing.assert_allclose(recording.times, numbers / 50 + 1e-4 * (numbers % 3), rtol=0, atol=1e-9)
        for found, expected in (
            (
                recording[frames, 5, 30],
                [1047.44, 1037.55, 1306.07, 1336.91, 1088.23],
            ),  # a lone pixel flashes at 155
            (recording[frames, 34, 2], [922.99, 1449.33, 1496.48, 921.67, 934.4]),
            (recording[:].std(dtype=float), 263.44),
            (recording.coarse()[0][-1, 0], [916.57, 970.47, 929.72]),
            ([recording.noise.mean(), recording.residual_rms.mean()], [44.29, 42.61]),
            (recording.peak.max(), 2259),
        ):
            np.testing.assert_allclose(found, expected, atol=0.02)
    assert_the_page_reads(path, tmp_path)
