"""The commands as real processes, and each way in which one of them can fail."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import wakepy

import eigenbeat
from streamer.live import state
from streamer.live.client import Client
from tests.live.helpers import PATIENCE_S, until

ROOT = Path(__file__).parents[2]
SMALL = ("sim:wave", "--size", "64x48")
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


class Command:
    def __init__(self, folder, arguments, **options):
        self.log = folder / f"{time.monotonic_ns()}.log"
        with self.log.open("wb") as log:
            options = {"stderr": log, "stdout": subprocess.PIPE, "start_new_session": True} | options
            self.process = psutil.Popen([sys.executable, *map(str, arguments)], cwd=folder, **options)
        self.family = {self.process}

    @property
    def said(self):
        return self.log.read_text(errors="replace")

    def client(self):
        return Client.at(until(lambda: re.search(r"(?:--address|Listening at) (\S+)\n", self.said))[1])

    def parts(self):
        """Return the children by name, from the order in which they were started."""
        children = self.process.children()
        self.family |= set(children)
        spawned = [child for child in children if "spawn_main" in " ".join(child.cmdline())]
        spawned.sort(key=lambda child: (child.create_time(), child.pid))
        names = ["consumer", "viewer", "producer"] if len(spawned) == 3 else ["consumer", "producer"]
        return dict(zip(names, spawned, strict=True)) | {"supervisor": self.process}

    def result(self, code=0):
        """Wait for the end, check that it was tidy, and return what --json printed."""
        printed = self.process.communicate(timeout=PATIENCE_S)[0]
        assert self.process.returncode == code and "Traceback" not in self.said, self.said
        until(lambda: not any(map(alive, self.family)), 30)
        return json.loads(printed) if printed else None


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def start(tmp_path):
    commands = []

    def start(*arguments, python=("-m", "eigenbeat"), **options):
        commands.append(Command(tmp_path, [*python, *arguments], **options))
        return commands[-1]

    yield start
    for command in commands:
        with suppress(psutil.NoSuchProcess):
            command.family |= set(command.process.children(recursive=True))
        for process in filter(alive, command.family):
            process.kill()
        command.process.communicate()


def status(client, condition):
    return until(lambda: (new := client.poll(0.05)) and condition(new.status) and new.status)


def running(command, frames=150):
    """Wait until frames flow, and return the processes."""
    with command.client() as client:
        status(client, lambda s: s.frames >= frames)
    return command.parts()


def saved(path):
    with eigenbeat.open(path) as recording:
        assert list(recording.numbers) == list(range(len(recording)))
        return len(recording), recording.complete


def assert_nothing_lost(summary, folder):
    assert summary["frames_produced"] == summary["frames_recorded"] > 0 == summary["frames_dropped"]
    assert saved(folder / summary["recordings"][0]) == (summary["frames_recorded"], True)


def test_two_runs_share_a_computer_and_a_folder(start, tmp_path):
    np.save(tmp_path / "movie.npy", np.random.default_rng(0).poisson(100, (33, 5, 7)).astype(np.uint16))
    first = start("live", *SMALL, "--headless", "--seconds", 1.5, "--json")
    second = start("live", "movie.npy", "--fps", 50, "--headless", "--frames", 99, "--json", "--address", 0)
    summaries = first.result(), second.result()
    assert [summary["frames_recorded"] for summary in summaries] == [150, 33]
    for summary in summaries:
        assert_nothing_lost(summary, tmp_path)
        assert re.fullmatch(r"\d{4}-\d\d-\d\d-00[12]\.eigenbeat", summary["recordings"][0])


def test_the_demo_runs_headless_without_a_display_and_says_so(start, tmp_path):
    if sys.platform != "linux":
        pytest.skip("there is always a display")
    bare = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")}
    demo = start("demo", "--size", "64x48", "--json", env=bare)
    summary = demo.result()
    assert (
        "no display" in demo.said and "Enough cycles" in demo.said and not list(tmp_path.glob("*.eigenbeat"))
    )
    assert summary["frames_produced"] == 1000 and summary["beats"] >= 5


def test_a_consumer_frozen_for_3_s_at_960x540_drops_nothing(start, tmp_path):
    live = start(
        "live", "sim:wave", "--size", "960x540", "--fps", 100, "--headless", "--seconds", 5, "--json"
    )
    consumer = running(live, 1)["consumer"]
    consumer.suspend()
    time.sleep(3)
    consumer.resume()
    summary = live.result()
    assert_nothing_lost(summary, tmp_path)
    assert summary["frames_recorded"] == 500 and "fallen silent" in live.said


@posix
def test_a_frozen_then_killed_viewer_costs_nothing_and_ctrl_c_finishes_the_file(start, tmp_path):
    live = start("live", *SMALL, "--out", "run", "--json")
    viewer = running(live)["viewer"]
    with live.client() as client:
        for harm in (viewer.suspend, viewer.kill):
            harm()
            frames = status(client, lambda s: True).frames
            status(client, lambda s, frames=frames: s.frames > frames + 150)
    os.killpg(live.process.pid, signal.SIGINT)  # as a terminal does: to every process of the run
    assert_nothing_lost(live.result(), tmp_path)
    assert "The run goes on" in live.said


@posix
def test_closing_the_window_ends_the_run(start):
    live = start("live", *SMALL, "--json")
    running(live, 400)["viewer"].terminate()  # which it takes as a request to close
    summary = live.result()
    assert summary["complete"] and not summary["recordings"]


def test_a_bounded_run_closes_its_window_and_reports_what_was_painted(start, tmp_path):
    summary = start("live", *SMALL, "--seconds", 8, "--json").result()
    assert_nothing_lost(summary, tmp_path)
    assert summary["frames_recorded"] == 800 and summary["viewer_fps"] > 0 and summary["latency_ms_p95"] > 0


@pytest.mark.parametrize("victim", ["producer", "consumer", "supervisor"])
def test_when_a_process_is_killed_the_rest_end_and_the_file_opens(start, tmp_path, victim):
    live = start("live", *SMALL, "--headless", "--out", "run", "--json")
    with live.client() as client:
        seen = status(client, lambda s: s.ratio).frames
    live.parts()[victim].kill()
    if victim == "supervisor":
        live.result(-signal.SIGKILL if os.name == "posix" else signal.SIGTERM)
    else:
        assert not live.result(1)["complete"] and f"the {victim} ended unexpectedly" in live.said
    frames, complete = saved(tmp_path / "run")
    assert frames >= (1 if victim == "consumer" else seen) and complete == (victim == "supervisor")


@posix
def test_a_blocked_console_stalls_nothing_and_closing_it_finishes_the_file(start, tmp_path, address):
    import termios

    console, line = os.openpty()
    termios.tcflow(line, termios.TCOOFF)  # as a click in a Windows console does
    live = start("live", *SMALL, "--headless", "--out", "run", "--json", "--address", address, stderr=line)
    os.close(line)
    with Client.at(address) as client:
        status(client, lambda s: s.frames > 200)
    live.parts()
    os.close(console)
    os.killpg(live.process.pid, signal.SIGHUP)
    assert_nothing_lost(live.result(), tmp_path)


def test_the_parts_start_in_any_order_with_a_key_and_outlive_a_killed_producer(start, tmp_path, address):
    start("key", "rig.key").result()
    where = ("--address", address, "--key", "rig.key")
    with Client.at(address, tmp_path / "rig.key") as client:
        first = start("produce", *SMALL, *where)
        until(lambda: "Waiting for the consumer" in first.said and not client.poll() and client.silent)
        consumer = start("consume", "--out", "run.eigenbeat", "--json", *where)
        status(client, lambda s: s.frames > 40)
        wrong = start("produce", *SMALL, "--address", address)
        wrong.result(1)
        assert "same --key" in wrong.said
        first.process.kill()
        assert not status(client, lambda s: "silent" in "".join(s.warnings)).live
        second = start("produce", "sim:wave", "--size", "32x32", "--frames", 70, "--json", *where)
        assert second.result() == {"frames_produced": 70, "frames_dropped": 0}
    consumer.process.terminate()
    consumer.result(0 if os.name == "posix" else signal.SIGTERM)
    frames, complete = saved(tmp_path / "run.eigenbeat")
    assert frames > 40 and not complete and saved(tmp_path / "run-002.eigenbeat") == (70, True)


def test_the_documented_example_publishes_from_python(start, tmp_path, address):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/live.md").read_text("utf-8"), re.DOTALL)
    assert "127.0.0.1:5575" in example
    consumer = start("consume", "--once", "--out", "run", "--json", "--address", address)
    start(python=("-c", example.replace("127.0.0.1:5575", address))).result()
    summary = consumer.result()
    assert_nothing_lost(summary, tmp_path)
    assert summary["frames_recorded"] == 500 and summary["beats"] >= 4


def test_a_start_window_gets_a_running_chain_or_the_reason_why_not(tmp_path):
    from acquisition.errors import UserError
    from acquisition.settings import Rig
    from eigenbeat.supervision import running

    with running("sim:wave", Rig(size=(32, 32)), folder=tmp_path) as client:
        status(client, lambda s: s.frames)
        client.send(state.Record())
        path = status(client, lambda s: s.path).path
        until(wakepy.modecount)  # the computer is kept awake
    assert saved(path)[1] and not wakepy.modecount()
    with pytest.raises(UserError, match="absent"), running("absent.tif", Rig(), folder=tmp_path) as client:
        status(client, lambda s: False)


@pytest.mark.parametrize("command", [("live", *SMALL, "--headless"), ("consume",)])
def test_a_port_that_is_taken_is_named(start, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = start(*command, "--address", port)
        refused.result(1)
    assert f"{port} is taken" in refused.said


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--out", "old"), "never overwritten"),
        (("--seconds", 1, "--frames", 1), "not both"),
        (("--seconds", "nan"), "above 0"),
        (("--precision", "300%"), "precision"),
        (("--address", "0.0.0.0:0"), "needs a key"),
        (("--key", "old"), "not a key"),
        (("--out", "old/run"), "old"),
    ],
)
def test_bad_options_are_explained_and_harm_nothing(start, tmp_path, arguments, cause):
    (tmp_path / "old").write_text("precious")
    refused = start("live", *SMALL, "--headless", *arguments)
    refused.result(1)
    assert cause in refused.said.splitlines()[-1] and (tmp_path / "old").read_text() == "precious"
