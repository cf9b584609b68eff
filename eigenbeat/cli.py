"""The command line: gathers the commands and turns bad input into a plain message."""

import atexit
import gc
import io
import sys

import typer

from acquisition.errors import UserError
from eigenbeat.commands import analysis, compress, doctor, live, recordings, report, view

app = typer.Typer(
    help="Watch, denoise and record cardiac optical mapping, live.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (live, view, compress, recordings, report, analysis, doctor):
    app.add_typer(group.app)


@app.callback(invoke_without_command=True)
def start(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        view.start()


def main() -> None:
    """Run the command in `sys.argv`."""
    # Collecting Numba's many objects, while it loads and at exit, would cost half a second.
    gc.set_threshold(50_000, 20, 100)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe cannot encode every name
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="eigenbeat")
    except (UserError, OSError) as error:
        print(f"eigenbeat: {error}", file=sys.stderr)
        sys.exit(1)
