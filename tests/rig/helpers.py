import time
from pathlib import Path

import mm_test_adapters

from acquisition.source import Frame, Gap

ADAPTERS = Path(mm_test_adapters.device_adapter_path())


class Tap:
    """A real core whose methods a test can replace, by setting them here."""

    def attach(self, core):
        self.core = core
        return self

    def __getattr__(self, name):
        return getattr(self.__dict__["core"], name)

    def edit_images(self, edit):
        """Pass each popped image through `edit`, as a camera's adapter would."""

        def pop():
            image = self.core.pop_next_tagged_image()
            edit(image)
            return image

        self.pop_next_tagged_image = pop


def take(items, count):
    """Return what `items` yields up to the `count`th frame, less the idle ticks."""
    taken = []
    for item in items:
        taken += [item] if item else []
        count -= isinstance(item, Frame)
        if count == 0:
            return taken
    raise AssertionError("the source ended")


def gaps_in(items):
    """Check that frames and gaps use every number once and that time moves on, and return the gaps."""
    numbers = []
    for item in items:
        numbers += range(item.first, item.first + item.count) if isinstance(item, Gap) else [item.number]
    assert numbers == list(range(len(numbers)))
    times = [item.time_s for item in items if isinstance(item, Frame)]
    assert times[0] == 0
    assert times == sorted(set(times))
    return [item for item in items if isinstance(item, Gap)]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
