"""Opening the project that an API function was given by position or as `config`."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from groundscore.api.common import Location, Names, as_globs, warn
from groundscore.core.errors import InputError

if TYPE_CHECKING:
    from groundscore.project.stored_results import StoredResults


def open_results(
    names: Sequence[Location], config: Location | None, benchmark: Names
) -> tuple["StoredResults", list[str]]:
    """The project's results and the benchmarks' globs. `names` may hold the project, and then a benchmark."""
    from groundscore.project.project import FILE_NAME, Project
    from groundscore.project.stored_results import StoredResults

    if names and config is None:
        # A benchmark's data may well be in a folder of its name, but not a project file.
        is_a_path = isinstance(names[0], os.PathLike) or str(names[0]).endswith(".toml")
        if is_a_path or len(names) > 1 or benchmark or os.path.isfile(os.path.join(names[0], FILE_NAME)):
            config, *names = names
    if len(names) > 1:
        raise InputError(f"by position, give the project and one benchmark. {names[1]} is one argument too many.")
    return StoredResults(Project(config or FILE_NAME)), [*map(str, names), *as_globs(benchmark)]


def open_one(
    names: Sequence[Location], config: Location | None, benchmark: Names, *, prefer: str = ""
) -> tuple["StoredResults", str]:
    stored, globs = open_results(names, config, benchmark)
    name = stored.one_benchmark(globs, prefer)
    warn(stored.staleness_warnings([name], []), stacklevel=4)
    return stored, name
