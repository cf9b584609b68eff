import threading
import time

import numpy as np

from acquisition.source import Frame, StreamInfo
from acquisition.stream.sender import Sender

PATIENCE_S = 200  # a first run compiles the engine


def until(condition, timeout_s=PATIENCE_S):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return value


def info(shape=(32, 48), **facts):
    return StreamInfo(
        **{"source": "test", "height": shape[0], "width": shape[1], "dtype": "uint16", "fps": 100} | facts
    )


def numbered(number, shape=(32, 48)):
    """A frame whose pixels tell its number."""
    return Frame(number, number / 100, np.full(shape, number, np.uint16))


def started(stream_info, endpoint):
    sender = Sender(stream_info, endpoint)
    assert sender.wait_for_consumer(threading.Event())
    return sender
