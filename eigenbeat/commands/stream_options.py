"""The options that say where the consumer is."""

from pathlib import Path
from typing import Annotated

import typer

Address = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Where the consumer listens. Default: 127.0.0.1:5575."),
]
Key = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="From `eigenbeat key`. Needed for any address beyond this computer."),
]
