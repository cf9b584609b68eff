import pytest

from viewer import memory
from viewer.theme import application


@pytest.fixture(scope="session")
def qapp():
    return application()


@pytest.fixture(autouse=True)
def fresh_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "PATH", tmp_path / "config" / "viewer.json")
