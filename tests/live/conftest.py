import socket
import sys

import pytest


@pytest.fixture
def address():
    """A loopback port that is ours for the whole test, so that it can be dialled before anyone listens."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        if sys.platform != "linux":  # only Linux lets ZeroMQ listen beside it
            held.close()
        yield f"127.0.0.1:{port}"


@pytest.fixture(autouse=True)
def no_power_management(monkeypatch):
    monkeypatch.setenv("WAKEPY_FAKE_SUCCESS", "1")
