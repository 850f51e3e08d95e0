"""Which metrics, statistics and subgroups a benchmark is scored and shown by."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from groundscore.core.errors import InputError, excerpt, unknown
from groundscore.schemas.benchmark_info import BenchmarkInfo
from groundscore.schemas.names import SQL_COLUMNS, is_own_metric, tag_name
from groundscore.scoring.batches import scores_schema
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.bins import MEASURES, Binned, binned, binned_by_default, is_edge
from groundscore.scoring.metric_sets import spelt_out
from groundscore.scoring.metrics import METRICS, Metric, Ranked, Sums, find_metrics, registered_name
from groundscore.scoring.own_metrics import own_metric
from groundscore.scoring.statistic import STATISTICS, Statistic, built_in_columns, built_in_statistics

_GROUPING_COLUMNS = ("task", "label", "has_target", "target_count", "image", "cluster")
NO_SUBGROUPS = "none"


def chosen_metrics(benchmark: Benchmark, names: Sequence[str] = ()) -> list[Metric]:
    """The metrics of these names, else the benchmark's own, else the headline of its protocol or its tasks."""
    metrics = metrics_named(names or default_metric_names(benchmark), benchmark.info, benchmark.folder)
    _check_columns(benchmark, needed_statistics(metrics))
    for metric in metrics:
        if not METRICS.is_built_in(registered_name(metric.name)):
            _check_formula(benchmark, metric)
    return metrics


def default_metric_names(benchmark: Benchmark) -> Sequence[str]:
    of_tasks = [name for kind in benchmark.tasks.values() for name in kind.headline]
    return spelt_out(benchmark.info.metrics or benchmark.protocol.headline or of_tasks)


def metrics_named(names: Iterable[str], info: BenchmarkInfo, folder: str) -> list[Metric]:
    """Each metric once. One of the benchmark's own files may be named as `my_file:function`, or as tables name it."""
    found: dict[str, Metric] = {}
    for name in spelt_out(names):
        metric = _one_metric(name, info, folder)
        if found.setdefault(metric.name, metric).define is not metric.define:
            raise InputError(f'two of the metrics are called "{metric.name}". Rename one.')
    return list(found.values())


def _one_metric(name: str, info: BenchmarkInfo, folder: str) -> Metric:
    if is_own_metric(name):
        return own_metric(name, folder)
    if registered_name(name) not in METRICS:
        for metric in (own_metric(own, folder) for own in info.metrics if is_own_metric(own)):
            if metric.name.lower() == name.strip().lower():
                return metric
    return find_metrics([name])[0]


def needed_statistics(metrics: Iterable[Metric]) -> list[Statistic]:
    """Those that are always computed, and those that these metrics are made of."""
    found = {statistic.name: statistic for statistic in built_in_statistics() if statistic.is_always_computed}
    for metric in metrics:
        for name in metric.statistic.comes_with:
            found.setdefault(name, STATISTICS.get(name))
        if found.setdefault(metric.needs, metric.statistic).fingerprint != metric.statistic.fingerprint:
            raise InputError(f'two statistics are called "{metric.needs}". Rename the one that {metric.name} needs.')
    return list(found.values())


def _check_columns(benchmark: Benchmark, statistics: Sequence[Statistic]) -> None:
    """A statistic's columns stand beside the tags and all other statistics, in frames and in SQL."""
    taken = {*SQL_COLUMNS, *built_in_columns(), *benchmark.tag_names}
    for statistic in statistics:
        if STATISTICS.is_built_in(statistic.name):
            if statistic.fingerprint != STATISTICS.get(statistic.name).fingerprint:
                raise InputError(f'there is a statistic "{statistic.name}" already. Give yours another name.')
            if tags := [column for column in statistic.columns if column in benchmark.tag_names]:
                raise InputError(
                    f'{benchmark.name} has a tag "{tags[0]}", which is also a column of the statistic '
                    f'"{statistic.name}". Rename the tag in the truth.'
                )
            continue
        for column in statistic.columns:
            if column in taken or not re.fullmatch(r"[a-z][a-z0-9_]*", column):
                problem = f"{benchmark.name} has already" if column in taken else "is no plain lower-case name"
                raise InputError(
                    f'the statistic "{statistic.name}" has a column "{column}", which {problem}. Rename it.'
                )
            taken.add(column)


def _check_formula(benchmark: Benchmark, metric: Metric) -> None:
    """Try a plug-in's or a project's metric on no rows, so that it fails before any work is done."""
    statistics = [*built_in_statistics(), metric.statistic]
    scores = pl.DataFrame(scores_schema(statistics).empty_table()).drop("sample_id")
    try:
        formula = metric.formula(benchmark.protocol)
        if isinstance(formula, Ranked):
            return
        if not isinstance(formula, Sums):
            raise TypeError(f"it returned {excerpt(formula)}, and not a polars expression")
        rows = benchmark.frame.clear().hstack(scores.drop(benchmark.tag_names, strict=False))
        if any(term.meta.root_names() and len(rows.select(term)) for term in formula.terms):
            raise TypeError("it gives one value for all samples. Give each sample's value, without mean() or sum()")
        formula.of_rows(rows).select(formula.combine(*(pl.col(name).sum() for name in formula.names)))
    except Exception as error:
        problem = str(error).strip().partition("\n")[0]
        raise InputError(f'the metric "{metric.name}" cannot be computed on {benchmark.name}: {problem}.') from error


def chosen_groupings(benchmark: Benchmark, by: Sequence[str] = ()) -> list[tuple[str, ...]]:
    """The overall grouping, then one for each `a` or `b+c` of `by`, the benchmark's or the protocol's.

    A name may be followed by its bins, as in `width:640:1280` or `width/4`. `none` adds no grouping.
    """
    # A tag called `width` is stored as `tag_width`, and `--by width` means that tag.
    measures = [name for name in MEASURES if tag_name(name) not in benchmark.tag_names]
    known = [*benchmark.tag_names, *_GROUPING_COLUMNS, *measures]
    usual = [spec for spec in benchmark.protocol.subgroups if all(_is_filled(benchmark, n) for n in spec.split("+"))]
    specs = by or benchmark.info.by or usual
    groupings: list[tuple[str, ...]] = [()]
    for spec in _with_their_edges(specs, known):
        if _known_name(spec, known):
            groupings.append((_grouping_name(benchmark, spec, known),))
        elif spec.strip().lower() != NO_SUBGROUPS:
            groupings.append(tuple(_grouping_name(benchmark, given, known) for given in spec.split("+")))
    _check_one_binning(groupings)
    return list(dict.fromkeys(tuple(dict.fromkeys(names)) for names in groupings))


def _is_filled(benchmark: Benchmark, name: str) -> bool:
    """Whether some sample has a value of this tag or column."""
    if name in benchmark.tag_names:
        return benchmark.tags[name].null_count() < len(benchmark)
    return name in (*_GROUPING_COLUMNS, *MEASURES) and benchmark.samples[name].null_count < len(benchmark)


def _known_name(given: str, known: Sequence[str]) -> str | None:
    name = given.strip().lower()
    return next((one for one in (name, tag_name(name)) if one in known), None)


def _with_their_edges(specs: Sequence[str], known: Sequence[str]) -> list[str]:
    """Join again what was split at the commas of `width:640,1280`."""
    joined: list[str] = []
    for spec in specs:
        follows_an_edge = bool(joined) and ":" in joined[-1].rpartition("+")[2]
        if follows_an_edge and is_edge(re.split("[+:]", spec)[0]) and not _known_name(spec, known):
            joined[-1] += f":{spec}"
        else:
            joined.append(spec)
    return joined


def _grouping_name(benchmark: Benchmark, given: str, known: Sequence[str]) -> str:
    """The tag or column that `given` names, with its bins if it has any."""
    if name := _known_name(given, known):
        return binned_by_default(benchmark.frame[name]) if name in MEASURES else name
    # A tag's own name may hold either sign, so the longest name wins.
    for sign in reversed(list(re.finditer("[:/]", given))):
        if name := _known_name(given[: sign.start()], known):
            return binned(benchmark.frame[name], given[sign.start() :].lower(), benchmark=benchmark.name)
    filled = [name for name in known if _is_filled(benchmark, name)]
    raise unknown("tag", re.sub(r"[:/][-\d.:%]+$", "", given), filled, where=benchmark.name)


def _check_one_binning(groupings: Sequence[Sequence[str]]) -> None:
    """A subgroup is known by its column's name and its label, so two sets of bins of one column would get mixed up."""
    first_edges: dict[str, tuple[float, ...] | None] = {}
    for name in (name for names in groupings for name in names):
        edges = name.edges if isinstance(name, Binned) else None
        if first_edges.setdefault(name, edges) != edges:
            raise InputError(f"{name} is divided into subgroups in two ways. Give it the same bins each time.")
