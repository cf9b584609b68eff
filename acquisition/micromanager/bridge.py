"""pycromanager's bridge to the Micro-Manager window, made unable to hang."""

from types import SimpleNamespace
from typing import Any

import pyjavaz.bridge
import zmq
from pyjavaz.bridge import Bridge, _DataSocket

from acquisition.errors import UserError

CONNECT_S = 2.0
REPLY_S = 10.0  # a filter wheel or a camera that changes mode may take seconds

# Every Java object, and so every frame, would leave an exit handler behind for good.
pyjavaz.bridge.atexit = SimpleNamespace(register=lambda handler: None)


class TimedBridge(Bridge):
    """A bridge whose calls raise UserError once the window is silent. Use it from one thread.

    The library's own waits for ever, in a thread, in destructors and at exit. This one replaces its
    transport; while it is open, pycromanager's `JavaObject(..., port=port)` goes through it.
    """

    _closed: bool

    def __init__(self, port: int) -> None:
        super().__init__(port)
        self._context = zmq.Context()
        self._context.setsockopt(zmq.LINGER, 0)
        for option in (zmq.REQ_RELAXED, zmq.REQ_CORRELATE):  # the shutter must close after Ctrl-C in a call
            self._context.setsockopt(option, 1)
        self._link = _DataSocket(self._context, port, zmq.REQ)
        self._released: list[dict[str, Any]] = []
        self._silent = False
        try:
            self._exchange({"command": "connect", "debug": False}, CONNECT_S)
        except Exception as error:
            self.close()
            raise UserError(
                f"no Micro-Manager window answers on port {port}. Start it and tick Tools > Options > "
                "'Run pycro-manager server', or give its port with --mm-port"
            ) from error

    def send_and_receive(
        self, message: dict[str, Any], timeout: Any = None, give_up_condition: Any = None
    ) -> Any:
        if message["command"] == "destructor":  # the garbage collector may send one in the middle of a call
            self._released.append(message)
            return None
        self._release()
        return self._exchange(message, REPLY_S)

    def close(self) -> None:
        if self._closed:
            return
        try:
            for shadow in list(self._java_objects):
                shadow._close()
            self._release()
        except UserError:
            pass  # nobody is left to tell
        finally:
            self._closed = self._silent = True
            self._context.destroy()
            Bridge._cached_bridges_by_port.pop(self.port, None)

    def java_object_removed(self, obj: Any) -> None:
        """Stay open when the last object goes."""

    def _run_socket_thread(self) -> None:
        """Calls are made by the caller's thread."""

    def _release(self) -> None:
        while self._released:
            self._exchange(self._released.pop(), REPLY_S)

    def _exchange(self, message: dict[str, Any], timeout_s: float) -> Any:
        if not self._silent:
            self._link.send(message)
            self._link._socket.rcvtimeo = round(1000 * timeout_s)
            try:
                return self._link.receive()
            except zmq.Again:
                self._silent = True
        raise UserError(
            "the Micro-Manager window stopped answering. Check that the light is off, and restart it"
        )
