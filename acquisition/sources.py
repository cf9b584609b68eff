"""From a source's name, as the user types it, to an open source."""

from pathlib import Path

from acquisition.settings import Rig
from acquisition.source import Source


def open_source(spec: str, rig: Rig) -> Source:
    """Open `sim:SCENE`, `mm`, `mm-gui` or a movie's path, with the rig's crop, binning and corrections."""
    if spec.startswith("sim:"):
        from acquisition.simulated import SimulatedSource

        return SimulatedSource(
            spec.removeprefix("sim:"), size=rig.size or (960, 540), fps=rig.fps or 100.0, seed=rig.seed
        )
    from acquisition.files import open_movie

    return open_movie(
        Path(spec), fps=rig.fps, loop=rig.loop, channel=rig.channel, position=rig.position, z=rig.z
    )
