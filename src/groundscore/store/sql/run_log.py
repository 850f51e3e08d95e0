"""The tables `runs` and `metric_history`, which only ever grow."""

from functools import partial

import pyarrow as pa

from groundscore.store.manifest import DataFile, Manifest
from groundscore.store.small_files import merged_log
from groundscore.store.sql import database
from groundscore.store.sql.sql_schema import INTERNAL
from groundscore.store.store import Store


def add_logs(store: Store, draft: database.Draft, head: Manifest) -> None:
    """Add the rows of those files that the database does not have yet."""
    logged = {path for (path,) in draft.sql(f"FROM {INTERNAL}._logged").fetchall()}
    if logged - {file.path for file in (*head.runs, *head.history)}:  # They were merged into fewer files.
        draft.sql(f"DELETE FROM runs; DELETE FROM metric_history; DELETE FROM {INTERNAL}._logged")
        logged = set()
    for table, files in (("runs", head.runs), ("metric_history", head.history)):
        for file in files:
            if file.path not in logged:
                draft.insert(table, store.read_table(file))
                draft.sql(f"INSERT INTO {INTERNAL}._logged VALUES (?)", file.path)


def record_run(store: Store, draft: database.Draft, run: pa.Table) -> Manifest:
    """Commit the run's row, and the figures that differ from their last recorded values."""
    moved = draft.connection.sql(
        """WITH latest AS (
            FROM metric_history
            QUALIFY row_number() OVER (PARTITION BY benchmark, model, subgroup, metric ORDER BY rowid DESC) = 1)
        SELECT ? AS run_id, ? AS recorded_at, m.*, l.value AS previous_value
        FROM metrics m LEFT JOIN latest l USING (benchmark, model, subgroup, metric)
        WHERE l.run_id IS NULL OR (m.value IS NULL) != (l.value IS NULL) OR abs(m.value - l.value) > 1e-12
            OR (m.n, m.n_ok, m.complete, m.signature) IS DISTINCT FROM (l.n, l.n_ok, l.complete, l.signature)""",
        params=[run["run_id"][0].as_py(), run["finished_at"][0].as_py()],
    ).to_arrow_table()
    _merge_logs(store, draft)
    return commit_run(store, run, moved)


def _merge_logs(store: Store, draft: database.Draft) -> None:
    """Merge the newest files of each log, if that is due. The database keeps their rows, under the new file's name."""
    head = store.head()
    logged = {path for (path,) in draft.sql(f"FROM {INTERNAL}._logged").fetchall()}
    for log in ("runs", "history"):
        files = getattr(head, log)
        if all(file.path in logged for file in files) and (merged := merged_log(store, log, files)):
            old, new = merged
            after = [*files[: -len(old)], new]
            if new in getattr(store.commit(partial(swap_log, log, files, after)), log):
                draft.sql(f"DELETE FROM {INTERNAL}._logged WHERE list_contains(?, path)", [file.path for file in old])
                draft.sql(f"INSERT INTO {INTERNAL}._logged VALUES (?)", new.path)


def swap_log(log: str, before: list[DataFile], after: list[DataFile], manifest: Manifest) -> None:
    """Files that were added meanwhile stay. If someone else has merged these, nothing changes."""
    if getattr(manifest, log)[: len(before)] == before:
        setattr(manifest, log, [*after, *getattr(manifest, log)[len(before) :]])


def commit_run(store: Store, run: pa.Table, moved: pa.Table | None = None) -> Manifest:
    """Commit rows of `runs` and `metric_history`. The database gets them when it is next published."""
    runs = [store.write_table("runs", run)]
    history = [store.write_table("history", moved)] if moved else []

    def append(manifest: Manifest) -> None:
        manifest.runs += [file for file in runs if file not in manifest.runs]
        manifest.history += [file for file in history if file not in manifest.history]

    return store.commit(append)
