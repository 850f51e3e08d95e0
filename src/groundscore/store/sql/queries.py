"""SQL over a store."""

import re
from typing import TYPE_CHECKING, Any

from groundscore.core.errors import InputError
from groundscore.files import paths
from groundscore.scoring.task_kinds import TASKS
from groundscore.store.manifest import BenchmarkRecord, DataFile, Manifest
from groundscore.store.sql import database, sql_schema
from groundscore.store.sql.database import literal
from groundscore.store.store import Store

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def connect(store: Store, *, masks: bool = True) -> "DuckDBPyConnection":
    connection = database.open_read_only(store)
    if masks:
        head = store.head()
        _add_mask_views(connection, store, head)
        _add_track_views(connection, store, head)
    return connection


def _scan(store: Store, files: list[DataFile]) -> str:
    # DuckDB reads a path as a glob.
    names = ", ".join(literal(re.sub(r"([\[*?])", r"[\1]", f"{store.url}/{file.path}")) for file in files)
    return f"read_parquet([{names}], hive_partitioning = false, union_by_name = true)"


def _add_mask_views(connection: "DuckDBPyConnection", store: Store, head: Manifest) -> None:
    """The masks stay in Parquet, so these views exist only in connections that we open."""
    if paths.is_url(store.url):
        connection.register_filesystem(paths.filesystem(store.url)[0])
    nothing = "SELECT '' AS benchmark, {} '' AS sample_id, 0 AS height, 0 AS width, {} WHERE false"
    truths = [nothing.format("", "'' AS counts")] + [
        f"SELECT {literal(name)}, sample_id, height, width, decode(mask) "
        f"FROM {_scan(store, record.samples)} WHERE mask IS NOT NULL"
        for name, record in head.benchmarks.items()
    ]
    predictions = [nothing.format("'' AS model,", "[''] AS counts")] + [
        f"""SELECT {literal(name)}, {literal(model)}, sample_id, height, width, [decode(mask) FOR mask IN masks]
        FROM {_scan(store, [part.masks for part in record.predictions])}
        QUALIFY row_number() OVER (PARTITION BY sample_id ORDER BY file_index DESC) = 1 AND masks IS NOT NULL"""
        for name, model, record in head.all_units()
        if record.predictions
    ]
    connection.execute(f"CREATE TEMP VIEW truth_masks AS {' UNION ALL '.join(truths)}")
    connection.execute(
        f"""CREATE TEMP VIEW predicted_masks AS FROM ({" UNION ALL ".join(predictions)})
        SEMI JOIN (FROM results.predictions WHERE status = 'ok') USING (benchmark, model, sample_id)"""
    )


def _add_track_views(connection: "DuckDBPyConnection", store: Store, head: Manifest) -> None:
    """A row for each track. Older files have no such column, so only the benchmarks with videos are read."""
    videos = {name: record for name, record in head.benchmarks.items() if _has_videos(record)}
    nothing = """SELECT '' AS benchmark, {} '' AS sample_id, 0 AS height, 0 AS width,
        [{{'label': '', 'masks': [''::BLOB]}}] AS tracks WHERE false"""
    truths = [nothing.format("")] + [
        f"SELECT {literal(name)}, sample_id, height, width, tracks FROM {_scan(store, record.samples)}"
        for name, record in videos.items()
    ]
    predictions = [nothing.format("'' AS model,")] + [
        f"""SELECT {literal(name)}, {literal(model)}, sample_id, height, width, tracks
        FROM {_scan(store, [part.masks for part in record.predictions])}
        QUALIFY row_number() OVER (PARTITION BY sample_id ORDER BY file_index DESC) = 1"""
        for name, model, record in head.all_units()
        if record.predictions and name in videos
    ]
    each_track = """SELECT * EXCLUDE (one), one.label AS label, [decode(mask) FOR mask IN one.masks] AS counts FROM (
        SELECT * EXCLUDE (tracks), generate_subscripts(tracks, 1) AS track, unnest(tracks) AS one FROM ({}))"""
    connection.execute(f"CREATE TEMP VIEW truth_tracks AS {each_track.format(' UNION ALL '.join(truths))}")
    connection.execute(
        f"""CREATE TEMP VIEW predicted_tracks AS FROM ({each_track.format(" UNION ALL ".join(predictions))})
        SEMI JOIN (FROM results.predictions WHERE status = 'ok') USING (benchmark, model, sample_id)"""
    )


def _has_videos(record: BenchmarkRecord) -> bool:
    tasks = (name.removeprefix("task:") for name in record.components if name.startswith("task:"))
    return any(task in TASKS and TASKS.get(task).answer == "tracks" for task in tasks)


def select(store: Store, query: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The columns and rows of one query that only reads."""
    import duckdb

    with connect(store, masks=bool(re.search("_masks|_tracks", query.lower()))) as connection:
        try:
            statements = connection.extract_statements(query)
            # A read-only database still allows COPY TO. A PIVOT expands to temporary types and a SELECT.
            is_pivot = bool(re.match(r"\s*pivot\b[^;]*;?\s*$", query, re.IGNORECASE))
            if not is_pivot and [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise InputError("`sql` runs one query that only reads, such as SELECT, DESCRIBE or SHOW TABLES.")
            table = connection.sql(query).to_arrow_table()
        except duckdb.Error as error:
            raise InputError(f"{error}\nTo see what there is: groundscore sql 'SHOW TABLES'") from error
    columns = (column.to_pylist(maps_as_pydicts="lossy") for column in table.columns)
    return table.column_names, list(zip(*columns, strict=True))


def lag_warnings(store: Store) -> list[str]:
    if database.published_version(store) in (None, sql_schema.version_of(store.head())):
        return []
    return [f"{database.FILE} is behind the store, since a run is under way or did not finish. Run: groundscore run"]
