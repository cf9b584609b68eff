"""A viewer's end of the connection, with no Qt and no thread."""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Self

from acquisition.stream.link import HEARTBEAT_S, SILENT_S, Dialer, Endpoint, PeerClock
from streamer.live.protocol import decode_update, encode_command
from streamer.live.state import Command, State, Watch


class Client:
    """Asks for one state at a time, so a slow or frozen viewer costs the consumer nothing."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.state = State()  # the newest
        self.problem: str | None = None  # why the consumer is silent, while it is
        self._dialer = Dialer(endpoint)
        self._clock = PeerClock()
        self._watch = Watch()
        self._asked = -math.inf
        self._heard: float | None = None
        self._polled = time.monotonic()
        self._unanswered_s = 0.0

    @classmethod
    def at(cls, address: str | None = None, key: Path | str | None = None) -> Self:
        """Dial the consumer at HOST:PORT, by default on this computer."""
        return cls(Endpoint.parse(address, key))

    @property
    def silent(self) -> bool:
        return self.problem is not None

    def poll(self, timeout_s: float = 0.0) -> State | None:
        """Return a new state if one has come, and ask for the next."""
        before = self.state
        while parts := self._dialer.receive(timeout_s if self.state is before else 0):
            try:
                update = decode_update([part.buffer for part in parts])
            except ValueError:
                continue
            self.state = update.applied_to(self.state)
            self._clock.observe(update.sent)
            if (shown := update.state.shown) and not self._dialer.endpoint.local:
                shown = replace(shown, captured=shown.captured + self._clock.offset_s)
                self.state = replace(self.state, shown=shown)
        now, fresh = time.monotonic(), self.state is not before
        # A pause of our own is not the consumer's silence.
        self._unanswered_s = 0.0 if fresh else self._unanswered_s + min(now - self._polled, SILENT_S / 2)
        self._polled, self._heard = now, now if fresh else self._heard
        if fresh or now - self._asked > 2 * HEARTBEAT_S:
            self.send(self._watch)
        self.problem = self._dialer.refusal() or self._silence()
        return self.state if fresh else None

    def send(self, command: Command) -> bool:
        """Send a command. Return False if there is no connection; a `Watch` is kept until there is."""
        sent = self._dialer.send(encode_command(command))
        if isinstance(command, Watch):
            self._watch, self._asked = command, time.monotonic() if sent else -math.inf
            return True
        return sent

    def _silence(self) -> str | None:
        if self._unanswered_s < SILENT_S:
            return None
        if self._heard is None:
            return f"Waiting for the consumer at {self._dialer.endpoint}."
        return "The consumer has fallen silent: what is shown is old."

    def close(self) -> None:
        self._dialer.close(linger_s=0.2)  # a last command must get out

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
