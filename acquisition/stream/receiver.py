"""The consumer's end of the stream: checks each message, and accounts for every frame number."""

import math
import time
from typing import Protocol

import numpy as np
import zmq

from acquisition.source import Frame, Gap, StreamInfo
from acquisition.stream import wire
from acquisition.stream.link import SILENT_S, Listener, PeerClock
from acquisition.stream.sender import GIVE_UP_S, OVERLOAD

REPLY_EVERY_S = 0.05
VANISHED = "lost or spoilt between producer and consumer"


class Sink(Protocol):
    """Is told `begin`, then frames and gaps that leave out no number, then `end`."""

    @property
    def ready(self) -> bool:
        """Whether a producer may start."""

    @property
    def waiting_bytes(self) -> int:
        """The cost of the frames that it has yet to work through."""

    def begin(self, info: StreamInfo) -> None: ...

    def frame(self, frame: Frame, captured: float) -> None: ...

    def gap(self, gap: Gap) -> None: ...

    def end(self, failure: str | None, *, more: bool) -> None:
        """`more` means that the same producer goes on, with frames of another size or type."""


class Receiver:
    """Serves one producer at a time. Another takes its place once it has ended or fallen silent."""

    def __init__(self, listener: Listener, sink: Sink, *, buffer_bytes: int) -> None:
        self.info: StreamInfo | None = None  # None between runs
        self.idle_s = 0.0  # for how long the source has given nothing, by the producer's account
        self.silent_s = 0.0
        self.unread = 0  # about how many frames wait in the socket
        self.stopping = False  # set it to have the producer stop
        self._listener, self._sink, self._buffer_bytes = listener, sink, buffer_bytes
        self._run, self._peer = "", b""
        self._next = 0
        self._time_s = -math.inf
        self._clock = PeerClock()
        self._unreported_bytes = 0
        self._ticked = self._replied = time.monotonic()

    @property
    def silent(self) -> bool:
        return self.info is not None and self.silent_s >= SILENT_S

    @property
    def buffer_bytes(self) -> int:
        """The most that may wait: what was asked for, but never less than two frames."""
        return max(self._buffer_bytes, 2 * self._cost())

    def handle(self, peer: bytes, parts: list[zmq.Frame]) -> None:
        """Take a producer's message. Raise ValueError if it is malformed."""
        message = wire.FROM_PRODUCER.validate_json(wire.body(parts[0].buffer, wire.TAG))
        if len(parts) != 1 + isinstance(message, wire.Image):
            raise ValueError("wrong number of parts")
        if message.run != self._run or self.info is None:
            if isinstance(message, wire.Hello):  # a stranger's frames were meant for an earlier consumer
                self._greet(peer, message)
            return
        self._peer, self.silent_s = peer, 0.0
        if isinstance(message, wire.Image):
            self._image(self.info, message, parts[1].buffer)
        elif isinstance(message, wire.Lost):
            self._account(message.first)
            self._account(message.first + message.count, message.cause)
        else:
            self._hello(message)

    def tick(self) -> None:
        """Answer the producer and notice its silence. Call it many times a second."""
        now = time.monotonic()
        self.silent_s += min(now - self._ticked, 0.25)  # our own pause is not the producer's silence
        self._ticked = now
        if self.info is None:
            return
        if self.silent_s > (SILENT_S if self.stopping else GIVE_UP_S):
            self._end("the producer fell silent")
        elif now - self._replied >= REPLY_EVERY_S or 8 * self._unreported_bytes > self.buffer_bytes:
            self._replied, self._unreported_bytes = now, 0
            room = max(0, self.buffer_bytes - self._sink.waiting_bytes)
            self._reply(self._peer, self._run, "stop" if self.stopping else "go", room)

    def _cost(self) -> int:
        return wire.frame_bytes(self.info) + wire.FRAME_OVERHEAD_BYTES if self.info else 0

    def _reply(self, peer: bytes, run: str, order: wire.Order, room_bytes: int = 0) -> None:
        confirmed = self._next if run == self._run else 0
        reply = wire.Reply(run=run, order=order, next=confirmed, room_bytes=room_bytes)
        self._listener.send([peer, reply.header()])

    def _greet(self, peer: bytes, hello: wire.Hello) -> None:
        if hello.ended:
            return
        if self.info is not None and not self.silent:
            self._reply(peer, hello.run, "busy")
        elif self.stopping or not self._sink.ready:
            self._reply(peer, hello.run, "wait")
        else:
            if self.info is not None:
                self._end("the producer fell silent, and another took its place")
            if not self._sink.ready:  # that was the one run that it would take
                return
            self._run, self._peer, self._next = hello.run, peer, hello.next
            self._time_s, self._clock, self.silent_s, self._replied = -math.inf, PeerClock(), 0.0, 0.0
            self.info = hello.info
            self._sink.begin(hello.info)
            self._hello(hello)

    def _hello(self, hello: wire.Hello) -> None:
        self._account(hello.next)
        self._clock.observe(hello.sent)
        self.idle_s = hello.idle_s
        self.unread = int(max(0.0, time.time() - self._local(hello.sent)) * hello.info.fps)
        if hello.ended:
            self._reply(self._peer, self._run, "done")
            self._end(hello.failure)
        elif hello.info != self.info:
            self._sink.end(None, more=True)
            self.info = hello.info
            self._sink.begin(hello.info)

    def _image(self, info: StreamInfo, image: wire.Image, payload: memoryview) -> None:
        if image.number < self._next:
            raise ValueError("a frame out of order")
        pixels = np.frombuffer(payload, info.dtype).reshape(info.shape)
        if not (pixels.flags.aligned and pixels.flags.writeable) or pixels.nbytes < 2**14:
            pixels = pixels.copy()  # a small one lies in a larger buffer, which it would keep alive
        self._account(image.number)
        self._unreported_bytes += self._cost()
        self.idle_s = 0.0
        if self._sink.waiting_bytes > self.buffer_bytes:  # the producer has ignored `room_bytes`
            self._account(image.number + 1, OVERLOAD)
        elif info.dtype == "float32" and not np.isfinite(pixels).all():
            self._account(image.number + 1, "the frame held NaN or infinity")
        else:
            self._next = image.number + 1
            self._time_s = max(image.time_s, self._time_s + 1e-7)  # a clock's slip must not cost a frame
            self._sink.frame(Frame(image.number, self._time_s, pixels), self._local(image.captured))

    def _local(self, their_time: float) -> float:
        return their_time if self._listener.endpoint.local else their_time + self._clock.offset_s

    def _account(self, upto: int, cause: str = VANISHED) -> None:
        if upto > self._next:
            gap, self._next = Gap(self._next, upto - self._next, cause), upto
            self._sink.gap(gap)

    def _end(self, failure: str | None) -> None:
        self.info, self.idle_s, self.unread = None, 0.0, 0
        self._sink.end(failure, more=False)
