"""Compile the kernels, once for each installation, on two cores."""

import logging
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from streamer.svd.closing import close_segment, treatment
from streamer.svd.grid import COARSE, cut
from streamer.svd.kernels.packing import round_factors
from streamer.svd.kernels.tile import absorb_blank, empty_tiles

_OTHER_HALF = "from streamer.svd.engine import warm_up; warm_up(closing=False)"
_IS_OTHER_HALF = "EIGENBEAT_COMPILING"


@cache
def compile_kernels() -> None:
    """Return at once if Numba's cache has them."""
    cached = Path(round_factors.stats.cache_path).glob("packing.round_factors-*.nbi")  # type: ignore[attr-defined]
    if _IS_OTHER_HALF in os.environ or any(cached):
        return
    logging.getLogger("eigenbeat").warning(
        "Compiling the engine. This happens once, and takes about a minute."
    )
    environment = os.environ | {_IS_OTHER_HALF: "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    quiet = subprocess.DEVNULL  # whatever fails there is compiled here later, and fails in view
    with subprocess.Popen(
        [sys.executable, "-c", _OTHER_HALF], env=environment, stdin=quiet, stdout=quiet, stderr=quiet
    ):
        side = cut(COARSE, COARSE, 0, COARSE)
        tiles = empty_tiles(side, side, 1)
        absorb_blank(tiles)
        how = treatment(1, thorough=True, automatic=True)
        close_segment(tiles, (side, side), lambda function, items: list(map(function, items)), 0, 1, how)
