import pytest

from benchmarks.analysis_accuracy import record
from simulators import Simulation
from simulators.retina import retina
from streamer.recording import reader

PAIR = {"size": (64, 48), "fps": 50, "interval_cv": 0.05, "amplitude_cv": 0.1}


@pytest.fixture(scope="session")
def culture():
    return Simulation("culture", size=(192, 144), fps=25, seed=11)


@pytest.fixture(scope="session")
def eye():
    return retina("spot", 0.001, seed=11)


@pytest.fixture(scope="session")
def lamp():
    return Simulation("brightfield", photons=1000, **PAIR)


@pytest.fixture(scope="session")
def folder(tmp_path_factory, culture, eye, lamp):
    """Recordings under the names that docs/analysis.md uses. Tests only read them."""
    folder = tmp_path_factory.mktemp("analysis")
    dye = Simulation("moving", **PAIR)
    record(folder / "culture.eigenbeat", culture, 500)
    record(folder / "retina.eigenbeat", eye.simulation, eye.frames)
    record(folder / "calcium.eigenbeat", dye, 400)
    record(folder / "brightfield.eigenbeat", lamp, 400)
    record(folder / "long.eigenbeat", dye, 600, first=1000)
    record(folder / "quiet.eigenbeat", Simulation("quiet", **PAIR), 400)
    return folder


@pytest.fixture
def rec(folder):
    opened = []

    def open_named(name):
        opened.append(reader.open(folder / f"{name}.eigenbeat"))
        return opened[-1]

    yield open_named
    for recording in opened:
        recording.close()
