"""NumPy's indexing, for an array that is computed on demand."""

from typing import Any

import numpy as np


def split_key(key: Any, shape: tuple[int, ...]) -> tuple[list[np.ndarray], tuple[Any, ...]]:
    """Return the positions that `key` needs on each axis, and the key to apply to just that grid."""
    np.broadcast_to(np.empty((), "V0"), shape)[key]  # NumPy's own errors, with nothing allocated
    parts: list[Any] = []
    for part in key if isinstance(key, tuple) else (key,):
        is_mask = isinstance(part, list | np.ndarray) and np.asarray(part).dtype == bool
        parts.extend(np.nonzero(part) if is_mask else [part])
    if not any(part is Ellipsis for part in parts):
        parts.append(Ellipsis)
    spanned = len(shape) - sum(part is not None and part is not Ellipsis for part in parts)

    needed: list[np.ndarray] = []
    rest: list[Any] = []
    for part in parts:
        if part is None:
            rest.append(None)
        elif part is Ellipsis:
            needed.extend(np.arange(length) for length in shape[len(needed) :][:spanned])
            rest.append(Ellipsis)
        elif isinstance(part, slice):
            positions = np.arange(*part.indices(shape[len(needed)]))
            needed.append(np.sort(positions))
            rest.append(slice(None, None, -1 if (part.step or 1) < 0 else 1))
        else:
            positions, where = np.unique(np.asarray(part, np.intp) % shape[len(needed)], return_inverse=True)
            needed.append(positions)
            rest.append(where.reshape(np.shape(part)) if np.ndim(part) else 0)
    alone = isinstance(rest[0], np.ndarray) and all(isinstance(p, slice) or p is Ellipsis for p in rest[1:])
    if alone and np.array_equal(rest[0], np.arange(len(needed[0]))):
        rest[0] = slice(None)  # they are in order already, and picking would copy them all
    return needed, tuple(rest[:-1] if rest[-1] is Ellipsis else rest)
