"""From what `--columns` names to the benchmarks, subgroups and metrics that the store has."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from groundscore.core.errors import InputError, unknown
from groundscore.project.display_names import entry_and_split
from groundscore.project.project import Project
from groundscore.project.stored_results import StoredResults
from groundscore.project.units import selected
from groundscore.reports.cells import Rivals
from groundscore.reports.labels import Group, group_label
from groundscore.reports.leaderboard import Board
from groundscore.reports.paper.column_specs import ColumnSpec
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.bins import Binned
from groundscore.scoring.choosing import chosen_groupings, chosen_metrics
from groundscore.scoring.metrics import METRICS, Metric, registered_name
from groundscore.store.manifest import Manifest


@dataclass(frozen=True, eq=False)
class Column:
    board: Board
    group: Group
    metric: Metric

    @property
    def rivals(self) -> Rivals:
        return self.board.rivals(self.group, self.metric)

    @property
    def spec(self) -> str:
        """As `--columns` names it."""
        tags = ",".join(f"{tag}={value or ''}" for tag, value in self.group)
        return f"{self.board.benchmark}{f'[{tags}]' if tags else ''}:{self.metric.name}"


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """What one item of `--columns` asks of one benchmark, under the names that figures have."""

    spec: ColumnSpec
    values: dict[str, str | None]  # By tag. None stands for each of its values.
    metrics: list[Metric]
    names_its_metrics: bool


def known_names(project: Project, head: Manifest) -> list[str]:
    return list(dict.fromkeys([*project.settings.benchmarks, *project.benchmarks, *head.benchmarks]))


def benchmarks_of(spec: ColumnSpec, stored: StoredResults) -> list[str]:
    """In the project's order. All must be stored, since a table that quietly lacks a column has another average."""
    names = matching_benchmarks(spec, stored.project, stored.head)
    for name in names:
        if name not in stored.head.benchmarks:
            raise InputError(f'the column "{spec.text}": {name} has no results yet. Run: groundscore run')
    return names


def matching_benchmarks(spec: ColumnSpec, project: Project, head: Manifest) -> list[str]:
    """At least one, whether it has results or not."""
    given = spec.benchmark
    every = list(dict.fromkeys([*project.benchmarks, *head.benchmarks]))
    names = [name for name in every if name == given]
    names = names or [name for name in every if entry_and_split(project, name)[0] == given or selected(name, [given])]
    if not names and registered_name(given) in METRICS:
        raise InputError(
            f'the column "{spec.text}" names a metric and no benchmark. Write BENCHMARK:{given}, '
            "and join one benchmark's metrics with +."
        )
    if not names:
        raise unknown("benchmark", given, known_names(project, head), where=f'the column "{spec.text}"')
    return names


def wanted_of(spec: ColumnSpec, benchmark: Benchmark, usual_metrics: Sequence[str]) -> Wanted:
    """`usual_metrics` are for a column that names none. Without them it gets the benchmark's own."""
    try:
        metrics = chosen_metrics(benchmark, spec.metrics or usual_metrics)
        values: dict[str, str | None] = {}
        for given, value in spec.tags.items():
            tags = chosen_groupings(benchmark, [given])[-1]
            if value is not None and len(tags) != 1:
                raise InputError(f'"{given}" is not one tag. Write [a=x,b=y].')
            values |= dict.fromkeys(tags, value)
    except InputError as error:
        raise InputError(f'the column "{spec.text}": {error}') from error
    return Wanted(spec=spec, values=values, metrics=metrics, names_its_metrics=bool(spec.metrics or usual_metrics))


def all_metrics(wanted: Iterable[Wanted]) -> list[Metric]:
    """Each once. Figures know their metric by its name, so two files' metrics must not share one."""
    metrics: dict[str, Metric] = {}
    for one in wanted:
        for metric in one.metrics:
            if metrics.setdefault(metric.name, metric).define is not metric.define:
                raise InputError(f'two of the metrics are called "{metric.name}". Rename one.')
    return list(metrics.values())


def all_groupings(wanted: Iterable[Wanted]) -> list[tuple[str, ...]]:
    """The overall one, and each set of tags once, in whichever order it was first given."""
    groupings: dict[frozenset[str], tuple[str, ...]] = {frozenset(): ()}
    first_edges: dict[str, tuple[float, ...] | None] = {}
    for one in wanted:
        groupings.setdefault(frozenset(one.values), tuple(one.values))
        for tag in one.values:
            edges = tag.edges if isinstance(tag, Binned) else None
            if first_edges.setdefault(tag, edges) != edges:
                raise InputError(f'the column "{one.spec.text}" gives {tag} other bins than before. Use the same.')
    return list(groupings.values())


def columns_of(wanted: Wanted, board: Board) -> list[Column]:
    columns = []
    for group in _groups(wanted, board):
        metrics = wanted.metrics
        if not wanted.names_its_metrics:
            # In a benchmark of several tasks, each task has only some of the headline metrics.
            with_values = {metric.name for metric in board.metrics_of(group)}
            metrics = [metric for metric in metrics if metric.name in with_values] or metrics
        columns += [Column(board, group, metric) for metric in metrics]
    return columns


def _groups(wanted: Wanted, board: Board) -> list[Group]:
    if not wanted.values:
        return [()]
    place = f'the column "{wanted.spec.text}"'
    groups = [group for group in board.groups if dict(group).keys() == wanted.values.keys()]
    groups = [group for group in groups if group not in board.empty_groups]
    if not groups:
        raise InputError(f"{place}: none of the table's models has such figures on {board.benchmark}.")
    for tag, value in wanted.values.items():
        if value is None:
            continue
        labels = {group: group_label(((tag, dict(group)[tag]),)) for group in groups}
        asked = value or group_label(((tag, None),))
        matching = [group for group in groups if labels[group] == asked]
        groups = matching or [group for group in groups if labels[group].lower() == asked.lower()]
        if not groups:
            among = f" among the samples {board.only.caption}" if board.only else ""
            raise unknown(tag, value, set(labels.values()), where=place + among)
    return groups
