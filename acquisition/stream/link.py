"""Addresses and sockets. The consumer listens at one address; producers and viewers dial it."""

import ipaddress
import math
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import zmq
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

from acquisition.errors import UserError
from acquisition.source import MAX_SIDE
from acquisition.stream.keys import admit_only, read_key

DEFAULT_ADDRESS = "127.0.0.1:5575"
HEARTBEAT_S = 0.25
SILENT_S = 1.5
MAX_PART_BYTES = 4 * MAX_SIDE**2  # the largest frame; ZeroMQ hangs up on whoever sends more
_LAST, _MORE = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)  # arithmetic on the enums is slow


@dataclass(frozen=True)
class Endpoint:
    """Where the consumer listens, and the key if there is one."""

    url: str
    key: bytes | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, address: str | None = None, key: Path | str | None = None) -> Self:
        """Take HOST:PORT, PORT or ipc://PATH, and a key file. Port 0 lets a listener pick a free one."""
        url = (address or DEFAULT_ADDRESS).strip()
        if not url.startswith("ipc://"):
            match = re.fullmatch(r"(?:tcp://)?(?:(\w[\w.-]*):)?(\d{1,5})", url, re.ASCII)
            if not match or int(match[2]) > 65535:
                raise UserError(f"the address is {address!r}; give HOST:PORT, such as {DEFAULT_ADDRESS}")
            host = "127.0.0.1" if match[1] in (None, "localhost") else match[1]
            url = f"tcp://{host}:{int(match[2])}"
        elif not zmq.has("ipc"):
            raise UserError(f"this system has no ipc://; give HOST:PORT, such as {DEFAULT_ADDRESS}")
        endpoint = cls(url, None if key is None else read_key(Path(key)))
        if not endpoint.local and endpoint.key is None:
            raise UserError(
                f"{endpoint} reaches beyond this computer, so it needs a key: "
                "run `eigenbeat key FILE`, copy FILE to each computer, and give --key FILE"
            )
        return endpoint

    @cached_property
    def local(self) -> bool:
        """Whether only this computer can be at the other end."""
        try:
            return self.url.startswith("ipc://") or ipaddress.ip_address(str(self).split(":")[0]).is_loopback
        except ValueError:
            return False

    def __str__(self) -> str:
        return self.url.removeprefix("tcp://")


def _readable(socket: zmq.Socket) -> bool:
    """Unlike `poll`, this keeps the interpreter's lock, which can take long to get back."""
    return bool(int(socket.get(zmq.EVENTS)) & zmq.POLLIN.value)


class _Socket:
    def __init__(self, kind: int, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._socket = self._context.socket(kind)
        self._socket.linger = 0
        self._socket.maxmsgsize = MAX_PART_BYTES
        self._socket.rcvhwm = 16  # counts messages, so it must be small to bound their bytes
        if endpoint.url.startswith("ipc://"):
            self._socket.sndbuf = 2**22  # tcp grows its own
        if endpoint.key:
            self._socket.curve_secretkey = secret = z85.encode(endpoint.key)
            self._socket.curve_publickey = self._public_key = zmq.curve_public(secret)

    def receive(self, timeout_s: float = 0.0) -> list[zmq.Frame] | None:
        """Return the parts of the next message, uncopied, or None if none comes in time."""
        if not (_readable(self._socket) or (timeout_s and self._socket.poll(math.ceil(1000 * timeout_s)))):
            return None
        parts = [self._socket.recv(copy=False)]
        while parts[-1].more:
            parts.append(self._socket.recv(copy=False))
        return parts

    def send(self, parts: Sequence[Any]) -> bool:
        """Queue a message, uncopied and without waiting. Return whether it was taken."""
        try:
            for part in parts[:-1]:
                self._socket.send(part, _MORE, copy=False)
            self._socket.send(parts[-1], _LAST, copy=False)
        except zmq.Again:
            return False
        return True

    def close(self) -> None:
        self._socket.close()
        self._context.term()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Listener(_Socket):
    """The consumer's end. Each message starts with the name of the peer. A stuck peer's are discarded."""

    def __init__(self, endpoint: Endpoint) -> None:
        path = endpoint.url.removeprefix("ipc://")
        if path != endpoint.url and Path(path).exists():  # ZeroMQ would delete it
            raise UserError(f"{path} exists; give another --address, or delete it if no run is using it")
        super().__init__(zmq.ROUTER, endpoint)
        self._socket.linger = 200  # the last answers must get out
        self._socket.sndhwm = 16
        if endpoint.key:
            admit_only(self._public_key, self._context)
            self._socket.curve_server = True
        try:
            self._socket.bind(endpoint.url)
        except zmq.ZMQError as error:
            self.close()
            if error.errno == zmq.EADDRINUSE:
                raise UserError(
                    f"{endpoint} is taken, perhaps by another run; give another port with --address"
                ) from None
            raise UserError(
                f"cannot listen at {endpoint} ({zmq.strerror(error.errno or 0)}); "
                "give this computer's IP address, or 0.0.0.0 for all of them"
            ) from None
        self.endpoint = replace(endpoint, url=self._socket.getsockopt_string(zmq.LAST_ENDPOINT))

    @property
    def nearby(self) -> Endpoint:
        """What to dial from this computer."""
        return replace(self.endpoint, url=self.endpoint.url.replace("//0.0.0.0:", "//127.0.0.1:"))


class Dialer(_Socket):
    """A producer's or a viewer's end. It keeps dialling until the consumer is there."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(zmq.DEALER, endpoint)
        self._socket.sndhwm = 0  # the producer bounds its queue in bytes
        self._socket.reconnect_ivl = 50
        if endpoint.key:
            self._socket.curve_serverkey = self._public_key
        self._connected, self._failures = False, 0
        self._events = self._socket.get_monitor_socket(
            zmq.EVENT_DISCONNECTED
            | zmq.EVENT_HANDSHAKE_SUCCEEDED
            | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
            | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
            | zmq.EVENT_HANDSHAKE_FAILED_AUTH
        )
        try:
            self._socket.connect(endpoint.url)
        except zmq.ZMQError as error:
            self.close()
            raise UserError(f"cannot dial {endpoint}: {error.strerror}") from None

    def send(self, parts: Sequence[Any]) -> bool:
        """Refuse while there is no connection: nothing is saved up for a consumer that may come later."""
        # ZeroMQ's IMMEDIATE would do that, but it discards the last answer of a consumer that hangs up.
        self._follow_connection()
        return self._connected and super().send(parts)

    def _follow_connection(self) -> None:
        while _readable(self._events):
            event = recv_monitor_message(self._events)["event"]
            self._connected = event == zmq.EVENT_HANDSHAKE_SUCCEEDED
            if self._connected:
                self._failures = 0
            elif event != zmq.EVENT_DISCONNECTED:  # one without detail may be a consumer that was closing
                self._failures += 1 if event == zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL else 3

    def refusal(self) -> str | None:
        """Return why the other end will not talk, if so."""
        self._follow_connection()
        if self._failures < 3:
            return None
        return (
            f"{self.endpoint} refuses the connection: give both ends the same --key file, "
            "and check that no other program has that port"
        )

    def close(self, linger_s: float = 0.0) -> None:
        """Hang up, giving what is still queued `linger_s` to get out."""
        self._socket.linger = round(1000 * linger_s)
        self._socket.disable_monitor()
        self._events.close(linger=0)
        super().close()


class PeerClock:
    """Maps another clock's readings to ours, taking the quickest delivery so far as instant."""

    DRIFT = 2e-4  # what two quartz clocks may differ by

    def __init__(self) -> None:
        self.offset_s = math.inf
        self._last = 0.0

    def observe(self, reading_s: float) -> None:
        """Take a reading that has just arrived. Adding `offset_s` then gives our `time.time()`."""
        now = time.time()
        self.offset_s = min(self.offset_s + self.DRIFT * abs(now - self._last), now - reading_s)
        self._last = now
