"""Starting the explorer's server."""

from collections.abc import Callable

from groundscore.project.project import Project


def serve(project: Project, port: int | None, announce: Callable[[str], None]) -> None:
    raise NotImplementedError
