"""Options that several commands share."""

from typing import Annotated

import typer

from acquisition.errors import UserError
from streamer.svd.options import Options

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
Tile = Annotated[str, typer.Option(help="Side of a tile in pixels, or 'whole' for one SVD of the frame.")]
Rank = Annotated[
    int | None,
    typer.Option(help="A plain SVD of each tile with this many components, up to 200, and no filters."),
]


def engine_options(tile: str, rank: int | None, threads: int | None = None) -> Options:
    """Return the engine's settings from the options as typed."""
    if tile != "whole" and not tile.isdecimal():
        raise UserError(f"--tile is {tile!r}; give a side in pixels, such as 64, or 'whole'")
    try:
        return Options(tile="whole" if tile == "whole" else int(tile), rank=rank, threads=threads)
    except ValueError as error:
        raise UserError(f"--{error}") from error
