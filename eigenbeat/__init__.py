"""A real-time companion for cardiac optical mapping."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that the command line starts without NumPy or Numba.
_HOMES = {
    "IncrementalSVD": "streamer.svd.incremental",
    "Recording": "streamer.recording.reader",
    "cumulative_periodogram": "streamer.svd.diagnostics",
    "epochs": "streamer.analysis.epochs",
    "find_cells": "streamer.analysis.cells",
    "fit_noise": "streamer.svd.random_matrix",
    "frame_periodogram": "streamer.svd.diagnostics",
    "ica": "streamer.analysis.independent",
    "image_structure": "streamer.svd.diagnostics",
    "open": "streamer.recording.reader",
    "publish": "acquisition.stream.producer",
    "shared_basis": "streamer.analysis.completion",
    "synchronise": "streamer.analysis.synchronise",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eigenbeat' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
