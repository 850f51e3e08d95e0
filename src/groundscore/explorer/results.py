"""The results that the explorer shows: one version of `results.duckdb`, and the commit that it was built from."""

import gc
import threading
from functools import lru_cache
from typing import Any

import duckdb

from groundscore.core.errors import InputError, unknown
from groundscore.core.hashing import digest
from groundscore.files import paths
from groundscore.files.inputs import Files, stamp
from groundscore.files.media import Media
from groundscore.project import notes
from groundscore.project.project import Project
from groundscore.reports.headlines import headline_boards
from groundscore.store.sample_rows import Row, SampleRows
from groundscore.store.sql import database
from groundscore.store.sql.sql_schema import INTERNAL, added_columns, derived_names, version_of
from groundscore.store.store import Store

LONGEST_QUERY_S = 30
# Conditions come from the address, so they can reach nothing but the database. The limit on memory also bounds what
# DuckDB keeps of the file.
_SANDBOX = """SET memory_limit = '1GB'; SET temp_directory = ''; SET enable_progress_bar = false;
    SET python_enable_replacements = false; SET autoload_known_extensions = false; SET enable_external_access = false;
    SET disabled_filesystems = 'LocalFileSystem'; SET lock_configuration = true"""
_MOST_REMEMBERED = 64


class OpenResults:
    """Any number of threads may read through it. A run does not disturb it, since runs replace the database's file."""

    def __init__(self, project: Project) -> None:
        self.project, self.store = project, Store(project.store_url)
        self._connection = database.open_read_only(self.store)
        self._connection.execute(_SANDBOX)
        self.remembered = lru_cache(_MOST_REMEMBERED)(self.query)  # For small answers that are asked for again.
        if "sample_score" not in self.columns("scores"):
            raise InputError(
                f"an earlier release built {database.FILE}. Bring it up to date, which calls no model again: "
                "groundscore run"
            )
        (state,) = self.query(f"SELECT commit_number FROM {INTERNAL}._state")
        self.head = self.store.head()
        if self.head.number > state["commit_number"]:  # A run is under way, and the masks must match the scores.
            earlier = self.store.log.at(state["commit_number"])
            if earlier.manifest.benchmarks and not earlier.missing:
                self.head = earlier.manifest
            elif database.published_version(self.store) != version_of(self.head):
                raise InputError(f"{database.FILE} is behind the stored results. Bring it up to date: groundscore run")
        derived = derived_names(added_columns(self.head))
        self.score_column, self.kind_column = derived["sample_score"], derived["error_kind"]
        self.rows = SampleRows(self.store, self.head)
        self.media = Media(Files(project.root), self.store)
        self.boards = {board.benchmark: board for board in headline_boards(project, self.store)}

    def query(self, sql: str) -> list[Row]:
        with self._connection.cursor() as cursor:
            timer = threading.Timer(LONGEST_QUERY_S, cursor.interrupt)
            timer.start()
            try:
                rows = cursor.execute("USE results").execute(sql).fetchall()
            except duckdb.InterruptException as error:
                raise InputError(f"the search took over {LONGEST_QUERY_S} s. Simplify the condition.") from error
            except duckdb.Error as error:
                # The rest quotes the whole query, of which the user wrote only the condition.
                raise InputError(str(error).partition("\n\nLINE")[0]) from error
            finally:
                timer.cancel()
            names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def columns(self, table: str) -> dict[str, str]:
        """The type of each column. `table` is SQL."""
        return {row["column_name"]: row["column_type"] for row in self.remembered(f"DESCRIBE {table}")}

    def benchmarks(self) -> list[str]:
        """In the project's order."""
        published = {row["benchmark"] for row in self.remembered(f"SELECT benchmark FROM {INTERNAL}._published")}
        names = dict.fromkeys([*self.project.benchmarks, *self.head.benchmarks])
        return [name for name in names if name in published and name in self.head.benchmarks]

    def models(self, benchmark: str) -> list[str]:
        """Those that have samples, in the project's order."""
        if benchmark not in self.benchmarks():
            raise unknown("benchmark", benchmark, self.benchmarks())
        units = self.head.units.get(benchmark, {})
        return self.project.in_order(model for model, record in units.items() if not record.is_published)

    def check_models(self, benchmark: str, models: list[str]) -> None:
        known = self.models(benchmark)
        for model in models or [""]:
            if model not in known:
                raise unknown("model", model, known, where=benchmark)


class Watcher:
    """Opens the results again whenever a run has replaced them, or the project file has changed."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._lock = threading.Lock()
        self._opened: tuple[str, OpenResults] | None = None

    def version(self) -> str:
        """It also changes with the files of notes, which another tab or an editor may write."""
        project = self._project
        files = {file for name in project.benchmarks for file in notes.files_of(project, name)}
        return digest(self._results_version(), [stamp(file) for file in sorted(files) if not paths.is_url(file)])[:16]

    def _results_version(self) -> str:
        stamps: list[Any] = [stamp(self._project.file), stamp(f"{self._project.store_url}/{database.FILE}")]
        return digest(stamps)[:16]

    def current(self) -> OpenResults:
        with self._lock:
            version = self._results_version()
            if self._opened is None or self._opened[0] != version:
                self._opened = None
                gc.collect()  # The old results' caches refer to their owner, and hold much memory.
                self._project = Project(self._project.file)
                self._opened = version, OpenResults(self._project)
            return self._opened[1]
