"""Bring `results.duckdb` up to the newest commit, touching only what changed."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.errors import GroundscoreError
from groundscore.core.hashing import digest
from groundscore.core.stopping import check_stopped
from groundscore.schemas.names import view_name
from groundscore.scoring.aggregate import Figure, aggregate
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.choosing import chosen_groupings, chosen_metrics, default_metric_names, needed_statistics
from groundscore.scoring.diagnosis import diagnose, kind_names
from groundscore.scoring.metrics import METRICS, Metric, registered_name
from groundscore.scoring.published import published_figures
from groundscore.scoring.result_warnings import result_warnings
from groundscore.scoring.results import Result
from groundscore.scoring.sample_scores import sample_merits
from groundscore.scoring.statistic import built_in_columns
from groundscore.store.leases import holding
from groundscore.store.manifest import Manifest
from groundscore.store.snapshot import Snapshot
from groundscore.store.sql import database, sql_schema
from groundscore.store.sql.calls_table import calls_of
from groundscore.store.sql.database import literal, quoted
from groundscore.store.sql.model_tables import replace_models
from groundscore.store.sql.run_log import add_logs, record_run
from groundscore.store.sql.scores_table import ScoresTable
from groundscore.store.sql.sql_schema import INTERNAL, STORED_SCORES
from groundscore.store.store import DamagedFile, Store

_UNIT_TABLES = ("calls", "predictions", STORED_SCORES, "metrics")
_PREDICTION_COLUMNS = (
    "detail", "boxes", "points", "labels", "scores", "count", "answer", "reply", "verdict", "mask_source",
)  # fmt: skip
_MOST_VALUES_OF_A_SUBGROUP_TAG = 30
# In place of a version: something was left out, so the next run publishes it again.
_UNFINISHED = "unfinished"


def publish(store: Store, folder: str, run: pa.Table | None) -> dict[tuple[str, str | None], list[str]]:
    """`folder` is the project's, and `run` a new row for the table `runs`.

    Returns the warnings about each benchmark and model that it published.
    """
    with holding(store, "publish"), database.drafting(store) as draft:
        snapshot = Snapshot(store, folder)
        publisher, head = _Publisher(snapshot, draft), snapshot.head
        publisher.update(head)
        # An attempt that failed later may have recorded it already.
        if run is not None and not draft.sql("FROM runs WHERE run_id = ?", run["run_id"][0].as_py()).fetchall():
            newest = record_run(store, draft, run)
            # Units that others committed meanwhile are theirs to publish, so the version must leave them out.
            head.number, head.runs, head.history = newest.number, newest.runs, newest.history
            add_logs(store, draft, head)
        draft.connection.execute(f"UPDATE {INTERNAL}._state SET commit_number = ?", [head.number])
        draft.swap_in(_UNFINISHED if publisher.left_out_metrics else sql_schema.version_of(head), head.number)
    store.log.save_head()
    return publisher.warnings


@dataclass(frozen=True)
class _UnitRows:
    """What one unit adds to each table. A published model has only figures."""

    figures: list[Figure]
    scores: pl.DataFrame = field(default_factory=pl.DataFrame)
    predictions: pl.DataFrame = field(default_factory=pl.DataFrame)
    calls: pa.Table = field(default_factory=lambda: pa.table({}))


class _Publisher:
    def __init__(self, snapshot: Snapshot, draft: database.Draft) -> None:
        self._snapshot, self._store, self._draft = snapshot, snapshot.store, draft
        self.warnings: dict[tuple[str, str | None], list[str]] = {}
        self.left_out_metrics: set[str] = set()  # The benchmarks of which some metric could not be computed.
        self._added_columns = sql_schema.added_columns(snapshot.head)
        self._derived_names = sql_schema.derived_names(self._added_columns)
        ddl = sql_schema.ddl(self._added_columns)
        layout = digest(ddl, sql_schema.VERSION)
        if not self._is_reusable(layout):
            draft.start_afresh()
            self._draft.sql(ddl)
            self._draft.sql(f"INSERT INTO {INTERNAL}._state VALUES (?, 0, 0)", layout)
        self._scores = ScoresTable(draft, self._added_columns)

    def _is_reusable(self, layout: str) -> bool:
        """Deleted rows leave holes, so the file is built afresh once they outnumber the rest."""
        try:
            query = f"SELECT layout = ? AND deleted_rows <= (SELECT count(*) FROM scores) FROM {INTERNAL}._state"
            return bool(self._draft.sql(query, layout).fetchall()[0][0])
        except duckdb.Error:
            return False

    def update(self, head: Manifest) -> None:
        published = {(b, m): v for b, m, v in self._draft.sql(f"FROM {INTERNAL}._published").fetchall()}
        wanted: dict[tuple[str, str | None], str] = {(name, None): b.version for name, b in head.benchmarks.items()}
        wanted |= {(name, model): wanted[name, None] + unit.version for name, model, unit in head.all_units()}
        for entry in published:
            if published[entry] != wanted.get(entry):
                self._remove(*entry)
        for name in head.benchmarks:
            changed = [model for b, model in wanted if b == name and published.get((b, model)) != wanted[b, model]]
            if not changed:
                continue
            benchmark = self._snapshot.benchmark(name)
            self.warnings |= {(name, model): [] for model in (None, *changed)}
            metrics = self._usable_metrics(benchmark)
            self._add(benchmark, {model: wanted[name, model] for model in changed}, metrics)
        replace_models(self._draft, head)
        add_logs(self._store, self._draft, head)

    def _add(self, benchmark: Benchmark, versions: dict[str | None, str], metrics: list[Metric]) -> None:
        """Add these models, where None is the benchmark itself. DuckDB takes in each while the next is read."""

        def insert(model: str | None, rows: _UnitRows | None, version: str) -> None:
            if model is None or rows is None:
                self._add_benchmark(benchmark)
            else:
                self._add_unit(benchmark.name, model, rows)
            self._draft.sql(f"INSERT INTO {INTERNAL}._published VALUES (?, ?, ?)", benchmark.name, model, version)

        with ThreadPoolExecutor(1) as inserter:
            inserting = None
            for model, version in versions.items():
                check_stopped()
                rows = None if model is None else self._rows_of(benchmark, model, metrics)
                if inserting is not None:
                    inserting.result()
                is_whole = benchmark.name not in self.left_out_metrics
                inserting = inserter.submit(insert, model, rows, version if is_whole else _UNFINISHED)
            if inserting is not None:
                inserting.result()

    def _usable_metrics(self, benchmark: Benchmark) -> list[Metric]:
        """A metric whose file or plug-in is broken must not keep all other results out of the database."""
        metrics = {}
        for name in default_metric_names(benchmark):
            try:
                (metric,) = chosen_metrics(benchmark, [name])
                metrics[metric.name] = metric
            except GroundscoreError as error:
                self._leave_out(benchmark, None, name, error)
        return list(metrics.values())

    def _has_values(self, result: Result, metric: Metric) -> bool:
        """A project's or a plug-in's metric may fail on some sample alone."""
        if not METRICS.is_built_in(registered_name(metric.name)):
            try:
                aggregate(result, [metric], [()])
            except (GroundscoreError, pl.exceptions.PolarsError) as error:
                self._leave_out(result.benchmark, result.model, f"{result.model}'s {metric.name}", error)
                return False
        return True

    def _leave_out(self, benchmark: Benchmark, model: str | None, what: str, error: Exception) -> None:
        self.left_out_metrics.add(benchmark.name)
        warning = f"{benchmark.name}: {database.FILE} is without {what} until this is mended: {error}"
        self.warnings[benchmark.name, model].append(warning)

    def _remove(self, benchmark: str, model: str | None) -> None:
        self._draft.sql(
            f"DELETE FROM {INTERNAL}._published WHERE benchmark = ? AND model IS NOT DISTINCT FROM ?", benchmark, model
        )
        if model is None:
            view = quoted(view_name(benchmark))
            self._draft.sql("DELETE FROM samples WHERE benchmark = ?", benchmark)
            self._draft.sql(f"DROP VIEW main.{view}; DROP TABLE {INTERNAL}.{_tags_table(benchmark)}")
            return
        for table in _UNIT_TABLES:
            deleted = self._draft.sql(
                f"DELETE FROM {table} WHERE benchmark = ? AND model = ?", benchmark, model
            ).fetchall()
            if table == STORED_SCORES:
                self._draft.sql(f"UPDATE {INTERNAL}._state SET deleted_rows = deleted_rows + ?", deleted[0][0])

    def _add_benchmark(self, benchmark: Benchmark) -> None:
        numbered = benchmark.frame.with_columns(sample_number=np.arange(len(benchmark), dtype=np.int32))
        described = f"{INTERNAL}.{_tags_table(benchmark.name)}"
        self._draft.sql_on(pa.table(numbered.drop("sample_id")), f"CREATE TABLE {described} AS FROM incoming")
        own = self._snapshot.head.benchmarks[benchmark.name].added_columns
        hidden = [column for column in self._added_columns if column not in own]
        hidden += [column for column in built_in_columns() if column in benchmark.tag_names]
        of_others = map(quoted, hidden)
        left_out = ", ".join(["benchmark", "model", "sample_id", *of_others, *self._derived_names.values()])
        taken = {*own, *benchmark.tag_names}
        derived = "".join(
            f", s.{stored} AS {name}" for name, stored in self._derived_names.items() if name not in taken
        )
        # Joining on a number is several times as fast as on the text of ids.
        self._draft.sql(
            f"""CREATE OR REPLACE VIEW main.{quoted(view_name(benchmark.name))} AS
            SELECT s.benchmark, s.model, s.sample_id, t.* EXCLUDE (sample_number),
                s.* EXCLUDE ({left_out}){derived}
            FROM main.scores s JOIN {described} t USING (sample_number)
            WHERE s.benchmark = {literal(benchmark.name)}"""
        )
        names = benchmark.tag_names
        lists = {"true_answers": "answers", "choices": "choices", "boxes": "boxes"}
        texts = (pl.col(name).cast(pl.String).alias(f"_tag{at}") for at, name in enumerate(names))
        rows = pa.table(numbered.select(pl.selectors.all() - pl.selectors.by_name(names), *texts))
        for name, column in lists.items():
            rows = rows.append_column(name, arrays.whole(benchmark.samples[column]))
        columns = ", ".join(f"_tag{at}" for at in range(len(names)))
        tags = f"* EXCLUDE ({columns}), MAP([{', '.join(map(literal, names))}], [{columns}])" if names else "*, MAP()"
        self._draft.insert("samples", rows, f"{tags} AS tags", benchmark=benchmark.name)

    def _rows_of(self, benchmark: Benchmark, model: str, metrics: list[Metric]) -> _UnitRows:
        record = self._snapshot.head.units[benchmark.name][model]
        if record.is_published:
            try:
                return _UnitRows(list(published_figures(benchmark, model, record.about)))
            except GroundscoreError as error:
                self._leave_out(benchmark, model, f"the figures of {model}", error)
                return _UnitRows([])
        unit = self._snapshot.unit(benchmark, model, needed_statistics(metrics))
        try:
            result = self._snapshot.result_of(benchmark, model, unit)
        except DamagedFile:
            raise
        except GroundscoreError as error:
            self._leave_out(benchmark, model, f"{model}'s {', '.join(one.name for one in unit.lacking)}", error)
            metrics = [metric for metric in metrics if metric.statistic in unit.held]
            unit = self._snapshot.unit(benchmark, model, unit.held)
            result = self._snapshot.result_of(benchmark, model, unit)
        metrics = [metric for metric in metrics if self._has_values(result, metric)]
        self.warnings[benchmark.name, model] += result_warnings(result, metrics)
        in_sql = {*built_in_columns(), *self._snapshot.head.benchmarks[benchmark.name].added_columns}
        scores = result.frame.select("sample_id", "status", *(c for c in result.statistic_columns if c in in_sql))
        predictions = unit.prediction_frame([*_PREDICTION_COLUMNS, "calls"])
        answers = self._snapshot.answers(benchmark, model, unit.predictions)
        answers.known_counts = predictions["count"]
        derived = (sample_merits(result), kind_names(diagnose(result, answers)))
        scores = scores.with_columns(column.alias(self._derived_names[column.name]) for column in derived)
        return _UnitRows(
            figures=aggregate(result, metrics, _stored_groupings(benchmark)),
            scores=scores.with_columns(sample_number=np.arange(len(scores), dtype=np.int32)),
            predictions=predictions.drop("calls"),
            calls=calls_of(self._store, predictions),
        )

    def _add_unit(self, benchmark: str, model: str, rows: _UnitRows) -> None:
        self._scores.insert(rows.scores, benchmark=benchmark, model=model)
        self._draft.insert("predictions", rows.predictions, benchmark=benchmark, model=model)
        self._draft.insert("calls", rows.calls, benchmark=benchmark, model=model)
        fields = ["benchmark", "model", "subgroup", "metric", "value", "n", "n_ok", "complete", "signature"]
        fields += ["n_scored", "mask_reading"]
        self._draft.insert(
            "metrics", pa.table({name: [getattr(figure, name) for figure in rows.figures] for name in fields})
        )


def _tags_table(benchmark: str) -> str:
    return quoted(f"samples_{view_name(benchmark)}")


def _stored_groupings(benchmark: Benchmark) -> list[tuple[str, ...]]:
    """Those that tables show, and every other tag of few values."""
    frame, names = benchmark.frame, [*benchmark.tag_names, "task", "label"]
    few = [(name,) for name in names if 1 < frame[name].n_unique() <= _MOST_VALUES_OF_A_SUBGROUP_TAG]
    return list(dict.fromkeys([*chosen_groupings(benchmark), *few]))
