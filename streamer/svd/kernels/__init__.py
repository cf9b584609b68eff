"""The engine's compiled code. Every kernel releases the GIL, so that tiles can run on threads."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])
_SETTINGS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}


def entry(function: Function) -> Function:
    """Compile a function that Python calls, once for each installation."""
    return cast(Function, numba.njit(cache=True, **_SETTINGS)(function))


def kernel(function: Function) -> Function:
    """Compile a function that only other compiled code calls."""
    return cast(Function, numba.extending.register_jitable(**_SETTINGS)(function))


def leaf(function: Function) -> Function:
    """Compile a kernel that makes no array. Counting references to its arguments would outweigh its work."""
    register = numba.extending.register_jitable(_nrt=False, forceinline=True, **_SETTINGS)
    return cast(Function, register(function))


def _drop_stale_code() -> None:
    """Numba notices a change in an entry's own file, but not in the kernels that it calls."""
    folder = Path(__file__).parent
    changed = max(source.stat().st_mtime for source in folder.glob("*.py"))
    for index in folder.glob("__pycache__/*.nbi"):
        with suppress(OSError):
            if index.stat().st_mtime < changed:
                index.unlink()


_drop_stale_code()
