"""The run's essentials in the terminal. Only a thread of its own writes, as a console can block."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.filesize import decimal
from rich.live import Live
from rich.text import Text

from acquisition.stream.link import Endpoint
from acquisition.stream.sender import Sender
from streamer.live.client import Client
from streamer.live.plan import Summary
from streamer.live.state import State

LOG_EVERY_S = 5.0  # where stderr is a file
Reading = tuple[list[str], list[str], list[str]]  # the figures, the warnings and the notices


def state_lines(state: State) -> list[str]:
    """Return the answers to: is it recording, is anything lost, is it alive, may I stop?"""
    status, info, cardiac = state.status, state.info, state.cardiac
    if status.saving and status.phase == "waiting":
        return ["Finishing the file"]
    if info is None or status.phase == "waiting":
        return ["Starting" if status.phase == "starting" else "Waiting for a producer"]
    doing = (
        f"RECORDING {Path(status.path or '').name}" if status.phase == "recording" else "Preview (not saving)"
    )
    flow = [
        f"{info.width}x{info.height} at {status.fps:.0f} fps",
        f"dropped {status.dropped}" + ("" if info.counts_losses else " (camera losses unknown)"),
        f"backlog {status.backlog}",
        f"latency {status.latency_ms:.0f} ms",
    ]
    if status.malformed:
        flow.append(f"malformed messages {status.malformed}")
    disk = [f"{decimal(status.bytes_on_disk)} on disk", f"ratio {status.ratio:.0f}:1"] if status.ratio else []
    if status.free_bytes is not None:
        disk.append(f"{decimal(status.free_bytes)} free")
    cycles_ms = [beat.cycle_length_ms for beat in cardiac.beats[-5:] if beat.cycle_length_ms > 0]
    rate = f" at {60_000 / np.median(cycles_ms):.0f} a minute" if cycles_ms else ""
    gauge = cardiac.gauge
    return [
        f"{doing}: {status.seconds:.1f} s, {status.frames} frames",
        ", ".join(flow),
        ", ".join(disk),
        f"Beats: {cardiac.beat_count}{rate}, modes above the noise: {gauge.modes}",
        f"Enough cycles: {gauge.progress:.0%}, {gauge.reason}",
    ]


def summary_lines(summary: Summary) -> list[str]:
    """Return the account of a run that has ended."""
    unknown = "" if summary.camera_losses_known else " (camera losses unknown)"
    lines = [f"Saved {path}" for path in summary.recordings] or ["Nothing was recorded."]
    if summary.recordings:
        lines.append(
            f"{summary.frames_produced} frames produced = {summary.frames_recorded} recorded + "
            f"{summary.frames_dropped} dropped{unknown}; {decimal(summary.bytes_on_disk)} on disk"
        )
        if summary.frames_dropped:
            lines.append("FRAMES WERE LOST. `eigenbeat info` lists the place and cause of each gap.")
        if not summary.complete:
            lines.append("The run was cut short, and its recording is marked incomplete.")
    if summary.frames_produced:
        verdict = f"enough at beat {summary.enough_at_beat}" if summary.enough_at_beat else "not enough"
        lines.append(f"Beats: {summary.beats}; {verdict} ({summary.reason.removeprefix('enough: ')})")
    return lines


@contextmanager
def watching(endpoint: Endpoint, *, say: list[str], figures: threading.Event) -> Iterator[None]:
    """Show a consumer's warnings and notices meanwhile, and its figures too once `figures` is set.

    Lines that are in `say`, or are added to it later, are printed once.
    """
    with Client(endpoint) as client:

        def read() -> Reading:
            client.poll()
            if client.problem:
                return [], [client.problem], []
            status = client.state.status
            return (
                state_lines(client.state) if figures.is_set() else [],
                [*status.warnings],
                [*status.notices],
            )

        with _showing(read, say):
            yield


@contextmanager
def watching_sender(sender: Sender, endpoint: Endpoint) -> Iterator[None]:
    """Show a producer's progress meanwhile."""

    def read() -> Reading:
        if not sender.produced:
            return [f"Waiting for the consumer at {endpoint} to be ready"], [], []
        warnings = ["The consumer is silent."] if sender.silent else []
        warnings += [f"FRAMES LOST: {sender.dropped} so far."] if sender.dropped else []
        return [f"Sending to {endpoint}: {sender.produced} frames"], warnings, []

    notices = sender.info.settings.get("notices")
    with _showing(read, [f"Note: {notice}" for notice in notices] if isinstance(notices, list) else []):
        yield


@contextmanager
def _showing(read: Callable[[], Reading], say: list[str]) -> Iterator[None]:
    done = threading.Event()
    thread = threading.Thread(target=_show, args=(read, say, done), name="terminal", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()  # waits for a blocked console, but by now the run is over and the file finished


def _show(read: Callable[[], Reading], say: list[str], done: threading.Event) -> None:
    console = _Console(file=sys.stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)
    live = Live(
        console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    )
    said: set[str] = set()
    logged = 0.0
    with suppress(OSError), live:  # a console that has been closed is no reason to stop
        while say or not done.wait(0.2):
            while say:
                console.print(say.pop(0))
            figures, warnings, notices = read()
            # A warning's figures change as it lasts, which does not make it a new one.
            current = {"".join(filter(str.isalpha, line)): line for line in warnings} | {
                n: n for n in notices
            }
            for key, line in current.items():
                if key not in said:
                    console.print(line, style="bold red" if line in warnings else "")
            said = set(current)
            if console.is_terminal:
                lines = [*map(Text, figures), *(Text(line, "bold red") for line in warnings)]
                live.update(Text("\n").join(lines), refresh=True)
            elif figures and time.monotonic() - logged >= LOG_EVERY_S:
                logged = time.monotonic()
                console.print(" | ".join(figures))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True  # Rich would exit, and send stdout to nowhere
