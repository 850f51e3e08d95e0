"""The `explore` command."""

from contextlib import suppress
from typing import Annotated

from typer import Option

from groundscore.cli import console, flags


def explore(
    config: flags.Config = flags.PROJECT,
    port: Annotated[
        int | None, Option(metavar="N", min=0, max=65535, help="Default: 8750, or any free one if that is taken.")
    ] = None,
) -> None:
    """Browse every sample and its predictions in a local web app."""
    from groundscore.explorer.serving import serve
    from groundscore.project.project import Project

    def announce(address: str) -> None:
        print(address, flush=True)
        console.say("Open this address in a browser. Press Ctrl+C to stop.")

    with suppress(KeyboardInterrupt):
        serve(Project(config), port, announce)
