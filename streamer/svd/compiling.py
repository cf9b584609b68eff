"""Compile the kernels, once for each installation, on two cores."""

import logging
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from streamer.svd.closing import close_segment
from streamer.svd.factorise import Treatment
from streamer.svd.grid import COARSE, cut
from streamer.svd.kernels.packing import pack
from streamer.svd.kernels.tile import absorb_blank, new_tiles

_OTHER_HALF = "from streamer.svd.engine import warm_up; warm_up(closing=False)"
_IS_OTHER_HALF = "EIGENBEAT_COMPILING"


@cache
def compile_kernels() -> None:
    """Return at once if Numba's cache has them."""
    if _IS_OTHER_HALF in os.environ or any(Path(pack.stats.cache_path).glob("packing.pack-*.nbi")):  # type: ignore[attr-defined]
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
        tiles = new_tiles(side.windows, side.edges, side.windows, side.edges, 1)
        absorb_blank(tiles)
        how = Treatment(fps=1, thorough=True, automatic=True)
        close_segment(tiles, (side, side), lambda function, items: list(map(function, items)), 0, 1, how)
