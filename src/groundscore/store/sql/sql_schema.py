"""The tables of `results.duckdb`. Their names and columns are public: add to them, and change nothing."""

from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING

from groundscore.schemas.names import SQL_COLUMNS
from groundscore.store.manifest import Manifest
from groundscore.store.sql.database import quoted

if TYPE_CHECKING:
    from groundscore.scoring.statistic import Statistic

# Raise this when the tables, the macros or the rules for `DERIVED_COLUMNS` change, so that even a run with nothing
# else to do builds them again.
VERSION = 10
INTERNAL = "_groundscore"
# The table behind the view `scores`. It gains a column only when some score fills it: most statistics are of other
# tasks, and DuckDB would spend twice as long on their nulls as on all the rest.
STORED_SCORES = f"{INTERNAL}._scores"
_OF_EVERY_SCORE = {"benchmark": "VARCHAR", "model": "VARCHAR", "sample_id": "VARCHAR", "status": "VARCHAR"}
# The columns of `scores` that follow from its statistics. A tag or a plug-in's column of such a name comes first.
DERIVED_COLUMNS = {"sample_score": "DOUBLE", "error_kind": "VARCHAR"}
_NUMBERS = {"BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "FLOAT", "DOUBLE"}

_FIGURE = """benchmark VARCHAR, model VARCHAR, subgroup VARCHAR, metric VARCHAR, value DOUBLE, n BIGINT, n_ok BIGINT,
    complete BOOLEAN, signature VARCHAR"""

_TABLES = f"""
CREATE TABLE samples (
    benchmark VARCHAR, sample_id VARCHAR, task VARCHAR, prompt VARCHAR, image VARCHAR, width INTEGER, height INTEGER,
    cluster VARCHAR, label VARCHAR, has_target BOOLEAN, target_share DOUBLE, target_count INTEGER, true_count DOUBLE,
    true_answers VARCHAR[], choices VARCHAR[], boxes DOUBLE[][], tags MAP(VARCHAR, VARCHAR), sample_number INTEGER);
CREATE TABLE models (model VARCHAR, kind VARCHAR, tags MAP(VARCHAR, VARCHAR));
CREATE VIEW model_tags AS SELECT model FROM models; -- Publishing adds a column for each tag.
CREATE TABLE calls (
    benchmark VARCHAR, model VARCHAR, sample_id VARCHAR, step VARCHAR, position INTEGER, prompt VARCHAR, reply VARCHAR,
    finish_reason VARCHAR, error VARCHAR, input_tokens BIGINT, output_tokens BIGINT, seconds DOUBLE, cost DOUBLE,
    sent_width INTEGER, sent_height INTEGER, call_id VARCHAR, reasoning VARCHAR, cached_tokens BIGINT, extra JSON,
    seen_width INTEGER, seen_height INTEGER);
CREATE TABLE predictions (
    benchmark VARCHAR, model VARCHAR, sample_id VARCHAR, status VARCHAR, detail VARCHAR, boxes DOUBLE[][],
    points DOUBLE[][], labels VARCHAR[], scores DOUBLE[], count DOUBLE, answer VARCHAR, reply VARCHAR, verdict BOOLEAN,
    mask_source VARCHAR);
CREATE TABLE metrics ({_FIGURE}, n_scored BIGINT, mask_reading VARCHAR);
CREATE TABLE metric_history (
    run_id VARCHAR, recorded_at TIMESTAMP, {_FIGURE}, previous_value DOUBLE, n_scored BIGINT, mask_reading VARCHAR);
CREATE TABLE runs (
    run_id VARCHAR, started_at TIMESTAMP, finished_at TIMESTAMP, seconds DOUBLE, executor VARCHAR, ingested BIGINT,
    predicted BIGINT, scored BIGINT, calls BIGINT, cost DOUBLE, failures VARCHAR[], versions MAP(VARCHAR, VARCHAR));

CREATE SCHEMA {INTERNAL};
CREATE TABLE {STORED_SCORES} ({", ".join(f"{name} {kind}" for name, kind in _OF_EVERY_SCORE.items())});
CREATE TABLE {INTERNAL}._state (layout VARCHAR, commit_number BIGINT, deleted_rows BIGINT);
-- What each benchmark (with a null model), unit and logged file was built from.
CREATE TABLE {INTERNAL}._published (benchmark VARCHAR, model VARCHAR, version VARCHAR);
CREATE TABLE {INTERNAL}._logged (path VARCHAR);
"""


def sql_types(statistics: "Iterable[Statistic]") -> dict[str, str]:
    """DuckDB's type for each column that these statistics declare."""
    columns = {name: kind for statistic in statistics for name, kind in statistic.columns.items()}
    if not columns:
        return {}
    import duckdb
    import pyarrow as pa

    with duckdb.connect() as connection:
        return dict(zip(columns, map(str, connection.from_arrow(pa.schema(columns).empty_table()).types), strict=True))


@cache
def _built_in_types() -> dict[str, str]:
    from groundscore.scoring.statistic import built_in_statistics

    return sql_types(built_in_statistics())


def added_columns(head: Manifest) -> dict[str, str]:
    """The columns of `scores` that plug-ins and projects add, with their types."""
    columns: dict[str, str] = {}
    for record in head.benchmarks.values():
        for name, kind in record.added_columns.items():
            # Two benchmarks may each have a statistic with a column of this name.
            if columns.setdefault(name, kind) != kind:
                columns[name] = "DOUBLE" if {kind, columns[name]} <= _NUMBERS else "VARCHAR"
    return dict(sorted(columns.items()))


def derived_names(added: Mapping[str, str]) -> dict[str, str]:
    """What each of `DERIVED_COLUMNS` is called in `scores`, where a plug-in's column may have taken its name."""
    return {name: f"groundscore_{name}" if name in added else name for name in DERIVED_COLUMNS}


def score_types(added: Mapping[str, str]) -> dict[str, str]:
    """The columns of `scores`, which follow from the statistics."""
    types = dict(_built_in_types())
    # The first release's columns keep their places, and all later ones follow.
    first = {name: types.pop(name) for name in SQL_COLUMNS if name in types}
    columns = _OF_EVERY_SCORE | first | {"sample_number": "INTEGER"} | types | dict(added)
    return columns | {stored: DERIVED_COLUMNS[name] for name, stored in derived_names(added).items()}


def scores_view(types: Mapping[str, str], stored: Collection[str]) -> str:
    """The statement that makes `scores`, in which the columns that are not stored are null."""
    columns = (quoted(name) if name in stored else f"NULL::{kind} AS {quoted(name)}" for name, kind in types.items())
    return f"CREATE OR REPLACE VIEW main.scores AS SELECT {', '.join(columns)} FROM {STORED_SCORES};"


def ddl(added: Mapping[str, str]) -> str:
    """The statements that create every table and macro."""
    from groundscore.scoring.statistic import built_in_statistics

    macros = (statistic.sql_macros for statistic in built_in_statistics())
    return "\n".join([_TABLES, scores_view(score_types(added), _OF_EVERY_SCORE), *macros])


def version_of(head: Manifest) -> str:
    """Changes whenever `results.duckdb` should: with the results, or with a release that has other tables."""
    return f"{VERSION}:{head.version}"
