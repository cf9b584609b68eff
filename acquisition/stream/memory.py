"""Memory for the frames that are on their way."""

import ctypes
import platform

import psutil


def default_buffer_bytes() -> int:
    """Return how much may wait to be caught up: a quarter of this computer's memory."""
    return int(psutil.virtual_memory().total) // 4


def reuse_freed_memory() -> None:
    """Have glibc keep freed frames for the next ones, for the rest of this process.

    ZeroMQ allocates each message afresh. By default a large one comes from the kernel and goes back
    to it, and faulting its pages in costs more than receiving it.
    """
    if platform.system() == "Linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        libc.mallopt(mmap_threshold, 2**25)  # the most that it takes
        libc.mallopt(top_pad, 2**27)  # above the size of a thread's heap, so that an empty one is kept
        libc.mallopt(trim_threshold, 2**30)
