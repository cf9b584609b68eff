"""The consumer's loop: takes frames and commands from one socket, and answers the viewers."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import zmq

from acquisition.stream.link import SILENT_S, Listener
from acquisition.stream.memory import default_buffer_bytes, reuse_freed_memory
from acquisition.stream.receiver import Receiver
from streamer.live import protocol, state
from streamer.live.experiment import Experiment
from streamer.live.extras import Extras
from streamer.live.health import Health
from streamer.live.images import screen_bin
from streamer.live.past import Past
from streamer.live.plan import Plan, Summary
from streamer.live.stage import Stage
from streamer.live.take import Scribe

PICTURE_EVERY_S = 1 / 36  # a margin over the 30 a second that look smooth
STATUS_EVERY_S = 0.2  # with no new frame to show, and under overload
TICK_S = 0.004
MAX_VIEWERS = 16
MAX_PAST_BYTES = 2**30


@dataclass
class _Viewer:
    watch: state.Watch = field(default_factory=state.Watch)
    asked: float = 0.0
    waiting: bool = False  # for an answer
    answered: float = 0.0
    arrived: int = -1  # how many frames had, by then
    has: state.State | None = None


class Consumer:
    """The loop does no engine work and no writing, so frames are taken and shown whatever those are doing."""

    def __init__(self, listener: Listener, plan: Plan, threads: ExitStack) -> None:
        measuring, slow = ThreadPoolExecutor(1, "measures"), ThreadPoolExecutor(1, "extras")
        for thread in (measuring, slow):
            threads.callback(thread.shutdown, wait=False, cancel_futures=True)
        buffer_bytes = plan.buffer_bytes or default_buffer_bytes()
        past = Past(max(plan.pre_roll_s, 1.0), min(buffer_bytes // 4, MAX_PAST_BYTES))
        self._listener, self._scribe, self._stage = listener, Scribe(plan), Stage(past)
        self._experiment = Experiment(plan, self._scribe, measuring, past, self._stage)
        self._receiver = Receiver(listener, self._experiment, buffer_bytes=buffer_bytes)
        self._extras = Extras(slow, self._experiment, self._stage, past)
        self._health = Health(self._receiver, self._experiment, self._scribe, self._stage)
        self._viewers: dict[bytes, _Viewer] = {}
        self._blank = state.State()

    def run(self, stop: threading.Event) -> Summary:
        receiver, experiment = self._receiver, self._experiment
        try:
            while not (receiver.stopping and receiver.info is None and not experiment.closing):
                until = time.monotonic() + (TICK_S if self._stage.present else 4 * TICK_S)
                while (left_s := until - time.monotonic()) > 0 and (parts := self._listener.receive(left_s)):
                    self._handle(parts)
                receiver.stopping = stop.is_set() or experiment.over
                receiver.tick()
                experiment.tick(receiver.idle_s)
                self._serve()
        finally:
            summary = experiment.close()
        summary.malformed_messages, summary.fps = self._health.malformed, self._stage.mean_fps
        if latencies := sorted(self._scribe.latencies_ms.items()):
            total = np.cumsum([count for _, count in latencies])
            summary.latency_ms_p95 = latencies[np.searchsorted(total, 0.95 * total[-1])][0]
        return summary

    def _handle(self, parts: list[zmq.Frame]) -> None:
        peer, *message = parts
        try:
            if message[0].buffer[: len(protocol.TAG)] == protocol.TAG:
                self._obey(peer.bytes, protocol.decode_command([part.buffer for part in message]))
            else:
                self._receiver.handle(peer.bytes, message)
        except ValueError:
            self._health.malformed += 1

    def _obey(self, peer: bytes, command: state.Command) -> None:
        experiment, viewer = self._experiment, self._viewers.get(peer, _Viewer())
        if command != viewer.watch:
            viewer.answered = 0.0  # show its effect at once
        match command:
            case state.Watch():
                viewer.watch, viewer.asked, viewer.waiting = command, time.monotonic(), True
                if len(self._viewers) < MAX_VIEWERS:
                    self._viewers[peer] = viewer
            case state.Record():
                trusted = command.folder and self._listener.endpoint.local
                experiment.record(Path(command.folder or "") if trusted else None, command.keep_raw)
            case state.Stop():
                experiment.stop()
            case state.StopWhenEnough():
                experiment.stop_when_enough = command.on
            case state.Mark():
                experiment.mark(command.text, command.time_s)
            case state.Reset():
                experiment.reset()
            case state.SetRegion():
                self._extras.set_region(command)
            case state.RemoveRegion():
                self._extras.remove_region(command.name)
            case state.FindCells():
                self._extras.find_cells()

    def _serve(self) -> None:
        now, stage, take = time.monotonic(), self._stage, self._experiment.latest
        self._viewers = {peer: v for peer, v in self._viewers.items() if now - v.asked < 2 * SILENT_S}
        watches = [viewer.watch for viewer in self._viewers.values()]
        bins = [screen_bin(stage.info.shape, w.size) for w in watches if w.follows_frames and stage.info]
        stage.present, self._scribe.look_bin = bool(bins), min(bins, default=None)
        self._health.weigh_load()
        hurry = self._scribe.hurry
        if take:
            take.measures.show_maps(any(watch.maps for watch in watches) and not hurry)
        with self._health.optional():
            if take and (look := take.look) and look is not stage.look:
                stage.adopt(look, take.origin_s or 0.0)
            if not hurry:
                self._extras.tick({watch.component for watch in watches if watch.component is not None})
        for peer, viewer in self._viewers.items():
            moving = viewer.watch.follows_frames and viewer.arrived != stage.arrived and not hurry
            late_s = now - viewer.answered - (PICTURE_EVERY_S if moving else STATUS_EVERY_S)
            if viewer.waiting and late_s >= 0:
                new = self._state(viewer)
                self._listener.send([peer, *protocol.encode_update(new, viewer.has)])
                viewer.has, viewer.waiting, viewer.arrived = new, False, stage.arrived
                viewer.answered = now - min(late_s, 2 * TICK_S)  # so that the ticks do not lower the rate

    def _state(self, viewer: _Viewer) -> state.State:
        stage, take, watch = self._stage, self._experiment.latest, viewer.watch
        new = replace(self._blank, status=self._health.status(), info=stage.info, view=stage.view)
        if take is None:
            return new
        component = None if watch.component is None else self._extras.components.get(watch.component)
        maps = take.measures.maps if watch.maps else None
        new = replace(new, cardiac=take.measures.status, component=component, maps=maps)
        if watch.follows_frames:
            with self._health.optional():
                origin_s = take.origin_s or 0.0
                trace = stage.trace(watch, origin_s, self._experiment.markers)
                new = replace(new, shown=stage.shown(watch, origin_s), trace=trace, spectrum=stage.spectrum)
        return new


def consume(listener: Listener, plan: Plan, stop: threading.Event) -> Summary:
    """Serve producers and viewers until the plan is done or `stop` is set, and finish any recording."""
    reuse_freed_memory()
    with ExitStack() as stack:
        # The loop gives up the interpreter at each socket call, and would wait 5 ms to get it back.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(2e-4)
        return Consumer(listener, plan, stack).run(stop)
