"""Starts producer, consumer and viewer as processes, and ends them all, with the recording finished."""

import json
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

import zmq

from acquisition.errors import UserError
from acquisition.source import Source
from acquisition.stream.limit import Limit
from acquisition.stream.link import Endpoint, Listener
from eigenbeat.lifetime import awake, deaf_to_ctrl_c, stopped_by_signals
from streamer.live.client import Client
from streamer.live.plan import Plan, Summary
from streamer.live.state import State

if TYPE_CHECKING:
    from acquisition.settings import Rig

PATIENCE_S = {"viewer": 3.0, "producer": 15.0}  # to end when asked; the consumer is never hurried
SourceOpener = Callable[[], Source]


class _Parent:
    """A child's line to the supervisor. The supervisor's end closing, even by its death, means stop."""

    def __init__(self, pipe: Connection, stop: threading.Event) -> None:
        self.stop, self._pipe = stop, pipe
        self._url, self._told = "", threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while url := self._pipe.recv_bytes():
                self._url = url.decode()
                self._told.set()
        self.stop.set()
        self._told.set()

    def consumer(self, endpoint: Endpoint) -> Endpoint:
        """Wait to be told where the consumer has come to listen."""
        self._told.wait()
        if not self._url:
            raise SystemExit
        return replace(endpoint, url=self._url)

    def report(self, **facts: Any) -> None:
        with suppress(OSError):
            self._pipe.send_bytes(json.dumps(facts).encode())


def _child_main(pipe: Connection, job: Callable[[_Parent], None]) -> None:
    with suppress(OSError):
        os.dup2(2, 1)  # drivers print, and stdout is kept for --json
    with stopped_by_signals() as stop:
        parent = _Parent(pipe, stop)
        try:
            job(parent)
        except (UserError, OSError) as error:
            parent.report(failure=str(error))
            sys.exit(1)
    os._exit(0)  # all is closed; a driver's or a compiler's thread must not keep the process alive


def _produce(opener: SourceOpener, endpoint: Endpoint, limit: Limit, parent: _Parent) -> None:
    from acquisition.stream.producer import produce
    from acquisition.stream.sender import Sender

    endpoint, source = parent.consumer(endpoint), opener()
    produce(source, Sender(source.info, endpoint), limit=limit, stop=parent.stop)


def _consume(endpoint: Endpoint, plan: Plan, parent: _Parent) -> None:
    with Listener(endpoint) as listener:
        parent.report(url=listener.nearby.url)
        from streamer.live.consumer import consume

        parent.report(summary=asdict(consume(listener, plan, parent.stop)))


def _view(endpoint: Endpoint, parent: _Parent) -> None:
    from viewer.app import run_live

    with Client(parent.consumer(endpoint)) as client:
        parent.report(painted=asdict(run_live(client, done=parent.stop.is_set)))


class _Child:
    def __init__(self, name: str, job: Callable[[_Parent], None]) -> None:
        context = multiprocessing.get_context("spawn")
        self.name = name
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_child_main, args=(theirs, job), name=name)
        with deaf_to_ctrl_c():  # the child inherits that, until it is ready to end in good order
            self._process.start()
        theirs.close()
        self._facts: dict[str, Any] = {}

    @property
    def facts(self) -> dict[str, Any]:
        """All that it has reported."""
        with suppress(EOFError, OSError):
            while self._pipe.poll():
                self._facts |= json.loads(self._pipe.recv_bytes())
        return self._facts

    @property
    def ended(self) -> bool:
        return self._process.exitcode is not None

    @property
    def failure(self) -> str | None:
        if not (code := self._process.exitcode):
            return None
        return self.facts.get("failure") or f"the {self.name} ended unexpectedly (exit code {code})"

    def tell(self, url: str) -> None:
        """Say where the consumer is; nowhere means stop."""
        with suppress(OSError):
            self._pipe.send_bytes(url.encode())

    def join(self) -> None:
        self._process.join(PATIENCE_S.get(self.name))
        if not self.ended:
            self._facts["failure"] = f"the {self.name} hung and was killed"
            self._process.kill()
            self._process.join()


class Chain:
    """The processes of one run. With no `endpoint` they meet at an address that no other run can have."""

    def __init__(
        self,
        stack: ExitStack,
        opener: SourceOpener,
        plan: Plan,
        *,
        window: bool,
        limit: Limit,
        endpoint: Endpoint | None = None,
    ) -> None:
        endpoint = endpoint or _private_endpoint(stack)
        self._children: list[_Child] = []
        stack.callback(self._end)
        self.consumer = self._start("consumer", partial(_consume, endpoint, plan))
        self.viewer = self._start("viewer", partial(_view, endpoint)) if window else None
        self.producer = self._start("producer", partial(_produce, opener, endpoint, limit))
        stack.enter_context(awake())
        while not (url := self.consumer.facts.get("url")):
            if self.consumer.ended:
                raise UserError(self.consumer.failure or "the consumer was stopped")
            time.sleep(0.01)
        self.endpoint = replace(endpoint, url=url)
        for child in self._children[1:]:
            child.tell(url)

    def _start(self, name: str, job: Callable[[_Parent], None]) -> _Child:
        self._children.append(child := _Child(name, job))
        return child

    @property
    def failure(self) -> str | None:
        """Why the run cannot go on. The viewer's failure is no reason."""
        return self.consumer.failure or self.producer.failure

    def finish(self) -> None:
        """Stop the source, wait for the consumer to finish the file, and only then close the window."""
        for child in self._children:
            if child.name != "viewer":
                child.tell("")
        for child in self._children:
            child.tell("")
            if child.name == "consumer":
                child.join()

    def _end(self) -> None:
        self.finish()
        for child in self._children:
            child.join()

    def summary(self) -> Summary:
        """Return the account, once all has ended."""
        summary = Summary(**self.consumer.facts.get("summary", {"complete": False}))
        summary.failure = self.failure or summary.failure
        if "summary" not in self.consumer.facts:
            summary.failure = (
                f"{summary.failure}; a recording that was under way opens up to its last checkpoint"
            )
        summary.complete &= summary.failure is None
        if self.viewer and (painted := self.viewer.facts.get("painted")) and painted["frames"]:
            summary.viewer_fps = painted["fps"] and round(painted["fps"], 1)
            summary.latency_ms_p95 = painted["latency_ms_p95"]
            summary.trace_latency_ms_p95 = painted["trace_latency_ms_p95"]
        return summary


def _private_endpoint(stack: ExitStack) -> Endpoint:
    if zmq.has("ipc") and sys.platform != "win32":
        path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="eigenbeat-"))) / "stream"
        if len(bytes(path)) < 100:  # the longest name that a socket can have
            return Endpoint(f"ipc://{path}")
    return Endpoint.parse("127.0.0.1:0")


def run(
    opener: SourceOpener,
    plan: Plan,
    *,
    window: bool,
    limit: Limit | None = None,
    endpoint: Endpoint | None = None,
    say: Sequence[str] = (),
) -> Summary:
    """Run the chain until the plan is done, the source ends, the window is closed or Ctrl-C is pressed.

    `opener` is called in the producer's process. A preview's window stays open when the source ends.
    """
    plan = replace(plan, once=plan.records or not window)
    with stopped_by_signals() as stop, ExitStack() as stack:
        chain = Chain(stack, opener, plan, window=window, limit=limit or plan.limit, endpoint=endpoint)
        from eigenbeat.terminal import watching

        unseen = threading.Event()  # there is no window, or no longer
        lines = [*say, f"To watch from another window: eigenbeat view --address {chain.endpoint}"]
        with watching(chain.endpoint, say=lines, figures=unseen):
            try:
                while not (stop.wait(0.05) or chain.consumer.ended or chain.failure):
                    if unseen.is_set():
                        if chain.producer.ended:
                            break
                    elif chain.viewer is None:
                        unseen.set()
                    elif chain.viewer.ended:
                        if not chain.viewer.failure:  # she closed the window
                            break
                        lines.append(f"No window: {chain.viewer.failure}. The run goes on; Ctrl-C ends it.")
                        unseen.set()
            finally:
                chain.finish()
    return chain.summary()


class _SupervisedClient(Client):
    def __init__(self, chain: Chain) -> None:
        super().__init__(chain.endpoint)
        self._chain = chain

    def poll(self, timeout_s: float = 0.0) -> State | None:
        if failure := self._chain.failure:
            raise UserError(failure)
        return super().poll(timeout_s)


def source_opener(spec: str, rig: "Rig") -> SourceOpener:
    from acquisition.sources import open_source

    return partial(open_source, spec, rig)


@contextmanager
def running(spec: str, rig: "Rig", *, folder: Path, keep_raw: bool = False) -> Iterator[Client]:
    """Preview a source for a window in this process. The client's `poll` raises UserError on a failure."""
    with ExitStack() as stack:
        plan = Plan(folder=folder, keep_raw=keep_raw)
        chain = Chain(stack, source_opener(spec, rig), plan, window=False, limit=Limit())
        yield stack.enter_context(_SupervisedClient(chain))
