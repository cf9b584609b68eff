"""A thread that does the disk's work, so that the loop which drains the camera never waits for it."""

import threading
from collections import deque
from collections.abc import Callable


class Worker:
    """Runs jobs in order. After a failure it runs no more, and `check` raises that failure."""

    def __init__(self, name: str, *, backlog: int) -> None:
        self._jobs: deque[tuple[Callable[[], None], bool]] = deque()
        self._backlog, self._closing = backlog, False
        self._changed = threading.Condition()
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def submit(self, job: Callable[[], None], *, until_next: bool = False) -> None:
        """Queue a job, waiting while the backlog is full. With `until_next`, any later job cancels it."""
        with self._changed:
            if self._jobs and self._jobs[-1][1]:
                self._jobs.pop()
            self._changed.wait_for(lambda: len(self._jobs) < self._backlog or self._error)
            self._jobs.append((job, until_next))
            self._changed.notify_all()

    def check(self) -> None:
        if self._error:
            raise self._error

    def close(self) -> None:
        """Wait for the jobs that are queued."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._jobs or self._closing)
                if not self._jobs:
                    return
                job, _ = self._jobs.popleft()
                self._changed.notify_all()
            try:
                job()
            except BaseException as error:
                with self._changed:
                    self._error = error
                    self._changed.notify_all()
                return
