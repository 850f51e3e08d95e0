"""The labels above a paper's columns, in as few rows as tell the columns apart."""

from collections.abc import Sequence
from itertools import groupby

from groundscore.reports.labels import Group, group_label, grouping_label, paper_heading, tag_in_words
from groundscore.reports.leaderboard import lens_level
from groundscore.reports.paper.columns import Column

# A column's labels from the top down. Equal ones of neighbouring columns merge.
Labels = list[str]


def across_benchmarks(columns: Sequence[Column]) -> list[Labels]:
    """A benchmark stands over its metrics, or over its splits and subgroups, or over both."""
    labels = []
    for title, run in groupby(columns, lambda column: _title_and_part(column)[0]):
        block = list(run)
        parts = [_title_and_part(column)[1] for column in block]
        metrics = [paper_heading(column.metric) for column in block]
        for part, metric in zip(parts, metrics, strict=True):
            if len(set(parts)) == 1:
                labels.append([f"{title} {part}".strip(), metric])
            elif len(set(metrics)) == 1:
                labels.append([f"{title} ({metric})", part or "all"])
            else:
                labels.append([title, part or "all", metric])
    return labels


def _title_and_part(column: Column) -> tuple[str, str]:
    title, split = column.board.names.benchmark_and_split(column.board.benchmark)
    return title, ", ".join(filter(None, [split, _subgroup(column.group) if column.group else ""]))


def _subgroup(group: Group) -> str:
    """A word speaks for itself, but "true" or "2 to 4" needs its tag."""
    labels = []
    for tag, value in group:
        label = group_label(((tag, value),))
        is_a_word = value and label[0].isalpha() and label not in ("true", "false") and not label.startswith("under ")
        labels.append(label if is_a_word else f"{tag_in_words(tag)} {label}")
    return ", ".join(labels)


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
