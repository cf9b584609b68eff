"""Slow work on other threads, asked for again and again until it is there."""

from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


class Jobs:
    """Holds one job under each title. A new key supersedes the title's old job."""

    def __init__(self) -> None:
        self.failures: dict[str, str] = {}  # a failed job spoils one view, and the others stay of use
        self._pool = ThreadPoolExecutor(3, "review")
        self._jobs: dict[str, tuple[Hashable, Future[Any]]] = {}
        self._unreported: dict[Future[Any], str] = {}

    def get(self, title: str, key: Hashable, work: Callable[[], Result]) -> Result | None:
        """Return what `work` gave for `key`, or None until then."""
        old = self._jobs.get(title)
        if old is None or old[0] != key:
            if old:
                old[1].cancel()
            self.failures.pop(title, None)
            self._jobs[title] = key, self._pool.submit(work)
            self._unreported[self._jobs[title][1]] = title
        future = self._jobs[title][1]
        if future in self._unreported:
            return None
        if error := future.exception():
            self.failures[title] = f"{title} failed: {error}"
        return None if error else future.result()

    def collect(self) -> bool:
        """Let `get` see the jobs that have ended, and return whether there are any."""
        ended = [future for future in self._unreported if future.done()]
        for future in ended:
            del self._unreported[future]
        return bool(ended)

    @property
    def running(self) -> list[str]:
        return list(self._unreported.values())

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
