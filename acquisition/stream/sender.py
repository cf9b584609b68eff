"""The producer's end of the stream: it never waits for the consumer, and reports what it drops."""

import secrets
import threading
import time
from collections import deque
from dataclasses import replace

from acquisition.errors import UserError
from acquisition.source import Frame, Gap, StreamInfo
from acquisition.stream import wire
from acquisition.stream.link import HEARTBEAT_S, SILENT_S, Dialer, Endpoint, PeerClock
from acquisition.stream.memory import default_buffer_bytes

GIVE_UP_S = 30.0  # with no consumer: the light should not stay on for nothing
OVERLOAD = "overload: the consumer fell behind and the buffer was full"
NO_CONSUMER = "no connection to the consumer"


class Sender:
    """Sends one run. A thread of its own keeps up the heartbeat, whatever the source is doing."""

    def __init__(self, info: StreamInfo, endpoint: Endpoint) -> None:
        self.info = info
        self.produced = 0
        self.dropped = 0
        self.order = "wait"  # the consumer's last word
        self.problem: str | None = None  # why the run cannot go on
        self._run = secrets.token_hex(8)
        self._dialer = Dialer(endpoint)
        self._lock = threading.Lock()
        self._clock = PeerClock()
        self._buffer_bytes = default_buffer_bytes()
        self._room_bytes = 0
        self._unconfirmed: deque[tuple[int, int]] = deque()  # number and bytes
        self._unconfirmed_bytes = 0
        self._gaps: deque[Gap] = deque()  # not yet reported
        self._farewell: dict[str, bool | str | None] = {}
        self._last_frame: float | None = None
        self._silent_s = SILENT_S
        self._unconnected_s = self._busy_s = 0.0
        self._closed = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        self._heart.start()

    @property
    def silent(self) -> bool:
        """Whether the consumer has not been heard for a while."""
        return self._silent_s >= SILENT_S

    def wait_for_consumer(self, stop: threading.Event) -> bool:
        """Wait until the consumer is ready for the first frame. Return False if stopped before."""
        while self.order in ("wait", "busy") and not stop.wait(0.01):
            if self.problem:
                raise UserError(self.problem)
        self._last_frame = time.monotonic()
        return self.order == "go" and not stop.is_set()

    def put(self, frame: Frame) -> None:
        """Send a frame without copying it, or drop it if too much is waiting already."""
        pixels = frame.pixels
        cost = pixels.nbytes + wire.FRAME_OVERHEAD_BYTES
        with self._lock:
            self._last_frame = time.monotonic()
            if frame.number > self.produced:
                self._lose(frame.number - self.produced, "skipped by the source")
            if pixels.shape != self.info.shape or pixels.dtype != self.info.dtype:
                changes = {"height": pixels.shape[0], "width": pixels.shape[1], "dtype": pixels.dtype.name}
                self.info = StreamInfo.model_validate(self.info.model_dump() | changes)
                self._say_hello()
            if 2 * (self._unconfirmed_bytes + cost) > self._room_bytes:
                self._listen()
            if self._unconfirmed_bytes + cost > self._room_bytes:
                return self._lose(1, NO_CONSUMER if self._unconnected_s else OVERLOAD)
            self._clock.observe(frame.time_s)
            captured = frame.time_s + self._clock.offset_s
            image = wire.Image(run=self._run, number=frame.number, time_s=frame.time_s, captured=captured)
            if not (self._report_gaps() and self._dialer.send([image.header(), pixels])):
                return self._lose(1, NO_CONSUMER)
            self.produced = frame.number + 1
            self._unconfirmed.append((frame.number, cost))
            self._unconfirmed_bytes += cost

    def skip(self, gap: Gap) -> None:
        """Pass on the source's own loss."""
        with self._lock:
            self._lose(gap.first + gap.count - self.produced, gap.cause[:200])

    def close(self, failure: str | None = None) -> bool:
        """End the run. Return whether the consumer confirmed that it has accounted for every frame."""
        with self._lock:
            self._farewell = {"ended": True, "failure": failure and failure[:4000]}
            self._say_hello()
        while self.order in ("go", "stop") and self._silent_s < GIVE_UP_S and not self.problem:
            if self._unconnected_s > SILENT_S:
                break
            time.sleep(0.01)
        self._closed.set()
        self._heart.join()
        self._dialer.close()
        return self.order == "done" or not self.produced

    def _lose(self, count: int, cause: str) -> None:
        if count < 1:
            return
        if self._gaps and self._gaps[-1].cause == cause:
            self._gaps[-1] = replace(self._gaps[-1], count=self._gaps[-1].count + count)
        else:
            self._gaps.append(Gap(self.produced, count, cause))
        self.produced += count
        self.dropped += count

    def _report_gaps(self) -> bool:
        while self._gaps:
            gap = self._gaps[0]
            lost = wire.Lost(run=self._run, first=gap.first, count=gap.count, cause=gap.cause)
            if not self._dialer.send([lost.header()]):
                return False
            self._gaps.popleft()
        return True

    def _say_hello(self) -> bool:
        idle_s = 0.0 if self._last_frame is None else time.monotonic() - self._last_frame
        state = {"info": self.info, "next": self.produced, "sent": time.time(), "idle_s": idle_s}
        hello = wire.Hello.model_validate({"run": self._run} | state | self._farewell)
        return self._report_gaps() and self._dialer.send([hello.header()])

    def _listen(self) -> None:
        while parts := self._dialer.receive():
            try:
                reply = wire.Reply.model_validate_json(wire.body(parts[0].buffer, wire.TAG))
            except ValueError:
                continue
            self._silent_s = 0.0
            if self.order != "done":
                self.order = reply.order
            self._room_bytes = min(reply.room_bytes, self._buffer_bytes)
            while self._unconfirmed and self._unconfirmed[0][0] < reply.next:
                self._unconfirmed_bytes -= self._unconfirmed.popleft()[1]

    def _beat(self) -> None:
        # Time is counted in steps, so that a pause of this process is not blamed on the consumer.
        step_s, due_s = 0.02, 0.0
        while not self._closed.wait(step_s):
            with self._lock:
                self._silent_s += step_s
                self._listen()
                if (due_s := due_s - step_s) <= 0:
                    connected = self._say_hello()
                    self._unconnected_s = 0.0 if connected else self._unconnected_s + step_s
                    due_s = HEARTBEAT_S if connected and self.order != "wait" else 0.0  # start promptly
                self._busy_s = self._busy_s + step_s if self.order == "busy" else 0.0
                self.problem = self.problem or self._dialer.refusal() or self._lasting_problem()

    def _lasting_problem(self) -> str | None:
        where = self._dialer.endpoint
        if self._busy_s > 2 * SILENT_S:  # by now a producer that was killed would have made way
            return f"the consumer at {where} has another producer; stop that one, or give another --address"
        if self.produced and self._unconnected_s > GIVE_UP_S:
            return f"the consumer at {where} has been gone for {GIVE_UP_S:.0f} s, so the source was stopped"
        return None
