"""The labels above a paper's columns, in as few rows as tell the columns apart."""

from collections.abc import Sequence
from itertools import groupby

from groundscore.reports.labels import group_label, grouping_label, is_yes_or_no, paper_heading, tag_in_words
from groundscore.reports.leaderboard import lens_level
from groundscore.reports.paper.columns import Column

# A column's labels from the top down. Equal ones of neighbouring columns merge.
Labels = list[str]


def across_benchmarks(columns: Sequence[Column]) -> list[Labels]:
    """A benchmark stands over its metrics, or over its splits and subgroups, or over both."""
    labels = []
    for title, run in groupby(columns, _title):
        block = list(run)
        names_tags = _are_ambiguous([column for column in columns if _title(column) == title])
        parts = [_part(column, names_tags=names_tags) for column in block]
        metrics = [paper_heading(column.metric) for column in block]
        for part, metric in zip(parts, metrics, strict=True):
            if len(set(parts)) == 1:
                labels.append([f"{title} {part}".strip(), metric])
            elif len(set(metrics)) == 1:
                labels.append([f"{title} ({metric})", part or "all"])
            else:
                labels.append([title, part or "all", metric])
    return labels


def _title(column: Column) -> str:
    return column.board.names.benchmark_and_split(column.board.benchmark)[0]


def _part(column: Column, *, names_tags: bool) -> str:
    """Its split and its subgroup. Empty for a whole benchmark."""
    split = column.board.names.benchmark_and_split(column.board.benchmark)[1]
    labels = [split] if split else []
    for tag, value in column.group:
        label = group_label(((tag, value),))
        labels.append(f"{tag_in_words(tag)} {label}" if names_tags or _needs_its_tag(label) else label)
    return ", ".join(labels)


def _needs_its_tag(label: str) -> bool:
    """A word speaks for itself, but "yes", "3", "under 2" and "(none)" do not."""
    return not label[:1].isalpha() or is_yes_or_no(label) or label.startswith("under ")


def _are_ambiguous(columns: Sequence[Column]) -> bool:
    """Whether values alone would leave in doubt what these columns of one benchmark stand for."""
    tags = {tag for column in columns for tag, _ in column.group}
    subgroups = {(column.board.benchmark, column.group) for column in columns}
    labels = {_part(column, names_tags=False) or "all" for column in columns}
    return len(tags) > 1 or len(labels) < len(subgroups)


def within_a_benchmark(columns: Sequence[Column]) -> list[Labels]:
    """Tags stand over their values, and those over the metrics. A single metric is left to the caption."""
    has_subgroups = any(column.group for column in columns)
    has_several_metrics = len({column.metric.name for column in columns}) > 1
    labels = []
    for column in columns:
        own = [lens_level(column.group) or tag_in_words(grouping_label(column.group)), group_label(column.group)]
        metric = [paper_heading(column.metric)] if has_several_metrics or not has_subgroups else []
        labels.append([*own, *metric] if has_subgroups else metric)
    return labels


def header_rows(labels: Sequence[Labels]) -> list[list[str]]:
    """Three rows, with each column's labels as low as they go."""
    padded = [[""] * (3 - len(own)) + own for own in labels]
    return [list(row) for row in zip(*padded, strict=True)]
